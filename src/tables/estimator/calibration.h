#pragma once

// Conformal intervals. A row's is its prediction, give or take a multiple of the error that rows
// like it had when they were held out. The multiple is the one that covered enough of those.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tables/features/encoder.h"

namespace tensorlite::detail {

/// The size of a row's error, as a product of step functions.
struct Spread {
  struct Term {
    static constexpr std::int64_t of_prediction = -1;

    std::int64_t slot = of_prediction;
    std::vector<double> edges{};    ///< Rising. A value on an edge belongs to the step above.
    std::vector<double> factors{};  ///< One more than those.

    [[nodiscard]] std::size_t step(const float* row, double prediction) const;
  };

  double base = 1;
  std::vector<Term> terms{};
  /// The slot of an exposure, if there is one. Noise grows with its root, and beyond the largest
  /// that was held out the error of the rate, which grows with all of it, is taken to lead.
  std::int64_t exposure = -1;
  double largest_exposure = 0;

  [[nodiscard]] double at(const float* row, double prediction) const;
};

struct Calibration {
  Spread spread{};
  std::int64_t rows = 0;
  /// The held-out rows' errors over their spreads, rising. Of many, the highest of each equal run.
  std::vector<double> scores{};

  /// The multiple of the spread that covers `level`. Throws Error if the rows are too few to say.
  [[nodiscard]] double multiple(double level) const;
};

struct HeldOutRow {
  const float* slots;
  double prediction;
  double error;  ///< Not negative.
};

/// There is at least one row. The spread does not depend on the `ignored` column.
[[nodiscard]] Calibration calibrate(const Encoder& encoder, std::span<const HeldOutRow> rows,
                                    const std::string& ignored);

}  // namespace tensorlite::detail
