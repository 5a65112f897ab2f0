#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tensorlite::detail {

/// What is to be predicted, as a few centred numbers for each row, for the features that are fitted
/// to it. It refers to its arguments.
class Signal {
 public:
  static constexpr std::int64_t most_width = 64;

  /// `targets` is [rows, targets] or, if there are `classes`, each row's position among them.
  /// `weights` is empty if all rows count alike.
  Signal(std::int64_t rows, std::span<const double> targets, std::span<const double> weights,
         std::int64_t classes);

  [[nodiscard]] std::int64_t width() const { return std::ssize(means_); }
  [[nodiscard]] double operator()(std::int64_t row, std::int64_t column) const;
  /// With a mean of 1.
  [[nodiscard]] double weight(std::int64_t row) const {
    return weights_.empty() ? 1 : weights_[row] / mean_weight_;
  }

 private:
  [[nodiscard]] double raw(std::int64_t row, std::int64_t column) const;

  std::span<const double> targets_;
  std::span<const double> weights_;
  std::int64_t stride_;
  std::int64_t classes_;
  double mean_weight_ = 1;
  std::vector<double> means_;
  std::vector<double> deviations_;
};

}  // namespace tensorlite::detail
