// Chooses an op's kernel, and stages the operands that the kernel cannot take as they lie.

#include "backends/cpu/kernels/kernel.h"

#include "backends/cpu/kernels/convolution.h"

namespace tensorlite::detail::cpu {
namespace {

struct Family {
  KernelPtr (*make)(const KernelSpec&);
  bool computes;     // It takes only float32, float64 and int64.
  bool accumulates;  // It honours Call::accumulate.
};

KernelPtr make_all_sum(const KernelSpec& spec) {
  return kernel_from([layout = spec.output](const Call& call) {
    std::copy_n(call.inputs[0], layout.bytes(), call.output);
    call.exchange->all_sum(call.output, layout.numel(), layout.dtype);
  });
}

Family family_of(Op op) {
  switch (op) {
    case Op::linear:
    case Op::outer_sum:
    case Op::bmm:
      return {make_product, true, true};
    case Op::sum:
    case Op::prod:
    case Op::amax:
    case Op::amin:
      return {make_reduction, true, true};
    case Op::argmax:
    case Op::argmin:
    case Op::cumsum:
    case Op::softmax:
    case Op::log_softmax:
      return {make_scan, true, false};
    case Op::gather:
    case Op::take_rows:
      return {make_indexing, false, false};
    case Op::scatter_add:
    case Op::scatter_rows:
      return {make_indexing, true, true};
    case Op::conv:
    case Op::conv_input_back:
    case Op::conv_weight_back:
      return {make_convolution, true, false};
    case Op::max_pool:
    case Op::max_pool_back:
    case Op::avg_pool:
    case Op::avg_pool_back:
      return {make_pooling, true, false};
    case Op::recurrence:
    case Op::recurrence_back:
      return {make_recurrence, true, false};
    case Op::check_lengths:
      return {make_length_check, true, false};
    case Op::ctc:
      return {make_ctc, true, false};
    case Op::uniform:
    case Op::normal:
      return {make_random, true, false};
    case Op::all_sum:
      return {make_all_sum, true, false};
    case Op::host:
      return {make_host, false, false};
    default:
      fail("{} has no CPU kernel.", name_of(op));
  }
}

/// The layout in which a kernel takes an operand, if not the one that it has.
std::optional<Layout> staged_layout(const KernelSpec& spec, const Layout& layout, bool is_factor) {
  const Family family = family_of(spec.op);
  DType dtype = layout.dtype;
  if (family.computes && dtype != float64) {
    dtype = is_floating(dtype) ? float32 : int64;
  }
  const bool is_filter =
      (spec.op == Op::conv || spec.op == Op::conv_input_back) && &layout == &spec.inputs[1];
  const bool usable = is_factor   ? spec.op == Op::bmm || as_matrix(layout)
                      : is_filter ? by_taps(layout).has_value()
                                  : layout.is_contiguous();
  return usable && dtype == layout.dtype ? std::nullopt
                                         : std::optional(contiguous_layout(layout.shape, dtype));
}

/// Copies operands to and from scratch memory around another kernel.
class Staged final : public Kernel {
 public:
  static KernelPtr wrap(const KernelSpec& spec) {
    const Family family = family_of(spec.op);
    const auto staged_input = [&](std::size_t index) {
      return staged_layout(spec, spec.inputs[index], family.make == make_product && index < 2);
    };
    const bool adds = spec.is_partial && spec.tiled && !family.accumulates;
    const std::optional<Layout> output =
        adds ? spec.output : staged_layout(spec, spec.output, false);
    bool needed = output.has_value();
    for (std::size_t index = 0; !needed && index < spec.inputs.size(); ++index) {
      needed = staged_input(index).has_value();
    }
    if (!needed) {
      return family.make(spec);
    }

    auto staged = std::make_unique<Staged>();
    KernelSpec inner = spec;
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      staged->inputs_.emplace_back();
      if (const std::optional<Layout> layout = staged_input(index)) {
        inner.inputs[index] = *layout;
        staged->inputs_.back() =
            staged->reserve(*layout, spec.inputs[index], *layout, spec.threads);
      }
    }
    if (output) {
      inner.output = *output;
      staged->output_ = staged->reserve(*output, *output, spec.output, spec.threads);
      KernelSpec add;
      add.op = Op::add;
      add.inputs = {spec.output, *output};
      add.output = spec.output;
      staged->add_ = spec.is_partial ? make_chain(add) : nullptr;
    }
    staged->inner_ = family.make(inner);
    staged->memo_bytes = staged->inner_->memo_bytes;
    staged->addresses_ = staged->work_;
    staged->work_ += round_up(std::ssize(spec.inputs) * sizeof(std::byte*), cache_line);
    staged->scratch_bytes =
        staged->work_ + std::max({staged->scratch_bytes, staged->inner_->scratch_bytes,
                                  staged->add_ ? staged->add_->scratch_bytes : 0});
    return staged;
  }

  void run(const Call& call) const override {
    Call inner = call;
    inner.scratch = call.scratch + work_;
    auto** const addresses = reinterpret_cast<std::byte**>(call.scratch + addresses_);
    inner.inputs = addresses;
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Buffer& buffer = inputs_[index];
      addresses[index] = buffer.copy ? call.scratch + buffer.offset : call.inputs[index];
      if (buffer.copy) {
        buffer.copy->run({&call.inputs[index], addresses[index], inner.scratch, nullptr, {}});
      }
    }
    if (!output_.copy) {
      inner_->run(inner);
      return;
    }
    inner.output = call.scratch + output_.offset;
    inner.accumulate = false;
    inner_->run(inner);
    const std::array both{call.output, inner.output};
    (call.accumulate ? add_ : output_.copy)
        ->run({&both[call.accumulate ? 0 : 1], call.output, inner.scratch, nullptr, {}});
  }

 private:
  struct Buffer {
    KernelPtr copy;
    std::int64_t offset = 0;
  };

  Buffer reserve(const Layout& staged, const Layout& from, const Layout& to, int threads) {
    Buffer buffer{make_copy(from, to, threads), work_};
    work_ += round_up(staged.bytes(), cache_line);
    scratch_bytes = std::max(scratch_bytes, buffer.copy->scratch_bytes);
    return buffer;
  }

  std::vector<Buffer> inputs_;
  Buffer output_;
  KernelPtr add_;
  KernelPtr inner_;
  std::int64_t addresses_ = 0;
  std::int64_t work_ = 0;  // Where the scratch of the kernels inside begins.
};

}  // namespace

std::optional<Layout> as_matrix(const Layout& layout) {
  if (layout.rank() == 2) {
    return layout;
  }
  const Shape shape{Shape(layout.shape.begin(), layout.shape.end() - 1).numel(),
                    layout.shape.back()};
  const std::optional<Shape> strides = reshaped_strides(layout, shape);
  return strides ? std::optional(Layout{shape, *strides, 0, layout.dtype}) : std::nullopt;
}

KernelPtr make_kernel(const KernelSpec& spec) {
  if (spec.output.numel() == 0) {
    return kernel_from([](const Call& /*call*/) {});
  }
  if (kind_of(spec.op) == OpKind::elementwise) {
    return spec.op == Op::copy && spec.chain.size() <= 1
               ? make_copy(spec.inputs[0], spec.output, spec.threads)
               : make_chain(spec);
  }
  return spec.op == Op::concat || spec.op == Op::unslice ? make_join(spec) : Staged::wrap(spec);
}

}  // namespace tensorlite::detail::cpu
