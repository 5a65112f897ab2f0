#pragma once

#include <tensorlite/train/estimator.h>

#include <array>
#include <string_view>

namespace tensorlite::detail {

/// In the order of RegressionLoss.
inline constexpr std::array<std::string_view, 6> loss_names = {"mse",      "mae",     "huber",
                                                               "quantile", "poisson", "tweedie"};

/// The same options with `target` moved into `targets`. Throws Error for a setting out of range.
[[nodiscard]] DNNOptions checked(Task task, DNNOptions options);
void check_hidden_units(const std::vector<std::int64_t>& hidden_units);
void check_options(const TrainOptions& options);

}  // namespace tensorlite::detail
