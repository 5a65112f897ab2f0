#pragma once

// How much a score would vary between tests of as many rows.

#include <array>
#include <cmath>
#include <cstddef>

namespace tensorlite::detail {

/// Of `Count` values in each row, enough for the error of any weighted sum of their means.
template <std::size_t Count>
class Scatter {
 public:
  using Values = std::array<double, Count>;

  void add(const Values& values, double weight) {
    ++rows_;
    weight_ += weight;
    for (std::size_t index = 0; index < products_.size(); ++index) {
      products_[index] += (weight * values[index / Count]) * (weight * values[index % Count]);
    }
  }

  [[nodiscard]] double weight() const { return weight_; }
  /// For `factors` that make the sum 0 on average. NaN for fewer than two rows.
  [[nodiscard]] double error(const Values& factors) const {
    double squares = 0;
    for (std::size_t index = 0; index < products_.size(); ++index) {
      squares += factors[index / Count] * factors[index % Count] * products_[index];
    }
    return rows_ < 2 ? NAN : std::sqrt(std::fmax(squares, 0) * rows_ / (rows_ - 1)) / weight_;
  }

 private:
  double rows_ = 0;
  double weight_ = 0;
  std::array<double, Count * Count> products_{};
};

/// A weighted mean. It is NaN without any row.
class Mean {
 public:
  void add(double value, double weight) {
    sum_ += weight * value;
    scatter_.add({value, 1}, weight);
    ++count_;
  }

  [[nodiscard]] double value() const { return sum_ / scatter_.weight(); }
  [[nodiscard]] double error() const { return scatter_.error({1, -value()}); }
  /// For values of 0 and 1. Rows that all agree prove no certainty, so one of each is added to
  /// them.
  [[nodiscard]] double share_error() const {
    const double odd = 1 / (count_ + 2);
    return value() == 0 || value() == 1 ? std::sqrt(odd * (1 - odd) * odd) : error();
  }

 private:
  double sum_ = 0;
  double count_ = 0;
  Scatter<2> scatter_;
};

}  // namespace tensorlite::detail
