#pragma once

// An optimizer written in ops. Muon, by Keller Jordan and others, moves each matrix along its
// momentum made orthogonal, so that no direction of it is left behind. The rest get Adam.

#include <tensorlite/core/ops.h>
#include <tensorlite/optim/algorithms.h>

#include <algorithm>
#include <cmath>

namespace examples {

namespace tl = tensorlite;

/// About the nearest orthogonal matrix, by five steps of Newton and Schulz.
inline tl::Tensor orthogonalised(const tl::Tensor& matrix) {
  if (matrix.size(0) > matrix.size(1)) {
    return orthogonalised(matrix.t()).t();
  }
  tl::Tensor x = matrix / (tl::norm(matrix) + 1e-7);
  for (int step = 0; step < 5; ++step) {
    const tl::Tensor gram = tl::matmul(x, x.t());
    x = 3.4445 * x + tl::matmul(-4.775 * gram + 2.0315 * tl::matmul(gram, gram), x);
  }
  return x;
}

inline tl::Tensor muon_direction(tl::optim::Update& update) {
  tl::Tensor& momentum = update.state["momentum"];
  momentum = 0.95 * momentum + update.gradient;
  const tl::Tensor ahead = (update.gradient + 0.95 * momentum).flatten(1);
  // As large as Adam's steps usually are, so that one learning rate serves both.
  const double size = 0.2 * std::sqrt(std::max(ahead.size(0), ahead.size(1)));
  return size * orthogonalised(ahead).reshape(update.weight.shape());
}

inline tl::Tensor adam_direction(tl::optim::Update& update) {
  tl::Tensor& mean = update.state["mean"];
  tl::Tensor& square = update.state["square"];
  mean = 0.9 * mean + 0.1 * update.gradient;
  square = 0.999 * square + 0.001 * tl::square(update.gradient);
  return mean / (1 - std::pow(0.9, update.step)) /
         (tl::sqrt(square / (1 - std::pow(0.999, update.step))) + 1e-8);
}

inline tl::optim::Custom muon(double learning_rate, double weight_decay = 0) {
  using Shapes = std::map<std::string, tl::Shape>;
  return {.learning_rate = learning_rate,
          .weight_decay = weight_decay,
          .state =
              [](const std::string& /*name*/, const tl::Shape& weight) {
                return weight.size() >= 2 ? Shapes{{"momentum", weight}}
                                          : Shapes{{"mean", weight}, {"square", weight}};
              },
          .direction =
              [](tl::optim::Update& update) {
                return update.weight.dim() >= 2 ? muon_direction(update) : adam_direction(update);
              }};
}

}  // namespace examples
