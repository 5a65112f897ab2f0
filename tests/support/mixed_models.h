#pragma once

// A model that is wide enough for mixed precision to change every product but the first and last.

#include <tensorlite/tensorlite.h>

namespace tensorlite::test {

inline nn::Sequential small_transformer(std::int64_t blocks) {
  nn::Sequential net{nn::Linear(5, 64)};
  for (std::int64_t block = 0; block < blocks; ++block) {
    net.push_back(nn::TransformerEncoderLayer(
        64, 2, {.dim_feedforward = 128, .dropout = 0, .activation = gelu, .norm_first = true}));
  }
  net.push_back(nn::Linear(64, 3));
  return net;
}

inline Tensor mean_square_error(const nn::Sequential& net, const Batch& batch) {
  return mse_loss(net(batch[0]), batch[1]);
}

/// Of all `actual` together, as a share of all `expected`.
inline double relative_error(const std::vector<Tensor>& actual,
                             const std::vector<Tensor>& expected) {
  double wrong = 0;
  double whole = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    wrong += sum(square(actual[index].to("cpu") - expected[index].to("cpu"))).item();
    whole += sum(square(expected[index])).item();
  }
  return std::sqrt(wrong / whole);
}

}  // namespace tensorlite::test
