// An optimizer that the user has written in ops. Its directions go through the rule of plain SGD,
// which brings the rate, the decay and the moving average on every kind of hardware.

#include <tensorlite/core/ops.h>

#include <cmath>
#include <cstring>

#include "autograd/engine.h"
#include "core/dispatch.h"
#include "core/fail.h"
#include "core/thread_state.h"
#include "optim/gradients.h"
#include "optim/optimizer_state.h"

namespace tensorlite::detail {
namespace {

/// What the user has given in the place of `like`, in memory of its own.
Tensor checked(const Tensor& given, const Tensor& like, std::string_view what,
               const std::string& parameter) {
  if (!given.defined() || given.shape() != like.shape()) {
    fail("optim::Custom: the {} of '{}' is {}. Give it the shape {}.", what, parameter, given,
         like.shape());
  }
  return given.dtype() == like.dtype() ? given.clone() : given.to(like.dtype());
}

}  // namespace

StateDict OptimizerState::first_custom_state(std::size_t index) const {
  const auto* const custom = std::get_if<optim::Custom>(&algorithm_);
  StateDict state;
  if (custom == nullptr || !custom->state) {
    return state;
  }
  const Tensor& parameter = parameters_[index];
  for (const auto& entry : custom->state(names_[index], parameter.shape())) {
    if (entry.first == "steps" || entry.first == "average") {
      fail("optim::Custom: the name '{}' is taken. Give the state another.", entry.first);
    }
    check_shape("optim::Custom's state", entry.second);
    const Layout layout = contiguous_layout(entry.second, parameter.dtype());
    const auto clear = [bytes = layout.bytes()](std::byte* values) {
      std::fill_n(values, bytes, std::byte{});
    };
    state[entry.first] =
        make_tensor(layout, Storage::lazy(layout.bytes(), clear), parameter.device());
  }
  return state;
}

OptimizerState::Directions OptimizerState::directions(std::span<const Gradient> gradients,
                                                      double squares) const {
  const PlainOps plain;
  const double factor = schedule_factor(steps_);
  const double scale = clip_scale(clip_norm_, squares);
  // Every worker draws the same numbers.
  const Override<Generator> generator(this_thread.generator, {mix64(steps_), 0});
  Directions all{std::vector<Gradient>(slots_.size()), std::vector<StateDict>(slots_.size())};
  compile_([&] {
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      if (!is_reached(index, gradients[index])) {
        continue;
      }
      const Slot& slot = slots_[index];
      const Tensor& weight = parameters_[index];
      // Copies, so that nothing is changed by a step that fails. Those that are only read are free.
      optim::Update update{names_[index],
                           weight.clone(),
                           as_whole(gradients[index], weight.shape()).to(weight.device()) * scale,
                           {},
                           slot.steps + 1,
                           rule_at(index, slot.steps + 1, factor).rate};
      if (clip_value_) {
        update.gradient = clamp(update.gradient, -*clip_value_, *clip_value_);
      }
      for (const auto& entry : slot.custom) {
        update.state[entry.first] = entry.second.clone();
      }
      all.directions[index].values = checked(std::get<optim::Custom>(algorithm_).direction(update),
                                             weight, "direction", names_[index]);
      for (const auto& entry : slot.custom) {
        all.states[index][entry.first] =
            checked(update.state[entry.first], entry.second, entry.first, names_[index]);
        update.state.erase(entry.first);
      }
      if (!update.state.empty()) {
        fail("optim::Custom: '{}' is no state of '{}'. Name it in `state`.",
             update.state.begin()->first, names_[index]);
      }
    }
  });
  return all;
}

bool OptimizerState::update_custom(std::span<const Gradient> gradients, int threads) {
  std::vector<Gradient> sums;
  for (const Gradient& gradient : gradients) {
    sums.push_back(gradient.parts.empty() ? gradient : summed(gradient));
  }
  const double squares = is_gpu(computing_device(parameters_[0].device(), {}))
                             ? squares_on_gpu(sums)
                             : measure(sums, threads, true).value();
  if (!std::isfinite(squares)) {
    return false;
  }
  Directions next = directions(sums, squares);
  if (!update_by_rule(next.directions, threads)) {
    refuse_directions(next.directions);
  }
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (next.directions[index].values.defined()) {
      slots_[index].custom = std::move(next.states[index]);
    }
  }
  norm_ = std::sqrt(squares);
  return true;
}

void OptimizerState::refuse_directions(std::span<const Gradient> directions) const {
  const std::size_t index = std::ranges::find_if_not(directions, is_finite) - directions.begin();
  fail(
      "optim::Custom: the direction{} is not finite in update {}, so nothing was updated. Look for "
      "a division by zero in it.",
      index < names_.size() ? text(" of '{}'", names_[index]) : "", steps_ + 1);
}

}  // namespace tensorlite::detail
