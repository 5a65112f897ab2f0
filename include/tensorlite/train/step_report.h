#pragma once

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tensorlite {

/// Where a run's batches come from, which decides what can be done about slow ones.
enum class InputKind : std::uint8_t { own_loop, dataset, prefetched, table };

/// A point of a loss curve. A regressor's target is standardised.
struct LossPoint {
  std::int64_t step = 0;     ///< Of the whole run.
  std::int64_t network = 0;  ///< 1 for those of a last fit on all the rows, and otherwise 0.
  double loss = 0;
};

/// Shares of a run's time, which sum to 1. Each counts only what the steps waited for.
struct TimeShares {
  double input = 0;  ///< Waiting for a batch. In a loop of your own, the time between steps.
  double compute = 0;
  double communication = 0;
  double other = 0;  ///< Fitting features, planning, trials, validation and checkpoints.

  /// The name of the largest.
  [[nodiscard]] std::string bound() const;
};

/// Something that slows a run down, and what to do about it.
struct Advice {
  /// "input", "network", "cluster", "straggler", "replicas", "cores", "reads" or "replay". More may
  /// come.
  std::string cause{};
  std::string text{};  ///< The cause, the remedy and the gain, in plain sentences.
  double gain = 1;     ///< About how many times as fast the steps would then be.
};

/// Where a run's time went, and why.
struct StepReport {
  TimeShares time{};
  /// This process's arithmetic over the time of its steps and their input, counted as if every
  /// operand were dense. The CPU skips products with zeros, so this can pass the peak.
  double gflops = 0;
  double peak_gflops = 0;         ///< In float32, of the cores or GPUs in use. 0: not known.
  std::vector<Advice> advice{};   ///< Two at most, the largest gain first. None in a healthy run.
  std::vector<Device> devices{};  ///< One for each of this process's replicas.
  /// What "auto" chose among the CPU and GPUs, why, and how to pin it. Empty if it had no choice.
  std::string choice{};
  /// Of the model's weights, by which two runs can be compared. A Trainer leaves it empty while
  /// some of them are on GPUs or servers, and not in this process's memory.
  std::string fingerprint{};
};

/// Sixteen hexadecimal digits that follow from the tensors' names, shapes, dtypes and bits. It
/// tells runs apart, and is no defence against tampering.
[[nodiscard]] std::string fingerprint(const StateDict& tensors);

/// A few lines for people, each with its line break.
[[nodiscard]] std::string to_string(const StepReport& report);

}  // namespace tensorlite
