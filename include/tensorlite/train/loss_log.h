#pragma once

#include <tensorlite/io/event_writer.h>
#include <tensorlite/train/step_report.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite {

/// A run's losses, thinned out as it gets longer, and written for TensorBoard as they come.
class LossLog {
 public:
  using Warn = std::function<void(const std::string& warning)>;

  /// Also writes them to `folder`. If that fails later, `warn` is told and the run goes on; without
  /// it the Error is thrown.
  void write_to(const std::string& folder, std::int64_t first_step, Warn warn = {});

  /// Whether a loss is worth waiting for a GPU, so that TensorBoard keeps up.
  [[nodiscard]] bool wants_loss() const;
  /// Not every step need be added. `examples` counts all since the log began.
  void add_training(const LossPoint& point, std::int64_t examples);
  void add_validation(const LossPoint& point);
  /// Makes a point of the losses that are not in one yet.
  void flush();

  [[nodiscard]] const std::vector<LossPoint>& training() const { return training_; }
  [[nodiscard]] const std::vector<LossPoint>& validation() const { return validation_; }

 private:
  using Clock = std::chrono::steady_clock;

  void write(std::string_view tag, double value, std::int64_t step);

  std::vector<LossPoint> training_;
  std::vector<LossPoint> validation_;
  std::int64_t losses_per_point_ = 1;
  LossPoint open_;  // Its loss is the sum of `open_losses_`.
  std::int64_t open_losses_ = 0;

  std::optional<EventWriter> events_;
  Warn warn_;
  Clock::time_point last_added_;
  Clock::time_point speed_since_;
  std::int64_t examples_before_ = 0;
};

}  // namespace tensorlite
