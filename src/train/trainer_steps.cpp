// A trainer's steps.

#include <tensorlite/core/ops.h>

#include <chrono>
#include <cmath>

#include "autograd/engine.h"
#include "compiler/timeline.h"
#include "core/not_finite.h"
#include "nn/mode.h"
#include "train/trainer_state.h"

namespace tensorlite::detail {
namespace {

/// A copy of the gradient that `view` points to.
Gradient copy_of(const GradientView& view, const Tensor& parameter) {
  if (view.values.data == nullptr) {
    return {};
  }
  const auto wrap = [](void* memory, const Layout& layout) {
    return make_tensor(layout, Storage::borrowed(memory));
  };
  Layout parts = contiguous_layout(parameter.shape(), parameter.dtype());
  Tensor rows;
  if (view.rows != nullptr) {
    parts.shape[0] = view.row_count;
    rows = wrap(const_cast<std::int64_t*>(view.rows), contiguous_layout({view.row_count}, int64))
               .clone();
  }
  // Part by part, since a sum over them as one strided tensor allocates.
  Tensor total = wrap(view.values.data, parts).clone();
  for (int part = 1; part < view.values.count; ++part) {
    total = total + wrap(view.values.data + part * view.values.spacing, parts);
  }
  return {total, rows};
}

constinit thread_local bool is_in_loss = false;

void require_outside_step() {
  if (is_in_loss) {
    fail("Trainer: a step was started inside another step's loss. Take it before or after.");
  }
}

}  // namespace

template <class Function>
auto TrainerState::wholly(bool is_step, const Function& work) {
  is_step_ = is_step;
  has_computed_ = false;
  journal_.clear();
  try {
    auto result = work();
    if (journal_.takes_gradients) {
      takes_gradients_.store(true, std::memory_order_relaxed);
    }
    keeper_ != nullptr ? keeper_->take_over(journal_) : journal_.clear();
    model_.objective().keep_up();
    return result;
  } catch (...) {
    pause();
    accumulator_.set_ends_next(false);
    journal_.undo();
    if (has_computed_) {
      model_.put_back_members();
    }
    throw;
  }
}

StepResult TrainerState::step(const Batch& batch) {
  require_outside_step();
  meter_.begin_step(runner_.engine(), was_paused_.load(std::memory_order_relaxed));
  was_paused_.store(false, std::memory_order_relaxed);
  runner_.facts() = {};
  TimedStep timed(team_ ? "(other processes)" : "(bookkeeping)");
  const std::int64_t replayed = report_.replayed_steps;
  Tensor loss = wholly(true, [&] { return team_ ? team_->step(batch) : step_alone(batch); });
  if (has_computed_) {  // Otherwise the team has left this step to another process.
    runner_.count_step();
  }
  if (report_.replayed_steps > replayed) {
    timed.keep(steps_ + 1);
  }
  accumulator_.count(batch.rows(), steps_ + 1);
  accumulator_.set_ends_next(false);
  probes_ = 0;
  const StepFacts& facts = runner_.facts();
  const double seconds = meter_.end_step(runner_.engine(), team_.get(), facts);
  report_.communication_seconds += facts.summing_seconds;
  report_.compute_seconds += seconds - facts.summing_seconds - facts.planning_seconds;
  return {std::move(loss), ++steps_};
}

std::vector<Tensor> TrainerState::gradients(const Batch& batch) {
  require_outside_step();
  pause();
  const OnHardware hardware(*this);
  std::vector<Tensor> gradients = wholly(false, [&] {
    const std::vector<Gradient> found = team_ ? team_->gradients(batch) : gradients_alone(batch);
    std::vector<Tensor> whole;
    whole.reserve(found.size());
    for (std::size_t index = 0; index < found.size(); ++index) {
      whole.push_back(as_whole(found[index], parameters()[index].shape()));
    }
    wait();
    return whole;
  });
  ++probes_;
  return gradients;
}

void TrainerState::apply_accumulated() {
  require_outside_step();
  if (!accumulator_.is_open()) {
    return;
  }
  pause();
  if (team_ && team_->keeps_state()) {
    load_state_dict(state_dict());  // That brings it here.
  }
  const OnHardware hardware(*this);
  if (!accumulator_.finish(steps_, strategy_.threads()).finite) {
    fail_not_finite(NotFinite::gradient, steps_);
  }
}

Tensor TrainerState::step_alone(const Batch& batch) {
  const Computed outcome = compute(batch, {.may_update = true});
  if (!outcome.is_updated) {
    update(outcome, batch);
  }
  return outcome.loss;
}

std::vector<Gradient> TrainerState::gradients_alone(const Batch& batch) {
  const Computed outcome = compute(batch, {});
  std::vector<Gradient> gradients(parameters().size());
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    gradients[index] = gradient_of(outcome, index);
  }
  return gradients;
}

Computed TrainerState::compute(const Batch& batch, const Work& work) {
  const Phase phase("(record the loss)");
  runner_.engine().poll();
  const OnHardware hardware(*this);
  if (has_computed_) {
    journal_.undo();
  }
  check_batch(batch);
  model_.list_unchanged(members_);
  has_computed_ = true;
  for (const Tensor& buffer : model_.buffers()) {
    if (impl(buffer).storage->may_change_unseen()) {
      journal_.save_on_host(impl(buffer));
    }
  }

  const std::uint64_t seed = derive_key(key_, steps_);
  const Override<Generator> generator(
      this_thread.generator, {is_step_ || probes_ == 0 ? seed : derive_key(~seed, probes_), 0});
  const ModeScope mode(true, members_);
  const GradMode gradients(true);
  const Override<bool> in_loss(is_in_loss, true);
  const bool with_update =
      work.may_update && on_gpu() && !accumulator_.is_in_use() && batch.rows() > 0;
  Objective& objective = model_.objective();
  return runner_.run([&objective](const Batch& rows) { return objective.loss(rows); }, batch,
                     {steps_ + 1, with_update ? &optimizer_state() : nullptr, work});
}

void TrainerState::inspect(const StepRunner::Reach& reach) {
  model_.require_unchanged_by_loss();
  optimizer_state().require_decided();
  model_.require_on_purpose(reach.other_leaves, journal_, reach.batch);
  if (reach.has_parameter) {
    return;
  }
  // Later steps may well skip a batch so. A run that begins so has most likely lost its model.
  if (is_step_ && steps_ == 0 && (reach.is_cut_off || !reach.other_leaves.empty()) &&
      std::ranges::any_of(parameters(), &Tensor::requires_grad)) {
    fail(
        "Trainer: the loss's gradient reaches none of the model's parameters, so nothing would be "
        "trained. {}",
        reach.is_cut_off ? "Look for a detach(), no_grad() or argmax on the way."
                         : "Use the model that the loss is called with, and not a clone of it.");
  }
  note("In some steps the loss depended on no trainable parameter.");
}

Gradient TrainerState::gradient_of(const Computed& outcome, std::size_t index) const {
  return on_gpu() ? outcome.tensors[index] : copy_of(outcome.gradients[index], parameters()[index]);
}

void TrainerState::check_finite(const Tensor& loss, const Batch& batch) const {
  if (const double value = loss.item(); !std::isfinite(value)) {
    if (batch.size() > 0 && batch.rows() == 0) {
      fail(
          "Trainer: the batch of step {} has no rows, so its loss is not finite. Drop empty "
          "batches.",
          steps_ + 1);
    }
    fail_not_finite(std::isnan(value) ? NotFinite::nan_loss : NotFinite::infinite_loss, steps_ + 1);
  }
}

void TrainerState::refuse_gradients(const Computed& outcome) const {
  fail_not_finite(
      NotFinite::gradient, steps_ + 1,
      optimizer_state().culprit([&](std::size_t index) { return gradient_of(outcome, index); }));
}

void TrainerState::update(const Computed& outcome, const Batch& batch) {
  const Phase phase("(optimizer)");
  const OnHardware hardware(*this);
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = team_ ? Clock::now() : Clock::time_point();
  check_finite(outcome.loss, batch);
  OptimizerState& optimizer = optimizer_state();
  const auto gradient = [&](std::size_t index) { return gradient_of(outcome, index); };
  const UpdateResult result = accumulator_.is_in_use()
                                  ? accumulator_.add(gradient, batch.rows(), outcome.threads)
                              : on_gpu() ? optimizer.update(outcome.tensors, outcome.threads)
                                         : optimizer.update(outcome.gradients, outcome.threads);
  if (!result.finite) {
    refuse_gradients(outcome);
  }
  runner_.facts().summing_seconds = result.summing_seconds;
  if (team_) {
    runner_.facts().update_seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }
}

void TrainerState::take_back(std::int64_t step) {
  optimizer_state().take_back(steps_ + 1 - step);
  steps_ = std::min(steps_, step - 1);
}

}  // namespace tensorlite::detail
