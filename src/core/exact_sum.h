#pragma once

#include <array>
#include <cstdint>

namespace tensorlite::detail {

/// A sum of doubles that are not negative, kept without rounding. So it is the same in whatever
/// order its terms come, and however they are shared out. It holds up to 2^31 terms.
struct ExactSum {
  /// Digits to the base 2^32 that have not been carried, the lowest first. The last one counts the
  /// terms that are not finite. Sums are merged by adding these.
  std::array<std::int64_t, 68> digits{};

  void add(double term);
  ExactSum& operator+=(const ExactSum& other);
  /// Infinity unless every term was finite.
  [[nodiscard]] double value() const;
};

}  // namespace tensorlite::detail
