#pragma once

#include <optional>
#include <set>

#include "strategy/server/roster.h"

namespace tensorlite::detail::ps {

/// One try at one step, and the sums that its members take in the middle of it.
class Attempt {
 public:
  enum class State : std::uint8_t { open, committed, dropped, failed };

  Attempt(std::int64_t number, std::int64_t of_step, Numbers workers, bool probes)
      : id(number), step(of_step), members(std::move(workers)), is_probe(probes) {}

  [[nodiscard]] bool is_open() const { return state == State::open; }
  [[nodiscard]] bool has_member(int worker) const {
    return std::ranges::count(members, worker) > 0;
  }
  /// Throws what a member is to hear if it has been dropped or has failed.
  void require_standing() const;

  /// Takes a member's term, and returns the reply once all have given theirs. Null if there are
  /// `strays`.
  [[nodiscard]] Message sum(int worker, const Message& message, const Roster& roster);
  /// The members that have not said that they have finished.
  [[nodiscard]] Numbers finish(int worker);
  /// The members that have been seen to compute something else than the first, which is the chief
  /// whenever that is one.
  [[nodiscard]] Numbers strays() const;

  std::int64_t id;
  std::int64_t step;
  Numbers members;
  bool is_probe;
  State state = State::open;
  std::string error;
  Committed committed;
  std::set<int> have_read;  // A probe ends when all its members have read the sum.

 private:
  [[nodiscard]] Message add_terms(const Sum& own) const;

  std::int64_t sums_ = 0;
  Message last_sum_;
  std::map<std::int64_t, Message> terms_;  // By worker.
  std::set<std::int64_t> finished_;
};

}  // namespace tensorlite::detail::ps
