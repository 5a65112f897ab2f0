// Matrix products: which library computes each, and what is done before and after it.

#include "backends/cuda/kernels/gemm.h"

#include <limits>

#include "backends/cuda/kernels/blas.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

/// With strides that cuBLAS accepts on the axes of size 1.
MatrixStrides settled(MatrixStrides strides, std::int64_t batches, std::int64_t rows,
                      std::int64_t columns) {
  strides.column = columns == 1 ? 1 : strides.column;
  strides.row = rows > 1 ? strides.row : strides.column == 1 ? columns : 1;
  strides.batch = batches == 1 ? 0 : strides.batch;
  return strides;
}

Layout layout_of(const GemmSpec& spec, const MatrixStrides& strides, std::int64_t rows,
                 std::int64_t columns) {
  return {
      {spec.batches, rows, columns}, {strides.batch, strides.row, strides.column}, 0, spec.dtype};
}

/// Rounds an input into scratch memory, in lines of a multiple of 16 bytes, which the tensor cores
/// need. `strides` becomes the copy's.
Place add_rounding(Sequence& sequence, const GemmSpec& spec, int input, MatrixStrides& strides) {
  const std::int64_t rows = input == 0 ? spec.m : spec.k;
  const std::int64_t columns = input == 0 ? spec.k : spec.n;
  Layout from = layout_of(spec, strides, rows, columns);
  from.shape[0] = strides.batch == 0 ? 1 : spec.batches;
  const bool is_by_rows = strides.column == 1;
  const std::int64_t lead = round_up(is_by_rows ? columns : rows, 8);
  const std::int64_t size = lead * (is_by_rows ? rows : columns);
  strides = {is_by_rows ? lead : 1, is_by_rows ? 1 : lead, strides.batch == 0 ? 0 : size};
  const Place place = sequence.reserve(from.shape[0] * size * element_size(bfloat16));
  sequence.add(
      make_copy(*spec.gpu, from, {from.shape, {size, strides.row, strides.column}, 0, bfloat16}),
      {{input}}, place);
  return place;
}

KernelPtr try_fused(GemmSpec spec) {
  if (spec.precision != Precision::bfloat16) {
    return make_fused_gemm(spec);
  }
  auto sequence = std::make_unique<Sequence>();
  Places inputs{add_rounding(*sequence, spec, 0, spec.a), add_rounding(*sequence, spec, 1, spec.b)};
  if (spec.has_bias) {
    inputs.push_back({2});
  }
  KernelPtr product = make_fused_gemm(spec);
  if (!product) {
    return nullptr;
  }
  sequence->add(std::move(product), inputs);
  return sequence;
}

/// The strides of `layout` as [batches, rows, columns], if it has any that a product takes. The
/// axes before the last are all rows, unless it `is_batched`.
std::optional<MatrixStrides> matrices_of(const Layout& layout, bool is_batched) {
  const Shape& shape = layout.shape;
  const std::int64_t leading = Shape(shape.begin(), shape.end() - (is_batched ? 2 : 1)).numel();
  const Shape wanted{is_batched ? leading : 1, is_batched ? shape[shape.size() - 2] : leading,
                     shape.back()};
  const std::optional<Shape> strides = reshaped_strides(layout, wanted);
  if (!strides) {
    return std::nullopt;
  }
  const MatrixStrides matrices{(*strides)[1], (*strides)[2], (*strides)[0]};
  return matrices.suit(wanted[1], wanted[2]) ? std::optional(matrices) : std::nullopt;
}

KernelPtr make_staged_product(const KernelSpec& spec) {
  const bool is_batched = spec.op == Op::bmm;
  const bool has_gate = spec.activation == Activation::gate;
  const Layout& a = spec.inputs[0];
  GemmSpec gemm{spec.gpu, spec.output.dtype, spec.precision};
  gemm.n = spec.output.shape.back();
  gemm.m = is_batched ? a.shape[a.rank() - 2] : spec.output.numel() / gemm.n;
  gemm.k = spec.op == Op::outer_sum ? a.numel() / gemm.m : a.shape.back();
  gemm.batches = spec.output.numel() / (gemm.m * gemm.n);
  gemm.a = matrices_of(a, is_batched).value();
  gemm.b = matrices_of(spec.inputs[1], is_batched).value();
  gemm.a = spec.op == Op::outer_sum ? gemm.a.transposed() : gemm.a;
  gemm.b = spec.op == Op::linear ? gemm.b.transposed() : gemm.b;
  gemm.c = {gemm.n, 1, gemm.m * gemm.n};
  gemm.has_bias = spec.inputs.size() == (has_gate ? 4U : 3U);
  gemm.relu = spec.activation == Activation::relu;
  if (!has_gate) {
    return make_gemm(gemm);
  }
  auto sequence = std::make_unique<Sequence>();
  sequence->add(make_gemm(gemm), {{0}, {1}, {2}});
  sequence->add(
      make_elementwise(*spec.gpu, Op::gate, {spec.output, spec.inputs.back()}, spec.output),
      {Place{}, {gemm.has_bias ? 3 : 2}});
  return sequence;
}

}  // namespace

bool MatrixStrides::suit(std::int64_t rows, std::int64_t columns) const {
  const MatrixStrides own = settled(*this, 1, rows, columns);
  return rows * columns == 0 || (own.column == 1 && own.row >= columns) ||
         (own.row == 1 && own.column >= rows);
}

KernelPtr make_gemm(const GemmSpec& given) {
  GemmSpec spec = given;
  auto sequence = std::make_unique<Sequence>();
  if (spec.batches * spec.m * spec.n == 0) {  // cuBLASLt fails on an empty product.
    return sequence;
  }
  if (spec.batches > std::numeric_limits<int>::max()) {
    fail("matmul: {} matrices are too many for cuBLAS. Multiply them in parts.", spec.batches);
  }
  spec.a = settled(spec.a, spec.batches, spec.m, spec.k);
  spec.b = settled(spec.b, spec.batches, spec.k, spec.n);
  spec.c = settled(spec.c, spec.batches, spec.m, spec.n);
  Gpu& gpu = *spec.gpu;
  if (KernelPtr fused = spec.k > 0 && spec.dtype == float32 ? try_fused(spec) : nullptr) {
    return fused;
  }
  const Layout c = layout_of(spec, spec.c, spec.m, spec.n);
  if (spec.k > 0) {
    sequence->add(make_plain_gemm(spec), {{0}, {1}});
  } else if (!spec.accumulates) {
    sequence->add(make_zeros(gpu, c), {});
  }
  if (spec.has_bias) {
    sequence->add(make_elementwise(gpu, Op::add, {c, contiguous_layout({spec.n}, spec.dtype)}, c),
                  {Place{}, {2}});
  }
  if (spec.relu) {
    sequence->add(make_elementwise(gpu, Op::relu, {c}, c), {Place{}});
  }
  return sequence;
}

KernelPtr make_product(const KernelSpec& spec) {
  KernelSpec wanted = packed_and_widened(spec);
  for (const int factor : {0, 1}) {
    const Layout& layout = spec.inputs[factor];
    if (layout.dtype == wanted.output.dtype && matrices_of(layout, spec.op == Op::bmm)) {
      wanted.inputs[factor] = layout;
    }
  }
  if (spec.activation == Activation::gate) {
    wanted.inputs.back() = spec.inputs.back();
  }
  return make_staged(spec, wanted, make_staged_product);
}

}  // namespace tensorlite::detail::cuda
