#include "strategy/cluster/workers/control.h"

#include <poll.h>

#include <array>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

using Seconds = std::chrono::duration<double>;

/// A wait is first mentioned after this long, and then ever more seldom.
constexpr double first_mention_seconds = 1;

double next_mention(double waited) { return std::min(4 * waited, waited + 60); }

std::chrono::steady_clock::time_point after(std::chrono::steady_clock::time_point start,
                                            double seconds) {
  return start + std::chrono::duration_cast<std::chrono::nanoseconds>(Seconds(seconds));
}

}  // namespace

Control::Control(Job job, const std::string& version, std::string_view facts)
    : job_(std::move(job)) {
  const Clock::time_point deadline = after(Clock::now(), job_.options.start_timeout_seconds);
  reach_hub(hello_from(job_, version, facts), deadline);
  thread_ = start_quiet_thread([this] { run(); });
  try {
    wait_for_start(deadline);
    require_allowed(job_, own_host_);  // Gloo is to listen there.
  } catch (...) {
    stop();
    throw;
  }
}

Control::~Control() { stop(); }

void Control::stop() {
  stopping_ = true;
  waker_.wake();
  thread_.join();
}

void Control::reach_hub(const Message& hello, Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  for (double mention = first_mention_seconds;;) {
    std::string obstacle;
    if (job_.task == 0 && !hub_) {
      if (Descriptor listener = listen_as_chief(job_, obstacle, is_confined_); listener) {
        hub_ = std::make_unique<Hub>(job_, hello, std::move(listener));
      }
    }
    link_ = Link(obstacle.empty() ? connect_to_chief(job_, obstacle) : Descriptor());
    if (link_.is_open()) {
      own_host_ = link_.own_host();
      link_.send(hello);
      if (is_admitted(obstacle)) {
        return;
      }
      link_ = Link();
    }
    if (Clock::now() > deadline) {
      fail(
          "multi-worker: {} did not answer within {} s: {}. Check that it runs, and that its port "
          "is open.",
          job_.worker_name(0), job_.options.start_timeout_seconds, obstacle);
    }
    const double waited = Seconds(Clock::now() - start).count();
    if (waited > mention) {
      say(text("waiting for {} to start: {}", job_.worker_name(0), obstacle));
      mention = next_mention(waited);
    }
    std::this_thread::sleep_for(Seconds(std::clamp(waited / 10, 0.005, 0.25)));
  }
}

bool Control::is_admitted(std::string& obstacle) {
  const Clock::time_point deadline =
      after(Clock::now(),
            std::min(job_.options.peer_timeout_seconds, job_.options.start_timeout_seconds));
  std::vector<Message> messages;
  while (messages.empty() && link_.is_open() && Clock::now() < deadline) {
    pollfd watched{link_.number(), link_.events(), 0};
    poll(&watched, 1, 100);
    messages = link_.exchange();
  }
  const std::string kind = messages.empty() ? "" : messages[0][0];
  if (kind == word::refused) {
    fail("multi-worker: refused at the start: {}.", messages[0].back());
  }
  // After a restart, the chief may not yet have noticed that this worker's last process is gone.
  if (kind == word::taken && job_.restarts == 0) {
    fail("multi-worker: another process has joined as worker {}. Give each its own number.",
         job_.task);
  }
  if (kind != word::missing && kind != word::start) {
    obstacle = "what listens there is not the chief of a job that is starting";
    return false;
  }
  const std::lock_guard lock(mutex_);
  for (const Message& message : messages) {
    take(message);
  }
  return true;
}

void Control::wait_for_start(Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  for (double mention = first_mention_seconds;; mention = next_mention(mention)) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_until(lock, std::min(after(start, mention), deadline),
                            [this] { return has_started_ || !ending_.empty(); })) {
      break;
    }
    const std::string missing = missing_;
    lock.unlock();
    const std::string_view hint =
        is_confined_ ? ". Without TENSORLITE_TOKEN, only workers on this host can join" : "";
    if (Clock::now() < deadline) {
      say(text("waiting for {} to start{}", missing, hint));
    } else {
      end(text("{} did not start within {} s{}", missing, job_.options.start_timeout_seconds,
               hint));
    }
  }
  check();
}

void Control::run() {
  WakingClock clock(job_.options.peer_timeout_seconds);
  double last_heard = 0;
  std::uint64_t wait = 0;
  double wait_start = 0;
  double mention = 0;
  for (std::unique_lock lock(mutex_); !stopping_ && ending_.empty();) {
    const bool is_due = clock.advance();
    for (const Message& message : link_.exchange()) {
      last_heard = clock.now();
      take(message);
    }
    if (!link_.is_open()) {
      end_here(text("{} is lost: its process has ended", job_.worker_name(0)));
    } else if (clock.now() - last_heard > clock.longest_silence()) {
      end_here(
          text("{} is lost: it has been silent for {:.3g} s, so it is stopped, or it or this "
               "worker is cut off",
               job_.worker_name(0), clock.longest_silence()));
    } else if (is_due) {
      link_.send({word::beat});
      check_watched(clock.longest_silence());
    }
    std::array watched{pollfd{waker_.number(), POLLIN, 0},
                       pollfd{link_.number(), link_.events(), 0}};
    lock.unlock();

    if (const std::uint64_t latest = waits_; std::exchange(wait, latest) != latest) {
      wait_start = clock.now();
      mention = std::min(job_.options.peer_timeout_seconds / 2, 10.0);
    } else if (const int worker = awaited_; worker >= 0 && clock.now() - wait_start > mention) {
      say(text("waiting for {}, for {:.0f} s so far", job_.worker_name(worker),
               clock.now() - wait_start));
      mention = next_mention(mention);
    }
    poll(watched.data(), watched.size(), clock.period_milliseconds());
    waker_.clear();
    lock.lock();
  }
}

void Control::check_watched(double longest_silence) {
  for (const auto& [worker, socket] : watched_) {
    if (is_unanswered(socket, longest_silence)) {
      const std::string reason =
          text("{} is lost: {} has not reached it for {:.3g} s, so the link between them is cut",
               job_.worker_name(worker), job_.worker_name(job_.task), longest_silence);
      link_.send({word::ended, reason});
      end_here(reason);
      return;
    }
  }
}

void Control::take(const Message& message) {
  if (message[0] == word::missing) {
    missing_ = message.back();
  } else if (message[0] == word::start) {
    has_started_ = true;
    if (is_loopback(own_host_) && !message.back().empty()) {
      own_host_ = message.back();
    }
  } else if (message[0] == word::set && message.size() == 3) {
    store_[message[1]] = message[2];
  } else if (message[0] == word::ended) {
    end_here(message.back());
  }
  changed_.notify_all();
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

void Control::say(const std::string& message) const { say_quietly(job_, message); }

void Control::set(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  link_.send({word::set, key, value});
  waker_.wake();
}

std::optional<std::string> Control::get(const std::string& key, double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, Seconds(seconds),
                    [&] { return store_.contains(key) || !ending_.empty(); });
  if (const auto found = store_.find(key); found != store_.end()) {
    return found->second;
  }
  lock.unlock();
  check();
  return std::nullopt;
}

void Control::check() const {
  const std::lock_guard lock(mutex_);
  if (!ending_.empty()) {
    fail("multi-worker: {}.{}", ending_,
         has_started_ ? " Start the job again, from its checkpoint if it has one." : "");
  }
}

void Control::end(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  link_.send({word::ended, reason});
  end_here(reason);
}

void Control::fail_after(const std::string& symptom) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, Seconds(0.9 * job_.options.peer_timeout_seconds),
                      [this] { return !ending_.empty(); });
  }
  end(symptom);
  check();
  fail("multi-worker: {}.", symptom);
}

void Control::on_end(std::function<void()> interrupt) {
  const std::lock_guard lock(mutex_);
  interrupt_ = std::move(interrupt);
}

void Control::watch(std::map<int, int> sockets) {
  for (const auto& entry : sockets) {
    keep_probing(entry.second, job_.options.peer_timeout_seconds);
  }
  const std::lock_guard lock(mutex_);
  watched_ = std::move(sockets);
}

}  // namespace tensorlite::detail
