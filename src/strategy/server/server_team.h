#pragma once

#include "strategy/server/mirror.h"
#include "strategy/server/round.h"

namespace tensorlite::detail::ps {

/// A trainer whose state is on parameter servers. The Ledger says which steps it computes; it
/// passes the others, and counts them all.
class ServerTeam final : public Team {
 public:
  ServerTeam(Training& training, std::shared_ptr<Client> client, const StrategyOptions& options);
  ServerTeam(const ServerTeam&) = delete;
  ServerTeam& operator=(const ServerTeam&) = delete;
  /// Unless it was closed, it tells the job that the trainer has failed.
  ~ServerTeam() override;

  [[nodiscard]] std::optional<Task> next(Errand& errand) override;
  void finish(Errand& errand, const Computed& computed) override;
  [[nodiscard]] bool recover() override;
  [[nodiscard]] bool keeps_state() const override { return joined_.has_value(); }
  void save(StateDict& state) override;
  void check_fits(const StateDict& state) const override;
  void load(const StateDict& state) override;
  [[nodiscard]] std::optional<TeamReport> report() const override;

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
    /// What the next Begin has to tell, and the latest counts.
    Begin news{};
    bool hashes_batch = true;              // The next step's, whatever that costs.
    std::map<std::int64_t, Batch> held{};  // Of steps that were open when they were passed.
    bool is_settled = false;               // No newer weights are owed to this worker.
  };

  // In server_team.cpp.
  void note_seen(const Batch& batch);
  void compare(const Scheduled& chiefs) const;
  [[nodiscard]] Turn begin(Begin::Purpose purpose);
  void begin_step(const Errand& errand);
  [[nodiscard]] std::optional<Task> next_for_step(Errand& errand);
  [[nodiscard]] Task next_for_probe(const Errand& errand);
  /// An earlier step, whose worker has been lost.
  [[nodiscard]] Task make_up_for(const Turn& turn);
  [[nodiscard]] Task start(const Turn& turn, const Batch& batch, bool is_probe);
  void finish_probe(Errand& errand, const Computed& computed);
  void finish_step(const Computed& computed);
  [[nodiscard]] Commit push(const Computed& computed);
  void apply(const Committed& step, const Scheduled* chiefs);
  void take_counts(const Counts& counts, std::int64_t attempt);
  void take_paces(const Turn& turn);
  [[nodiscard]] Tensor pass(const Batch& batch);
  /// Returns what has to be computed first, if anything.
  [[nodiscard]] std::optional<Task> settle(Begin::Purpose purpose);

  // In server_team_state.cpp.
  [[nodiscard]] std::optional<Task> next_for_state(Errand& errand);
  void open();
  [[nodiscard]] bool needs_session();
  void read_accumulated();
  void leave_session();

  Training& training_;
  OptimizerState& optimizer_;
  std::shared_ptr<Client> client_;
  bool is_asynchronous_;
  std::uint64_t settings_;  // The optimizer's, as it was made.
  std::int64_t loaded_frontier_ = 0;
  bool is_loaded_ = false;  // From a checkpoint.
  std::vector<Tensor> entries_;
  std::vector<std::string> names_;  // Theirs in the trainer's state.
  std::size_t model_entries_ = 0;   // After these comes the state of an optim::Custom.
  std::optional<Compression> compression_;
  std::optional<Joined> joined_;

  // Of the errand in progress.
  std::optional<Round> round_;
  const Batch* batch_ = nullptr;                 // The round's.
  std::optional<Clock::time_point> step_began_;  // If it is a step.
  double computed_before_ = 0;
  double clock_at_start_ = 0;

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
