#pragma once

// Products over named axes, norms and distances.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace tensorlite {

/// Einstein's notation, as in `einsum("bqd,bkd->bqk", {queries, keys})`. A letter that is repeated
/// in one operand takes a diagonal, and "..." stands for axes that broadcast. The operands are
/// multiplied from left to right.
[[nodiscard]] Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// The `p`-norm over `axes`, or over everything. Infinity gives the largest size, minus infinity
/// the smallest, and 0 the count of elements that are not zero. Its gradient at 0 is 0.
[[nodiscard]] Tensor vector_norm(const Tensor& x, double p, const Axes& axes = {},
                                 bool keepdim = false);

/// [..., m, n]: the `p`-norm distance from each row of `a` [..., m, width] to each of `b`.
[[nodiscard]] Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

/// `x` over its `p`-norm along `axis`, or over `epsilon` if that is larger.
[[nodiscard]] Tensor normalize(const Tensor& x, double p = 2, std::int64_t axis = 1,
                               double epsilon = 1e-12);

/// The cosine of the angle between `a` and `b`, which broadcast, along `axis`.
[[nodiscard]] Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t axis = 1,
                                       double epsilon = 1e-8);

}  // namespace tensorlite
