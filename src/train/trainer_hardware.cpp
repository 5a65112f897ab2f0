// How "auto" chooses among the CPU, one GPU and all GPUs.

#include <algorithm>
#include <chrono>
#include <limits>

#include "backends/hardware.h"
#include "compiler/timeline.h"
#include "core/clock.h"
#include "core/cores.h"
#include "core/fail.h"
#include "core/journal.h"
#include "data/batch_origin.h"
#include "train/report/choice.h"
#include "train/trainer_state.h"

namespace tensorlite::detail {
namespace {

// Round figures for starting a GPU with its libraries, and each further one with NCCL; and the
// least that a step takes on one GPU and on several.
constexpr double first_start_seconds = 1;
constexpr double further_start_seconds = 0.8;
constexpr double least_step_on_one = 10e-6;
constexpr double least_step_on_several = 30e-6;
/// What NVRTC takes for a kernel, on one core.
constexpr double compile_seconds = 0.25;
/// A trial may lose, so the most that it could save has to be this many times its cost.
constexpr double stake = 2;
/// More hardware has to be clearly faster.
constexpr double margin = 0.96;
/// A trial takes at least two steps, which a shorter run would notice.
constexpr std::int64_t least_steps = 20;

double now() {
  return trial_clock() ? trial_clock()()
                       : std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

int gpus_present() { return static_cast<int>(devices().size()) - 1; }

/// `automatic` itself for no GPU.
Strategy on_gpus(const Strategy& automatic, int gpus) {
  const bool is_mixed =
      StrategyImpl::of(automatic).engine_options().precision == Precision::bfloat16;
  StrategyOptions options{
      .threads = automatic.threads(),
      .precision = is_mixed ? "bfloat16" : "float32",
      .gpu_memory_bytes = StrategyImpl::of(automatic).engine_options().memory_limit};
  for (int index = 0; index < gpus; ++index) {
    options.devices.emplace_back(Device::Kind::cuda, index);
  }
  return gpus == 0 ? automatic : make_strategy(gpus == 1 ? "single" : "mirrored", options);
}

std::string hardware_name(int gpus) {
  return gpus == 0 ? "the CPU" : gpus == 1 ? "one GPU" : text("{} GPUs", gpus);
}

std::string how_to_pin(int gpus, std::string_view cpu_strategy) {
  std::string flags = gpus == 0 ? text("--strategy {}", cpu_strategy) : "--devices ";
  for (int index = 0; index < gpus; ++index) {
    flags += text("{}cuda:{}", index == 0 ? "" : ",", index);
  }
  return text("{} pins that.", flags);
}

}  // namespace

/// Steps a trainer, and puts it back as it was.
class TrainerState::Trials {
 public:
  Trials(TrainerState& trainer, const Batch& batch, std::int64_t steps)
      : trainer_(trainer),
        batch_(batch),
        steps_(steps),
        most_in_round_(std::clamp<std::int64_t>(steps / 100, 1, 64)),
        automatic_(trainer.strategy()),
        state_(trainer.state_dict()),
        notes_(trainer.training_.notes),
        meter_(trainer.meter_) {
    trainer.keeper_ = &changes_;
  }
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;
  ~Trials() { trainer_.keeper_ = nullptr; }

  void choose() {
    double fastest = 0;
    try {
      fastest = time_on(0);
    } catch (const Error& error) {  // One batch over and over may diverge where the run does not.
      trainer_.meter_.set_choice(
          text("auto tried no GPU, as its trial on the CPU failed ({})", error.what()));
      return;
    }
    int best = 0;
    std::string found = text("a step takes {} on the CPU", duration_text(fastest));
    const auto consider = [&](int gpus) {
      try {
        const double seconds = time_on(gpus);
        found += text(", {} on {}", duration_text(seconds), hardware_name(gpus));
        best = seconds < margin * fastest ? gpus : best;
        fastest = best == gpus ? seconds : fastest;
        return seconds;
      } catch (const Error& error) {
        found += text(", and on {} it fails ({})", hardware_name(gpus), error.what());
        return 0.0;
      }
    };

    if (!repays(fastest - least_step_on_one, first_start_seconds + compiling_seconds())) {
      found += ", and the run is too short to repay a GPU's start and the compiling of its kernels";
    } else if (const int present = gpus_present(); present == 0) {
      return;
    } else if (const double on_one = consider(1); present > 1) {
      // A batch that one GPU has no room for may fit several.
      const double hope = std::max(on_one / present, least_step_on_several);
      if (repays(fastest - hope, further_start_seconds * (present - 1))) {
        consider(present);
      } else {
        found += ", and more GPUs could not repay their start";
      }
    }
    if (best > 0) {
      trainer_.use(on_gpus(automatic_, best));
    }
    trainer_.meter_.set_choice(
        text("auto chose {}: {}. {}", hardware_name(best), found, how_to_pin(best, cpu_strategy_)));
  }

 private:
  /// After a trial on the CPU. The cores share the kernels, but narrow layers make one long one.
  [[nodiscard]] double compiling_seconds() const {
    constexpr std::int64_t most_at_once = 4;
    return compile_seconds * static_cast<double>(fused_kernels_) /
           static_cast<double>(std::min<std::int64_t>(available_cores(), most_at_once));
  }

  [[nodiscard]] bool repays(double saved_in_step, double start_seconds) const {
    return saved_in_step * static_cast<double>(steps_) > stake * start_seconds;
  }

  double time_on(int gpus) {
    try {
      trainer_.use(on_gpus(automatic_, gpus));
      const double seconds = time_steps();
      if (gpus == 0) {
        cpu_strategy_ = trainer_.report().strategy;
        fused_kernels_ = trainer_.facts_.fused_kernels;
      }
      put_back();
      return seconds;
    } catch (...) {
      put_back();
      throw;
    }
  }

  /// The best of a few short rounds, after steps that plan and capture.
  double time_steps() {
    constexpr int most_rounds = 3;
    constexpr double round_seconds = 0.02;
    constexpr double enough_seconds = 0.2;
    const int warming_steps = is_gpu(trainer_.training_.device) ? 3 : 1;
    for (int step = 0; step < warming_steps; ++step) {
      static_cast<void>(trainer_.step(batch_, {}).loss.item());
    }
    double best = std::numeric_limits<double>::infinity();
    double spent = 0;
    for (int round = 0; round < most_rounds && spent < enough_seconds; ++round) {
      // Going by the last round, as a GPU's steps return before they are done.
      const auto steps = static_cast<std::int64_t>(
          std::clamp(round_seconds / best, 1.0, static_cast<double>(most_in_round_)));
      const double start = now();
      Tensor loss;
      for (std::int64_t step = 0; step < steps; ++step) {
        loss = trainer_.step(batch_, {}).loss;
      }
      static_cast<void>(loss.item());
      const double seconds = now() - start;
      best = std::min(best, seconds / static_cast<double>(steps));
      spent += seconds;
    }
    return best;
  }

  void put_back() {
    trainer_.use(automatic_);
    BatchOrigin::offer_room(batch_, 0);
    changes_.restore();
    trainer_.load_state_dict(state_);
    trainer_.training_.notes = notes_;
    trainer_.meter_ = meter_;
  }

  TrainerState& trainer_;
  const Batch& batch_;
  std::int64_t steps_;
  std::int64_t most_in_round_;
  Strategy automatic_;
  StateDict state_;
  Journal changes_;  // What the loss has done outside the model, as to a teacher.
  std::vector<std::string> notes_;
  Meter meter_;
  std::string cpu_strategy_;
  std::int64_t fused_kernels_ = 0;
};

bool TrainerState::may_choose() const {
  return strategy_.name() == "auto" && !is_gpu(training_.device) &&
         StrategyImpl::of(strategy_).named_replicas() == 0;
}

void TrainerState::use(const Strategy& strategy) {
  inference_.clear();
  updates_.clear();
  runner_.use(strategy);
  strategy_ = strategy;
}

void TrainerState::choose_hardware(const Batch& batch, std::int64_t steps) {
  if (steps < 0) {
    fail("choose_hardware: `steps` is {}. Give the number that are still to come.", steps);
  }
  if (steps >= least_steps && may_choose() && has_gpu_driver()) {
    const UntimedSteps untimed;
    Trials(*this, batch, steps).choose();
  }
}

void TrainerState::keep_hardware(std::int64_t gpus) {
  if (!may_choose()) {
    return;
  }
  const auto earlier = static_cast<int>(std::clamp<std::int64_t>(gpus, 0, 1 << 16));
  const int left = std::min(earlier, gpus_present());
  use(on_gpus(strategy_, left));
  meter_.set_choice(
      left == earlier ? text("auto keeps {}, as the run chose when it began. {}",
                             hardware_name(left), how_to_pin(left, "single"))
                      : text("auto goes on with {}: the run began on {}, which this machine lacks.",
                             hardware_name(left), hardware_name(earlier)));
}

}  // namespace tensorlite::detail
