// A row program's product goes to a library, and all its other steps to one generated kernel.

#include <algorithm>
#include <map>
#include <optional>

#include "backends/cuda/generated/families.h"
#include "backends/cuda/generated/row_source.h"
#include "backends/cuda/layers/layers.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

using Extent = RowStep::Extent;

class RowKernel final : public Kernel {
 public:
  RowKernel(Gpu& gpu, const Program& program, const Instruction& instruction, Precision precision)
      : nodes_(program.graph),
        instruction_(instruction),
        rows_(instruction.rows),
        graph_{rows_.size, rows_.width, float32, {}, {}, {}} {
    if (rows_.has_product()) {
      add_product(gpu, precision);
    } else {
      const Node& first = nodes_[rows_.steps[0].value];
      graph_.arithmetic =
          kind_of(first.op) == OpKind::elementwise
              ? compute_dtype(first.op, input_layouts(nodes_, first), first.layout.dtype)
              : float32;
    }
    while (terms_.size() < rows_.steps.size()) {
      terms_.push_back(add_step(rows_.steps[terms_.size()]));
    }
    for (int output = 0; output < std::ssize(rows_.results); ++output) {
      if (output != product_output_) {
        outputs_.push_back(output);
        graph_.results.push_back(terms_[rows_.results[output]]);
      }
    }
    if (!outputs_.empty()) {
      generate(gpu);
    }
  }

  [[nodiscard]] Parts parts_of(std::size_t output) const override {
    return rows_.steps[rows_.results[output]].extent == Extent::columns ? parts_ : Parts();
  }

  void launch(const Call& call) const override {
    std::byte* const product = product_output_ >= 0 ? call.result(product_output_) : call.scratch;
    if (product_) {
      product_->launch(
          {call.inputs, product, call.scratch + product_bytes_, call.stream, call.status});
    }
    if (!kernel_) {
      return;
    }
    std::vector<std::uint64_t> words;
    words.reserve(inputs_.size() + outputs_.size() + 2 + draws_.size());
    for (const int input : inputs_) {
      words.push_back(word_of(input == from_product ? product : call.inputs[input]));
    }
    for (const int output : outputs_) {
      words.push_back(word_of(call.result(output)));
    }
    words.insert(words.end(), {word_of(call.status), row_count_});
    words.insert(words.end(), draws_.begin(), draws_.end());
    kernel_->launch(blocks_, words, call.stream);
  }

 private:
  static constexpr int from_product = -1;

  [[nodiscard]] const Layout& input_layout(std::size_t index) const {
    return nodes_[instruction_.inputs[index].value].layout;
  }

  [[nodiscard]] int output_of(int step) const {
    const auto found = std::ranges::find(rows_.results, step);
    return found != rows_.results.end() ? static_cast<int>(found - rows_.results.begin()) : -1;
  }

  /// Whether the second step is a ReLU, and all that reads the product.
  [[nodiscard]] bool ends_in_relu() const {
    const auto reads_product = [](const RowStep& step) {
      return std::ranges::count(step.operands, ~0) > 0;
    };
    return rows_.steps[1].op == Op::relu && reads_product(rows_.steps[1]) && output_of(0) < 0 &&
           std::ranges::count_if(rows_.steps, reads_product) == 1;
  }

  /// What the library cannot do to its sums on their way out is left to the generated kernel.
  void add_product(Gpu& gpu, Precision precision) {
    const Layout& layout = nodes_[rows_.steps[0].value].layout;
    KernelSpec spec{&gpu, instruction_.op, instruction_.attributes, {}, layout, precision};
    for (std::size_t index = 0; index < rows_.steps[0].operands.size(); ++index) {
      spec.inputs.push_back(input_layout(index));
    }
    const bool has_epilogue = spec.op == Op::linear || is_done_as_product(spec);
    const bool leaves_bias = !has_epilogue && spec.inputs.size() == 3;
    spec.inputs.resize(leaves_bias ? 2 : spec.inputs.size());
    spec.has_relu = has_epilogue && ends_in_relu();
    product_ = make_kernel(spec);
    note = product_->note;
    product_output_ = leaves_bias ? -1 : output_of(spec.has_relu ? 1 : 0);
    product_bytes_ = product_output_ < 0 ? round_up(layout.bytes(), device_alignment) : 0;
    scratch_bytes = product_bytes_ + product_->scratch_bytes;

    int term = read(from_product, layout, layout.shape);
    if (leaves_bias) {
      term = add({Op::add, {term, read(2, input_layout(2), layout.shape)}, layout.dtype});
    }
    terms_.resize(spec.has_relu ? 2 : 1, term);
  }

  int add(const RowGraph::Term& term) {
    graph_.terms.push_back(term);
    return static_cast<int>(graph_.terms.size()) - 1;
  }

  int add_input(int index, const Layout& layout) {
    inputs_.push_back(index);
    graph_.inputs.push_back(layout);
    return static_cast<int>(inputs_.size()) - 1;
  }

  /// The term for an input that is broadcast to `shape`.
  int read(int index, const Layout& layout, const Shape& shape) {
    const auto [found, is_new] = reads_.try_emplace(index);
    if (is_new) {
      const int input =
          add_input(index, {shape, broadcast_strides(layout, shape), layout.offset, layout.dtype});
      found->second = add({Op::input,
                           {input},
                           layout.dtype,
                           shape.numel() == rows_.size ? Extent::elements : Extent::rows});
    }
    return found->second;
  }

  int add_step(const RowStep& step) {
    if (step.op == Op::uniform) {
      const Node& node = nodes_[step.value];
      const bool is_share = node.attributes[RandomAttributes::axis] == 0;
      draws_.push_back(is_share ? node.attributes[RandomAttributes::first] * node.layout.strides[0]
                                : 0);
      return add({Op::uniform, {add_input(step.operands[0], input_layout(step.operands[0]))}});
    }
    RowGraph::Term term{step.op, {}, step.dtype, step.extent};
    for (const int operand : step.operands) {
      term.operands.push_back(operand < 0 ? terms_[~operand]
                                          : read(operand, input_layout(operand),
                                                 nodes_[rows_.shapes[operand].value].layout.shape));
    }
    return step.op == Op::softmax || step.op == Op::log_softmax
               ? add_softmax(term.operands[0], step.op == Op::log_softmax)
               : add(term);
  }

  int add_softmax(int x, bool is_logarithm) {
    const auto for_row = [this](Op op, int operand) {
      return add({op, {operand}, float32, Extent::rows});
    };
    const int shifted = add({Op::sub, {x, for_row(Op::amax, x)}});
    const int powers = add({Op::exp, {shifted}});
    const int total = for_row(Op::sum, powers);
    return is_logarithm ? add({Op::sub, {shifted, for_row(Op::log, total)}})
                        : add({Op::mul, {powers, for_row(Op::reciprocal, total)}});
  }

  void generate(const Gpu& gpu) {
    const RowKernelSource written = write_row_kernel(graph_);
    kernel_.emplace(gpu, written.source);
    row_count_ = written.rows;
    const bool sums_columns = std::ranges::any_of(
        rows_.steps, [](const RowStep& step) { return step.extent == Extent::columns; });
    // Each block's part of a sum has to be written and read.
    const std::int64_t most = std::int64_t{sums_columns ? 4 : 32} * gpu.multiprocessors;
    const std::int64_t blocks =
        std::min(ceil_div(written.rows, written.block_rows), ceil_div(most, written.column_blocks));
    blocks_ = {static_cast<unsigned>(blocks), written.column_blocks};
    parts_ = {static_cast<int>(blocks), written.part_elements * element_size(float32)};
  }

  const Graph& nodes_;
  const Instruction& instruction_;
  const RowProgram& rows_;

  KernelPtr product_;
  int product_output_ = -1;  // Or it goes to the start of the scratch memory.
  std::int64_t product_bytes_ = 0;

  RowGraph graph_;
  std::vector<int> terms_;    // By step.
  std::map<int, int> reads_;  // By the instruction's input.
  std::vector<int> inputs_;   // Of the instruction, in the order of the kernel's.
  std::vector<int> outputs_;
  std::vector<std::uint64_t> draws_;
  std::optional<GeneratedKernel> kernel_;
  std::uint64_t row_count_ = 0;
  dim3 blocks_;
  Parts parts_;
};

}  // namespace

KernelPtr make_row_program(Gpu& gpu, const Program& program, const Instruction& instruction,
                           Precision precision) {
  return std::make_unique<RowKernel>(gpu, program, instruction, precision);
}

}  // namespace tensorlite::detail::cuda
