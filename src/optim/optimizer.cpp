#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "compiler/backend.h"
#include "core/cores.h"
#include "core/journal.h"
#include "core/recorder.h"
#include "core/source.h"
#include "core/thread_state.h"
#include "optim/gradients.h"
#include "optim/optimizer_state.h"
#include "optim/rules.h"

namespace tensorlite {
namespace detail {
namespace {

void check_parameter(const Tensor& parameter) {
  if (!parameter.is_leaf()) {
    fail(
        "Optimizer: the parameter {} is the result of an op. Give the leaf that it came from, or "
        "detach() it and call set_requires_grad.",
        parameter);
  }
  if (parameter.dtype() != float32 && parameter.dtype() != float64) {
    fail("Optimizer: the parameter {} is not float32 or float64. Convert it with to().", parameter);
  }
  if (!parameter.is_contiguous()) {
    fail("Optimizer: the parameter {} is not contiguous. Make it from a clone().", parameter);
  }
}

void check_limit(std::string_view name, std::optional<double> limit) {
  if (limit && !(*limit > 0)) {
    fail("Optimizer: {} is {}. Give a positive limit, or leave it unset.", name, *limit);
  }
}

}  // namespace

OptimizerState::OptimizerState(const std::vector<Tensor>& parameters, const nn::Parameters* names,
                               const optim::Algorithm& algorithm, const OptimizerOptions& options)
    : algorithm_(algorithm),
      schedule_(options.schedule),
      average_decay_(options.average_decay),
      clip_norm_(options.clip_norm),
      clip_value_(options.clip_value),
      updater_(make_host_updater()) {
  check_settings(algorithm);
  if (!is_custom()) {
    update_.clip_norm = device_update_.clip_norm = clip_norm_;
    update_.clip_value = device_update_.clip_value = clip_value_;
  }
  check_limit("clip_norm", options.clip_norm);
  check_limit("clip_value", options.clip_value);
  check_decay("average_decay", average_decay_.value_or(0));
  std::unordered_set<const TensorImpl*> seen;
  std::unordered_set<std::string_view> taken;
  for (const Tensor& parameter : parameters) {
    check_parameter(parameter);
    if (seen.insert(&impl(parameter)).second) {
      const std::string_view name = names != nullptr ? names->name_of(parameter) : "";
      const bool is_own = !name.empty() && taken.insert(name).second;
      names_.push_back(is_own ? std::string(name) : text("#{}", parameters_.size()));
      parameters_.push_back(parameter);
      impl(parameter).add(Mark::optimized);
    }
  }
  if (parameters_.empty()) {
    fail("Optimizer: there are no parameters. A module lists its own in `members`.");
  }
  slots_.resize(parameters_.size());
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].custom = first_custom_state(index);
  }

  std::vector<const optim::ParameterGroup*> group_of(parameters_.size());
  for (const optim::ParameterGroup& group : options.groups) {
    check_not_negative("a group's learning_rate", group.learning_rate.value_or(0));
    check_not_negative("a group's weight_decay", group.weight_decay.value_or(0));
    for (const Tensor& parameter : group.parameters) {
      const std::size_t index = index_of("Optimizer's groups", parameter);
      if (const auto* earlier = std::exchange(group_of[index], &group);
          earlier != nullptr && earlier != &group) {
        fail("Optimizer: parameter {}, {}, is in two groups. Put it in one.", index, parameter);
      }
      slots_[index].learning_rate = group.learning_rate;
      slots_[index].weight_decay = group.weight_decay;
    }
  }

  const StateNames state = state_names(algorithm);
  for (const Kept& kept : {Kept{state.first, &Slot::first}, Kept{state.second, &Slot::second},
                           Kept{average_decay_ ? "average" : nullptr, &Slot::average}}) {
    if (kept.name != nullptr) {
      kept_.push_back(kept);
    }
  }
}

std::size_t OptimizerState::index_of(std::string_view op, const Tensor& parameter) const {
  const auto found = std::find_if(parameters_.begin(), parameters_.end(),
                                  [&](const Tensor& own) { return own.is_same(parameter); });
  if (found == parameters_.end()) {
    fail("{}: {} is not one of the optimizer's parameters. List it with them too.", op, parameter);
  }
  return found - parameters_.begin();
}

void OptimizerState::require_decided() const {
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const TensorImpl& parameter = impl(parameters_[index]);
    if (!parameter.requires_grad && !parameter.has(Mark::decided)) {
      fail(
          "The parameter '{}', {}, does not require a gradient, so it would never be trained. Call "
          "set_requires_grad() on it, or set_requires_grad(false) to keep it as it is.",
          names_[index], parameters_[index]);
    }
  }
}

std::string OptimizerState::culprit(std::span<const Gradient> gradients) const {
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    if (is_reached(index, gradients[index]) && !is_finite(summed(gradients[index]))) {
      return text("the gradient of '{}'", names_[index]);
    }
  }
  return "a gradient";
}

/// For an optimizer that is used inside a trainer's loss. The tensors' values are saved as they are
/// written.
void OptimizerState::save_in_journal() {
  if (this_thread.journal != nullptr) {
    this_thread.journal->on_restore(
        [self = shared_from_this(), slots = slots_, steps = steps_, rate = replaced_rate_] {
          self->slots_ = slots;
          self->steps_ = steps;
          self->replaced_rate_ = rate;
        });
  }
}

double OptimizerState::schedule_factor(std::int64_t steps) const {
  const std::int64_t step =
      pace_.first_step + (steps - pace_.first_update) * pace_.steps_per_update;
  const double factor = schedule_ ? schedule_(std::max<std::int64_t>(step, 0)) : 1;
  check_not_negative("the schedule's factor", factor);
  return factor;
}

double OptimizerState::unscheduled_rate() const {
  return replaced_rate_.value_or(base_rate(algorithm_));
}

double OptimizerState::learning_rate() const {
  return unscheduled_rate() * schedule_factor(steps_);
}

void OptimizerState::set_learning_rate(double rate) {
  check_not_negative("learning_rate", rate);
  save_in_journal();
  replaced_rate_ = rate;
}

UpdateRule OptimizerState::rule_at(std::size_t index, std::int64_t step, double factor) const {
  const Slot& slot = slots_[index];
  const double base = base_rate(algorithm_);
  double rate = replaced_rate_.value_or(base);
  if (slot.learning_rate) {
    rate = *slot.learning_rate * (base > 0 ? rate / base : 1);
  }
  UpdateRule rule = update_rule(algorithm_, step, rate * factor, slot.weight_decay);
  if (average_decay_) {
    rule.average_rate =
        (1 - *average_decay_) / (1 - std::pow(*average_decay_, static_cast<double>(step)));
  }
  return rule;
}

std::uint64_t OptimizerState::fingerprint() const {
  std::uint64_t hash = algorithm_.index();
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const UpdateRule rule = rule_at(index, slots_[index].steps + 1, 1);
    for (const double setting :
         {rule.nesterov ? 1.0 : 0.0, rule.rate, rule.weight_decay, rule.weight_factor,
          rule.first_decay, rule.second_decay, rule.epsilon, rule.average_rate,
          clip_norm_.value_or(0), clip_value_.value_or(0)}) {
      // As a float, since the last bits of a power depend on the machine's C library.
      hash = derive_key(hash, std::bit_cast<std::uint32_t>(static_cast<float>(setting)));
    }
  }
  return hash;
}

Tensor OptimizerState::average(const Tensor& parameter) const {
  if (!average_decay_) {
    fail("average: the optimizer keeps no moving average. Set average_decay, such as 0.995.");
  }
  const std::size_t index = index_of("average", parameter);
  if (slots_[index].slice && with_averages_.empty()) {
    with_averages_ = whole_slots(true);
  }
  const Slot& slot = (slots_[index].slice ? with_averages_ : slots_)[index];
  return lazy_clone(slot.steps > 0 ? slot.average : parameter);
}

std::array<const char*, 3> OptimizerState::kept_names() const {
  const StateNames names = state_names(algorithm_);
  return {names.first, names.second, average_decay_ ? "average" : nullptr};
}

std::array<Tensor*, 3> OptimizerState::kept_of(std::size_t index) {
  return {&slots_[index].first, &slots_[index].second, &slots_[index].average};
}

double OptimizerState::initial_second() const { return state_names(algorithm_).initial_second; }

void OptimizerState::set_counts(std::int64_t steps, std::span<const std::int64_t> by_parameter) {
  steps_ = steps;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].steps = by_parameter[index];
  }
}

}  // namespace detail

Optimizer::Optimizer(const nn::Parameters& parameters, const optim::Algorithm& algorithm,
                     const OptimizerOptions& options)
    : state_(
          std::make_shared<detail::OptimizerState>(parameters, &parameters, algorithm, options)) {}

Optimizer::Optimizer(const std::vector<Tensor>& parameters, const optim::Algorithm& algorithm,
                     const OptimizerOptions& options)
    : state_(std::make_shared<detail::OptimizerState>(parameters, nullptr, algorithm, options)) {}

void Optimizer::zero_grad() const {
  for (const Tensor& parameter : state_->parameters()) {
    parameter.set_grad({});
  }
}

void Optimizer::step() const {
  state_->require_decided();
  if (detail::this_thread.recorder != nullptr) {  // The update is no op that could be recorded.
    detail::this_thread.recorder->flush();
  }
  detail::SmallVector<detail::Gradient, 16> gradients;
  bool has_gradient = false;
  bool was_passed_over = false;
  for (const Tensor& parameter : state_->parameters()) {
    gradients.push_back(detail::gradient_to_read(parameter));
    has_gradient = has_gradient || gradients.back().values.defined();
    was_passed_over = was_passed_over || detail::impl(parameter).has(detail::Mark::passed_over);
  }
  if (!has_gradient && was_passed_over && !state_->has_updated_any()) {
    detail::fail(
        "Optimizer: no parameter has a gradient. A Trainer's loss uses them, but a Trainer "
        "computes gradients only for its own model. List them in that model's members().");
  }
  if (!state_->update(gradients, detail::op_threads())) {
    detail::fail(
        "Optimizer: {} is not finite at step {}, so nothing was updated. Look for NaN or inf in "
        "the data, or lower the learning rate.",
        state_->culprit(gradients), steps() + 1);
  }
}

std::int64_t Optimizer::steps() const { return state_->steps(); }
double Optimizer::learning_rate() const { return state_->learning_rate(); }
void Optimizer::set_learning_rate(double rate) const { state_->set_learning_rate(rate); }
Tensor Optimizer::average(const Tensor& parameter) const { return state_->average(parameter); }
StateDict Optimizer::state_dict() const { return state_->state_dict(); }
void Optimizer::load_state_dict(const StateDict& state) const { state_->load(state); }

}  // namespace tensorlite
