// Only products, and ops that cannot round, compute on bfloat16. Every other op gets its operands
// widened by a copy of its own, which fuses with it, so that no float32 twin is stored.

#include <algorithm>
#include <vector>

#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "compiler/row_split.h"
#include "core/ops/attention.h"

namespace tensorlite::detail {
namespace {

/// Below these, casting costs more than it saves. They also leave a network's first and last layers
/// exact, where raw features come in and predictions go out.
constexpr std::int64_t least_side = 64;
constexpr std::int64_t least_channels = 16;

class Mixer {
 public:
  Mixer(Rewriter& rewriter, std::vector<Placement> placements)
      : rewriter_(rewriter),
        graph_(rewriter.source()),
        placements_(std::move(placements)),
        casts_(graph_.size(), -1) {}

  bool operator()(int old) {
    const Node& node = graph_[old];
    if (node.op == Op::input || kind_of(node.op) == OpKind::view) {
      return false;
    }
    const bool narrows = node.layout.dtype == float32 && (gains(old) || cannot_round(node));
    Values inputs;
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const int input = node.inputs[index];
      inputs.push_back(narrows && is_data(node.op, index) ? narrow(input)
                       : node.op == Op::gate && index == 1 && has_cast(input)
                           ? cast(narrow(input), float32)
                           : wide(input));
    }
    const Attributes attributes = narrows && node.op == Op::copy
                                      ? Attributes{static_cast<std::int64_t>(bfloat16)}
                                      : node.attributes;
    const int value = rewriter_.add(node.op, attributes, inputs);
    for (int result = 0; result < result_count(graph_, old); ++result) {
      rewriter_.replace(old + result, value + result);
      if (rewriter_.is_goal(old + result)) {
        rewriter_.replace(old + result, wide(old + result));
      }
    }
    return true;
  }

 private:
  [[nodiscard]] bool is_narrowed(int old) const {
    return graph_[old].layout.dtype == float32 &&
           rewriter_.node(rewriter_[old]).layout.dtype == bfloat16;
  }
  [[nodiscard]] bool has_cast(int old) const {
    return is_narrowed(old) || casts_[graph_[old].root] >= 0;
  }

  [[nodiscard]] bool gains(int old) const {
    const Node& node = graph_[old];
    const auto last_size = [&](int input) {
      return graph_[node.inputs[input]].layout.shape.back();
    };
    switch (node.op) {
      case Op::linear:
      case Op::bmm:
        return !placements_[old].is_partial() &&
               std::min(last_size(0), node.layout.shape.back()) >= least_side;
      case Op::outer_sum:
        return std::min(last_size(0), last_size(1)) >= least_side;
      case Op::conv:
      case Op::conv_input_back:
        return std::min(last_size(1), graph_[node.inputs[1]].layout.shape[0]) >= least_channels;
      case Op::conv_weight_back:
        return std::min(node.layout.shape[0], node.layout.shape[1]) >= least_channels;
      case Op::attention:
      case Op::attention_back:
        return is_narrowed(node.inputs[AttentionInput::value]);
      default:
        return false;
    }
  }

  /// Whether it only chooses among values that are bfloat16 already.
  [[nodiscard]] bool cannot_round(const Node& node) const {
    if (node.op == Op::gate) {
      return is_narrowed(node.inputs[0]) && has_cast(node.inputs[1]);
    }
    return (node.op == Op::relu || node.op == Op::copy || node.op == Op::concat) &&
           std::ranges::all_of(node.inputs, [this](int input) { return is_narrowed(input); });
  }

  static bool is_data(Op op, int input) {
    using In = AttentionInput;
    return (op != Op::attention && op != Op::attention_back) || input <= In::value ||
           input == In::output || input == In::gradient;
  }

  int cast(int value, DType dtype) {
    return rewriter_.add(Op::copy, {static_cast<std::int64_t>(dtype)}, {value});
  }

  int wide(int old) { return is_narrowed(old) ? cast(rewriter_[old], float32) : rewriter_[old]; }

  /// A view is taken of its root's cast, which all views then share. But a slice may be a small
  /// part of a table.
  int narrow(int old) {
    const Node& node = graph_[old];
    if (is_narrowed(old)) {
      return rewriter_[old];
    }
    if (casts_[old] < 0) {
      const bool passes_on =
          node.root != old && (node.op != Op::slice || graph_[node.root].is_parameter);
      casts_[old] = passes_on ? rewriter_.add(node.op, node.attributes, {narrow(node.inputs[0])})
                              : cast(rewriter_[old], bfloat16);
    }
    return casts_[old];
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  std::vector<Placement> placements_;
  std::vector<int> casts_;  // By old value: its bfloat16 twin, or -1.
};

}  // namespace

void mix_precision(Program& program, std::int64_t rows) {
  RowSplit split = split_rows(program.graph, find_live(program.graph, program.goals), rows);
  Rewriter rewriter(program);
  rewriter.run(Mixer(rewriter, std::move(split.placements)));
  program.has_mixed_precision = true;
}

}  // namespace tensorlite::detail
