#pragma once

#include "tables/estimator/fitted_model.h"
#include "tables/estimator/onnx_features.h"

namespace tensorlite::detail::onnx {

/// The sum of each part's answer times its share, and the trends, as [rows, outputs] of float64:
/// what `FittedModel::predict` has before the target finishes it.
Value blended_answers(const FittedModel& model, const Features& features);

/// `pick(scale)` for the scale of each of a regressor's outputs.
template <class Pick>
[[nodiscard]] std::vector<double> per_output(const FittedTarget& target, Pick pick) {
  std::vector<double> values(target.outputs());
  for (std::int64_t k = 0; k < std::ssize(values); ++k) {
    values[k] = std::invoke(pick, target.scale_of(k));
  }
  return values;
}

}  // namespace tensorlite::detail::onnx
