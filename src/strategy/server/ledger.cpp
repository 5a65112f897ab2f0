#include "strategy/server/ledger.h"

#include <cmath>
#include <limits>

namespace tensorlite::detail::ps {
namespace {

constexpr std::int64_t most_count = std::int64_t{1} << 60;

[[noreturn]] void wait_for(std::string what) {
  throw Interruption(Envelope::WAITING, std::move(what));
}
bool is_count(std::int64_t number) { return number >= 0 && number < most_count; }
void require_counts(const Counts& counts) {
  require(is_count(counts.updates()) && std::ranges::all_of(counts.steps(), is_count) &&
              std::ranges::all_of(counts.rows(), is_count),
          "a count is out of range");
}
bool takes_part(const Begin& request) {
  return request.purpose() == Begin::STEP || request.purpose() == Begin::PROBE;
}

}  // namespace

Ledger::Ledger(const Open& request, const Roster& roster)
    : roster_(roster),
      admission_(request.run()),
      is_asynchronous_(request.is_asynchronous()),
      is_restored_(request.is_restored()),
      first_step_(request.steps()),
      frontier_(request.steps()),
      attempts_(request.attempts()),
      counts_(request.counts()),
      reached_(request.reached().begin(), request.reached().end()) {
  require_parameters(numbers(request.reached()));
  require(is_count(frontier_) && is_count(attempts_), "a count is out of range");
  require_counts(counts_);
  scheduled_.set_updates(-1);  // It is not known.
  counts_.mutable_rows()->Resize(std::max(counts_.rows_size(), roster.listed()), 0);
}

void Ledger::require_parameters(const Numbers& entries) const {
  for (const std::int64_t entry : entries) {
    require(entry >= 0 && entry < std::ssize(counts_.steps()), "it names no parameter");
  }
}

Turn Ledger::begin(int worker, const Begin& request) {
  require(Begin::Purpose_IsValid(request.purpose()) && is_count(request.step()) &&
              is_count(request.frontier()),
          "it names no step");
  require(std::isfinite(request.pace()) && request.pace() >= 0, "a time is out of range");
  require_welcome(worker);
  for (const auto& stray : admission_.judge(worker, request)) {
    refuse(stray.first, stray.second);
  }
  require_welcome(worker);
  take_news(worker, request);
  Worker& own = workers_[worker];
  own.pace = request.pace();
  scheduled_ = worker == 0 && request.has_scheduled() ? request.scheduled() : scheduled_;
  if (takes_part(request) && !own.failures.empty()) {
    const AttemptPtr failed = own.failures.front();
    own.failures.pop_front();
    failed->require_standing();
  }
  if (request.purpose() == Begin::HOLD) {
    holders_.insert(worker);
  }
  AttemptPtr attempt;
  if (!is_over_) {
    roster_.require_chief();
    wait_for_start(worker, request);
    attempt = is_asynchronous_ ? claim(worker, request) : share(worker, request);
  }
  Turn turn;
  turn.set_is_over(is_over_);
  turn.set_frontier(frontier_);
  assign(turn.mutable_open(), orphans_);
  turn.set_loss(loss_.value_or(std::numeric_limits<double>::quiet_NaN()));
  *turn.mutable_counts() = counts_;
  *turn.mutable_scheduled() = scheduled_;
  if (attempt) {
    own.attempt = attempt;
    turn.set_attempt(attempt->id);
    turn.set_step(attempt->step);
    turn.set_is_first(attempt->step == first_step_);
    for (const std::int64_t member : attempt->members) {
      turn.add_members(member);
      turn.add_paces(workers_[static_cast<int>(member)].pace);
    }
  }
  for (const auto& entry : open_) {
    turn.add_open(entry.first);
  }
  for (const auto& entry : unapplied_) {
    *turn.add_unapplied() = entry.second;
  }
  return turn;
}

void Ledger::take_news(int worker, const Begin& request) {
  for (const std::int64_t attempt : request.applied()) {
    unapplied_.erase(attempt);
  }
  if (is_restored_ && request.frontier() > frontier_) {
    if (!is_asynchronous_ && !open_.empty()) {
      stop(*open_.begin()->second, "");
    }
    frontier_ = request.frontier();
  }
  if (!is_restored_ || have_come_.contains(worker)) {
    return;
  }
  for (const std::int64_t step : request.dropped()) {
    if (is_asynchronous_ && step < frontier_ && !open_.contains(step)) {
      orphans_.insert(step);
    }
  }
  const Counts& counts = request.counts();
  if (!has_started_ && counts.updates() > counts_.updates() &&
      counts.steps().size() == counts_.steps().size()) {
    require_counts(counts);
    counts_ = counts;
  }
}

/// The first step waits for all who can be expected, so that an unbroken run repeats to the bit.
void Ledger::wait_for_start(int worker, const Begin& request) {
  have_come_.insert(worker);
  if (has_started_ || !takes_part(request)) {
    return;
  }
  workers_[worker].member_from = request.step();
  first_came_ = first_came_.value_or(Clock::now());
  const bool is_patient =
      (!is_asynchronous_ && !is_restored_) || seconds_since(*first_came_) < roster_.timeout();
  Numbers missing;
  for (int other = 0; other < roster_.listed() && is_patient; ++other) {
    if (!have_come_.contains(other) && (roster_.is_live(other) || roster_.is_expected(other))) {
      missing.push_back(other);
    }
  }
  if (!missing.empty()) {
    wait_for(roster_.names(missing));
  }
  has_started_ = true;
}

/// The others do not wait for a worker that is far behind while it is gaining on them.
void Ledger::admit(Worker& worker, std::int64_t step) const {
  constexpr std::int64_t close_behind = 8;
  const std::int64_t lag = frontier_ - step;
  const bool is_alone = std::ranges::none_of(workers_, [this](const auto& other) {
    return other.second.member_from.value_or(most_count) <= frontier_;
  });
  if (is_alone && lag == 0) {
    worker.member_from = frontier_;
  } else if (!worker.member_from &&
             (lag <= close_behind || 2 * lag > worker.lag.value_or(most_count))) {
    worker.member_from = std::max(frontier_ + 1, step);
  }
  worker.lag = lag;
}

Ledger::AttemptPtr Ledger::share(int worker, const Begin& request) {
  if (!takes_part(request)) {
    return nullptr;
  }
  Worker& own = workers_[worker];
  admit(own, request.step());
  if (request.step() < frontier_) {
    return nullptr;
  }
  const bool is_probe = request.purpose() == Begin::PROBE;
  const auto is_member = [this](const Worker& each) {
    return each.member_from.value_or(most_count) <= frontier_;
  };
  if (request.step() > frontier_ || !is_member(own) ||
      (!open_.empty() && !open_.begin()->second->has_member(worker))) {
    if (is_probe) {
      return nullptr;
    }
    wait_for(text("the other workers to finish step {}", frontier_ + 1));
  }
  if (open_.empty()) {
    Numbers members;
    for (const auto& entry : workers_) {
      if (is_member(entry.second)) {
        members.push_back(entry.first);
      }
    }
    start(frontier_, std::move(members), is_probe);
  }
  // An error from a stray's batch would fail the step for all.
  if (const AttemptPtr& open = open_.begin()->second;
      !admission_.has_agreed(worker) && open->has_member(0) && workers_[0].attempt != open) {
    wait_for(text("{} at step {}", roster_.name(0), frontier_ + 1));
  }
  own.attempt = open_.begin()->second;
  if (own.attempt->is_probe != is_probe) {
    stop(*own.attempt, text("At step {} one worker calls `gradients` and another `step`. Run the "
                            "same program on all.",
                            frontier_ + 1));
    own.attempt->require_standing();
  }
  return own.attempt;
}

Ledger::AttemptPtr Ledger::claim(int worker, const Begin& request) {
  if (const AttemptPtr& own = workers_[worker].attempt; own && own->is_open()) {
    return own;  // The reply was lost.
  }
  const bool steps = request.purpose() == Begin::STEP;
  for (const std::int64_t step : orphans_) {
    if ((steps && step == request.step()) || std::ranges::count(request.held(), step) > 0) {
      return start(step, {worker}, false);
    }
  }
  if (steps && request.step() > frontier_) {
    wait_for(text("the other workers to reach step {}", request.step() + 1));
  }
  if (steps && request.step() == frontier_) {
    wait_for_holders(worker);
    return start(frontier_++, {worker}, false);
  }
  for (const auto& entry : open_) {
    if (steps ? !loss_
              : request.purpose() == Begin::HOLD ||
                    std::ranges::count(request.held(), entry.first) > 0) {
      wait_for(text("{} at step {}", roster_.names(entry.second->members), entry.first + 1));
    }
  }
  return nullptr;
}

Ledger::AttemptPtr Ledger::start(std::int64_t step, Numbers members, bool is_probe) {
  orphans_.erase(step);
  return open_[step] = std::make_shared<Attempt>(++attempts_, step, std::move(members), is_probe);
}

void Ledger::wait_for_holders(int worker) const {
  for (const int holder : holders_) {
    if (holder != worker) {
      wait_for(roster_.name(holder) + " to copy the trainer's state");
    }
  }
}

Attempt& Ledger::attempt_of(int worker, std::int64_t id) {
  require_welcome(worker);
  const AttemptPtr& attempt = workers_[worker].attempt;
  if (!attempt || attempt->id != id) {
    throw Interruption(Envelope::DROPPED, "");
  }
  return *attempt;
}

void Ledger::stop(Attempt& attempt, const std::string& error) {
  if (!attempt.is_open()) {
    return;
  }
  attempt.state = error.empty() ? Attempt::State::dropped : Attempt::State::failed;
  attempt.error = error;
  if (!error.empty() && !attempt.is_probe) {
    admission_.pass_over(attempt.step);
  }
  const AttemptPtr stopped = open_.extract(attempt.step).mapped();
  if (is_asynchronous_) {
    orphans_.insert(attempt.step);
  }
  for (const std::int64_t member : attempt.members) {
    if (Worker& each = workers_[static_cast<int>(member)];
        !error.empty() && each.attempt != stopped) {
      each.failures.push_back(stopped);
    }
  }
}

/// Throws if there were any, as the attempt has then been dropped.
void Ledger::refuse_strays(int worker, const Attempt& attempt) {
  const Numbers strays = attempt.is_open() ? attempt.strays() : Numbers();
  if (strays.empty()) {
    return;
  }
  const std::string reason = text(
      "at step {} this worker's loss, batch, optimizer or learning rate differs from that of {}. "
      "Give all workers the same model, schedule, data and seed.",
      attempt.step + 1, roster_.name(attempt.members.front()));
  for (const std::int64_t stray : strays) {
    refuse(static_cast<int>(stray), reason);
  }
  require_welcome(worker);
  throw Interruption(Envelope::DROPPED, "");
}

void Ledger::refuse(int worker, const std::string& reason) {
  remove(worker);
  refused_[worker] = reason;
}

void Ledger::require_welcome(int worker) const {
  if (const auto found = refused_.find(worker); found != refused_.end()) {
    fail("Trainer: {} The job goes on without this worker.", found->second);
  }
}

Message Ledger::sum(int worker, const Message& message) {
  Attempt& attempt = attempt_of(worker, message->head.sum().attempt());
  Message reply = attempt.sum(worker, message, roster_);
  refuse_strays(worker, attempt);
  require(reply != nullptr, "a sum is out of turn");
  return reply;
}

std::string Ledger::check(int worker, std::int64_t id) {
  Attempt& attempt = attempt_of(worker, id);
  attempt.require_standing();
  const Numbers others = attempt.finish(worker);
  refuse_strays(worker, attempt);
  return text("{} at step {}", roster_.names(others), attempt.step + 1);
}

void Ledger::give_up(int worker, std::int64_t id, const std::string& error) {
  if (const AttemptPtr attempt = workers_[worker].attempt; attempt && attempt->id == id) {
    stop(*attempt, error.empty() ? "" : text("{} (From {}.)", error, roster_.name(worker)));
  }
}

Committed Ledger::commit(int worker, const Commit& request) {
  Attempt& attempt = attempt_of(worker, request.step().attempt());
  attempt.require_standing();
  if (!attempt.is_open()) {
    return attempt.committed;
  }
  require(request.rows_size() <= std::ssize(attempt.members) &&
              std::ranges::all_of(request.rows(),
                                  [](std::int64_t rows) {
                                    return rows >= 0 && rows <= std::numeric_limits<int>::max();
                                  }),
          "a count is out of range");
  require_parameters(numbers(request.step().reached()));
  attempt.have_read.insert(worker);
  if (attempt.is_probe && attempt.have_read.size() < attempt.members.size()) {
    wait_for("the other workers to read the gradients");
  }
  if (!is_asynchronous_) {
    wait_for_holders(worker);
  }
  attempt.state = Attempt::State::committed;
  attempt.committed = request.step();
  open_.erase(attempt.step);
  if (attempt.is_probe) {
    return attempt.committed;
  }
  frontier_ += is_asynchronous_ ? 0 : 1;
  loss_ = request.loss();
  auto& rows = *counts_.mutable_rows();
  rows.Resize(std::max(rows.size(), static_cast<int>(attempt.members.back()) + 1), 0);
  for (int index = 0; index < request.rows_size(); ++index) {
    rows[static_cast<int>(attempt.members[index])] += request.rows(index);
  }
  reached_.insert(request.step().reached().begin(), request.step().reached().end());
  assign(attempt.committed.mutable_reached(), reached_);
  if (request.step().is_due()) {
    counts_.set_updates(counts_.updates() + 1);
    for (const std::int64_t entry : std::exchange(reached_, {})) {
      ++(*counts_.mutable_steps())[static_cast<int>(entry)];
    }
  }
  *attempt.committed.mutable_counts() = counts_;
  return unapplied_[attempt.id] = attempt.committed;
}

void Ledger::let_go(int worker) { holders_.erase(worker); }

void Ledger::remove(int worker) {
  for (const auto& entry : std::map(open_)) {
    if (entry.second->has_member(worker)) {
      stop(*entry.second, "");
    }
  }
  have_come_.insert(worker);
  holders_.erase(worker);
  workers_.erase(worker);
  refused_.erase(worker);
  admission_.forget(worker);
}

void Ledger::end() {
  is_over_ = true;
  for (const auto& entry : std::map(open_)) {
    stop(*entry.second, "");
  }
  orphans_.clear();
}

}  // namespace tensorlite::detail::ps
