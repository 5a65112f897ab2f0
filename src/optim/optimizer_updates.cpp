// An optimizer's updates, on the host and on GPUs.

#include <tensorlite/core/creation.h>

#include "autograd/engine.h"
#include "compiler/backend.h"
#include "core/clock.h"
#include "core/journal.h"
#include "core/thread_state.h"
#include "optim/optimizer_state.h"
#include "optim/rules.h"

namespace tensorlite::detail {
namespace {

std::byte* address_to_update(const Tensor& tensor) {
  return tensor.defined() ? address_to_write(impl(tensor)) : nullptr;
}

const TensorImpl* impl_if_defined(const Tensor& tensor) {
  return tensor.defined() ? &impl(tensor) : nullptr;
}

/// Without its rule and its state.
UpdateItem item_for(const Layout& parameter, const std::optional<RowRange>& slice,
                    const Gradient& gradient) {
  const RowRange own = slice.value_or(RowRange{0, parameter.numel()});
  const Pieces pieces(parameter.shape, parameter.dtype);
  UpdateItem item{.rule = {},
                  .dtype = parameter.dtype,
                  .size = own.count,
                  .piece = pieces.width * pieces.rows,
                  .gradient = impl(gradient.values).address(),
                  .parts = gradient.parts};
  if (gradient.rows.defined()) {
    const TensorImpl& rows = impl(gradient.rows);
    item.rows.emplace(reinterpret_cast<const std::int64_t*>(rows.address()), rows.layout.numel());
    item.piece = pieces.width;
    item.width = parameter.shape[1];
    item.first_row = own.first / pieces.width;
  } else if (gradient.values.numel() > own.count) {
    item.gradient += own.first * element_size(item.dtype);
  }
  return item;
}

/// Takes the last `count` elements off `item`, as one that is not in the norm.
UpdateItem split_off(UpdateItem& item, std::int64_t count) {
  UpdateItem rest = item;
  item.size -= count;
  rest.size = count;
  rest.is_in_norm = false;
  rest.first_row += item.rows ? item.size / item.width : 0;
  for (std::byte** array :
       {&rest.weights, &rest.first, &rest.second, &rest.average, &rest.gradient}) {
    const bool moves = *array != nullptr && (array != &rest.gradient || !item.rows);
    *array += moves ? item.size * element_size(item.dtype) : 0;
  }
  return rest;
}

}  // namespace

void OptimizerState::make_state(Slot& slot, const Tensor& parameter) const {
  const PlainOps plain;
  for (const Kept& kept : kept_) {
    const bool is_second = kept.tensor == &Slot::second;
    slot.*kept.tensor =
        full_like(slot.slice ? parameter.flatten().slice(0, 0, slot.slice->count) : parameter,
                  is_second ? state_names(algorithm_).initial_second : 0);
  }
}

UpdateRule OptimizerState::next_rule(std::size_t index, double factor, const Slot* previous,
                                     const UpdateRule* previous_rule) {
  Slot& slot = slots_[index];
  if (slot.steps == 0) {
    make_state(slot, parameters_[index]);
  }
  const bool as_before = previous != nullptr && previous->steps == slot.steps &&
                         previous->learning_rate == slot.learning_rate &&
                         previous->weight_decay == slot.weight_decay;
  return as_before ? *previous_rule : rule_at(index, slot.steps + 1, factor);
}

bool OptimizerState::update(std::span<const Gradient> gradients, int threads) {
  save_in_journal();
  fetch_slices();
  if (is_custom()) {
    return update_custom(gradients, threads);
  }
  if (measures_on_gpus_ && is_gpu(computing_device(parameters_[0].device(), {}))) {
    norm_ = std::sqrt(squares_on_gpu(gradients));
  }
  return update_by_rule(gradients, threads);
}

bool OptimizerState::update_by_rule(std::span<const Gradient> gradients, int threads) {
  const Device device = computing_device(parameters_[0].device(), {});
  return is_gpu(device) ? update_on(device, gradients)
                        : apply(gradients, measure(gradients, threads, true).value());
}

double OptimizerState::squares_on_gpu(std::span<const Gradient> gradients) const {
  const PlainOps plain;
  Tensor total = literal(0, float64);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (is_reached(index, gradients[index])) {
      total =
          total + sum(square(as_whole(gradients[index], parameters_[index].shape()).to(float64)));
    }
  }
  return total.item();
}

ExactSum OptimizerState::measure(std::span<const Gradient> gradients, int threads,
                                 bool with_whole) {
  const double factor = schedule_factor(steps_);
  update_.threads = threads;
  update_.items.clear();
  const Slot* previous = nullptr;
  bool has_parts = false;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (!is_reached(index, gradients[index])) {
      continue;
    }
    const Slot& slot = slots_[index];
    const TensorImpl& parameter = impl(parameters_[index]);
    UpdateItem item = item_for(parameter.layout, slot.slice, gradients[index]);
    item.rule = next_rule(index, factor, previous,
                          previous != nullptr ? &update_.items.back().rule : nullptr);
    item.is_in_norm = with_whole || slot.slice;
    item.weights = address_to_write(parameter) +
                   (slot.slice ? slot.slice->first * element_size(item.dtype) : 0);
    item.first = address_to_update(slot.first);
    item.second = address_to_update(slot.second);
    item.average = address_to_update(slot.average);
    if (slot.slice && slot.spare > 0) {
      update_.items.push_back(split_off(item, slot.spare));
    }
    update_.items.push_back(item);
    has_parts = has_parts || item.parts.size() > 1;
    previous = &slot;
  }
  const Clock::time_point start = has_parts ? Clock::now() : Clock::time_point();
  const ExactSum squares = updater_->measure(update_);
  summing_seconds_ += has_parts ? seconds_since(start) : 0;
  return squares;
}

bool OptimizerState::apply(std::span<const Gradient> gradients, double squares) {
  if (!std::isfinite(squares)) {
    return false;
  }
  updater_->apply(update_, clip_scale(update_.clip_norm, squares));
  norm_ = std::sqrt(squares);
  with_averages_.clear();
  ++steps_;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].steps += is_reached(index, gradients[index]) ? 1 : 0;
  }
  return true;
}

bool OptimizerState::update_on(Device gpu, std::span<const Gradient> gradients) {
  std::vector<GradientResults> present(gradients.size());
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (is_reached(index, gradients[index])) {
      present[index].values = static_cast<int>(index);
    }
  }
  static_cast<void>(device_update(present));
  for (DeviceUpdateItem& item : device_update_.items) {
    const Gradient& gradient = gradients[std::exchange(item.results.values, -1)];
    item.values = &impl(gradient.values);
    item.rows = impl_if_defined(gradient.rows);
    for (const TensorImpl* changed : {item.weights, item.first, item.second, item.average}) {
      if (changed != nullptr && this_thread.journal != nullptr) {
        this_thread.journal->note(*changed);
        this_thread.journal->save_noted();
      }
    }
  }
  const bool finite = update_on_gpu(gpu, device_update_);
  if (finite) {
    count_queued(present);
  }
  return finite;
}

const DeviceUpdate& OptimizerState::device_update(std::span<const GradientResults> gradients) {
  const double factor = schedule_factor(steps_);
  std::vector<DeviceUpdateItem>& items = device_update_.items;
  items.clear();
  const Slot* previous = nullptr;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (gradients[index].values < 0) {
      continue;
    }
    const TensorImpl& parameter = impl(parameters_[index]);
    if (parameter.storage->is_borrowed()) {
      fail(
          "Optimizer: the parameter {} wraps the caller's memory, which a GPU cannot update. Train "
          "a clone() of it, or use the CPU.",
          parameters_[index]);
    }
    parameter.storage->mark_changed();
    const UpdateRule rule =
        next_rule(index, factor, previous, previous != nullptr ? &items.back().rule : nullptr);
    previous = &slots_[index];
    items.push_back({rule, &parameter, impl_if_defined(previous->first),
                     impl_if_defined(previous->second), impl_if_defined(previous->average),
                     gradients[index]});
  }
  return device_update_;
}

void OptimizerState::count_queued(std::span<const GradientResults> gradients) {
  constexpr std::size_t most_streaks = 1 << 13;  // Far more than a driver queues.
  const auto same = [](const GradientResults& gradient, bool changed) {
    return (gradient.values >= 0) == changed;
  };
  if (queued_.empty() ||
      !std::equal(gradients.begin(), gradients.end(), queued_.back().changed.begin(), same)) {
    if (queued_.size() == most_streaks) {
      queued_.pop_front();
    }
    queued_.emplace_back();
    for (const GradientResults& gradient : gradients) {
      queued_.back().changed.push_back(gradient.values >= 0);
    }
  }
  ++queued_.back().updates;
  ++steps_;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].steps += gradients[index].values >= 0 ? 1 : 0;
  }
}

void OptimizerState::take_back(std::int64_t updates) {
  for (; updates > 0 && !queued_.empty(); --updates) {
    --steps_;
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      slots_[index].steps -= queued_.back().changed[index] ? 1 : 0;
    }
    if (--queued_.back().updates == 0) {
      queued_.pop_back();
    }
  }
}

}  // namespace tensorlite::detail
