#include "strategy/control/control.h"

#include <algorithm>

#include "strategy/control/addresses.h"
#include "strategy/control/quiet_thread.h"

namespace tensorlite::detail {
namespace {

using Seconds = std::chrono::duration<double>;

/// A wait is mentioned ever more seldom.
double next_mention(double waited) { return std::min(4 * waited, waited + 60); }

}  // namespace

Control::Control(Job job, std::string_view facts, const std::function<void()>& meanwhile)
    : job_(std::move(job)), subject_(job_.is_of_launchers ? "launch" : "multi-worker") {
  wire::Join own;
  own.set_index(job_.task);
  own.set_count(static_cast<int>(job_.workers.size()));
  own.set_facts(std::string(facts.substr(0, most_message_bytes / 2)));
  if (job_.task == 0) {
    hub_ = std::make_unique<Hub>(job_, own);
    ticket_ = hub_->own_ticket();
  } else {
    join(own, meanwhile);
  }
  thread_ = start_quiet_thread([this] { run(); });
  try {
    wait_for_start(meanwhile);
  } catch (...) {
    stop();
    throw;
  }
}

void Control::stop() {
  if (!is_stopping_.exchange(true)) {
    thread_.join();
  }
}

void Control::join(const wire::Join& own, const std::function<void()>& meanwhile) {
  const std::string chief = job_.worker_name(0);
  const auto goes_on = [&] {
    meanwhile();
    return seconds_since(start_) < job_.options.start_timeout_seconds;
  };
  std::string obstacle = "it does not answer";
  for (double mention = 1; goes_on();) {
    following_ = dial(job_, job_.workers[0], chief, obstacle, goes_on);
    posting_ = following_ ? dial(job_, job_.workers[0], chief, obstacle, goes_on) : nullptr;
    if (posting_) {
      const Draft request = message(0, &Envelope::mutable_join, own);
      request->head.mutable_join()->set_host(own_host_toward(job_.workers[0].host));
      following_->send(request);
      const Message reply = following_->await(goes_on);
      const Envelope::Status status = reply ? reply->head.status() : Envelope::WAITING;
      obstacle = reply ? reply->head.text() : "it hung up";
      if (status == Envelope::OK) {
        ticket_ = reply->head.number();
        return;
      }
      // After a restart, the hub may not yet have noticed that the last process is gone.
      const bool may_be_back = job_.restarts > 0 || job_.is_elastic();
      if (status == Envelope::REFUSED || (status == Envelope::DROPPED && !may_be_back)) {
        fail("{}: {}.{}", subject_, obstacle,
             status == Envelope::DROPPED ? " Give each its own number." : "");
      }
    }
    job_.note_unmet();
    const double waited = seconds_since(start_);
    if (waited > mention) {
      say(text("waiting for {} to start: {}", chief, obstacle));
      mention = next_mention(waited);
    }
    std::this_thread::sleep_for(Seconds(std::clamp(waited / 10, 0.005, 0.25)));
  }
  fail(
      "{}: {} did not answer within {} s: {}. Check that it runs, that its port is open, and that "
      "both or neither use TLS.",
      subject_, chief, job_.options.start_timeout_seconds, obstacle);
}

void Control::wait_for_start(const std::function<void()>& meanwhile) {
  const std::string hint = hub_ && hub_->is_on_loopback() && !is_loopback(job_.workers[0].host)
                               ? ". Without TENSORLITE_TOKEN, only workers on this host can join"
                               : "";
  for (double mention = seconds_since(start_) + 1;; meanwhile()) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, longest_wait, [this] { return members_ || !ending_.empty(); })) {
      break;
    }
    const std::string missing = missing_;
    lock.unlock();
    if (const double waited = seconds_since(start_); waited > job_.options.start_timeout_seconds) {
      end(text("{} did not start within {} s{}", missing, job_.options.start_timeout_seconds,
               hint));
    } else if (waited > mention) {
      say(text("waiting for {} to start{}", missing, hint));
      mention = next_mention(waited);
    }
  }
  check();
}

Message Control::call(Line* line, const Message& request) {
  if (hub_) {
    return hub_->answer(request->head);
  }
  const Clock::time_point start = Clock::now();
  line->send(request);
  Message reply = line->await([this] { return !is_stopping_; });
  if (reply && reply->head.status() == Envelope::OK) {
    return reply;
  }
  const bool is_silent =
      seconds_since(start) > std::max(job_.options.peer_timeout_seconds / 2, 0.5);
  const std::lock_guard lock(mutex_);
  end_here(reply ? reply->head.text()
                 : text("{} is lost: {}", job_.worker_name(0),
                        is_silent ? "it is stopped, or it or this process is cut off"
                                  : "its process has ended, or has dropped this one"));
  return nullptr;
}

void Control::run() {
  for (std::int64_t read = 0; !is_stopping_;) {
    const Clock::time_point start = Clock::now();
    const Message reply = call(following_.get(), message(ticket_, &Envelope::set_follow, read));
    if (!reply) {
      return;
    }
    for (const wire::Note& note : reply->head.notes().list()) {
      ++read;
      say(take(note));
      if (note.has_ending()) {
        return;
      }
    }
    // While this process is stopped it can hear nobody, so that time does not count.
    watch_waits(std::min(seconds_since(start), 4 * Seconds(longest_wait).count()));
  }
}

/// Returns what the user is to be told.
std::string Control::take(const wire::Note& note) {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  if (note.has_missing()) {
    missing_ = note.missing();
  } else if (note.has_setting()) {
    store_[note.setting().key()] = note.setting().value();
  } else if (note.has_ending()) {
    end_here(is_late_ && !is_member_ ? "the job ended before this worker had caught up"
                                     : note.ending());
  } else if (job_.is_of_launchers) {
    untaken_.push_back(note);
  }
  if (note.has_members()) {
    const bool is_listed = std::ranges::count(note.members().tickets(), ticket_) > 0;
    is_late_ = members_ ? is_late_ : !is_listed;
    members_ = note.members();
    if (std::exchange(is_member_, is_listed) && !is_listed) {
      end_here("the job goes on without this process, since " + members_->cause());
    }
  }
  if (interrupt_ &&
      (note.has_word() || (note.has_members() && members_->generation() != adopted_))) {
    interrupt_();
  }
  const bool tells =
      note.has_members() && hub_ && !job_.is_of_launchers && !members_->cause().empty();
  return tells ? text("{}. The job goes on with {} of its {} workers", members_->cause(),
                      members_->indices_size(), job_.workers.size())
               : "";
}

void Control::watch_waits(double seconds) {
  const double timeout = job_.options.peer_timeout_seconds;
  for (const Wait kind : {in_sum, for_beat}) {
    Waiting& wait = waits_[kind];
    const int worker = wait.worker;
    wait.seconds += seconds;
    if (const std::uint64_t count = wait.count;
        std::exchange(wait.seen, count) != count || worker < 0) {
      wait.seconds = 0;
      wait.next_word = kind == in_sum ? std::min(timeout / 2, 10.0) : 0.8 * timeout;
    } else if (wait.seconds > wait.next_word) {
      wait.next_word = next_mention(wait.next_word);
      const std::string name = job_.worker_name(worker);
      kind == in_sum
          ? say(text("waiting for {}, for {:.0f} s so far", name, wait.seconds))
          : report_loss(
                worker,
                text("{} is lost: {} has not reached it for {:.3g} s, so it is stopped or the link "
                     "between them is cut",
                     name, job_.worker_name(job_.task), wait.seconds));
    }
  }
}

void Control::end_here(const std::string& reason) {
  if (ending_.empty()) {
    ending_ = reason;
    changed_.notify_all();
    if (interrupt_) {
      interrupt_();
    }
  }
}

void Control::say(const std::string& words) const {
  if (!words.empty() && !is_silent_) {
    job_.say(words);
  }
}

std::string Control::own_host() const {
  const std::string own = own_host_toward(job_.workers[0].host);
  const std::lock_guard lock(mutex_);
  const bool goes_by_others = (hub_ || is_loopback(own)) && !members_.value().host().empty();
  return goes_by_others ? own_host_toward(members_->host()) : own;
}

wire::Members Control::adopt() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_member_ || !ending_.empty(); });
  wire::Members members = members_.value();
  adopted_ = members.generation();
  return members;
}

void Control::check() const {
  const std::lock_guard lock(mutex_);
  if (!ending_.empty()) {
    fail("{}: {}.{}", subject_, ending_,
         members_ && is_member_ ? " Start the job again, from its checkpoint if it has one." : "");
  }
  if (adopted_ >= 0 && adopted_ != members_.value().generation()) {
    throw Regroup();
  }
}

void Control::on_change(std::function<void()> interrupt) {
  const std::lock_guard lock(mutex_);
  interrupt_ = std::move(interrupt);
}

void Control::post(const wire::Note& note) {
  const std::lock_guard lock(posting_mutex_);
  call(posting_.get(), message(ticket_, &Envelope::mutable_post, note));
}

void Control::set(const std::string& key, const std::string& value) {
  wire::Note note;
  note.mutable_setting()->set_key(key);
  note.mutable_setting()->set_value(value);
  post(note);
}

std::optional<std::string> Control::get(const std::string& key, double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, Seconds(seconds), [&] {
    return store_.contains(key) || !ending_.empty() || adopted_ != members_->generation();
  });
  if (const auto found = store_.find(key); found != store_.end()) {
    return found->second;
  }
  lock.unlock();
  check();
  return std::nullopt;
}

std::vector<wire::Note> Control::take_notes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(untaken_, {});
}

void Control::end(const std::string& reason) {
  wire::Note note;
  note.set_ending(reason);
  post(note);
  const std::lock_guard lock(mutex_);
  end_here(reason);
}

void Control::report_loss(int other, const std::string& cause) {
  wire::Note note;
  note.mutable_loss()->set_index(other);
  note.mutable_loss()->set_cause(cause);
  std::unique_lock lock(mutex_);
  note.mutable_loss()->set_generation(adopted_);
  lock.unlock();
  post(note);
}

void Control::withdraw(const std::string& reason) {
  const std::string words =
      text("this worker cannot return: {}. The job goes on without it", reason);
  std::unique_lock lock(mutex_);
  is_member_ = false;
  end_here(words);
  lock.unlock();
  stop();
  following_.reset();
  fail("{}: {}.", subject_, words);
}

void Control::fail_after(int other, const std::string& symptom) {
  for (;; report_loss(other, symptom)) {
    static_cast<void>(get("", job_.options.peer_timeout_seconds));
  }
}

void Control::record(const wire::Outcome& outcome) {
  if (hub_) {
    hub_->record(outcome);
  }
}

void Control::admit() {
  const std::int64_t generation = hub_ ? hub_->admit() : 0;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return members_->generation() >= generation || !ending_.empty(); });
}

std::string Control::recall(std::int64_t from) {
  check();
  const std::lock_guard lock(posting_mutex_);
  const Message reply = call(posting_.get(), message(ticket_, &Envelope::set_recall, from));
  return reply ? reply->tensors : "";
}

}  // namespace tensorlite::detail
