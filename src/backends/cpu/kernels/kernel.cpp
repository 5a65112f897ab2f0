// Chooses an op's kernel, and stages the operands that the kernel cannot take as they lie.

#include "backends/cpu/kernels/kernel.h"

#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/staged.h"
#include "core/ops/attention.h"

namespace tensorlite::detail::cpu {
namespace {

struct Family {
  KernelPtr (*make)(const KernelSpec&);
  bool computes;  // It takes only float32, float64 and int64, besides attention's mask.
};

KernelPtr make_all_sum(const KernelSpec& spec) {
  return kernel_from([layout = spec.output](const Call& call) {
    std::copy_n(call.inputs[0], layout.bytes(), call.output);
    call.exchange->sum(nullptr, call.output, layout.numel(), layout.dtype);
  });
}

// It has no default, so that an op that it does not name is an error.
#pragma GCC diagnostic error "-Wswitch"
Family family_of(Op op) {
  switch (op) {
    case Op::linear:
    case Op::outer_sum:
    case Op::bmm:
      return {make_product, true};
    case Op::sum:
    case Op::prod:
    case Op::amax:
    case Op::amin:
      return {make_reduction, true};
    case Op::argmax:
    case Op::argmin:
    case Op::argsort:
    case Op::cumsum:
    case Op::softmax:
    case Op::log_softmax:
      return {make_scan, true};
    case Op::gather:
    case Op::take_rows:
      return {make_indexing, false};
    case Op::scatter_add:
    case Op::scatter_rows:
      return {make_indexing, true};
    case Op::conv:
    case Op::conv_input_back:
    case Op::conv_weight_back:
      return {make_convolution, true};
    case Op::max_pool:
    case Op::max_pool_back:
    case Op::avg_pool:
    case Op::avg_pool_back:
      return {make_pooling, true};
    case Op::recurrence:
    case Op::recurrence_back:
      return {make_recurrence, true};
    case Op::check_lengths:
      return {make_length_check, true};
    case Op::ctc:
      return {make_ctc, true};
    case Op::uniform:
    case Op::normal:
      return {make_random, true};
    case Op::all_sum:
      return {make_all_sum, true};
    case Op::host:
      return {make_host, false};
    case Op::attention:
    case Op::attention_back:
      return {make_attention, true};
    case Op::concat:
    case Op::unslice:
      return {make_join, false};
    case Op::normalize:
    case Op::cross_entropy:
#include "core/ops/other_cases.def"
      break;
  }
  return {nullptr, false};
}

/// Whether the op's kernel can read input `index` with the strides that it has.
bool takes_strides(const KernelSpec& spec, std::size_t index) {
  const Layout& layout = spec.inputs[index];
  switch (spec.op) {
    case Op::bmm:
      return true;
    case Op::linear:
    case Op::outer_sum:
      return index < 2 ? as_matrix(layout).has_value() : layout.is_contiguous();
    case Op::conv:
    case Op::conv_input_back:
      return index == 1 ? by_taps(layout).has_value() : layout.is_contiguous();
    case Op::attention:
    case Op::attention_back:
      return index != AttentionInput::output || layout.is_contiguous();
    default:
      return layout.is_contiguous();
  }
}

KernelPtr make_for_any_layout(const KernelSpec& spec, const Family& family) {
  std::unique_ptr<KernelSpec> wanted;  // Most calls need none.
  const auto staged = [&](const Layout& layout, bool is_usable) -> std::optional<Layout> {
    const bool widens =
        family.computes && !(family.make == make_attention && !is_floating(layout.dtype));
    const DType dtype = widens ? arithmetic_dtype(layout.dtype) : layout.dtype;
    if (is_usable && dtype == layout.dtype) {
      return {};
    }
    if (!wanted) {
      wanted = std::make_unique<KernelSpec>(spec);
    }
    return contiguous_layout(layout.shape, dtype);
  };
  for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
    if (const auto layout = staged(spec.inputs[index], takes_strides(spec, index))) {
      wanted->inputs[index] = *layout;
    }
  }
  if (const auto layout = staged(spec.output, spec.output.is_contiguous())) {
    wanted->output = *layout;
  }
  for (std::size_t index = 0; index < spec.later.size(); ++index) {
    if (const auto layout = staged(spec.later[index], spec.later[index].is_contiguous())) {
      wanted->later[index] = *layout;
    }
  }
  return wanted ? make_staged(spec, *wanted, family.make) : family.make(spec);
}

/// Whether the op's own kernel sums over the rows in the order of their tree.
bool follows_tree(const KernelSpec& spec) {
  switch (spec.op) {
    case Op::linear:
    case Op::conv_weight_back:
      return true;
    case Op::outer_sum:
    case Op::scatter_rows:
      return spec.row_axes[0] == 0;
    case Op::sum:
      return reduction_follows_tree(spec);
    default:
      return false;
  }
}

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

bool has_kernel(const OpCall& call) {
  const auto make = family_of(call.op).make;
  return make == make_attention ? has_attention_kernel(*call.inputs[AttentionInput::query])
                                : make != nullptr;
}

KernelPtr make_kernel(const KernelSpec& spec) {
  if (spec.output.numel() == 0) {
    return kernel_from([](const Call& /*call*/) {});
  }
  if (spec.op == Op::copy && (spec.rows == nullptr || spec.rows->steps.size() == 1)) {
    return make_copy(spec.inputs[0], spec.output, spec.threads);
  }
  if (spec.rows != nullptr || kind_of(spec.op) == OpKind::elementwise) {
    return make_row_program(spec);
  }
  if (KernelPtr narrow = spec.uses_bfloat16_units ? make_on_bfloat16_units(spec) : nullptr) {
    return narrow;
  }
  if (!spec.tree.is_block(spec.tree.all()) && !follows_tree(spec)) {
    return make_by_blocks(spec);
  }
  const Family family = family_of(spec.op);
  return family.make == make_join ? make_join(spec) : make_for_any_layout(spec, family);
}

}  // namespace tensorlite::detail::cpu
