#pragma once

// Attention and the layers around it as plain loops in float64, for one sequence at a time.

#include <tensorlite/core/tensor.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace tensorlite::test::reference {

using Matrix = std::vector<std::vector<double>>;
/// What is added to a score. Minus infinity hides the key from the query.
using Bias = std::function<double(std::size_t head, std::size_t query, std::size_t key)>;

[[nodiscard]] Matrix matrix_of(const Tensor& x);
/// The matrices' elements in order.
[[nodiscard]] Tensor tensor_of(const std::vector<Matrix>& matrices, const Shape& shape);

[[nodiscard]] Matrix weights(const Matrix& query, const Matrix& key, double scale, const Bias& bias,
                             std::size_t head);
[[nodiscard]] Matrix product(const Matrix& a, const Matrix& b, std::size_t columns);

/// A layer's weights, which it reads by PyTorch's names.
struct Layer {
  StateDict state;
  std::size_t heads;

  /// Appends each head's weights to `all_weights`, if given.
  [[nodiscard]] Matrix attention(const std::string& prefix, const Matrix& query, const Matrix& key,
                                 const Matrix& value, const Bias& bias,
                                 std::vector<Matrix>* all_weights = nullptr) const;
  /// A decoder's layer if there is a `memory`, else an encoder's. The activation is tanh.
  [[nodiscard]] Matrix transformer(Matrix x, const Bias& bias, bool norm_first, double epsilon,
                                   const Matrix& memory = {}, const Bias& memory_bias = {}) const;
};

}  // namespace tensorlite::test::reference
