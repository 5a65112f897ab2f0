#pragma once

// Sorting and searching. NaN counts as the largest value, and equal values keep their order.

#include <tensorlite/core/tensor.h>

#include <cstdint>

namespace tensorlite {

/// Some values of a tensor, through which gradients flow, and their int64 positions in it.
struct ValuesAndIndices {
  Tensor values{};
  Tensor indices{};
};

[[nodiscard]] Tensor argsort(const Tensor& x, std::int64_t axis = -1, bool descending = false);
[[nodiscard]] ValuesAndIndices sort(const Tensor& x, std::int64_t axis = -1,
                                    bool descending = false);
/// The `k` largest values along `axis`, or the smallest, with the most extreme first.
[[nodiscard]] ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1,
                                    bool largest = true);

/// The first extreme along one axis. It gets all of the gradient, and NaN wins.
[[nodiscard]] ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keepdim = false);
[[nodiscard]] ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keepdim = false);
/// The lower of the two middle values if their count is even. NaN wins.
[[nodiscard]] ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keepdim = false);
[[nodiscard]] Tensor median(const Tensor& x);

/// For each of `values`, how many of `sorted` are below it, or with `right` at or below it.
/// `sorted` rises along its last axis, and has either no other axes or those of `values`.
[[nodiscard]] Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

/// [count, axes]: the positions of the elements that are not zero. The shape depends on values, so
/// in a Trainer's loss this first runs what has been recorded, as `item` does.
[[nodiscard]] Tensor nonzero(const Tensor& x);

struct Unique {
  Tensor values{};   ///< In rising order. The first of equal elements gets the gradient.
  Tensor inverse{};  ///< In the shape of the input: where each element is among `values`.
  Tensor counts{};
  Tensor first{};  ///< Where each value first is in the flattened input.
};

/// The distinct values of all of `x`. As with `nonzero`, the shapes depend on values.
[[nodiscard]] Unique unique(const Tensor& x);

}  // namespace tensorlite
