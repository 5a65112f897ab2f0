#pragma once

#include <deque>

#include "strategy/server/admission.h"
#include "strategy/server/attempt.h"

namespace tensorlite::detail::ps {

/// Says who computes which step of a session, and is the one place where a step is committed.
///
/// Every worker goes through all the steps in order, and passes those that others have taken. A
/// synchronous step is shared by all members, and is tried again if one of them is lost. An
/// asynchronous one goes to the first that asks; if that one is lost, to another that holds it.
///
/// A worker that differs from the chief is refused, and counts as lost to the others.
///
/// It never waits: what cannot be answered yet throws an Interruption that says so.
class Ledger {
 public:
  Ledger(const Open& request, const Roster& roster);

  [[nodiscard]] Turn begin(int worker, const Begin& request);
  [[nodiscard]] Message sum(int worker, const Message& message);
  [[nodiscard]] std::string check(int worker, std::int64_t id);
  void give_up(int worker, std::int64_t id, const std::string& error);
  [[nodiscard]] Committed commit(int worker, const Commit& request);
  void let_go(int worker);
  /// For one that has closed the session, or is gone.
  void remove(int worker);
  /// There are to be no more steps.
  void end();

 private:
  using AttemptPtr = std::shared_ptr<Attempt>;

  struct Worker {
    AttemptPtr attempt{};  // The last that it began.
    /// Those that failed before it had begun them.
    std::deque<AttemptPtr> failures{};
    std::optional<std::int64_t> member_from{};  // A step.
    std::optional<std::int64_t> lag{};
    double pace = 0;
  };

  void require_parameters(const Numbers& entries) const;
  void take_news(int worker, const Begin& request);
  void wait_for_start(int worker, const Begin& request);
  [[nodiscard]] AttemptPtr share(int worker, const Begin& request);
  [[nodiscard]] AttemptPtr claim(int worker, const Begin& request);
  void admit(Worker& worker, std::int64_t step) const;
  AttemptPtr start(std::int64_t step, Numbers members, bool is_probe);
  [[nodiscard]] Attempt& attempt_of(int worker, std::int64_t id);
  void stop(Attempt& attempt, const std::string& error);
  void refuse_strays(int worker, const Attempt& attempt);
  void refuse(int worker, const std::string& reason);
  void require_welcome(int worker) const;
  void wait_for_holders(int worker) const;

  const Roster& roster_;
  Admission admission_;
  std::map<int, std::string> refused_;  // Until they have gone.
  bool is_asynchronous_;
  bool is_restored_;
  std::int64_t first_step_;
  std::int64_t frontier_;
  std::int64_t attempts_;
  Counts counts_;
  std::optional<double> loss_;
  Scheduled scheduled_;
  std::set<std::int64_t> reached_;  // By the steps since the last update.

  std::optional<Clock::time_point> first_came_;
  bool has_started_ = false;
  bool is_over_ = false;
  std::set<int> have_come_;
  std::map<int, Worker> workers_;
  std::map<std::int64_t, AttemptPtr> open_;  // By step.
  std::set<std::int64_t> orphans_;           // Steps whose attempt came to nothing.
  std::map<std::int64_t, Committed> unapplied_;
  std::set<int> holders_;
};

}  // namespace tensorlite::detail::ps
