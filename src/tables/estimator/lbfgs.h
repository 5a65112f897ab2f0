#pragma once

#include <functional>
#include <vector>

namespace tensorlite::detail {

/// Returns the value at `point` and writes the gradient there.
using SmoothFunction =
    std::function<double(const std::vector<double>& point, std::vector<double>& gradient)>;

/// Moves `point` towards the minimum of a convex function by L-BFGS, with at most `evaluations`
/// calls. `curvature` is about the diagonal of the Hessian, and positive.
void minimise(const SmoothFunction& function, const std::vector<double>& curvature, int evaluations,
              std::vector<double>& point);

}  // namespace tensorlite::detail
