#pragma once

// What a Profiler gathers. While no step is being timed, all of it costs a look at one pointer.

#include <chrono>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "core/dispatch.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

/// One stretch of work, as a back end reports it.
struct Lap {
  std::span<const Instruction* const> instructions{};  // What one launch ran.
  const char* name = nullptr;  // For other work, which may concern the instructions' results.
  std::int64_t first_row = 0;
  std::int64_t rows = 0;  // 0: all of them.
  double start = 0;       // As Timeline::now.
  double end = 0;
};

class Timeline {
 public:
  struct Label {
    std::string name;
    std::string shapes;

    friend bool operator<(const Label& a, const Label& b) {
      return a.name != b.name ? a.name < b.name : a.shapes < b.shapes;
    }
  };
  struct Call {
    const Label* label;
    const std::string* track;  // The host, a replica or a GPU. Its calls do not overlap.
    std::int64_t first_row;
    std::int64_t rows;
    double start;
    double end;
    double flops;
  };
  struct Step {
    std::int64_t number = 0;
    double start = 0;
    double end = 0;
    std::vector<Call> calls{};
  };
  static constexpr const char* host_track = "host";

  /// Takes the next `steps` replayed steps of this thread.
  explicit Timeline(std::int64_t steps);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  /// Null unless this thread is in a step that is being timed.
  [[nodiscard]] static Timeline* current() { return current_; }

  /// In seconds. Any thread may ask. The clock stands still while `add` runs.
  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count();
  }
  void add(const std::string& track, std::span<const Lap> laps, const Program& program,
           std::span<const HostKernelPtr> host_kernels);
  /// The step in progress has done something that others will not.
  void leave_out_step() { is_left_out_ = true; }

  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

 private:
  friend class TimedStep;
  friend class Phase;
  friend class UntimedSteps;

  /// Ends the host's phase and begins another. Returns the one that ended.
  const char* enter(const char* phase);

  static inline constinit thread_local Timeline* waiting_ = nullptr;
  static inline constinit thread_local Timeline* current_ = nullptr;

  std::int64_t wanted_;
  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::set<Label> labels_;
  std::set<std::string> tracks_;
  std::vector<Step> steps_;

  // Of the step in progress.
  Step step_;
  bool is_left_out_ = false;
  const char* phase_ = nullptr;
  double phase_start_ = 0;
};

/// Names what the host does until the end of the scope, apart from the phases inside it. Without a
/// name it is waiting for work that is reported as laps.
class Phase {
 public:
  explicit Phase(const char* name = nullptr)
      : timeline_(Timeline::current()),
        outer_(timeline_ != nullptr ? timeline_->enter(name) : nullptr) {}
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() {
    if (timeline_ != nullptr) {
      timeline_->enter(outer_);
    }
  }

 private:
  Timeline* timeline_;
  const char* outer_;
};

/// Times a step if a Profiler is waiting for one. `rest` names the time outside any Phase.
class TimedStep {
 public:
  explicit TimedStep(const char* rest)
      : timeline_(Timeline::current_ == nullptr ? Timeline::waiting_ : nullptr) {
    if (timeline_ != nullptr) {
      begin(rest);
    }
  }
  TimedStep(const TimedStep&) = delete;
  TimedStep& operator=(const TimedStep&) = delete;
  ~TimedStep() {
    if (timeline_ != nullptr) {
      Timeline::current_ = nullptr;
    }
  }

  /// Without this call the step is left out.
  void keep(std::int64_t number) {
    if (timeline_ != nullptr) {
      end(number);
    }
  }

 private:
  void begin(const char* rest);
  void end(std::int64_t number);

  Timeline* timeline_;
};

/// Steps that are not the user's are left out while this lives.
class UntimedSteps {
  Override<Timeline*> waiting_{Timeline::waiting_, nullptr};
};

}  // namespace tensorlite::detail
