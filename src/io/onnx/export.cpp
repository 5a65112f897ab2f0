#include <tensorlite/detail/outputs.h>
#include <tensorlite/io/onnx.h>

#include "core/fail.h"
#include "core/thread_state.h"
#include "io/files.h"
#include "io/onnx/recordings.h"
#include "nn/mode.h"

namespace tensorlite::detail {
namespace {

std::string name_among(const std::vector<std::string>& given, const char* kind, std::size_t index,
                       std::size_t count) {
  if (!given.empty() && given.size() != count) {
    fail("export_onnx: there are {} names for {} {}s. Give one for each, or none.", given.size(),
         count, kind);
  }
  return !given.empty() ? given[index] : count == 1 ? kind : text("{}_{}", kind, index);
}

}  // namespace

void export_module(const MemberList& members, const std::vector<Tensor>& inputs,
                   const std::filesystem::path& path, const OnnxExportOptions& options) {
  require_replaceable(path, Output::onnx);
  const PlainOps plain;
  const ModeScope evaluating(false, members, [](const ModuleMode& /*mode*/) { return true; });
  onnx::Exported exported{options.forward, inputs, {}, options.any_rows, options.any_length};
  std::vector<const MemberList::Entry*> entries;
  for (const MemberList::Entry& entry : members.tensors) {
    if (std::ranges::none_of(exported.weights,
                             [&](const Tensor& w) { return w.is_same(*entry.tensor); })) {
      exported.weights.push_back(*entry.tensor);
      entries.push_back(&entry);
    }
  }
  onnx::Graph graph;
  onnx::Values values;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    onnx::Dimensions shape(inputs[index].shape().begin(), inputs[index].shape().end());
    if (exported.has_rows(index)) {
      shape[0] = "rows";
    }
    if (exported.has_length(index)) {
      shape[1] = "length";
    }
    values.push_back(graph.add_input(name_among(options.input_names, "input", index, inputs.size()),
                                     onnx::type_of(inputs[index].dtype()), shape));
  }
  const std::vector<onnx::Added> outputs =
      add_recorded(exported, graph, values, [&](std::size_t index) {
        const MemberList::Entry& entry = *entries[index];
        return graph.add_weight(entry.name, *entry.tensor,
                                entry.is_parameter ? onnx::Role::parameter : onnx::Role::buffer);
      });
  if (outputs.empty()) {
    fail(
        "export_onnx: the model has no forward that takes {} tensor(s) and gives one, or a vector "
        "of them. Give the call as the option `forward`.",
        inputs.size());
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    graph.add_output(name_among(options.output_names, "output", index, outputs.size()),
                     outputs[index].value, onnx::type_of(outputs[index].dtype),
                     outputs[index].shape);
  }
  write_durably(path, graph.model());
}

}  // namespace tensorlite::detail
