// A trainer's steps.

#include <cmath>

#include "autograd/engine.h"
#include "compiler/timeline.h"
#include "core/clock.h"
#include "core/not_finite.h"
#include "nn/mode.h"
#include "strategy/strategy_impl.h"
#include "train/trainer_state.h"

namespace tensorlite::detail {
namespace {

/// The trainer whose loss this thread is in.
constinit thread_local const TrainerState* in_loss_of = nullptr;

void require_outside_step() {
  if (in_loss_of != nullptr) {
    fail("Trainer: a step was started inside another step's loss. Take it before or after.");
  }
}

void require_finite(const Tensor& loss, const Task& task) {
  if (const double value = loss.item(); !std::isfinite(value)) {
    if (task.batch->size() > 0 && task.batch->rows() == 0) {
      fail(
          "Trainer: the batch of step {} has no rows, so its loss is not finite. Drop empty "
          "batches.",
          task.step + 1);
    }
    fail_not_finite(std::isnan(value) ? NotFinite::nan_loss : NotFinite::infinite_loss,
                    task.step + 1);
  }
}

}  // namespace

void TrainerState::carry_out(Errand& errand) {
  const OnHardware hardware(*this);
  const bool is_step = errand.purpose != Errand::Purpose::probe;
  has_computed_ = false;
  journal_.clear();
  try {
    for (bool goes_on = true; goes_on;) {
      std::optional<Task> task;
      try {
        task = team_->next(errand);
        goes_on = task.has_value();
        if (task) {
          const Computed computed = compute(*task, is_step);
          std::optional<Phase> phase;
          if (task->exchange != nullptr || !computed.is_updated) {
            phase.emplace(task->exchange == nullptr ? "(optimizer)" : "(other processes)");
          }
          if (is_step && !computed.is_updated) {
            require_finite(computed.loss, *task);
          }
          team_->finish(errand, computed);
          runner_.stop_clock();
        }
      } catch (...) {
        if (team_->recover()) {
          journal_.undo();  // Before the team compares or hands on the model.
          continue;
        }
        if (task && task->exchange != nullptr) {
          runner_.engine()
              .wait();  // Where the GPUs have held back a step, that is the error to give.
        }
        throw;
      }
    }
    if (!is_step) {
      runner_.engine().wait();
    }
  } catch (...) {
    pause();
    training_.accumulator.set_ends_next(false);
    journal_.undo();
    if (has_computed_) {
      model_.put_back_members();
    }
    throw;
  }
  if (journal_.takes_gradients) {
    takes_gradients_.store(true, std::memory_order_relaxed);
  }
  keeper_ != nullptr ? keeper_->take_over(journal_) : journal_.clear();
}

Computed TrainerState::compute(const Task& task, bool is_step) {
  const Phase phase("(record the loss)");
  runner_.engine().poll();
  if (has_computed_) {  // A try that came to nothing.
    journal_.undo();
  }
  check_batch(*task.batch);
  model_.list_unchanged(members_);
  has_computed_ = true;
  for (const Tensor& buffer : model_.buffers()) {
    if (impl(buffer).storage->may_change_unseen()) {
      journal_.save_on_host(impl(buffer));
    }
  }

  const std::uint64_t seed = derive_key(training_.key, task.step);
  const Override<Generator> generator(
      this_thread.generator, {is_step || probes_ == 0 ? seed : derive_key(~seed, probes_), 0});
  const ModeScope mode(true, members_);
  const GradMode gradients(true);
  const Override<const TrainerState*> in_loss(in_loss_of, this);
  Objective& objective = model_.objective();
  return runner_.run([&objective](const Batch& rows) { return objective.loss(rows); }, task,
                     is_step, facts_);
}

Errand TrainerState::settle(Errand::Purpose purpose, MemberList& members) {
  model_.list_unchanged(members);
  runner_.engine().wait();
  pause();
  Errand errand{purpose};
  if (in_loss_of != this) {
    const std::lock_guard lock(settling_);
    carry_out(errand);
  }
  return errand;
}

StepResult TrainerState::step(const Batch& batch, const StepOptions& options) {
  require_outside_step();
  meter_.begin_step(runner_.engine(), was_paused_.load(std::memory_order_relaxed), options);
  was_paused_.store(false, std::memory_order_relaxed);
  facts_ = {};
  TimedStep timed(strategy_.worker_count() > 1 ? "(other processes)" : "(bookkeeping)");
  const double summing_before = training_.optimizer.summing_seconds();
  training_.accumulator.set_ends_next(options.ends_window);
  static_cast<void>(training_.optimizer.take_norm());
  Errand errand{Errand::Purpose::step, &batch, meter_.seconds_in_steps()};
  carry_out(errand);
  model_.objective().keep_up();
  if (facts_.programs_run > 0 && !facts_.is_unreplayed()) {
    timed.keep(training_.steps + 1);
  }
  training_.accumulator.count(batch.rows(), training_.steps + 1);
  training_.accumulator.set_ends_next(false);
  probes_ = 0;
  facts_.summing_seconds = training_.optimizer.summing_seconds() - summing_before;
  meter_.end_step(runner_.engine(), *team_, facts_);
  return {std::move(errand.loss), ++training_.steps, training_.optimizer.take_norm()};
}

std::vector<Tensor> TrainerState::gradients(const Batch& batch) {
  require_outside_step();
  pause();
  Errand errand{Errand::Purpose::probe, &batch};
  carry_out(errand);
  model_.objective().keep_up();
  const OnHardware hardware(*this);
  std::vector<Tensor> whole;
  whole.reserve(errand.gradients.size());
  for (std::size_t index = 0; index < errand.gradients.size(); ++index) {
    whole.push_back(as_whole(errand.gradients[index], model_.parameters()[index].shape()));
  }
  ++probes_;
  return whole;
}

void TrainerState::apply_accumulated() {
  require_outside_step();
  pause();
  if (!training_.accumulator.is_open()) {
    return;
  }
  if (team_->keeps_state()) {
    load_state_dict(state_dict());  // That brings it here.
  }
  const OnHardware hardware(*this);
  if (!training_.accumulator.finish(training_.steps, static_cast<int>(strategy_.threads()))) {
    fail_not_finite(NotFinite::gradient, training_.steps);
  }
}

bool TrainerState::any_worker(bool says_so) {
  Peers& peers = Peers::of(strategy_);
  if (peers.count() == 1) {
    return says_so;
  }
  const Clock::time_point start = Clock::now();
  const bool any = peers.any("voting between two steps", says_so);
  meter_.count_vote(seconds_since(start));
  return any;
}

}  // namespace tensorlite::detail
