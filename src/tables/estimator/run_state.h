#pragma once

#include <tensorlite/io/checkpoint.h>

#include <filesystem>
#include <optional>
#include <string>

#include "tables/estimator/recipe.h"

namespace tensorlite::detail {

/// How far a run has got: with the table and the options, all that the rest of it depends on.
struct RunState {
  std::int64_t steps = 0;  ///< Over all its fits.
  double loss = 0;
  std::int64_t stage = 0;  ///< 1 in the last fit.
  StateDict stages{};      ///< What each has kept.
  StateDict trainer{};     ///< Empty once the stage of a run that chooses its length is done.
  bool is_saved = false;   ///< The run has finished, and its model is in the folder.
};

/// The checkpoint of one run, which no other run can resume.
class RunCheckpoint {
 public:
  RunCheckpoint(const TrainingSet& set, const TrainOptions& options, const Recipe& recipe,
                std::int64_t version);

  void save(const RunState& state) const;
  /// Throws Error, naming the difference, if it is another run's.
  [[nodiscard]] RunState state_in(const Checkpoint& checkpoint) const;
  /// What tells this run from others, as Peers::require_same takes it.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  void require_same_run(const std::string& stored) const;

  std::filesystem::path path_;
  std::int64_t version_;
  std::optional<std::int64_t> fixed_steps_;
  std::string identity_;  // Lines of a name, a tab and a value.
};

/// Nothing if the folder has no checkpoint.
[[nodiscard]] std::optional<Checkpoint> read_run(const std::filesystem::path& folder);
/// The `recipe_version` that its run began with.
[[nodiscard]] std::int64_t version_of(const Checkpoint& checkpoint);

/// Whether the folder has a checkpoint that may hold more than the model beside it.
[[nodiscard]] bool holds_unfinished_run(const std::filesystem::path& folder);
/// Whether it has that of a finished run, which would bring back its own model in place of `model`.
[[nodiscard]] bool holds_run_of_other_model(const std::filesystem::path& folder,
                                            const FittedModel& model);

[[nodiscard]] std::uint64_t hash_of_values(const TrainingSet& set);

}  // namespace tensorlite::detail
