#pragma once

#include <map>
#include <thread>

#include "strategy/control/hub.h"

namespace tensorlite::detail {

/// Thrown at a worker whose job goes on with other members. It is no Error, so that a loss that
/// catches those lets it through.
struct Regroup : std::exception {};

/// A worker's or a launcher's connection to the hub: how it finds the others, and how it learns
/// that one is lost. Its own thread reads the notes, however busy the process is.
class Control {
 public:
  /// Returns when the job has started, calling `meanwhile` until then. Throws Error if that takes
  /// too long, or if this one is not like the first. `facts` are as Peers::require_same takes them;
  /// none agree with any.
  Control(
      Job job, std::string_view facts, const std::function<void()>& meanwhile = [] {});
  ~Control() { stop(); }

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] std::uint64_t ticket() const { return ticket_; }
  /// Whether the job had started without this process.
  [[nodiscard]] bool is_late() const { return is_late_; }
  /// The numeric address at which the others can reach this one.
  [[nodiscard]] std::string own_host() const;

  /// The latest members, once this process is one of them.
  [[nodiscard]] wire::Members adopt();
  /// Throws Error, with the reason, if the job has ended, and Regroup if those are out of date.
  void check() const;
  /// `interrupt` is called, on any thread, when that happens or a word comes. It may be empty.
  void on_change(std::function<void()> interrupt);

  void post(const wire::Note& note);
  /// A store that all share. `get` gives nothing after `seconds`, and throws as `check` does.
  void set(const std::string& key, const std::string& value);
  [[nodiscard]] std::optional<std::string> get(const std::string& key, double seconds);
  /// The notes of the kinds `word` and `members` that have come to a launcher since the last call.
  [[nodiscard]] std::vector<wire::Note> take_notes();

  /// Ends the job for all, unless it has ended.
  void end(const std::string& reason);
  /// Takes this worker out of the job, and throws Error.
  [[noreturn]] void withdraw(const std::string& reason);
  /// For a worker whose connection to `other` has broken: throws as `check` does, once the hub has
  /// found the culprit or, if it finds none in time, has been told of `symptom`.
  [[noreturn]] void fail_after(int other, const std::string& symptom);

  /// As in Hub, and nothing on the other workers. After an admission, `check` throws.
  void record(const wire::Outcome& outcome);
  void admit();
  /// Some more of the history, which may be nothing.
  [[nodiscard]] std::string recall(std::int64_t from);

  /// Whom the worker is waiting for, or -1. The user is told of a long wait in a sum. One for a
  /// heartbeat means that the link is cut.
  enum Wait : std::uint8_t { in_sum, for_beat };
  void note_wait(Wait kind, int worker) {
    waits_[kind].worker.store(worker, std::memory_order_relaxed);
    waits_[kind].count.fetch_add(1, std::memory_order_relaxed);
  }
  /// From now on the user is told nothing.
  void fall_silent() { is_silent_ = true; }

 private:
  struct Waiting {
    std::atomic<int> worker = -1;
    std::atomic<std::uint64_t> count = 0;
    std::uint64_t seen = 0;
    double seconds = 0;
    double next_word = 0;
  };

  void join(const wire::Join& own, const std::function<void()>& meanwhile);
  void wait_for_start(const std::function<void()>& meanwhile);
  /// Null if the hub is lost.
  Message call(Line* line, const Message& request);
  void run();
  void stop();
  [[nodiscard]] std::string take(const wire::Note& note);
  void watch_waits(double seconds);
  void report_loss(int other, const std::string& cause);
  void end_here(const std::string& reason);
  void say(const std::string& words) const;

  Job job_;
  std::string_view subject_;
  Clock::time_point start_ = Clock::now();
  std::unique_ptr<Hub> hub_;  // The first one has this in place of the lines.
  std::unique_ptr<Line> following_;
  std::unique_ptr<Line> posting_;
  std::mutex posting_mutex_;
  std::uint64_t ticket_ = 0;
  std::array<Waiting, 2> waits_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_silent_ = false;

  mutable std::mutex mutex_;  // For all below.
  std::condition_variable changed_;
  std::string missing_;
  std::optional<wire::Members> members_;
  std::int64_t adopted_ = -1;
  bool is_late_ = false;
  bool is_member_ = false;
  std::map<std::string, std::string> store_;
  std::vector<wire::Note> untaken_;
  std::string ending_;
  std::function<void()> interrupt_;
  std::thread thread_;
};

}  // namespace tensorlite::detail
