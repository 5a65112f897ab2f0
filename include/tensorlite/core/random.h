#pragma once

#include <tensorlite/core/tensor.h>

#include <cstdint>

namespace tensorlite {

/// Restarts the calling thread's generator. The first thread to draw starts as if seeded with 0.
/// Any other that is not seeded gets numbers of its own, which follow from the last seed given in
/// any thread and from the order in which threads first draw after that.
///
/// A value depends on the seed, on how many draws came before and on its index in the tensor:
/// never on threads, replicas or the instruction set.
void manual_seed(std::uint64_t seed);

/// Uniform on [0, 1).
[[nodiscard]] Tensor rand(const Shape& shape, DType dtype = float32, Device device = {});
/// Standard normal.
[[nodiscard]] Tensor randn(const Shape& shape, DType dtype = float32, Device device = {});
[[nodiscard]] Tensor rand_like(const Tensor& like);
[[nodiscard]] Tensor randn_like(const Tensor& like);
/// Integers from `low` up to, but not including, `high`.
[[nodiscard]] Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
                             DType dtype = int64, Device device = {});
/// The int64 numbers below `count` in a random order.
[[nodiscard]] Tensor randperm(std::int64_t count, Device device = {});
/// 1 with each element's probability and otherwise 0, in the same dtype.
[[nodiscard]] Tensor bernoulli(const Tensor& probabilities);
/// `count` int64 positions along the last axis of `weights`, each drawn in proportion to its
/// weight. Throws Error for a weight that is negative or not finite, or if too few are positive.
[[nodiscard]] Tensor multinomial(const Tensor& weights, std::int64_t count,
                                 bool replacement = false);

namespace detail {

/// Parameters that draw their random key now and take their memory at first use.
[[nodiscard]] Tensor lazy_uniform(const Shape& shape, double low, double high);
[[nodiscard]] Tensor lazy_normal(const Shape& shape, double deviation);

}  // namespace detail
}  // namespace tensorlite
