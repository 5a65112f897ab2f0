#include "strategy/control/hub.h"

#include <algorithm>

#include "strategy/control/addresses.h"
#include "strategy/facts.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_history_bytes = 1 << 30;
constexpr const char* too_late = "the job has run for too long for a worker to catch up with it";

}  // namespace

Hub::Hub(const Job& job, const wire::Join& own)
    : job_(job),
      facts_(own.facts()),
      least_(job.is_elastic() ? job.options.min_workers : own.count()),
      seats_(own.count()) {
  const Address address = listening_address(job, job.workers[0], job.worker_name(0));
  is_on_loopback_ = is_loopback(address.host);
  static_cast<void>(join(own));
  listener_ = listen(job, address, [this](Line& line) { converse(line); });
}

Hub::~Hub() {
  std::unique_lock lock(mutex_);
  end(text("{} is lost: its process has ended", job_.worker_name(0)));
  changed_.wait_for(lock, std::chrono::seconds(1), [this] {
    return std::all_of(seats_.begin() + 1, seats_.end(), [this](const Seat& seat) {
      return seat.ticket == 0 || seat.notes_read == notes_.size();
    });
  });
  is_stopped_ = true;
  lock.unlock();
  listener_.reset();
}

void Hub::converse(Line& line) {
  std::uint64_t ticket = 0;
  while (const Message request = line.await([this] { return !is_stopped_; })) {
    line.send(reply_of([&]() -> Message {
      return ticket == 0 && request->head.has_join()
                 ? message(0, &Envelope::set_number, ticket = join(request->head.join()))
                 : answer(request->head);
    }));
  }
  const std::lock_guard lock(mutex_);
  if (const std::size_t index = ticket % seats_.size();
      ticket != 0 && seats_[index].ticket == ticket) {
    const double silence = seconds_since(seats_[index].heard);
    lose(index,
         text("{} is lost: {}", job_.worker_name(static_cast<int>(index)),
              silence < std::max(job_.options.peer_timeout_seconds / 2, 0.5)
                  ? "its process has ended"
                  : text("it has been silent for {:.3g} s, so it is stopped or cut off", silence)));
  }
}

std::uint64_t Hub::join(const wire::Join& request) {
  std::unique_lock lock(mutex_);
  const int index = request.index();
  std::string difference = generation_ < 0 ? ending_ : has_forgotten_ ? too_late : "";
  if (request.count() != std::ssize(seats_)) {
    difference = text("the number of {0}s is {1} on {0} 0 and {2} on {0} {3}. Give all the same",
                      job_.role(), seats_.size(), request.count(), index);
  } else if (!request.facts().empty() && !facts_.empty() && request.facts() != facts_) {
    difference = text("{}. Start all workers with the same program, model, data and seed",
                      first_difference(facts_, request.facts(), index));
  }
  if (!difference.empty()) {
    if (ending_.empty() && std::exchange(last_refusal_, difference) != difference) {
      lock.unlock();
      job_.say(text("refused a {}: {}", job_.role(), escaped(difference)));
    }
    fail("refused at the start: {}", difference);
  }
  require(index >= 0 && index < request.count(), "it names no member");
  if (!ending_.empty()) {  // One that has been restarted is left to try again.
    throw Interruption(Envelope::WAITING, "the job there has ended");
  }
  if (seats_[index].ticket != 0) {
    throw Interruption(Envelope::DROPPED,
                       text("another process has joined as {} {}", job_.role(), index));
  }
  Seat& seat = seats_[index] = {++joins_ * seats_.size() + index, request.host()};
  last_join_ = Clock::now();
  seat.has_returned = generation_ >= 0;
  seat.is_member = !seat.has_returned || job_.is_of_launchers;
  if (seat.is_member) {
    seat.has_returned ? announce("") : call_roll();
  }
  return seat.ticket;
}

Message Hub::answer(const Envelope& request) {
  std::unique_lock lock(mutex_);
  const std::size_t index = request.session() % seats_.size();
  Seat nobody;
  const auto seat = [&]() -> Seat& {
    return seats_[index].ticket == request.session() ? seats_[index] : nobody;
  };
  seat().heard = Clock::now();
  switch (request.body_case()) {
    case Envelope::kFollow:
      if (generation_ < 0 && !job_.is_of_launchers && ending_.empty() &&
          seconds_since(last_join_) > job_.options.peer_timeout_seconds &&
          std::ranges::count(seats_, true, &Seat::is_member) >= least_) {
        announce("not all workers have come");
      }
      changed_.wait_for(lock, longest_wait, [&] { return std::ssize(notes_) > request.follow(); });
      return follow(seat(), request.follow());
    case Envelope::kRecall:
      seat().is_near = std::cmp_equal(seat().history_read, request.recall()) &&
                       seconds_since(seat().recalled) < 1;
      changed_.wait_for(lock, longest_wait,
                        [&] { return std::ssize(history_) > request.recall(); });
      return recall(seat(), request.recall());
    default:
      require(request.has_post(), "it is no request");
      if (seat().is_member) {
        take(index, request.post());
      }
      return draft();
  }
}

Message Hub::follow(Seat& seat, std::size_t from) {
  const Draft reply = draft();
  for (std::size_t bytes = 0; from < notes_.size() && bytes < most_message_bytes / 2; ++from) {
    bytes += notes_[from].ByteSizeLong();
    *reply->head.mutable_notes()->add_list() = notes_[from];
  }
  seat.notes_read = from;
  if (!ending_.empty()) {
    changed_.notify_all();
  }
  return reply;
}

Message Hub::recall(Seat& seat, std::size_t from) {
  if (has_forgotten_) {
    fail("{}", too_late);
  }
  seat.history_read = history_.size();
  seat.recalled = Clock::now();
  const Draft reply = draft();
  reply->tensors = history_.substr(from, most_message_bytes / 2);
  return reply;
}

void Hub::take(std::size_t poster, const wire::Note& note) {
  if (note.has_ending()) {
    if (generation_ >= 0 || poster == 0) {
      end(note.ending());
    }
  } else if (!note.has_loss()) {
    new_note() = note;
  } else if (note.loss().generation() == generation_) {
    // Of the two ends of a broken link, the one that is silent here too goes, or else the later.
    const std::size_t other = note.loss().index() % seats_.size();
    const bool is_silent =
        seconds_since(seats_[other].heard) > job_.options.peer_timeout_seconds / 2;
    lose(is_silent && other != 0 ? other : std::max(poster, other), note.loss().cause());
  }
}

void Hub::lose(std::size_t index, const std::string& cause) {
  changed_.notify_all();
  if (!std::exchange(seats_[index], {}).is_member || !ending_.empty()) {
    return;
  }
  if (generation_ < 0) {
    call_roll();
  } else if (index == 0 || std::ranges::count(seats_, true, &Seat::is_member) < least_) {
    end(cause);
  } else {
    announce(cause);
  }
}

void Hub::call_roll() {
  constexpr int most_named = 8;
  std::string names;
  int missing = 0;
  for (int index = 0; index < std::ssize(seats_); ++index) {
    if (!seats_[index].is_member && ++missing <= most_named) {
      names += (names.empty() ? "" : ", ") + job_.worker_name(index);
    }
  }
  names += missing > most_named ? text(" and {} more", missing - most_named) : "";
  missing == 0 ? announce("") : new_note().set_missing(names);
}

void Hub::announce(const std::string& cause) {
  wire::Members& members = *new_note().mutable_members();
  members.set_generation(++generation_);
  members.set_cause(cause);
  for (int index = 0; index < std::ssize(seats_); ++index) {
    if (const Seat& seat = seats_[index]; seat.is_member) {
      members.add_tickets(seat.ticket);
      members.add_indices(index);
      if (seat.has_returned) {
        members.add_returned(index);
      }
      if (index > 0 && !is_loopback(seat.host)) {
        members.set_host(seat.host);
      }
    }
  }
}

void Hub::end(const std::string& cause) {
  if (ending_.empty()) {
    new_note().set_ending(ending_ = cause);
  }
}

wire::Note& Hub::new_note() {
  changed_.notify_all();
  return notes_.emplace_back();
}

void Hub::append(const wire::Outcome& outcome) {
  has_forgotten_ = has_forgotten_ || history_.size() + outcome.ByteSizeLong() > most_history_bytes;
  has_forgotten_ ? std::string().swap(history_) : pack_field(history_, outcome.SerializeAsString());
  // Waking every member's thread at each step would cost more than the step.
  if (std::ranges::any_of(seats_,
                          [](const Seat& seat) { return seat.ticket != 0 && !seat.is_member; })) {
    changed_.notify_all();
  }
}

void Hub::record(const wire::Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  append(outcome);
}

std::int64_t Hub::admit() {
  const std::lock_guard lock(mutex_);
  for (int index = 0; index < std::ssize(seats_) && ending_.empty() && !has_forgotten_; ++index) {
    if (Seat& seat = seats_[index]; seat.is_near && !seat.is_member) {
      wire::Outcome outcome;
      outcome.set_admitted(seat.ticket);
      append(outcome);
      seat.is_member = true;
      announce(job_.worker_name(index) + " has caught up");
    }
  }
  return generation_;
}

}  // namespace tensorlite::detail
