#pragma once

// What the speech, image and language programs share: their flags, their errors and their progress.

#include <tensorlite/data/dataset.h>
#include <tensorlite/strategy/strategy.h>
#include <tensorlite/train/fit.h>
#include <tensorlite/train/trainer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace examples {

struct Flags {
  std::filesystem::path data_dir{};
  std::int64_t batch_size = 32;
  std::int64_t epochs = 1;
  std::optional<std::int64_t> steps{};  ///< Overrides `epochs`.
  std::int64_t seed = 1;
  std::string checkpoint{};
  std::optional<std::int64_t> checkpoint_every{};  ///< In steps. Default: each epoch.
  std::string tensorboard{};
  tensorlite::Strategy strategy = tensorlite::OneDeviceStrategy();

  [[nodiscard]] std::int64_t total_steps(const tensorlite::Dataset& data) const {
    return steps.value_or(epochs * data.batches_per_epoch());
  }
};

struct Program {
  std::string description;
  Flags defaults;
  std::function<void(const Flags&)> run;
  /// Adds the program's own flags, in place of --data_dir and --epochs.
  std::function<void(CLI::App&)> add_flags{};
};

/// Parses the command line, seeds the generator and runs `program`. Returns the exit status: 0, or
/// after printing the error 1 for bad data or a failed run and 2 for bad usage.
int run_program(const Program& program, int argc, char** argv);

/// Trains for as long as `flags` say, with progress on standard error. With a checkpoint, a
/// signal to stop writes it and throws.
tensorlite::FitProgress train(tensorlite::Trainer& trainer, const tensorlite::Dataset& data,
                              const Flags& flags);

/// Calls `score` on this worker's share of the batches of `data`. Between them, the calls whose
/// results `total` adds see each batch once.
void score_share(const tensorlite::Dataset& data, const Flags& flags,
                 const std::function<void(const tensorlite::Batch&)>& score);
/// The sums of `counts` over the workers that scored. All of them call it.
[[nodiscard]] std::vector<double> total(const std::vector<double>& counts, const Flags& flags);

}  // namespace examples
