#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "strategy/control/line.h"

namespace tensorlite::detail {

/// The meeting place of a job's workers, or of its launchers, in the first of them. It passes on
/// their notes, and is the one place that decides who the members are.
///
/// Until all have come, one that is refused or leaves only frees its place. After that, a loss ends
/// the job, unless it may go on with fewer. One that comes later is no member until it is admitted.
class Hub {
 public:
  /// `own` is the first one's. Throws Error if it cannot listen.
  Hub(const Job& job, const wire::Join& own);
  /// Gives the others a moment to read the last notes.
  ~Hub();

  /// The first one's, as Join would give it.
  [[nodiscard]] std::uint64_t own_ticket() const { return seats_.size(); }
  [[nodiscard]] bool is_on_loopback() const { return is_on_loopback_; }
  [[nodiscard]] Message answer(const Envelope& request);

  /// Adds to the history, from which a worker that comes late learns what it has missed.
  void record(const wire::Outcome& outcome);
  /// Takes in those that have read nearly all of that. Returns the generation of the members.
  std::int64_t admit();

 private:
  struct Seat {
    std::uint64_t ticket = 0;  // 0: it is free.
    std::string host{};
    bool is_member = false;
    bool has_returned = false;
    Clock::time_point heard = Clock::now();
    std::size_t notes_read = 0;
    std::size_t history_read = 0;  // The whole history's length when it last recalled.
    Clock::time_point recalled{};
    bool is_near = false;
  };

  void converse(Line& line);
  [[nodiscard]] std::uint64_t join(const wire::Join& request);
  [[nodiscard]] Message follow(Seat& seat, std::size_t from);
  [[nodiscard]] Message recall(Seat& seat, std::size_t from);
  void take(std::size_t poster, const wire::Note& note);
  void lose(std::size_t index, const std::string& cause);
  void call_roll();
  void announce(const std::string& cause);
  void end(const std::string& cause);
  wire::Note& new_note();
  void append(const wire::Outcome& outcome);

  const Job& job_;
  std::string facts_;
  std::int64_t least_;
  bool is_on_loopback_ = false;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;  // For all below.
  std::condition_variable changed_;
  std::vector<Seat> seats_;
  std::uint64_t joins_ = 0;
  Clock::time_point last_join_;
  std::deque<wire::Note> notes_;
  std::int64_t generation_ = -1;  // Until the start.
  std::string ending_;
  std::string last_refusal_;
  std::string history_;
  bool has_forgotten_ = false;
  std::shared_ptr<void> listener_;
};

}  // namespace tensorlite::detail
