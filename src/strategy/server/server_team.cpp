// A ServerTeam's steps.

#include "strategy/server/server_team.h"

#include <tensorlite/core/creation.h>

#include <cmath>

#include "core/thread_state.h"
#include "data/batch_origin.h"
#include "strategy/peers.h"

namespace tensorlite::detail::ps {
namespace {

/// Whether its values can be read without loading rows or waiting for a GPU.
bool is_at_hand(const Batch& batch) {
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (batch[index].defined() &&
        (impl(batch[index]).storage->is_away() || BatchOrigin::find(batch, index, {}))) {
      return false;
    }
  }
  return BatchOrigin::selection_of(batch) == nullptr;
}

}  // namespace

Tensor ServerTeam::step(const Batch& batch) {
  const Clock::time_point start = Clock::now();
  const double computed = computing_seconds_;
  const double own_clock = learner_.seconds_in_steps() - report_.communication_seconds;
  if (const std::optional<double> before = std::exchange(own_clock_, std::nullopt)) {
    own_seconds_ += std::max(own_clock - *before, 0.0);
    ++timed_steps_;
  }
  open();
  note_seen(batch);
  const std::int64_t own = learner_.steps();
  joined_->is_settled = false;
  Tensor loss;
  for (bool is_taken = own < joined_->frontier || joined_->is_over; !is_taken && !loss.defined();) {
    const Turn turn = begin(Purpose::step);
    is_taken = turn.attempt == 0;
    if (!is_taken && turn.step == own) {
      loss = attempt(turn, batch);
    } else if (!is_taken) {
      make_up_for(turn);
    }
  }
  if (loss.defined() && own_updates_ > 1) {
    own_clock_ = own_clock;
  }
  loss = loss.defined() ? loss : pass(batch);
  client_->set_position(derive_key(joined_->session->id(), own));
  report_.communication_seconds += seconds_since(start) - (computing_seconds_ - computed);
  return loss;
}

/// The ledger compares the hashes. A batch that is not at hand has one only now and then, and where
/// a worker may start: at the first step, and after a checkpoint.
void ServerTeam::note_seen(const Batch& batch) {
  constexpr std::int64_t sampled_every = 32;
  if (!std::exchange(joined_->hashes_batch, false) && learner_.steps() % sampled_every != 0 &&
      !is_at_hand(batch)) {
    return;
  }
  std::uint64_t hash = 0;
  for (const Tensor& tensor : batch) {
    hash = tensor.defined() ? hash_of(tensor, hash) : hash;
  }
  if (joined_->seen.size() == most_seen) {
    joined_->seen.pop_front();
  }
  joined_->seen.push_back({learner_.steps(), hash});
}

/// Workers that share a step compare their rates with their programs, and need none of this.
void ServerTeam::compare(const Scheduled& chiefs) const {
  if (chiefs.updates < 0 || client_->is_chief()) {
    return;
  }
  if (const double own = optimizer_.schedule_factor(chiefs.updates);
      std::abs(own - chiefs.factor) > 1e-6 * std::abs(own) + 1e-12) {
    joined_->session->close("");
    fail(
        "Trainer: for update {} this worker's schedule gives {} and the chief's {}. Give all "
        "workers the same schedule and number of steps.",
        chiefs.updates + 1, own, chiefs.factor);
  }
}

Turn ServerTeam::begin(Purpose purpose) {
  Joined& joined = *joined_;
  Begin request{{}, purpose,        learner_.steps(), joined.frontier,
                {}, joined.applied, joined.dropped,   joined.counts};
  request.pace = own_seconds_ / static_cast<double>(std::max<std::int64_t>(timed_steps_, 1));
  request.seen.assign(joined.seen.begin(), joined.seen.end());
  request.is_first = joined.run.has_value();
  request.run = joined.run.value_or("");
  if (purpose == Purpose::step) {
    request.scheduled = {optimizer_.steps(), optimizer_.schedule_factor(optimizer_.steps())};
  }
  for (const auto& entry : joined.held) {
    request.held.push_back(entry.first);
  }
  Turn turn = client_->ask(0, joined.session->id(), request);
  if (is_asynchronous_) {
    compare(turn.scheduled);
  }
  joined.seen.clear();
  joined.run.reset();
  joined.applied.clear();
  joined.dropped.clear();
  for (const Committed& step : turn.unapplied) {
    apply(step, turn.scheduled);
  }
  joined.frontier = std::max(joined.frontier, turn.frontier);
  joined.open = turn.open;
  joined.is_over = turn.is_over;
  joined.loss = std::isnan(turn.loss) && own_updates_ > 0 ? joined.loss : turn.loss;
  std::erase_if(joined.held,
                [&](const auto& entry) { return std::ranges::count(turn.open, entry.first) == 0; });
  take_counts(turn.counts, turn.attempt);
  take_paces(turn);
  if (std::exchange(joined.restarts, client_->restarts()) != joined.restarts) {
    joined.mirror.expire();
    if (!client_->is_chief()) {
      learner_.note("A server was restarted, and took up its share of the last checkpoint.");
    }
  }
  for (const std::string& note : joined.session->take_notes()) {
    learner_.note(note);
  }
  return turn;
}

void ServerTeam::take_counts(const Counts& counts, std::int64_t attempt) {
  require(counts.steps.size() == optimizer_.parameters().size(), "a reply has the wrong size");
  optimizer_.set_counts(counts.updates, counts.steps);
  joined_->session->set_progress(joined_->frontier, attempt, counts);
  joined_->counts = counts;
  report_.rows_per_replica = counts.rows;
  report_.replicas = std::ssize(counts.rows);
}

void ServerTeam::take_paces(const Turn& turn) {
  require(turn.paces.size() == turn.members.size(), "a reply has the wrong size");
  if (turn.members.size() < 2 || std::ranges::count(turn.paces, 0.0) > 0) {
    return;
  }
  const double fastest = std::ranges::min(turn.paces);
  report_.seconds_late.assign(turn.members.back() + 1, 0);
  for (std::size_t index = 0; index < turn.members.size(); ++index) {
    report_.seconds_late.at(turn.members[index]) = turn.paces[index] - fastest;
  }
}

/// False if the attempt was dropped. Either way, nobody is left waiting for this worker.
bool ServerTeam::guarded(const Turn& turn, const std::function<void()>& work) {
  const auto give_up = [&](const std::string& error) {
    if (compression_) {
      compression_->feedback.discard();
    }
    client_->ask(0, joined_->session->id(), GiveUp{{}, turn.attempt, error});
  };
  const auto tell_others = [&](const std::string& error) {
    try {
      give_up(error.empty() ? "The loss threw an exception." : error);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
  };
  try {
    work();
    return true;
  } catch (const Interruption&) {
    joined_->dropped = {turn.step};
    give_up("");
    return false;
  } catch (const std::exception& error) {
    tell_others(error.what());
    throw;
  } catch (...) {
    tell_others("");
    throw;
  }
}

void ServerTeam::prepare(const Turn& turn) {
  Mirror& mirror = joined_->mirror;
  if (std::exchange(joined_->members, turn.members) != turn.members) {
    mirror.start_afresh();
  }
  if (is_asynchronous_) {
    mirror.expire();
  }
  mirror.before_step();
}

/// Undefined if the attempt was dropped.
Tensor ServerTeam::attempt(const Turn& turn, const Batch& batch) {
  Joined& joined = *joined_;
  Tensor loss;
  Committed step;
  if (!guarded(turn, [&] {
        const Commit commit = push(turn, batch, loss);
        step = client_->ask(0, joined.session->id(), commit);
        joined.loss = commit.loss;
      })) {
    return {};
  }
  if (compression_) {
    compression_->feedback.commit();
  }
  apply(step, {});
  joined.carries_gradient = false;
  joined.frontier = std::max(joined.frontier, turn.step + 1);
  std::erase(joined.open, turn.step);
  take_counts(step.counts, step.attempt);
  loss_layout_ = contiguous_layout(loss.shape(), loss.dtype());

  const std::int64_t staleness =
      std::max<std::int64_t>(step.counts.updates - 1 - turn.counts.updates, 0);
  ClusterReport& seen = report_.cluster;
  seen.max_staleness = std::max(seen.max_staleness, staleness);
  seen.mean_staleness +=
      (static_cast<double>(staleness) - seen.mean_staleness) / static_cast<double>(++own_updates_);

  joined.mirror.after_step();
  joined.mirror.forget_changes();
  if (is_asynchronous_) {
    joined.mirror.expire();
  } else {
    joined.mirror.expire(step.is_due ? step.reached : Numbers());
    joined.mirror.fetch();
    joined.is_settled = true;
  }
  return loss;
}

Commit ServerTeam::push(const Turn& turn, const Batch& batch, Tensor& loss) {
  Joined& joined = *joined_;
  const Portion portion = learner_.portion(batch);
  prepare(turn);
  Round round(learner_, *joined.session, turn, compression_ ? &*compression_ : nullptr,
              1 / portion.divisor);
  loss = round.compute(batch);
  computing_seconds_ += round.computing_seconds();
  Committed step{turn.attempt, portion.is_due, portion.scale, round.reached()};
  for (const std::int64_t entry : round.is_first() ? joined.mirror.changed() : Numbers()) {
    round.outbox().add_weights(entry, entries_[entry]);
  }
  const std::vector<Gradient>& carried = learner_.accumulated();
  for (std::int64_t entry = 0; joined.carries_gradient && entry < std::ssize(carried); ++entry) {
    if (carried[entry].values.defined()) {
      round.outbox().add(entry, entries_[entry], view_of(carried[entry]), 1, true, false);
    }
  }
  const double squares = round.finish(false);
  if (!std::isfinite(squares)) {
    learner_.refuse_gradients(round.computed());
  }
  if (const std::optional<double> limit = optimizer_.clip_norm()) {
    step.scale *= std::min(*limit / (std::sqrt(squares) * portion.scale + 1e-6), 1.0);
  }
  return {{}, std::move(step), loss.item(), batch.rows()};
}

/// The chief's rate holds where it is known, as this worker may yet turn out to be a stray.
void ServerTeam::apply(const Committed& step, const Scheduled& chiefs) {
  Apply request{{}, step.attempt, step.is_due, step.scale, optimizer_.clip_value().value_or(0), {}};
  if (step.is_due) {
    const std::int64_t before = step.counts.updates - 1;
    const double factor =
        chiefs.updates == before ? chiefs.factor : optimizer_.schedule_factor(before);
    for (const std::int64_t entry : step.reached) {
      request.rules.push_back(
          {entry, optimizer_.rule_at(entry, step.counts.steps.at(entry), factor)});
    }
  }
  client_->tell_all(joined_->session->id(), request);
  joined_->applied.push_back(step.attempt);
}

/// Computes an earlier step, whose worker has been lost.
void ServerTeam::make_up_for(const Turn& turn) {
  auto held = joined_->held.extract(turn.step);
  require(!held.empty(), "a reply names no step of this worker's");
  const std::int64_t own = learner_.steps();
  learner_.set_steps(turn.step);
  try {
    if (!attempt(turn, held.mapped()).defined()) {
      joined_->held.insert(std::move(held));
    }
  } catch (...) {
    learner_.set_steps(own);
    throw;
  }
  learner_.set_steps(own);
}

/// For a step that others have taken. Returns the job's latest loss.
Tensor ServerTeam::pass(const Batch& batch) {
  Joined& joined = *joined_;
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  if (is_asynchronous_ && std::ranges::count(joined.open, learner_.steps()) > 0) {
    Batch copy;  // The caller may use its memory again.
    for (const Tensor& tensor : batch) {
      copy.push_back(tensor.clone());
    }
    joined.held[learner_.steps()] = std::move(copy);
  }
  if (joined.is_over && learner_.steps() >= joined.frontier) {
    if (client_->is_chief()) {
      fail(
          "Trainer: the servers are those of a job that was stopped after step {}. Start them "
          "anew, and resume from its checkpoint.",
          joined.frontier);
    }
    client_->set_chief_has_stopped(true);
    learner_.note("The chief stopped before this worker, whose later steps changed nothing.");
  }
  joined.mirror.forget_changes();
  joined.mirror.expire();
  if (!is_asynchronous_) {
    joined.members.clear();
  }
  return full(loss_layout_.shape, joined.loss, loss_layout_.dtype);
}

std::vector<Gradient> ServerTeam::gradients(const Batch& batch) {
  open();
  std::vector<Gradient> found(optimizer_.parameters().size());
  while (!is_asynchronous_) {
    const Turn turn = begin(Purpose::probe);
    if (turn.attempt == 0) {
      break;
    }
    const auto probe = [&] {
      prepare(turn);
      Round round(learner_, *joined_->session, turn, nullptr, 1);
      round.compute(batch);
      static_cast<void>(round.finish(true));
      for (const std::int64_t entry : round.reached()) {
        found[entry] = joined_->session->read_sum(turn.attempt, entry, entries_[entry].shape());
      }
      client_->ask(0, joined_->session->id(), Commit{{}, {turn.attempt}});
    };
    if (guarded(turn, probe)) {
      return found;
    }
  }
  joined_->mirror.expire();
  const Computed alone = learner_.compute(batch, {});
  for (std::size_t index = 0; index < found.size(); ++index) {
    found[index] = learner_.gradient_of(alone, index);
  }
  return found;
}

void ServerTeam::settle(Purpose purpose) {
  Joined& joined = *joined_;
  const std::int64_t frontier = joined.frontier;
  for (Turn turn = begin(purpose); turn.attempt != 0; turn = begin(purpose)) {
    make_up_for(turn);
  }
  if (is_asynchronous_ || joined.frontier != frontier) {
    joined.mirror.expire();
  }
  joined.mirror.fetch();
  joined.is_settled = true;
}

}  // namespace tensorlite::detail::ps
