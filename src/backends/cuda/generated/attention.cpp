// Plans the kernels of `attention.cuh`. The widths of the heads are constants in them, and the
// lengths and strides are not.

#include "core/ops/attention.h"

#include <algorithm>

#include "backends/cuda/generated/attention_task.h"
#include "backends/cuda/generated/families.h"
#include "backends/cuda/generated/generated_kernel.h"
#include "backends/cuda/generated/source.h"
#include "backends/cuda/kernels/families.h"
#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

using In = AttentionInput;

constexpr int smallest_tile = 16;
constexpr std::int64_t least_shared_bytes = 64 << 10;  // That any GPU gives a block.

std::int64_t shared_bytes(std::int64_t tile, std::int64_t width, std::int64_t value_width,
                          bool is_back) {
  const auto pitch = [](std::int64_t length) { return round_up(length, 16) + 4; };
  const std::int64_t forward = 2 * pitch(width) + pitch(value_width) + pitch(tile);
  return tile * (forward + (is_back ? pitch(value_width) + 3 : 0)) * element_size(float32);
}

/// `shape` has the leading axes that `layout` is broadcast to.
AttentionTask::Operand operand_of(const Layout& layout, const Shape& shape) {
  AttentionTask::Operand operand{};
  const Shape strides = broadcast_strides(layout, shape);
  std::copy_backward(strides.begin(), strides.end(), std::end(operand.strides));
  return operand;
}

AttentionTask task_of(const KernelSpec& spec) {
  const auto settings = AttentionAttributes::from(spec.attributes);
  const Shape& key = spec.inputs[In::key].shape;
  const Shape scores = scores_shape(spec.inputs[In::query].shape, key);
  const auto own = [&](int input) {
    return operand_of(spec.inputs[input], spec.inputs[input].shape);
  };

  AttentionTask task{};
  task.query = own(In::query);
  task.key = own(In::key);
  task.value = own(In::value);
  task.mask = settings.has_mask ? operand_of(spec.inputs[In::mask], scores) : task.mask;
  task.bias = settings.has_bias ? operand_of(spec.inputs[In::bias], scores) : task.bias;
  if (spec.op == Op::attention_back) {
    task.output = own(In::output);
    task.gradient = own(In::gradient);
  }
  std::ranges::fill(task.sizes, 1);
  std::copy_backward(scores.begin(), scores.end() - 2, std::end(task.sizes));
  task.group = key.size() > 2 ? task.sizes[2] / static_cast<int>(key[key.size() - 3]) : 1;
  task.queries = static_cast<int>(scores[scores.size() - 2]);
  task.keys = static_cast<int>(scores.back());
  task.query_offset = settings.query_offset;

  const Draw draw = draw_of(scores, spec.attributes);
  task.first = draw.first;
  task.run = draw.run;
  task.whole_run = draw.whole_run;
  return task;
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const KernelSpec& spec)
      : is_back_(spec.op == Op::attention_back),
        task_(task_of(spec)),
        width_(spec.inputs[In::query].shape.back()),
        value_width_(spec.inputs[In::value].shape.back()),
        tile_(choose_tile(*spec.gpu)),
        kernel_(*spec.gpu, source(spec)) {}

  void launch(const Call& call) const override {
    AttentionTask task = task_;
    const auto number = [&](int input) { return reinterpret_cast<float*>(call.inputs[input]); };
    task.query.data = call.inputs[In::query];
    task.key.data = call.inputs[In::key];
    task.value.data = call.inputs[In::value];
    task.mask.data = call.inputs[In::mask];
    task.bias.data = call.inputs[In::bias];
    task.scale = number(In::scale);
    task.fill = number(In::fill);
    task.dropped = number(In::dropped);
    task.kept_scale = number(In::kept_scale);
    task.seed = reinterpret_cast<const std::uint64_t*>(call.inputs[In::seed]);
    task.results[0] = call.output;
    if (is_back_) {
      task.output.data = call.inputs[In::output];
      task.gradient.data = call.inputs[In::gradient];
      task.statistics = number(In::statistics);
      std::copy_n(call.later, 2, task.results + 1);
    } else {
      task.statistics = reinterpret_cast<float*>(call.later[0]);
    }
    void* argument = &task;
    kernel_.launch(static_cast<unsigned>(blocks(tile_)), &argument, call.stream);
  }

 private:
  [[nodiscard]] std::int64_t blocks(int tile) const {
    const std::int64_t heads = std::int64_t{task_.sizes[0]} * task_.sizes[1] * task_.sizes[2];
    return heads * ceil_div(task_.queries, tile) +
           (is_back_ ? heads / task_.group * ceil_div(task_.keys, tile) : 0);
  }

  /// A larger one reads shared memory less often, but leaves fewer blocks to fill the GPU.
  [[nodiscard]] int choose_tile(const Gpu& gpu) const {
    int tile = 64;
    while (tile > smallest_tile &&
           (shared_bytes(tile, width_, value_width_, is_back_) > gpu.shared_bytes ||
            tile * std::max(width_, value_width_) > 64 * 64 ||
            2 * std::min(task_.queries, task_.keys) <= tile ||
            (tile > 32 && blocks(tile) < gpu.multiprocessors))) {
      tile /= 2;
    }
    return tile;
  }

  [[nodiscard]] KernelSource source(const KernelSpec& spec) const {
    const auto flags = AttentionAttributes::from(spec.attributes);
    return {
        std::string(name_of(spec.op)),
        attention_threads,
        "const __grid_constant__ AttentionTask task",
        text("  Attention<Case>(task).{}();\n", is_back_ ? "backward" : "forward"),
        text("#include \"backends/cuda/generated/attention.cuh\"\n"
             "struct Case {{\n"
             "  using Stored = {};\n"
             "  static constexpr int tile = {}, width = {}, value_width = {};\n"
             "  static constexpr bool is_causal = {}, has_mask = {}, true_hides = {}, has_bias = "
             "{};\n"
             "  static constexpr bool fill_takes_bias = {}, has_dropout = {}, empty_is_zero = {};\n"
             "}};\n",
             type_name(spec.output.dtype), tile_, width_, value_width_, flags.is_causal,
             flags.has_mask, flags.true_hides, flags.has_bias, flags.fill_takes_bias,
             flags.has_dropout, flags.empty_is_zero),
        shared_bytes(tile_, width_, value_width_, is_back_),
        true};
  }

  bool is_back_;
  AttentionTask task_;
  std::int64_t width_;
  std::int64_t value_width_;
  int tile_;
  GeneratedKernel kernel_;
};

}  // namespace

bool has_attention_kernel(const OpCall& call) {
  const Layout& query = *call.inputs[In::query];
  const Layout& value = *call.inputs[In::value];
  const auto is_countable = [](const Layout& layout) {
    return layout.numel() > 0 && layout.numel() / layout.shape.back() < 1 << 30;
  };
  return query.dtype == float32 && query.rank() <= AttentionTask::leading_axes + 2 &&
         is_countable(query) && is_countable(value) &&
         shared_bytes(smallest_tile, query.shape.back(), value.shape.back(), true) <=
             least_shared_bytes;
}

KernelPtr make_attention(const KernelSpec& spec) { return std::make_unique<AttentionKernel>(spec); }

}  // namespace tensorlite::detail::cuda
