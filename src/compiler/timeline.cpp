#include "compiler/timeline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

void join(std::string& list, std::string_view separator, std::string_view more) {
  list.append(list.empty() ? "" : separator).append(more);
}

std::string name_of(const Instruction& instruction, std::span<const HostKernelPtr> host_kernels) {
  if (instruction.op == Op::host) {
    return host_kernels[instruction.attributes[HostAttributes::kernel]]->name;
  }
  std::string name(instruction.rows.steps.empty() ? name_of(instruction.op) : "");
  for (const RowStep& step : instruction.rows.steps) {
    join(name, "+", name_of(step.op));
  }
  return name;
}

std::string shape_of(const Program& program, Use use) {
  std::string shape;
  for (const std::int64_t size : program.graph[use.value].layout.shape) {
    join(shape, "x", std::to_string(size));
  }
  return shape.empty() ? "1" : shape;
}

Timeline::Label label_of(const Lap& lap, const Program& program,
                         std::span<const HostKernelPtr> host_kernels) {
  if (lap.name != nullptr) {
    return {lap.name,
            lap.instructions.empty() ? "" : shape_of(program, lap.instructions[0]->outputs[0])};
  }
  Timeline::Label label;
  for (const Instruction* instruction : lap.instructions) {
    join(label.name, "+", name_of(*instruction, host_kernels));
  }
  if (lap.instructions.size() > 1) {
    label.shapes = text("{} rows, {} instructions", program.schedule.rows, lap.instructions.size());
    return label;
  }
  for (const Use use : lap.instructions[0]->inputs) {
    join(label.shapes, ", ", shape_of(program, use));
  }
  std::string outputs;
  for (const Use use : lap.instructions[0]->outputs) {
    join(outputs, ", ", shape_of(program, use));
  }
  label.shapes += " -> " + outputs;
  return label;
}

double flops_of(const Lap& lap, const Program& program) {
  double flops = 0;
  for (const Instruction* instruction : lap.instructions) {
    flops += lap.name == nullptr ? program.arithmetic(*instruction) : 0;
  }
  return lap.rows > 0
             ? flops * static_cast<double>(lap.rows) / static_cast<double>(program.schedule.rows)
             : flops;
}

}  // namespace

Timeline::Timeline(std::int64_t steps) : wanted_(steps) {
  if (steps < 1) {
    fail("Profiler: asked for {} steps. Give 1 or more.", steps);
  }
  if (waiting_ != nullptr) {
    fail("Profiler: another is still timing this thread's steps. Destroy that one first.");
  }
  waiting_ = this;
}

Timeline::~Timeline() {
  if (waiting_ == this) {
    waiting_ = nullptr;
  }
}

void Timeline::add(const std::string& track, std::span<const Lap> laps, const Program& program,
                   std::span<const HostKernelPtr> host_kernels) {
  const auto began = std::chrono::steady_clock::now();
  const std::string* const own_track = &*tracks_.insert(track).first;
  std::map<std::pair<const Instruction*, const char*>, const Label*> known;  // Tiles repeat them.
  for (const Lap& lap : laps) {
    const Label*& label =
        known[{lap.instructions.empty() ? nullptr : lap.instructions[0], lap.name}];
    if (label == nullptr) {
      label = &*labels_.insert(label_of(lap, program, host_kernels)).first;
    }
    step_.calls.push_back(
        {label, own_track, lap.first_row, lap.rows, lap.start, lap.end, flops_of(lap, program)});
  }
  origin_ += std::chrono::steady_clock::now() - began;
}

const char* Timeline::enter(const char* phase) {
  if (phase_ != nullptr) {
    const double end = now();
    step_.calls.push_back({&*labels_.insert({phase_, ""}).first, &*tracks_.insert(host_track).first,
                           0, 0, phase_start_, end, 0});
  }
  phase_start_ = now();
  return std::exchange(phase_, phase);
}

void TimedStep::begin(const char* rest) {
  Timeline& timeline = *timeline_;
  Timeline::current_ = timeline_;
  timeline.step_.calls.clear();
  timeline.step_.start = timeline.now();
  timeline.is_left_out_ = false;
  timeline.phase_ = nullptr;
  timeline.enter(rest);
}

void TimedStep::end(std::int64_t number) {
  Timeline& timeline = *timeline_;
  timeline.enter(nullptr);
  timeline.step_.end = timeline.now();
  timeline.step_.number = number;
  if (!timeline.is_left_out_) {
    timeline.steps_.push_back(timeline.step_);
  }
  if (std::ssize(timeline.steps_) == timeline.wanted_) {
    Timeline::waiting_ = nullptr;
  }
}

}  // namespace tensorlite::detail
