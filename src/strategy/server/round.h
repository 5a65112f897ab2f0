#pragma once

#include "strategy/cluster/courier.h"
#include "strategy/server/outbox.h"
#include "strategy/team.h"

namespace tensorlite::detail::ps {

/// One worker's part in one attempt: it takes the program's sums through server 0, and pushes each
/// gradient as soon as the backward pass has made it.
class Round final : public StepExchange {
 public:
  Round(const Training& training, const Session& session, Turn turn, const Batch& batch,
        Compression* compression);
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round() override = default;

  [[nodiscard]] const Turn& turn() const { return turn_; }
  [[nodiscard]] Task task();
  /// Puts what the task has given in the outbox.
  void take(const Computed& computed);
  /// After that: the parameters that have a gradient, the rows by member, and the time not spent on
  /// the network.
  [[nodiscard]] const Numbers& reached() const { return reached_; }
  [[nodiscard]] Numbers rows() const;
  [[nodiscard]] double computing_seconds() const { return computing_seconds_; }
  /// Whether this is the member that sends what all of them have.
  [[nodiscard]] bool is_first() const { return piece_.index == 0; }
  [[nodiscard]] Outbox& outbox() { return outbox_; }
  /// Pushes the rest, and returns the sum of the squares of all the members' summed gradient. With
  /// a `portion`, that is the accumulated one.
  [[nodiscard]] double finish(const std::optional<Portion>& portion);
  /// After that, for optim::Custom: the first member reads the sum, and gives the servers its
  /// directions and the new state, whose entries start at `first_state`. The others wait for that.
  void redirect(double squares, std::int64_t first_state);

 private:
  using Ready = std::vector<std::pair<std::size_t, std::span<const detail::Part>>>;

  void before_program(const ProgramInfo& program) override;
  void sum(const Cut* cut, std::byte* values, std::int64_t count, DType dtype) override;
  void check_peers() override {}
  void ran_program(double seconds_awaiting) override { computing_seconds_ -= seconds_awaiting; }
  void result_is_ready(std::size_t index, std::span<const detail::Part> parts) override;

  void add_parts(std::size_t parameter, std::span<const detail::Part> parts);
  void add(std::size_t parameter, const Gradient& gradient);
  void push(const Ready& ready);

  const Training& training_;
  const Session& session_;
  Turn turn_;
  const Batch& batch_;
  Piece piece_;  // With the last program's blocks.
  Outbox outbox_;
  Clock::time_point start_ = Clock::now();
  std::uint64_t settings_ = 0;  // What the members compare besides their programs.
  std::uint64_t fingerprint_ = 0;
  std::int64_t sums_ = 0;
  double computing_seconds_ = 0;
  Numbers reached_;
  std::optional<std::vector<RowRange>> subtrees_;  // This member's, if the sums follow their tree.
  std::vector<bool> is_own_;    // By parameter: each member has only a part of its gradient.
  std::vector<bool> is_added_;  // By parameter.
  std::vector<std::int64_t> pushed_as_;  // By result: the parameter that it is pushed early for.

  std::mutex mutex_;  // For the replicas, which announce their results.
  Ready ready_;
  std::int64_t ready_bytes_ = 0;
  std::exception_ptr failure_;
  Courier pusher_;  // While it has errands, it alone uses the outbox.
};

}  // namespace tensorlite::detail::ps
