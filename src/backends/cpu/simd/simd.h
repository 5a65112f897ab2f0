#pragma once

// The loops that are compiled once per instruction set. They work on one thread, on plain memory.

#include <cstdint>

#include "backends/cpu/simd/matrix.h"
#include "core/ops/op.h"
#include "core/update.h"

namespace tensorlite::detail::cpu {

template <class T>
using Loop = void (*)(const T* a, const T* b, const T* c, T* out, std::int64_t count);

/// One run of an update's arrays.
template <class T>
struct UpdateSpan {
  T* weights;
  const T* gradient;
  T* first;
  T* second;
  std::int64_t count;
  T gradient_scale;
  T gradient_limit;
};

namespace simd {

/// Null for an op that has only its plain loop.
[[nodiscard]] Loop<float> loop_for(Op op);
/// Where `x` is `largest` or NaN, moves `unclaimed` into the sum `out`, leaving zero behind.
void claim_largest(const float* x, const float* largest, float* unclaimed, float* out,
                   std::int64_t count);
void uniform(std::uint64_t key, std::uint32_t first_index, float* out, std::int64_t count);

[[nodiscard]] float sum(const float* values, std::int64_t count);
/// Adds each column's sum to `totals`.
void add_columns(Matrix<const float> values, std::int64_t rows, std::int64_t columns,
                 float* totals);
void softmax(const float* in, float* out, std::int64_t rows, std::int64_t columns, bool logarithm);

/// Of `count` arrays that lie `spacing` elements apart, adds the others to number `own`. Returns
/// the sum of the result's squares.
template <class T>
double gather_gradient(T* first, int count, int own, std::int64_t spacing, std::int64_t size);
template <class T>
void update(const UpdateRule& rule, const UpdateSpan<T>& span);
template <class T>
void move_average(T* average, const T* weights, T rate, std::int64_t count);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
