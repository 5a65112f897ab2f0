#include "strategy/cluster/workers/hub.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>

#include "core/fail.h"
#include "io/utf8.h"
#include "strategy/facts.h"

namespace tensorlite::detail {
namespace {

enum HelloField : std::size_t {
  version_field = 1,
  token_field,
  worker_field,
  count_field,
  facts_field
};

constexpr std::size_t most_fact_bytes = 1 << 19;

/// Connections that have not said who they are. The oldest gives way to a new one.
constexpr std::size_t most_strangers = 64;

}  // namespace

Message hello_from(const Job& job, const std::string& version, std::string_view facts) {
  return {word::hello,
          version,
          std::to_string(hash_of(std::as_bytes(std::span(job.options.token)), 0)),
          std::to_string(job.task),
          std::to_string(job.workers.size()),
          std::string(facts.substr(0, most_fact_bytes))};
}

void say_quietly(const Job& job, const std::string& message) {
  try {
    job.say(message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a callback's error must not end the job.
  }
}

Hub::Hub(Job job, Message hello, Descriptor listener)
    : job_(std::move(job)),
      hello_(std::move(hello)),
      listener_(std::move(listener)),
      clock_(job_.options.peer_timeout_seconds),
      thread_(start_quiet_thread([this] { run(); })) {}

Hub::~Hub() {
  stopping_ = true;
  waker_.wake();
  thread_.join();
}

void Hub::run() {
  for (bool is_last = false; !is_last;) {
    wait_for_events();
    is_last = stopping_;  // What the chief has said before it stopped is still passed on.
    if (clock_.advance()) {
      tell_all({word::beat});
    }
    accept_guests();
    for (Guest& guest : guests_) {
      listen_to(guest);
    }
    guests_.remove_if([](const Guest& guest) { return guest.is_dismissed; });
  }
}

void Hub::wait_for_events() const {
  std::vector<pollfd> watched{{waker_.number(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
  for (const Guest& guest : guests_) {
    watched.push_back({guest.link.number(), guest.link.events(), 0});
  }
  poll(watched.data(), watched.size(), clock_.period_milliseconds());
}

void Hub::accept_guests() {
  for (std::size_t count = 0; count < most_strangers / 2; ++count) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      return;
    }
    guests_.push_back({Link(std::move(socket)), clock_.now()});
    if (guests_.size() > job_.workers.size() + most_strangers) {
      guests_.erase(std::ranges::find(guests_, -1, &Guest::worker));
    }
  }
}

void Hub::listen_to(Guest& guest) {
  for (const Message& message : guest.link.exchange()) {
    guest.last_heard = clock_.now();
    if (guest.is_dismissed) {
      break;
    }
    if (guest.worker < 0) {
      admit(guest, message);
    } else if (message[0] == word::set) {
      tell_all(message);
    } else if (message[0] == word::ended && (has_started_ || guest.worker == 0)) {
      end(message.back());
    }
  }
  const bool is_silent = clock_.now() - guest.last_heard > clock_.longest_silence();
  if (guest.link.is_open() && !is_silent) {
    return;
  }
  guest.is_dismissed = true;
  if (guest.worker > 0 && !has_started_) {
    guest.worker = -1;
    call_roll();
  } else if (guest.worker >= 0) {
    end(is_silent ? text("{} is lost: it has been silent for {:.3g} s, so it is stopped or cut off",
                         job_.worker_name(guest.worker), clock_.longest_silence())
                  : text("{} is lost: its process has ended", job_.worker_name(guest.worker)));
  }
}

void Hub::admit(Guest& guest, const Message& hello) {
  guest.is_dismissed = true;
  // Once the job has ended, a worker that has been restarted is left to try again.
  if (hello[0] != word::hello || hello.size() < facts_field || (has_started_ && !ending_.empty())) {
    return;
  }
  if (hello[token_field] != hello_[token_field]) {
    refuse(guest, "the chief has another token. Give every process the same TENSORLITE_TOKEN");
    return;
  }
  int worker = -1;
  const std::string& number = hello[worker_field];
  std::from_chars(number.data(), number.data() + number.size(), worker);
  std::string difference = ending_;
  if (hello[version_field] != hello_[version_field]) {
    difference = text(
        "the version of tensorlite is {} on worker 0 and {:.40} on worker {}. Run one build "
        "everywhere",
        hello_[version_field], hello[version_field], worker);
  } else if (hello[count_field] != hello_[count_field]) {
    difference = text(
        "the number of workers is {} on worker 0 and {:.10} on worker {}. Give them all the same "
        "list",
        hello_[count_field], hello[count_field], worker);
  } else if (hello.size() > facts_field && !hello[facts_field].empty() &&
             !hello_[facts_field].empty() && hello[facts_field] != hello_[facts_field]) {
    difference = text("{}. Start all workers with the same program, model, data and seed",
                      first_difference(hello_[facts_field], hello[facts_field], worker));
  }
  if (!difference.empty()) {
    refuse(guest, difference);
  } else if (std::ranges::count(guests_, worker, &Guest::worker) > 0) {
    guest.link.send({word::taken});
  } else if (worker >= 0 && worker < std::ssize(job_.workers)) {
    guest.is_dismissed = false;
    guest.worker = worker;
    call_roll();
  }
}

void Hub::refuse(Guest& guest, const std::string& reason) {
  guest.link.send({word::refused, reason});
  if (ending_.empty() && std::exchange(last_refusal_, reason) != reason) {
    say_quietly(job_, text("refused a worker: {}", escaped(reason)));
  }
}

void Hub::call_roll() {
  std::vector<bool> is_here(job_.workers.size());
  std::string chiefs_host;
  for (const Guest& guest : guests_) {
    if (guest.worker >= 0) {
      is_here[guest.worker] = true;
      const std::string host = guest.link.own_host();
      chiefs_host = is_loopback(host) ? chiefs_host : host;
    }
  }
  constexpr int most_named = 8;
  std::string names;
  int missing = 0;
  for (int worker = 0; worker < std::ssize(is_here); ++worker) {
    if (!is_here[worker] && ++missing <= most_named) {
      names += text("{}{}", names.empty() ? "" : ", ", job_.worker_name(worker));
    }
  }
  names += missing > most_named ? text(" and {} more", missing - most_named) : "";
  has_started_ = missing == 0;
  tell_all(has_started_ ? Message{word::start, chiefs_host} : Message{word::missing, names});
}

void Hub::tell_all(const Message& message) {
  for (Guest& guest : guests_) {
    if (guest.worker >= 0) {
      guest.link.send(message);
    }
  }
}

void Hub::end(const std::string& reason) {
  if (ending_.empty()) {
    ending_ = reason;
    tell_all({word::ended, reason});
  }
}

}  // namespace tensorlite::detail
