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
      training_{model_.state(), OptimizerState::of(optimizer_),
                Accumulator(OptimizerState::of(optimizer_), options.accumulate_steps),
                options.seed ? mix64(*options.seed) : next_random_key()},
      journal_(model_.parameters()),
      runner_(strategy_, model_, training_, journal_),
      saves_frozen_(options.saves_frozen) {
  training_.optimizer.measure_on_gpus(options.gradient_norm_on_gpus);
  team_ = StrategyImpl::of(strategy_).make_team(training_);
  training_.optimizer.compile_with([this](const std::function<void()>& call) {
    const auto without_result = [&call] {
      call();
      return Tensor();
    };
    static_cast<void>(updates_.run(strategy_, training_.device, {}, without_result, false));
  });
}

TrainerState::~TrainerState() {
  try {
    if (std::uncaught_exceptions() <= exceptions_) {
      Errand errand{Errand::Purpose::close};
      carry_out(errand);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): a team that was not closed tells its job.
  }
  training_.optimizer.compile_with([](const std::function<void()>& call) { call(); });
}

}  // namespace detail

Trainer::Trainer(std::unique_ptr<detail::Objective> objective, const TrainerOptions& options)
    : state_(std::make_unique<detail::TrainerState>(std::move(objective), options)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) & noexcept = default;
Trainer::~Trainer() = default;

StepResult Trainer::step(const Batch& batch, const StepOptions& options) {
  return state_->step(batch, options);
}
void Trainer::choose_hardware(const Batch& batch, std::int64_t steps) {
  state_->choose_hardware(batch, steps);
}
void Trainer::keep_hardware(std::int64_t gpus) { state_->keep_hardware(gpus); }
bool Trainer::any_worker(bool says_so) { return state_->any_worker(says_so); }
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
