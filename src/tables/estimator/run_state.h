#pragma once

#include <tensorlite/io/checkpoint.h>

#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tables/estimator/recipe.h"

namespace tensorlite::detail {

/// How far a run has got: with the table and the options, all that the rest of it depends on.
struct RunState {
  std::int64_t steps = 0;  ///< Over all networks.
  double work = 0;
  double loss = 0;
  std::vector<Network> finished{};
  /// The rest is of the network in training.
  std::optional<Network> best{};
  double best_score = std::numeric_limits<double>::infinity();
  std::int64_t scores_without_gain = 0;
  StateDict trainer{};    ///< Only filled on the way to or from a checkpoint.
  bool is_saved = false;  ///< The run has finished, and its model is in the folder.
};

/// The checkpoint of one run, which no other run can resume.
class RunCheckpoint {
 public:
  RunCheckpoint(const TrainingSet& set, const TrainOptions& options, const Recipe& recipe,
                bool is_first_version);

  void save(const RunState& state) const;
  /// Throws Error, naming the difference, if it is another run's.
  [[nodiscard]] RunState state_in(const Checkpoint& checkpoint) const;
  /// What tells this run from others, as Peers::require_same takes it.
  [[nodiscard]] const std::string& identity() const { return identity_; }

 private:
  void require_same_run(const std::string& stored) const;

  const TrainingSet& set_;
  const Recipe& recipe_;
  std::filesystem::path path_;
  std::string identity_;  // Lines of a name, a tab and a value.
};

/// Nothing if the folder has no checkpoint.
[[nodiscard]] std::optional<Checkpoint> read_run(const std::filesystem::path& folder);
/// A run of version 1 goes on with the features that it began with, and stays of that version.
[[nodiscard]] bool is_first_version(const Checkpoint& checkpoint);

/// Whether the folder has a checkpoint that may hold more than the model beside it.
[[nodiscard]] bool holds_unfinished_run(const std::filesystem::path& folder);

}  // namespace tensorlite::detail
