#include "compiler/listing.h"

#include <cstdlib>
#include <fstream>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

template <class List>
std::string values_of(const List& values) {
  std::string names;
  for (const int value : values) {
    names += text("{}%{}", names.empty() ? "" : ", ", value);
  }
  return names;
}

std::string line_of(const Program& program, int value) {
  const Node& node = program.graph[value];
  std::string line = text("%{} = {}", value, name_of(node.op));
  line += node.op == Op::input ? text(" {}", node.input) : text("({})", values_of(node.inputs));
  line += text("{}: {}", node.attributes.empty() ? "" : text(" {}", node.attributes), node.layout);
  if (!program.schedule.placements.empty() && program.schedule.placements[value].by_rows()) {
    const Placement& place = program.schedule.placements[value];
    line +=
        place.is_partial() ? ", summed over rows" : text(", rows on axis {}", place.plan.output);
  }
  return line + "\n";
}

std::string lines_of(const Program& program, const Instruction& instruction) {
  if (instruction.rows.steps.size() < 2) {
    return "  " + line_of(program, instruction.outputs[0].value);
  }
  std::vector<int> outputs;
  outputs.reserve(instruction.outputs.size());
  for (const Use use : instruction.outputs) {
    outputs.push_back(use.value);
  }
  std::string lines = text("  row program that stores {}\n", values_of(outputs));
  for (const RowStep& step : instruction.rows.steps) {
    lines += "    " + line_of(program, step.value);
  }
  return lines;
}

}  // namespace

std::string listing(const Program& program) {
  std::string lines;
  const std::vector<bool> live = find_live(program.graph, program.goals);
  for (int value = 0; value < std::ssize(program.graph); ++value) {
    const Op op = program.graph[value].op;
    const bool is_elsewhere = !program.stages.empty() && op != Op::input &&
                              op != Op::later_result && kind_of(op) != OpKind::view;
    lines += live[value] && !is_elsewhere ? line_of(program, value) : "";
  }
  const Schedule& schedule = program.schedule;
  for (const Stage& stage : program.stages) {
    if (!stage.instructions.empty()) {
      lines += stage.by_rows ? text("stage on {} replicas, {} rows at a time\n", schedule.replicas,
                                    schedule.tile_rows)
                             : "stage on all rows\n";
    }
    for (const Instruction& instruction : stage.instructions) {
      lines += lines_of(program, instruction);
    }
  }
  return lines + text("keeps {}\ngives {}\n", values_of(program.goals.kept),
                      values_of(program.goals.results));
}

void list_if_asked(std::string_view pass, const Program& program) {
  const char* const path = std::getenv("TENSORLITE_PROGRAMS");
  if (path == nullptr || *path == '\0') {
    return;
  }
  std::ofstream file(path, std::ios::app);
  if (!(file << text("== {}\n{}\n", pass, listing(program)) << std::flush)) {
    fail("TENSORLITE_PROGRAMS is '{}', which cannot be written. Name a file, or unset it.", path);
  }
}

}  // namespace tensorlite::detail
