// A ServerTeam's steps.

#include "strategy/server/server_team.h"

#include <tensorlite/core/creation.h>

#include <cmath>

#include "core/raw_bytes.h"
#include "core/thread_state.h"
#include "data/batch_origin.h"
#include "strategy/facts.h"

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

std::optional<Task> ServerTeam::next(Errand& errand) {
  if (errand.purpose == Errand::Purpose::step) {
    return next_for_step(errand);
  }
  if (errand.purpose == Errand::Purpose::probe) {
    return errand.is_done ? std::nullopt : std::optional(next_for_probe(errand));
  }
  return next_for_state(errand);
}

void ServerTeam::begin_step(const Errand& errand) {
  step_began_ = Clock::now();
  computed_before_ = computing_seconds_;
  clock_at_start_ = errand.seconds_in_steps - report_.communication_seconds;
  if (const std::optional<double> before = std::exchange(own_clock_, std::nullopt)) {
    own_seconds_ += std::max(clock_at_start_ - *before, 0.0);
    ++timed_steps_;
  }
  open();
  note_seen(*errand.batch);
  joined_->is_settled = false;
}

std::optional<Task> ServerTeam::next_for_step(Errand& errand) {
  const std::int64_t own = training_.steps;
  const bool is_new = !step_began_;
  if (is_new) {
    begin_step(errand);
  }
  if (!errand.is_done && !(is_new && (own < joined_->frontier || joined_->is_over))) {
    if (const Turn turn = begin(Begin::STEP); turn.attempt() != 0) {
      return turn.step() == own ? start(turn, *errand.batch, false) : make_up_for(turn);
    }
  }
  if (!errand.is_done) {
    static_cast<void>(optimizer_.take_norm());  // That of a step which it has made up for.
    errand.loss = pass(*errand.batch);
  } else if (own_updates_ > 1) {
    own_clock_ = clock_at_start_;
  }
  client_->set_position(derive_key(joined_->session->id(), own));
  report_.communication_seconds += seconds_since(std::exchange(step_began_, std::nullopt).value()) -
                                   (computing_seconds_ - computed_before_);
  return {};
}

/// The ledger compares the hashes. A batch that is not at hand has one only now and then, and where
/// a worker may start: at the first step, and after a checkpoint.
void ServerTeam::note_seen(const Batch& batch) {
  constexpr std::int64_t sampled_every = 32;
  if (!std::exchange(joined_->hashes_batch, false) && training_.steps % sampled_every != 0 &&
      !is_at_hand(batch)) {
    return;
  }
  std::uint64_t hash = 0;
  for (const Tensor& tensor : batch) {
    hash = tensor.defined() ? hash_of(tensor, hash) : hash;
  }
  auto& all = *joined_->news.mutable_seen();
  all.DeleteSubrange(0, all.size() == most_seen ? 1 : 0);
  Seen& seen = *all.Add();
  seen.set_step(training_.steps);
  seen.set_batch(hash);
}

/// Workers that share a step compare their rates with their programs, and need none of this.
void ServerTeam::compare(const Scheduled& chiefs) const {
  if (chiefs.updates() < 0 || client_->is_chief()) {
    return;
  }
  if (const double own = optimizer_.schedule_factor(chiefs.updates());
      std::abs(own - chiefs.factor()) > 1e-6 * std::abs(own) + 1e-12) {
    joined_->session->close("");
    fail(
        "Trainer: for update {} this worker's schedule gives {} and the chief's {}. Give all "
        "workers the same schedule and number of steps.",
        chiefs.updates() + 1, own, chiefs.factor());
  }
}

Turn ServerTeam::begin(Begin::Purpose purpose) {
  Joined& joined = *joined_;
  Begin request = joined.news;
  request.set_purpose(purpose);
  request.set_step(training_.steps);
  request.set_frontier(joined.frontier);
  request.set_pace(own_seconds_ / static_cast<double>(std::max<std::int64_t>(timed_steps_, 1)));
  if (purpose == Begin::STEP) {
    request.mutable_scheduled()->set_updates(optimizer_.steps());
    request.mutable_scheduled()->set_factor(optimizer_.schedule_factor(optimizer_.steps()));
  }
  for (const auto& entry : joined.held) {
    request.add_held(entry.first);
  }
  Turn turn = joined.session->ask(0, &Envelope::mutable_begin, request)->head.turn();
  if (is_asynchronous_) {
    compare(turn.scheduled());
  }
  joined.news.Clear();
  *joined.news.mutable_counts() = request.counts();
  for (const Committed& step : turn.unapplied()) {
    apply(step, &turn.scheduled());
  }
  joined.frontier = std::max(joined.frontier, turn.frontier());
  joined.open = numbers(turn.open());
  joined.is_over = turn.is_over();
  joined.loss = std::isnan(turn.loss()) && own_updates_ > 0 ? joined.loss : turn.loss();
  std::erase_if(joined.held, [&](const auto& entry) {
    return std::ranges::count(turn.open(), entry.first) == 0;
  });
  take_counts(turn.counts(), turn.attempt());
  take_paces(turn);
  if (std::exchange(joined.restarts, client_->restarts()) != joined.restarts) {
    joined.mirror.expire();
    if (!client_->is_chief()) {
      training_.note("A server was restarted, and took up its share of the last checkpoint.");
    }
  }
  for (const std::string& note : joined.session->take_notes()) {
    training_.note(note);
  }
  return turn;
}

void ServerTeam::take_counts(const Counts& counts, std::int64_t attempt) {
  require(counts.steps_size() == std::ssize(optimizer_.parameters()), "a reply has the wrong size");
  optimizer_.set_counts(counts.updates(), numbers(counts.steps()));
  joined_->session->set_progress(joined_->frontier, attempt, counts);
  *joined_->news.mutable_counts() = counts;
  report_.rows_per_replica = numbers(counts.rows());
  report_.replicas = std::ssize(counts.rows());
}

void ServerTeam::take_paces(const Turn& turn) {
  require(turn.paces().size() == turn.members().size(), "a reply has the wrong size");
  if (turn.members().size() < 2 || std::ranges::count(turn.paces(), 0.0) > 0) {
    return;
  }
  const double fastest = std::ranges::min(turn.paces());
  report_.seconds_late.assign(*turn.members().rbegin() + 1, 0);
  for (int index = 0; index < turn.members().size(); ++index) {
    report_.seconds_late.at(turn.members()[index]) = turn.paces()[index] - fastest;
  }
}

bool ServerTeam::recover() {
  const auto give_up = [&,
                        attempt = round_ ? round_->turn().attempt() : 0](const std::string& error) {
    round_.reset();
    if (compression_) {
      compression_->feedback.discard();
    }
    if (attempt != 0) {
      const Draft request = message(joined_->session->id(), &Envelope::set_give_up, attempt);
      request->head.set_text(error);
      client_->call(0, request);
    }
  };
  std::string error = "The loss threw an exception.";
  try {
    throw;
  } catch (const Interruption&) {
    if (round_) {
      assign(joined_->news.mutable_dropped(), Numbers{round_->turn().step()});
      const auto began = std::exchange(step_began_, std::nullopt);  // In case this throws too.
      give_up("");
      step_began_ = began;
      return true;
    }
  } catch (const std::exception& thrown) {
    error = *thrown.what() != '\0' ? thrown.what() : error;
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no words of its own.
  }
  step_began_.reset();
  if (round_) {
    joined_->held.erase(round_->turn().step());
  }
  if_possible([&] { give_up(error); });
  return false;
}

Task ServerTeam::start(const Turn& turn, const Batch& batch, bool is_probe) {
  batch_ = &batch;
  Round& round = round_.emplace(training_, *joined_->session, turn, batch,
                                compression_ && !is_probe ? &*compression_ : nullptr);
  Mirror& mirror = joined_->mirror;
  if (std::exchange(joined_->members, numbers(turn.members())) != joined_->members) {
    mirror.start_afresh();
  }
  if (is_asynchronous_) {
    mirror.expire();
  }
  mirror.before_step();
  return round.task();
}

void ServerTeam::finish(Errand& errand, const Computed& computed) {
  if (errand.purpose == Errand::Purpose::probe) {
    finish_probe(errand, computed);
    return;
  }
  const bool is_own = batch_ == errand.batch;
  finish_step(computed);
  if (is_own) {
    errand.loss = computed.loss;
    errand.is_done = true;
  }
}

void ServerTeam::finish_step(const Computed& computed) {
  Joined& joined = *joined_;
  const Commit commit = push(computed);
  const Committed step =
      joined.session->ask(0, &Envelope::mutable_commit, commit)->head.committed();
  const Turn turn = round_.value().turn();
  round_.reset();
  joined.loss = commit.loss();
  if (compression_) {
    compression_->feedback.commit();
  }
  apply(step, nullptr);
  joined.carries_gradient = false;
  joined.frontier = std::max(joined.frontier, turn.step() + 1);
  std::erase(joined.open, turn.step());
  joined.held.erase(turn.step());
  take_counts(step.counts(), step.attempt());
  loss_layout_ = contiguous_layout(computed.loss.shape(), computed.loss.dtype());

  const std::int64_t staleness =
      std::max<std::int64_t>(step.counts().updates() - 1 - turn.counts().updates(), 0);
  ClusterReport& seen = report_.cluster;
  seen.max_staleness = std::max(seen.max_staleness, staleness);
  seen.mean_staleness +=
      (static_cast<double>(staleness) - seen.mean_staleness) / static_cast<double>(++own_updates_);

  joined.mirror.after_step();
  joined.mirror.forget_changes();
  if (is_asynchronous_) {
    joined.mirror.expire();
  } else {
    Numbers changed = numbers(step.reached());
    for (std::size_t entry = model_entries_; entry < entries_.size(); ++entry) {
      changed.push_back(static_cast<std::int64_t>(entry));
    }
    joined.mirror.expire(step.is_due() ? changed : Numbers());
    joined.mirror.fetch(/*under_next_step=*/true);
    joined.is_settled = true;
  }
}

Commit ServerTeam::push(const Computed& computed) {
  Joined& joined = *joined_;
  Round& round = round_.value();
  Accumulator& accumulator = training_.accumulator;
  const Portion portion = accumulator.portion(batch_->rows());
  round.take(computed);
  joined.mirror.await_fetch();  // The update must not overtake it.
  computing_seconds_ += round.computing_seconds();
  for (const std::int64_t entry : round.is_first() ? joined.mirror.changed() : Numbers()) {
    round.outbox().add_weights(entry, entries_[entry]);
  }
  for (std::int64_t entry = 0; joined.carries_gradient && entry < std::ssize(accumulator.sums());
       ++entry) {
    if (const Gradient& carried = accumulator.sums()[entry]; carried.rows.defined()) {
      round.outbox().add_rows(entry, carried, {0, carried.rows.numel()}, true);
    } else if (carried.values.defined()) {
      round.outbox().add(entry, entries_[entry], {0, 1}, bytes_to_read(carried.values), true);
    }
  }
  const double squares =
      round.finish(accumulator.is_in_use() ? std::optional(portion) : std::nullopt);
  if (!std::isfinite(squares)) {
    refuse_gradients(training_, round.turn().step(), computed.gradients);
  }
  if (portion.is_due) {
    if (optimizer_.is_custom()) {
      round.redirect(squares, static_cast<std::int64_t>(model_entries_));
    }
    optimizer_.set_norm(std::sqrt(squares));
  }
  Commit commit;
  Committed& step = *commit.mutable_step();
  step.set_attempt(round.turn().attempt());
  step.set_is_due(portion.is_due);
  step.set_scale(optimizer_.is_custom() ? 1 : clip_scale(optimizer_.clip_norm(), squares));
  assign(step.mutable_reached(), round.reached());
  commit.set_loss(computed.loss.item());
  assign(commit.mutable_rows(), round.rows());
  return commit;
}

/// The chief's rate holds where it is known, as this worker may yet turn out to be a stray.
void ServerTeam::apply(const Committed& step, const Scheduled* chiefs) {
  Apply request;
  request.set_attempt(step.attempt());
  request.set_is_due(step.is_due());
  request.set_scale(step.scale());
  request.set_clip_value(optimizer_.is_custom() ? 0 : optimizer_.clip_value().value_or(0));
  if (step.is_due()) {
    const std::int64_t before = step.counts().updates() - 1;
    const double factor = chiefs != nullptr && chiefs->updates() == before
                              ? chiefs->factor()
                              : optimizer_.schedule_factor(before);
    const Numbers steps = numbers(step.counts().steps());
    for (const std::int64_t entry : step.reached()) {
      *request.add_rules() = rule_of(entry, optimizer_.rule_at(entry, steps.at(entry), factor));
    }
  }
  joined_->session->tell_all(&Envelope::mutable_apply, request);
  joined_->news.add_applied(step.attempt());
}

Task ServerTeam::make_up_for(const Turn& turn) {
  const auto held = joined_->held.find(turn.step());
  require(held != joined_->held.end(), "a reply names no step of this worker's");
  return start(turn, held->second, false);
}

/// For a step that others have taken. Returns the job's latest loss.
Tensor ServerTeam::pass(const Batch& batch) {
  Joined& joined = *joined_;
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  if (is_asynchronous_ && std::ranges::count(joined.open, training_.steps) > 0) {
    Batch copy;  // The caller may use its memory again.
    for (const Tensor& tensor : batch) {
      copy.push_back(tensor.clone());
    }
    joined.held[training_.steps] = std::move(copy);
  }
  if (joined.is_over && training_.steps >= joined.frontier) {
    if (client_->is_chief()) {
      fail(
          "Trainer: the servers are those of a job that was stopped after step {}. Start them "
          "anew, and resume from its checkpoint.",
          joined.frontier);
    }
    client_->set_chief_has_stopped(true);
    training_.note("The chief stopped before this worker, whose later steps changed nothing.");
  }
  joined.mirror.forget_changes();
  joined.mirror.expire();
  if (!is_asynchronous_) {
    joined.members.clear();
  }
  return full(loss_layout_.shape, joined.loss, loss_layout_.dtype);
}

/// A worker that has nobody to share it with computes it alone.
Task ServerTeam::next_for_probe(const Errand& errand) {
  open();
  if (const Turn turn = is_asynchronous_ ? Turn() : begin(Begin::PROBE); turn.attempt() != 0) {
    return start(turn, *errand.batch, true);
  }
  joined_->mirror.expire();
  return {errand.batch, training_.steps};
}

void ServerTeam::finish_probe(Errand& errand, const Computed& computed) {
  if (round_) {
    const std::int64_t attempt = round_->turn().attempt();
    round_->take(computed);
    static_cast<void>(round_->finish(std::nullopt));
    errand.gradients.assign(computed.gradients.size(), {});
    for (const std::int64_t entry : round_->reached()) {
      errand.gradients[entry] = joined_->session->read_sum(attempt, entry, entries_[entry].shape());
    }
    Commit commit;
    commit.mutable_step()->set_attempt(attempt);
    joined_->session->ask(0, &Envelope::mutable_commit, commit);
    round_.reset();
  } else {
    errand.gradients = summed(computed.gradients);
  }
  errand.is_done = true;
}

std::optional<Task> ServerTeam::settle(Begin::Purpose purpose) {
  Joined& joined = *joined_;
  const std::int64_t frontier = joined.frontier;
  if (const Turn turn = begin(purpose); turn.attempt() != 0) {
    return make_up_for(turn);
  }
  if (is_asynchronous_ || joined.frontier != frontier) {
    joined.mirror.expire();
  }
  joined.mirror.fetch();
  joined.is_settled = true;
  return {};
}

}  // namespace tensorlite::detail::ps
