#include "tables/estimator/lbfgs.h"

#include <deque>
#include <numeric>

namespace tensorlite::detail {
namespace {

using Vector = std::vector<double>;

constexpr std::size_t remembered_moves = 12;
constexpr double least_relative_gain = 1e-7;

struct Move {
  Vector step;
  Vector gradient_change;
  double product;
};

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add_multiple(Vector& sum, double factor, const Vector& term) {
  for (std::size_t i = 0; i < sum.size(); ++i) {
    sum[i] += factor * term[i];
  }
}

/// The inverse Hessian, as `moves` suggest it, times `gradient`.
Vector newton_direction(const std::deque<Move>& moves, const Vector& curvature, Vector gradient) {
  Vector factors(moves.size());
  for (std::size_t i = moves.size(); i-- > 0;) {
    factors[i] = dot(moves[i].step, gradient) / moves[i].product;
    add_multiple(gradient, -factors[i], moves[i].gradient_change);
  }
  double scale = 1;
  if (!moves.empty()) {
    double norm = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      norm += moves.back().gradient_change[i] * moves.back().gradient_change[i] / curvature[i];
    }
    scale = moves.back().product / norm;
  }
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    gradient[i] *= scale / curvature[i];
  }
  for (std::size_t i = 0; i < moves.size(); ++i) {
    const double back = dot(moves[i].gradient_change, gradient) / moves[i].product;
    add_multiple(gradient, factors[i] - back, moves[i].step);
  }
  return gradient;
}

}  // namespace

void minimise(const SmoothFunction& function, const Vector& curvature, int evaluations,
              Vector& point) {
  Vector gradient(point.size());
  double value = function(point, gradient);
  std::deque<Move> moves;
  Vector direction = newton_direction(moves, curvature, gradient);
  double length = 1;
  while (--evaluations > 0) {
    const double expected_gain = length * dot(gradient, direction);
    if (expected_gain <= least_relative_gain * value) {
      return;
    }
    Vector next = point;
    add_multiple(next, -length, direction);
    Vector next_gradient(point.size());
    const double next_value = function(next, next_gradient);
    if (next_value <= value - 1e-4 * expected_gain) {
      Move move{next, next_gradient, 0};
      add_multiple(move.step, -1, point);
      add_multiple(move.gradient_change, -1, gradient);
      move.product = dot(move.step, move.gradient_change);
      if (move.product > 0) {
        moves.push_back(std::move(move));
      }
      if (moves.size() > remembered_moves) {
        moves.pop_front();
      }
      point = std::move(next);
      gradient = std::move(next_gradient);
      value = next_value;
      direction = newton_direction(moves, curvature, gradient);
      length = 1;
    } else {
      length /= 4;
    }
  }
}

}  // namespace tensorlite::detail
