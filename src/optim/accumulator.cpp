#include "optim/accumulator.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <algorithm>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

using Window = Accumulator::Window;

constexpr std::pair<const char*, std::int64_t Window::*> window_entries[] = {
    {"trainer.window.steps", &Window::steps},
    {"trainer.window.rows", &Window::rows},
    {"trainer.window.unit", &Window::unit},
    {"trainer.window.absorbed", &Window::absorbed}};

/// The names of a parameter's sum in a trainer's state.
struct SumNames {
  std::string values;
  std::string rows;
};

SumNames names_for(const std::string& parameter) {
  return {text("trainer.gradient.{}.values", parameter),
          text("trainer.gradient.{}.rows", parameter)};
}

SumNames names_in_version_1(std::size_t index) {
  return {text("trainer.gradient.{}", index), text("trainer.gradient.{}.rows", index)};
}

Gradient saved_sum(StateCheck& check, const StateDict& state, const SumNames& names,
                   const Tensor& parameter) {
  Gradient sum;
  Shape shape = parameter.shape();
  if (state.contains(names.rows) && parameter.dim() == 2) {
    sum.rows = check.tensor(names.rows, {-1}, int64).clone();
    if (any(logical_or(sum.rows < 0, sum.rows >= shape[0])).item<bool>()) {
      fail("Trainer: the saved '{}' lie outside {}. The state is damaged; load another.",
           names.rows, parameter);
    }
    shape[0] = sum.rows.numel();
  }
  if (state.contains(names.values) || sum.rows.defined()) {
    sum.values = check.tensor(names.values, shape, parameter.dtype()).clone();
  }
  return sum;
}

double ratio(std::int64_t a, std::int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

}  // namespace

Accumulator::Accumulator(OptimizerState& optimizer, std::int64_t length)
    : optimizer_(&optimizer), length_(length) {
  // So that a window's rows can be counted.
  constexpr std::int64_t longest = std::int64_t{1} << 24;
  if (length < 1 || length > longest) {
    fail("Trainer: accumulate_steps is {}. Give 1 to {}.", length, longest);
  }
  state_.sums.resize(optimizer.parameters().size());
  set_pace(0);
}

Window Accumulator::with(std::int64_t rows) const {
  Window window = state_.window;
  if (window.unit == 0) {  // Any earlier batches are taken to have been like this one.
    window.unit = rows * length_;
    window.rows = rows * window.steps;
  }
  ++window.steps;
  window.rows += rows;
  return window;
}

Portion Accumulator::portion(std::int64_t rows) const {
  rows = std::max<std::int64_t>(rows, 1);
  const Window window = with(rows);
  return {ratio(window.unit, rows), ends_next_ || window.steps >= length_,
          ratio(window.unit, window.rows)};
}

void Accumulator::join(std::span<const Gradient> more, const Portion& portion) {
  next_sums_.clear();
  for (std::size_t index = 0; index < state_.sums.size(); ++index) {
    next_sums_.push_back(joined(state_.sums[index], more.empty() ? Gradient() : more[index],
                                portion, optimizer_->parameters()[index].shape()));
  }
}

bool Accumulator::settle(bool is_finite, bool has_updated) {
  if (is_finite && has_updated) {
    std::ranges::fill(state_.sums, Gradient());
  } else if (is_finite) {
    state_.sums.swap(next_sums_);
  }
  next_sums_.clear();
  return is_finite;
}

void Accumulator::count(std::int64_t rows, std::int64_t steps) {
  if (is_in_use()) {
    const bool is_due = portion(rows).is_due;
    state_.window = with(std::max<std::int64_t>(rows, 1));
    if (is_due) {
      close(steps);
    }
  }
}

bool Accumulator::finish(std::int64_t steps, int threads) {
  const Window& window = state_.window;
  const double scale =
      window.unit > 0 ? ratio(window.unit, window.rows) : ratio(length_, window.steps);
  join({}, {.scale = scale});
  if (!settle(optimizer_->update(next_sums_, threads), true)) {
    return false;
  }
  close(steps);
  return true;
}

void Accumulator::close(std::int64_t steps) {
  state_.window = {.absorbed = state_.window.absorbed + state_.window.steps - 1};
  set_pace(steps);
}

void Accumulator::set_pace(std::int64_t steps) {
  const std::int64_t first_step = steps - state_.window.steps;
  optimizer_->set_pace({first_step, first_step - state_.window.absorbed, length_});
}

void Accumulator::save(StateDict& state) const {
  for (const auto& [name, field] : window_entries) {
    state[name] = tensor({state_.window.*field}, {});
  }
  for (std::size_t index = 0; index < state_.sums.size(); ++index) {
    const Gradient& sum = state_.sums[index];
    if (sum.values.defined()) {
      const SumNames names = names_for(optimizer_->names()[index]);
      state[names.values] = sum.values.clone();
      if (sum.rows.defined()) {
        state[names.rows] = sum.rows.clone();
      }
    }
  }
}

Accumulator::State Accumulator::read(StateCheck& check, const StateDict& state, std::int64_t steps,
                                     std::optional<std::int64_t> updates) const {
  State saved;
  for (std::size_t index = 0; index < state_.sums.size(); ++index) {
    saved.sums.push_back(saved_sum(
        check, state, updates ? names_in_version_1(index) : names_for(optimizer_->names()[index]),
        optimizer_->parameters()[index]));
  }
  Window& window = saved.window;
  if (updates) {  // Its windows began at the multiples of their length.
    const bool has_sums =
        std::ranges::any_of(saved.sums, [](const Gradient& sum) { return sum.values.defined(); });
    window.steps = has_sums ? std::max<std::int64_t>(steps % length_, 1) : 0;
    window.absorbed = std::max<std::int64_t>(steps - window.steps - *updates, 0);
    return saved;
  }
  for (const auto& [name, field] : window_entries) {
    window.*field = check.count(name);
  }
  if (window.steps > steps || window.absorbed > steps - window.steps ||
      (window.unit > 0) != (window.rows > 0)) {
    fail(
        "Trainer: the saved 'trainer.window' does not add up. The state is damaged; load another.");
  }
  return saved;
}

void Accumulator::load(State state, std::int64_t steps) {
  state_ = std::move(state);
  set_pace(steps);
}

}  // namespace tensorlite::detail
