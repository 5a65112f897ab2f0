#pragma once

#include <deque>

#include "strategy/server/mirror.h"
#include "strategy/server/round.h"

namespace tensorlite::detail::ps {

/// A trainer whose state is on parameter servers. The Ledger says which steps it computes; it
/// passes the others, and counts them all.
class ServerTeam final : public Team {
 public:
  ServerTeam(Learner& learner, std::shared_ptr<Client> client, const StrategyOptions& options);

  Tensor step(const Batch& batch) override;
  std::vector<Gradient> gradients(const Batch& batch) override;
  [[nodiscard]] bool keeps_state() const override { return joined_.has_value(); }
  void refresh(bool and_optimizer) override;
  [[nodiscard]] std::shared_ptr<void> hold() override;
  void save(StateDict& state) override;
  void check_fits(const StateDict& state) const override;
  void load(const StateDict& state) override;
  void close() noexcept override;
  [[nodiscard]] TeamReport report() const override;

 private:
  /// What this worker knows of a session that it has opened.
  struct Joined {
    std::shared_ptr<Session> session;
    Mirror mirror;
    std::int64_t optimizer_loads = 0;
    std::int64_t restarts = 0;
    /// The trainer's accumulated gradient has yet to be given to the servers.
    bool carries_gradient = false;

    std::int64_t frontier = 0;
    Numbers open{};
    bool is_over = false;
    double loss = 0;
    Numbers members{};  // Of the last attempt.
    Numbers applied{};
    Numbers dropped{};
    Counts counts{};
    bool hashes_batch = true;  // The next step's, whatever that costs.
    std::deque<Seen> seen{};
    std::optional<std::string> run{};      // Until the ledger has heard it.
    std::map<std::int64_t, Batch> held{};  // Of steps that were open when they were passed.
    bool is_settled = false;               // No newer weights are owed to this worker.
  };

  // In server_team.cpp.
  void note_seen(const Batch& batch);
  void compare(const Scheduled& chiefs) const;
  [[nodiscard]] Turn begin(Purpose purpose);
  [[nodiscard]] bool guarded(const Turn& turn, const std::function<void()>& work);
  void prepare(const Turn& turn);
  [[nodiscard]] Tensor attempt(const Turn& turn, const Batch& batch);
  [[nodiscard]] Commit push(const Turn& turn, const Batch& batch, Tensor& loss);
  void apply(const Committed& step, const Scheduled& chiefs);
  void take_counts(const Counts& counts, std::int64_t attempt);
  void take_paces(const Turn& turn);
  void make_up_for(const Turn& turn);
  [[nodiscard]] Tensor pass(const Batch& batch);
  void settle(Purpose purpose);

  // In server_team_state.cpp.
  void open();
  [[nodiscard]] bool needs_session();
  void read_accumulated();
  void leave_session();

  Learner& learner_;
  OptimizerState& optimizer_;
  std::shared_ptr<Client> client_;
  bool is_asynchronous_;
  std::uint64_t settings_;  // The optimizer's, as it was made.
  std::int64_t loaded_frontier_ = 0;
  bool is_loaded_ = false;  // From a checkpoint.
  int exceptions_ = std::uncaught_exceptions();
  std::vector<Tensor> entries_;
  std::vector<std::string> names_;  // Theirs in the model's state.
  std::optional<Compression> compression_;
  std::optional<Joined> joined_;
  std::mutex refreshing_;

  Layout loss_layout_;
  ClusterReport traffic_before_;
  TeamReport report_;
  double computing_seconds_ = 0;
  std::int64_t own_updates_ = 0;
  /// Of the steps that it has computed, but the first: their time without the exchanges.
  double own_seconds_ = 0;
  std::int64_t timed_steps_ = 0;
  std::optional<double> own_clock_;  // As the last step began, if that is one of those.
};

}  // namespace tensorlite::detail::ps
