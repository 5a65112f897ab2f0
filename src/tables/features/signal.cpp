#include "tables/features/signal.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/shuffle.h"

namespace tensorlite::detail {

Signal::Signal(std::int64_t rows, std::span<const double> targets, std::span<const double> weights,
               std::int64_t classes)
    : targets_(targets), weights_(weights), stride_(std::ssize(targets) / rows), classes_(classes) {
  const auto count = static_cast<double>(rows);
  if (!weights.empty()) {
    mean_weight_ = std::accumulate(weights.begin(), weights.end(), 0.0) / count;
  }
  const std::int64_t columns = classes == 0 ? stride_ : classes == 2 ? 1 : classes;
  for (std::int64_t column = 0; column < std::min(columns, most_width); ++column) {
    double mean = 0;
    double variance = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      mean += weight(row) * raw(row, column) / count;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      variance += weight(row) * (raw(row, column) - mean) * (raw(row, column) - mean) / count;
    }
    means_.push_back(mean);
    deviations_.push_back(std::isnormal(variance) ? std::sqrt(variance) : 1);
  }
}

double Signal::raw(std::int64_t row, std::int64_t column) const {
  if (classes_ == 0) {
    return targets_[row * stride_ + column];
  }
  const auto label = static_cast<std::int64_t>(targets_[row]);
  if (classes_ > most_width) {  // Each column then splits the classes in two at random.
    return static_cast<double>(mix(0, label) >> static_cast<unsigned>(column) & 1U);
  }
  return label == (classes_ == 2 ? 1 : column) ? 1 : 0;
}

double Signal::operator()(std::int64_t row, std::int64_t column) const {
  constexpr double wildest = 6;
  const double z = (raw(row, column) - means_[column]) / deviations_[column];
  return classes_ == 0 ? std::clamp(z, -wildest, wildest) : z;
}

}  // namespace tensorlite::detail
