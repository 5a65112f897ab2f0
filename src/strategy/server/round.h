#pragma once

#include <condition_variable>

#include "strategy/server/outbox.h"
#include "strategy/team.h"

namespace tensorlite::detail::ps {

/// One worker's part in one attempt: it computes its rows, takes the program's sums through server
/// 0, and pushes each gradient as soon as the backward pass has made it.
class Round final : public StepExchange {
 public:
  /// The gradients are multiplied by `factor`.
  Round(Learner& learner, const Session& session, const Turn& turn, Compression* compression,
        double factor);
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round() override { stop_pushing(); }

  /// Returns the loss.
  Tensor compute(const Batch& batch);
  /// After that: the parameters that have a gradient, and the time not spent on the network.
  [[nodiscard]] const Numbers& reached() const { return reached_; }
  [[nodiscard]] const Computed& computed() const { return computed_; }
  [[nodiscard]] double computing_seconds() const { return computing_seconds_; }
  /// Whether this is the member that sends what all of them have.
  [[nodiscard]] bool is_first() const { return index_ == 0; }
  [[nodiscard]] Outbox& outbox() { return outbox_; }
  /// Pushes the rest, and returns the sum of the squares of all the members' summed gradient.
  [[nodiscard]] double finish(bool is_probe);

 private:
  void before_program(const ProgramInfo& program) override;
  void all_sum(std::byte* values, std::int64_t count, DType dtype) override;
  void check_peers() override {}
  void result_is_ready(std::size_t index, const Addends& values) override;

  void add(std::size_t parameter, const GradientView& gradient);
  void push_as_ready();
  void stop_pushing();

  Learner& learner_;
  const Session& session_;
  const Turn& turn_;
  int index_;
  double factor_;
  Outbox outbox_;
  std::uint64_t settings_ = 0;  // What the members compare besides their programs.
  std::uint64_t fingerprint_ = 0;
  std::int64_t sums_ = 0;
  double computing_seconds_ = 0;
  Numbers reached_;
  Computed computed_;
  std::vector<bool> is_own_;             // By parameter: this worker has a part of its gradient.
  std::vector<bool> is_added_;           // By parameter.
  std::vector<std::int64_t> pushed_as_;  // By result: the parameter that it is pushed early for.

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<std::pair<std::size_t, Addends>> ready_;
  std::int64_t ready_bytes_ = 0;
  bool is_computed_ = false;
  std::exception_ptr failure_;
  std::thread pusher_;  // While it runs, it alone uses the outbox.
};

}  // namespace tensorlite::detail::ps
