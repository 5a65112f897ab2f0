#include <algorithm>

#include "backends/hardware.h"
#include "nn/mode.h"
#include "train/trainer_state.h"

namespace tensorlite {
namespace detail {

void check_batch(const Batch& batch) {
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (!batch[index].defined()) {
      fail("Trainer: tensor {} of the batch is undefined. Give it a value, or leave it out.",
           index);
    }
  }
}

TrainerState::TrainerState(std::unique_ptr<Objective> objective, const TrainerOptions& options)
    : model_(std::move(objective)),
      strategy_(options.strategy),
      optimizer_(model_.parameters(), options.optimizer,
                 {options.schedule, options.clip_norm, options.clip_value, options.groups,
                  options.average_decay}),
      accumulator_(OptimizerState::of(optimizer_), options.accumulate_steps),
      journal_(model_.parameters()),
      runner_(strategy_, model_.parameters(), report_, journal_,
              {[this](const StepRunner::Reach& reach) { inspect(reach); },
               [this](std::int64_t step) { take_back(step); }}),
      key_(options.seed ? mix64(*options.seed) : next_random_key()) {
  settle_on_hardware();
  team_ = StrategyImpl::of(strategy_).make_team(*this);
}

TrainerState::~TrainerState() {
  if (team_) {
    team_->close();
  }
}

void TrainerState::settle_on_hardware() {
  if (on_gpu() && accumulator_.length() > 1) {
    add_note(report_,
             "With accumulate_steps, each step waits for the GPU. A larger batch does not.");
  }
}

void TrainerState::refresh(bool and_optimizer) const {
  pause();
  if (team_) {
    team_->refresh(and_optimizer);
  }
}

/// A tape would keep every layer's output for all the rows, so there is one only for code that
/// turns out to take gradients itself.
Tensor TrainerState::in_evaluation_mode(const Batch& batch,
                                        const std::function<Tensor()>& call) const {
  MemberList members;
  model_.list_unchanged(members);
  wait();
  refresh(false);
  const OnHardware hardware(*this);
  std::optional<TrainedModel::Contents> contents;
  const auto holds = [&](const ModuleMode& mode) {
    if (!contents) {
      contents = model_.contents();
    }
    return std::ranges::count(contents->modules, &mode) > 0;
  };
  const auto run = [&](bool with_tape) {
    const ModeScope mode(false, members, std::ref(holds));
    const GradMode gradients(with_tape);
    return inference_.run(strategy_, runner_.device(), batch, [&] {
      const Tensor result = call();
      return result.requires_grad() ? result.detach() : result;
    });
  };
  if (this_thread.journal != nullptr) {  // Within a loss, whose changes these are too.
    return run(true);
  }

  Journal journal(parameters());
  const Generator generator = this_thread.generator;
  for (bool with_tape = takes_gradients_.load(std::memory_order_relaxed);; with_tape = true) {
    try {
      const Override<Journal*> journalled(this_thread.journal, &journal);
      return run(with_tape);
    } catch (...) {
      const bool lacked_tape = !with_tape && journal.takes_gradients;
      journal.undo();
      if (!lacked_tape) {
        throw;
      }
    }
    takes_gradients_.store(true, std::memory_order_relaxed);
    this_thread.generator = generator;
  }
}

Tensor TrainerState::evaluate(const Batch& batch) const {
  check_batch(batch);
  return in_evaluation_mode(batch, [&] {
    Tensor loss = model_.objective().loss(batch);
    check_loss(loss);
    return loss;
  });
}

Tensor TrainerState::predict(const Batch& inputs) const {
  check_batch(inputs);
  return in_evaluation_mode(inputs, [&] {
    // No loss runs here, so every module that is called is the model's, even through a pointer.
    const MemberList none;
    const ModeScope whole_model(false, none, [](const ModuleMode&) { return true; });
    const Tensor output = model_.objective().forward(inputs);
    if (!output.defined()) {
      fail(
          "predict: the model's forward does not take {} and return one. Pass the 1 to {} tensors "
          "that it takes, or call the model itself, after eval() and under no_grad().",
          inputs.size() == 1 ? "one tensor" : text("{} tensors", inputs.size()),
          Objective::most_inputs);
    }
    return output.contiguous();
  });
}

TrainerReport TrainerState::report() const {
  TrainerReport report = report_;
  for (int replica = 0; !on_gpu() && replica < report.replicas; ++replica) {
    report.devices.emplace_back(Device::Kind::cpu, replica);
  }
  explain(timings(), report);
  if (team_) {
    TeamReport team = team_->report();
    report.strategy = strategy_.name();
    report.cluster = std::move(team.cluster);
    report.communication_seconds += team.communication_seconds;
    report.compute_seconds = std::max(report.compute_seconds - team.communication_seconds, 0.0);
    if (team.replicas > 0) {
      report.replicas = team.replicas;
      report.rows_per_replica = std::move(team.rows_per_replica);
    }
  }
  return report;
}

Timings TrainerState::timings() const {
  const std::optional<TeamReport> team = team_ ? std::optional(team_->report()) : std::nullopt;
  Timings timings = meter_.timings(runner_.engine(), team ? &*team : nullptr);
  describe_job(strategy_, parameters(), timings.cluster);
  timings.cores = strategy_.threads();
  if (!on_gpu()) {
    timings.cpu_replicas = report_.replicas;
    timings.cpu_threads = report_.threads;
    timings.peak_flops = core_peak_flops() * static_cast<double>(report_.threads);
  }
  return timings;
}

Meter& TrainerAccess::meter(Trainer& trainer) { return trainer.state_->meter_; }
Timings TrainerAccess::timings(const Trainer& trainer) { return trainer.state_->timings(); }
TrainerReport& TrainerAccess::counts(Trainer& trainer) { return trainer.state_->report_; }
Device TrainerAccess::device(const Trainer& trainer) { return trainer.state_->runner_.device(); }

void TrainerAccess::end_window_with_next_step(Trainer& trainer) {
  trainer.state_->accumulator_.set_ends_next(true);
}

void TrainerAccess::hand_changes_to(Trainer& trainer, Journal* keeper) {
  trainer.state_->keeper_ = keeper;
}

void TrainerAccess::use(Trainer& trainer, const Strategy& strategy) {
  TrainerState& state = *trainer.state_;
  state.inference_.clear();
  state.runner_.use(strategy);
  state.strategy_ = strategy;
  state.settle_on_hardware();
}

}  // namespace detail

Trainer::Trainer(std::unique_ptr<detail::Objective> objective, const TrainerOptions& options)
    : state_(std::make_unique<detail::TrainerState>(std::move(objective), options)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) & noexcept = default;
Trainer::~Trainer() = default;

StepResult Trainer::step(const Batch& batch) { return state_->step(batch); }
std::vector<Tensor> Trainer::gradients(const Batch& batch) { return state_->gradients(batch); }
void Trainer::apply_accumulated() { state_->apply_accumulated(); }
Tensor Trainer::evaluate(const Batch& batch) const { return state_->evaluate(batch); }
Tensor Trainer::predict(const Batch& inputs) const { return state_->predict(inputs); }
std::int64_t Trainer::steps() const { return state_->steps(); }
const Optimizer& Trainer::optimizer() const { return state_->optimizer(); }
const Strategy& Trainer::strategy() const { return state_->strategy(); }
TrainerReport Trainer::report() const { return state_->report(); }
StateDict Trainer::averaged_weights() const { return state_->averaged_weights(); }
StateDict Trainer::state_dict() const { return state_->state_dict(); }
void Trainer::load_state_dict(const StateDict& state) { state_->load_state_dict(state); }

}  // namespace tensorlite
