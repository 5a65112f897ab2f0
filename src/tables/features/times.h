#pragma once

// A model knows nothing of the times after its training rows. It is shown a time that it does know
// in their place, and its trend is added for the difference.

#include <string>
#include <vector>

#include "tables/features/feature_fit.h"

namespace tensorlite::detail {

/// Gives a period to the features of the `sample`'s times, and of the column that is `named` one.
void mark_times(std::vector<FittedFeature>& features, const Table& sample,
                const std::string& named);

/// `x` itself, unless it is a time after the training rows'.
[[nodiscard]] double known_time(const FittedFeature& fitted, double x);

}  // namespace tensorlite::detail
