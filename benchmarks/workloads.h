#pragma once

#include <tensorlite/tensorlite.h>

#include <cstdint>
#include <functional>
#include <string>

#include "models.h"

namespace benchmarks {

/// At a working rate, noise kills most of a wide layer's ReLUs within a few steps, which flatters
/// kernels that skip zeros. This rate keeps the network as it began.
constexpr tensorlite::optim::Adam adam{.learning_rate = 1e-6};

using Loss =
    std::function<tensorlite::Tensor(const tensorlite::nn::Sequential&, const tensorlite::Batch&)>;

/// A model, its loss and its data, built from the public API as a user would.
struct Workload {
  tensorlite::nn::Sequential model{};
  Loss loss{};
  std::function<tensorlite::Batch()> random_batch{};
  std::int64_t rows = 0;  ///< In the global batch.
};

/// Takes a name such as "mlp-small", or KIND:WIDTHS:BATCH such as "mlp:20-100-50-3:77".
/// Throws std::invalid_argument for anything else.
[[nodiscard]] Workload make_workload(const std::string& name, tensorlite::Device device,
                                     Attention attention = Attention::fused);

/// The mean step of a trainer that takes a few, for about `seconds`.
double step_seconds(tensorlite::Trainer& trainer, const tensorlite::Batch& batch, double seconds);

}  // namespace benchmarks
