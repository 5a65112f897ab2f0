#pragma once

// The loops that are compiled once per instruction set. They work on one thread, on plain memory.

#include <cstdint>

#include "backends/cpu/simd/loop.h"
#include "backends/cpu/simd/matrix.h"
#include "core/ops/op.h"
#include "core/update.h"

namespace tensorlite::detail::cpu {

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

/// With `gives_bool`, a copy gives 0 or 1.
[[nodiscard]] Loop<float> loop_for(Op op, bool gives_bool);
/// `outer(inner(a, b), c)`, or `outer(c, inner(a, b))` if `is_second`, for add, sub and mul.
[[nodiscard]] Loop<float> loop_for_pair(Op inner, Op outer, bool is_second);
/// Holds each of `count` values `spread_size` times.
void spread(const float* values, std::int64_t stride, std::int64_t count, float* out);
void uniform(std::uint64_t key, std::uint32_t first_index, float* out, std::int64_t count);

// These read operands whose step is 1.

/// The sum, the largest or the smallest of each row.
void reduce_rows(Op op, Rows<float> in, float* out, std::int64_t rows, std::int64_t width);
/// Sums each column in order, onto `totals` if `adds`.
void add_rows(Rows<float> in, float* totals, std::int64_t rows, std::int64_t width, bool adds);
/// `out` is not where `in` is.
void softmax(Rows<float> in, float* out, std::int64_t rows, std::int64_t width, bool logarithm);

/// The addition that joins the halves of a sum. A zero comes out positive, as it does from a
/// product, so it does not matter whether a kernel or its caller has joined them.
template <class T>
void add_halves(const T* left, const T* right, T* out, std::int64_t count);

template <class T>
[[nodiscard]] double sum_of_squares(const T* values, std::int64_t size);
template <class T>
void update(const UpdateRule& rule, const UpdateSpan<T>& span);
template <class T>
void move_average(T* average, const T* weights, T rate, std::int64_t count);

}  // namespace simd
}  // namespace tensorlite::detail::cpu
