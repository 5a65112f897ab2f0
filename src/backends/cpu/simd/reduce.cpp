// Float32 reductions and softmax. A row is reduced in `spread_size` lanes, which then fold in
// halves, so the order of its sum is the same for every width of vector. A long row goes pairwise.

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reduce.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr int parts = spread_size / lanes;
constexpr std::int64_t longest_run = 64 * spread_size;

template <Op Kind, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (Kind == Op::sum) {
    return hn::Add(a, b);
  } else {  // NaN wins.
    const V extreme = hn::IfThenElse(Kind == Op::amax ? hn::Gt(a, b) : hn::Lt(a, b), a, b);
    return hn::IfThenElse(hn::Eq(a, a), extreme, a);
  }
}

template <Op Kind, class Tag>
HWY_INLINE float fold(Tag tag, hn::Vec<Tag> v) {
  if constexpr (hn::MaxLanes(tag) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<Tag> half;
    return fold<Kind>(half, combine<Kind>(LowerHalf(half, v), UpperHalf(half, v)));
  }
}

template <Op Kind>
HWY_INLINE float reduce_run(const float* values, std::int64_t size) {
  const Vector identity = splat(Kind == Op::sum ? 0 : Kind == Op::amax ? -infinity : infinity);
  Vector totals[parts];
  std::fill_n(totals, parts, identity);
  std::int64_t at = 0;
  for (; at + spread_size <= size; at += spread_size) {
#pragma GCC unroll 16
    for (int part = 0; part < parts; ++part) {
      totals[part] = combine<Kind>(load(values + at + part * lanes), totals[part]);
    }
  }
#pragma GCC unroll 16
  for (int part = 0; part < parts; ++part) {
    if (const std::int64_t rest = size - at - part * lanes; rest > 0) {
      const Vector last = hn::IfThenElse(hn::FirstN(floats, std::min(rest, lanes)),
                                         load(values + at + part * lanes, rest), identity);
      totals[part] = combine<Kind>(last, totals[part]);
    }
  }
#pragma GCC unroll 4
  for (int half = parts / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int part = 0; part < half; ++part) {
      totals[part] = combine<Kind>(totals[part], totals[part + half]);
    }
  }
  return fold<Kind>(floats, totals[0]);
}

float pairwise_sum(const float* values, std::int64_t size) {
  if (size <= longest_run) {
    return reduce_run<Op::sum>(values, size);
  }
  const auto left = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size - 1)));
  return pairwise_sum(values, left) + pairwise_sum(values + left, size - left);
}

template <Op Kind>
HWY_INLINE float reduce_row(const float* values, std::int64_t size) {
  return Kind == Op::sum && size > longest_run ? pairwise_sum(values, size)
                                               : reduce_run<Kind>(values, size);
}

template <Op Kind>
void reduce_each(Rows<float> in, float* out, std::int64_t rows, std::int64_t width) {
  for (std::int64_t row = 0; row < rows; ++row) {
    out[row] = reduce_row<Kind>(in.data + row * in.row_stride, width);
  }
}

template <int Vectors>
HWY_INLINE void add_strip(const float* values, std::int64_t stride, std::int64_t rows,
                          float* totals, bool adds, std::int64_t last) {
  Vector sums[Vectors];
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    sums[v] = adds ? load(totals + v * lanes, last) : zero();
  }
  for (std::int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      sums[v] = hn::Add(sums[v], load(values + row * stride + v * lanes, last));
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    store(sums[v], totals + v * lanes, last);
  }
}

}  // namespace

void reduce_rows(Op op, Rows<float> in, float* out, std::int64_t rows, std::int64_t width) {
  (op == Op::sum    ? reduce_each<Op::sum>
   : op == Op::amax ? reduce_each<Op::amax>
                    : reduce_each<Op::amin>)(in, out, rows, width);
}

void add_rows(Rows<float> in, float* totals, std::int64_t rows, std::int64_t width, bool adds) {
  std::int64_t column = 0;
  for (; column + 8 * lanes <= width; column += 8 * lanes) {
    add_strip<8>(in.data + column, in.row_stride, rows, totals + column, adds, lanes);
  }
  for (; column + 4 * lanes <= width; column += 4 * lanes) {
    add_strip<4>(in.data + column, in.row_stride, rows, totals + column, adds, lanes);
  }
  for (; column < width; column += lanes) {
    add_strip<1>(in.data + column, in.row_stride, rows, totals + column, adds, width - column);
  }
}

void softmax(Rows<float> in, float* out, std::int64_t rows, std::int64_t width, bool logarithm) {
  for (std::int64_t row = 0; row < rows; ++row, out += width) {
    const float* const x = in.data + row * in.row_stride;
    const Vector top = splat(reduce_row<Op::amax>(x, width));
    for_vectors(width, [&](std::int64_t at, std::int64_t count) HWY_ATTR {
      store(exp_of_small(hn::Sub(load(x + at, count), top)), out + at, count);
    });
    const Vector total = splat(reduce_row<Op::sum>(out, width));
    const Vector scale = logarithm ? log(total) : hn::Div(splat(1), total);
    for_vectors(width, [&](std::int64_t at, std::int64_t count) HWY_ATTR {
      store(logarithm ? hn::Sub(hn::Sub(load(x + at, count), top), scale)
                      : hn::Mul(load(out + at, count), scale),
            out + at, count);
    });
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

void reduce_rows(Op op, Rows<float> in, float* out, std::int64_t rows, std::int64_t width) {
  TENSORLITE_FOR_ISA(reduce_rows)(op, in, out, rows, width);
}

void add_rows(Rows<float> in, float* totals, std::int64_t rows, std::int64_t width, bool adds) {
  TENSORLITE_FOR_ISA(add_rows)(in, totals, rows, width, adds);
}

void softmax(Rows<float> in, float* out, std::int64_t rows, std::int64_t width, bool logarithm) {
  TENSORLITE_FOR_ISA(softmax)(in, out, rows, width, logarithm);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
