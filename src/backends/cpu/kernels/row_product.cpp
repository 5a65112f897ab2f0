#include "backends/cpu/kernels/row_product.h"

#include "backends/cpu/simd/blocking.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {

RowProduct::RowProduct(const KernelSpec& spec, const RowPlanning& plan)
    : head_(*plan.head), operands_(spec.rows->steps[0].operands.size()) {
  KernelSpec product = spec;
  product.rows = nullptr;
  product.later.clear();
  product.sums_rows = false;
  product.tree = {};
  product.activation = head_.activation;
  product.output = contiguous_layout(spec.product_shape, float32);
  product.inputs.resize(operands_);
  choose_bands(product, plan);
  const std::int64_t rows = band_rows_ > 0 ? band_rows_ : plan.rows;
  result_bytes_ = head_.output < 0 ? round_up(rows * plan.width * sizeof(float), cache_line) : 0;
  if (band_rows_ > 0) {
    const std::int64_t packed = spec.has_packed_weight ? 0 : packed_size<float>(shape_.n, shape_.k);
    scratch_bytes_ = result_bytes_ + (multiply_.scratch() + packed) * sizeof(float);
    return;
  }
  if (head_.gate >= 0) {
    product.inputs.push_back(product.output);
  }
  whole_ = make_kernel(product);
  scratch_bytes_ = result_bytes_ + whole_->scratch_bytes;
}

void RowProduct::choose_bands(const KernelSpec& product, const RowPlanning& plan) {
  constexpr std::int64_t grain = 96;  // Whole tiles of the product, and whole blocks of a sum.
  const std::optional<Layout> x =
      product.op == Op::linear ? as_matrix(product.inputs[0]) : std::nullopt;
  if (!x || plan.moves.empty() || (operands_ > 2 && !product.inputs[2].is_contiguous())) {
    return;
  }
  const Layout& weight = product.inputs[1];
  const std::int64_t n = plan.width;
  const std::int64_t k = x->shape[1];
  const int threads = threads_for(plan.rows * n * k, products_per_thread, product.threads);
  const std::int64_t rows =
      std::max<std::int64_t>(blocking::block_floats() / 4 / n / grain, 1) * grain;
  if (k == 0 || packed_size<float>(n, k) > blocking::block_floats() ||
      plan.rows < 2 * rows * threads) {
    return;
  }
  band_rows_ = rows;
  threads_ = threads;
  shape_ = {.n = n,
            .k = k,
            .a = {nullptr, x->strides[0], k > 1 ? x->strides[1] : 1},
            .b = {nullptr, k > 1 ? weight.strides[1] : 1, n > 1 ? weight.strides[0] : 1},
            .c = {nullptr, n},
            .gate = {nullptr, n},
            .relu = head_.activation == Activation::relu};
  multiply_ = {rows, n, k};
}

float* RowProduct::multiply_whole(const Call& call, std::byte* scratch) const {
  std::array<std::byte*, 4> inputs{};
  std::copy_n(call.inputs, operands_, inputs.begin());
  inputs[operands_] = head_.gate >= 0 ? call.inputs[head_.gate] : nullptr;
  Call product = call;
  product.inputs = inputs.data();
  product.output = head_.output >= 0 ? call.result(head_.output) : scratch;
  product.scratch = scratch + result_bytes_;
  whole_->run(product);
  return product.output_as<float>();
}

float* RowProduct::multiply_band(const Call& call, std::int64_t first, std::int64_t rows,
                                 bool is_first, std::byte* scratch) const {
  auto* const work = reinterpret_cast<float*>(scratch + result_bytes_);
  float* const memory = work + multiply_.scratch();
  Product<float> p = shape_;
  p.m = rows;
  p.a.data = call.input<float>(0) + first * p.a.row_stride;
  p.b.data = call.input<float>(1);
  p.c.data = head_.output >= 0 ? reinterpret_cast<float*>(call.result(head_.output)) + first * p.n
                               : reinterpret_cast<float*>(scratch);
  p.bias.data = operands_ > 2 ? call.input<float>(2) : nullptr;
  p.gate.data = head_.gate >= 0 ? call.input<float>(head_.gate) + first * p.n : nullptr;
  p.packed = call.packed_weight != nullptr ? packed_view(p.n, p.k, call.packed_weight)
             : is_first                    ? pack(p.b, p.n, p.k, memory)
                                           : packed_view<float>(p.n, p.k, memory);
  multiply_(p, work);
  return p.c.data;
}

}  // namespace tensorlite::detail::cpu
