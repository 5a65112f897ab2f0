#pragma once

#include <tensorlite/data/dataset.h>
#include <tensorlite/train/trainer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace tensorlite {

/// Where a call of `fit` stands.
struct FitProgress {
  std::int64_t steps = 0;  ///< Done so far, those of a resumed checkpoint included.
  std::int64_t total_steps = 0;
  std::int64_t resumed_steps = 0;  ///< Those that came from the checkpoint.
  std::int64_t epochs = 0;         ///< The whole epochs in `steps`.
  std::optional<double> loss{};    ///< What the last step minimised.

  /// These four count this call alone. `seconds` includes the two below it.
  std::int64_t examples = 0;
  double seconds = 0;
  double input_seconds = 0;  ///< Spent waiting for batches.
  double checkpoint_seconds = 0;
};

struct FitOptions {
  /// How long this run is: what it had done before a resume counts, and earlier runs of the
  /// trainer do not. Give at most one of these; the default is one epoch.
  std::optional<std::int64_t> steps{};
  std::optional<std::int64_t> epochs{};
  /// Called every `progress_every` steps and after the last. Returning false stops the run.
  std::function<bool(const FitProgress&)> progress{};
  std::int64_t progress_every = 1;
  /// The file that is written when the run ends or is stopped, and every `checkpoint_every` steps
  /// if that is above 0. Its folder is created if need be.
  std::string checkpoint{};
  std::int64_t checkpoint_every = 0;
  /// Goes on from `checkpoint` if that file exists, to the same bits as an unbroken run.
  bool resume = false;
  /// A folder to which the chief writes the loss for TensorBoard while the run goes on.
  std::string tensorboard{};
  /// Starts with Trainer::choose_hardware, which calls the loss more often than once a step.
  /// A resumed run keeps the choice that it had made.
  bool choose_hardware = false;
  /// Starts afresh though `checkpoint` is that of a run that has not finished, and replaces it.
  /// Without this or `resume`, such a file is refused, unless the trainer has gone on from it.
  bool overwrite = false;
  /// Called after every step with its loss, for validation or checkpoints of your own. Unlike
  /// `progress`, it does not wait for a GPU unless it reads the loss. Returning false stops the
  /// run.
  std::function<bool(const StepResult& step)> after_step{};
  /// What the workers of a job must share, as Peers::require_same takes it. Default: the dataset,
  /// the run's length and the model.
  std::string identity{};
  /// What makes the batches, for the report's advice. Default: what the dataset shows.
  std::optional<InputKind> input_kind{};
};

/// Steps `trainer` through `data`, starting at the batch after its `steps()`, so that two calls
/// train as one longer call does. An error ends the run and leaves the last checkpoint as it was.
/// With `accumulate_steps`, a run that ends between two updates makes one from what it has.
FitProgress fit(Trainer& trainer, const Dataset& data, const FitOptions& options = {});

/// Saves `trainer.state_dict()`, replacing the file wholly or not at all.
void save_checkpoint(const std::filesystem::path& path, const Trainer& trainer);
/// Loads what `save_checkpoint` or `fit` saved under any strategy. Throws Error, changing nothing,
/// if the file is damaged or is from another model or optimizer.
void load_checkpoint(const std::filesystem::path& path, Trainer& trainer);

}  // namespace tensorlite
