// A decomposition is written on tensors. It is recorded on stand-ins for the op's operands, and
// that recording takes the op's place.

#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

void expand(Rewriter& rewriter, int old) {
  const Node& node = rewriter.source()[old];
  const Values operands = rewriter.inputs_of(old);
  std::vector<Tensor> stand_ins;
  for (const int operand : operands) {
    const Layout& layout = rewriter.node(operand).layout;
    stand_ins.push_back(make_tensor(layout, Storage::pending(layout.bytes())));
  }
  Recorder recorder([&node] { fail("the decomposition of {} reads values.", name_of(node.op)); });
  const PlainOps plain;
  const Override<Recorder*> recording(this_thread.recorder, &recorder);
  recorder.begin(stand_ins);
  Values results;
  for (const Tensor& result : definition(node.op).decompose(stand_ins, node.attributes)) {
    results.push_back(recorder.value_of(result));
  }

  const Graph pieces = recorder.graph();
  std::vector<int> values;
  for (const Node& piece : pieces) {
    Values inputs;
    for (const int input : piece.inputs) {
      inputs.push_back(values[input]);
    }
    if (piece.op == Op::input) {
      values.push_back(piece.input < std::ssize(operands)
                           ? operands[piece.input]
                           : rewriter.add_constant(recorder.inputs()[piece.input].tensor));
    } else if (piece.op == Op::later_result) {
      values.push_back(inputs[0] + static_cast<int>(piece.attributes[0]));
    } else {
      values.push_back(rewriter.add(piece.op, piece.attributes, inputs));
    }
  }
  for (int result = 0; result < std::ssize(results); ++result) {
    rewriter.replace(old + result, values[results[result]]);
  }
  recorder.end();
}

}  // namespace

void decompose(Program& program, const std::function<bool(const OpCall&)>& is_supported) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    Rewriter rewriter(program);
    rewriter.run([&](int old) {
      const Node& node = rewriter.source()[old];
      if (definition(node.op).decompose == nullptr ||
          is_supported(
              {node.op, node.attributes, input_layouts(rewriter.source(), node), node.layout})) {
        return false;
      }
      expand(rewriter, old);
      return has_changed = true;
    });
  }
}

}  // namespace tensorlite::detail
