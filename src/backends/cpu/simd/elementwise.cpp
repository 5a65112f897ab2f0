// The float32 loops of the elementwise ops, and uniform draws.

#include "backends/cpu/simd/targets.h"
#include "core/ops/scalar_math.h"
#include "core/random_bits.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

using N = Lanes;

constexpr int interleaved = 4;

#define TENSORLITE_ELEMENTWISE(name, operands, shape, numbers, cost, ...) \
  HWY_INLINE N name##_of(N a, [[maybe_unused]] N b, [[maybe_unused]] N c) { return __VA_ARGS__; }
#include "core/ops/elementwise.def"
#undef TENSORLITE_ELEMENTWISE

template <int Operands, N (*Formula)(N, N, N)>
HWY_INLINE void do_vector(const float* a, const float* b, const float* c, float* out,
                          std::int64_t count) {
  const Vector first = load(a, count);
  const N result =
      Formula(first, Operands > 1 ? load(b, count) : first, Operands > 2 ? load(c, count) : first);
  store(result.v, out, count);
}

/// Several vectors at once, since one of a costly formula leaves the processor waiting.
template <int Operands, N (*Formula)(N, N, N)>
HWY_INLINE void do_vectors(const Rows<float>& x, const Rows<float>& y, const Rows<float>& z,
                           float* out) {
  Vector results[interleaved];
#pragma GCC unroll 4
  for (int v = 0; v < interleaved; ++v) {
    const Vector first = load(x.data + v * x.step * lanes);
    results[v] = Formula(first, Operands > 1 ? load(y.data + v * y.step * lanes) : first,
                         Operands > 2 ? load(z.data + v * z.step * lanes) : first)
                     .v;
  }
#pragma GCC unroll 4
  for (int v = 0; v < interleaved; ++v) {
    store(results[v], out + v * lanes);
  }
}

template <int Operands, N (*Formula)(N, N, N)>
void loop(const Rows<float>* operands, float* out, std::int64_t rows, std::int64_t width) {
  for (std::int64_t row = 0; row < rows; ++row, out += width) {
    const auto start = [&](int operand) {
      Rows<float> own = operands[operand < Operands ? operand : 0];
      own.data += row * own.row_stride;
      return own;
    };
    Rows<float> x = start(0);
    Rows<float> y = start(1);
    Rows<float> z = start(2);
    const auto advance = [&](std::int64_t count) {
      x.data += x.step * count;
      y.data += y.step * count;
      z.data += z.step * count;
    };
    std::int64_t at = 0;
    for (; has_masked_memory && at + interleaved * lanes <= width; at += interleaved * lanes) {
      do_vectors<Operands, Formula>(x, y, z, out + at);
      advance(interleaved * lanes);
    }
    for (; at < width; at += lanes, advance(lanes)) {
      do_vector<Operands, Formula>(x.data, y.data, z.data, out + at, width - at);
    }
  }
}

template <N (*Inner)(N, N, N), N (*Outer)(N, N, N), bool IsSecond>
HWY_INLINE N pair_of(N a, N b, N c) {
  return IsSecond ? Outer(c, Inner(a, b, b), c) : Outer(Inner(a, b, b), c, c);
}

template <N (*Inner)(N, N, N)>
Loop<float> pair_with(Op outer, bool is_second) {
  return {outer == Op::add   ? loop<3, pair_of<Inner, add_of, false>>
          : outer == Op::mul ? loop<3, pair_of<Inner, mul_of, false>>
          : is_second        ? loop<3, pair_of<Inner, sub_of, true>>
                             : loop<3, pair_of<Inner, sub_of, false>>};
}

HWY_INLINE N truth_of(N a, N /*b*/, N /*c*/) { return select(a == 0, 0, 1); }

}  // namespace

Loop<float> loop_for(Op op, bool gives_bool) {
  static constexpr std::array loops{
#define TENSORLITE_ELEMENTWISE(name, operands, shape, numbers, cost, ...) \
  &loop<operands, name##_of>,
#include "core/ops/elementwise.def"  // NOLINT(readability-duplicate-include)
#undef TENSORLITE_ELEMENTWISE
  };
  return {op == Op::copy && gives_bool ? loop<1, truth_of> : loops[static_cast<std::size_t>(op)]};
}

Loop<float> loop_for_pair(Op inner, Op outer, bool is_second) {
  return (inner == Op::add   ? pair_with<add_of>
          : inner == Op::sub ? pair_with<sub_of>
                             : pair_with<mul_of>)(outer, is_second);
}

void spread(const float* values, std::int64_t stride, std::int64_t count, float* out) {
  for (std::int64_t index = 0; index < count; ++index, out += spread_size) {
    for (std::int64_t at = 0; at < spread_size; at += lanes) {
      store(splat(values[index * stride]), out + at);
    }
  }
}

void uniform(std::uint64_t key, std::uint32_t first_index, float* out, std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {  // The compiler vectorises this.
    out[index] = uniform_float(key, first_index + static_cast<std::uint32_t>(index));
  }
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

Loop<float> loop_for(Op op, bool gives_bool) {
  return TENSORLITE_FOR_ISA(loop_for)(op, gives_bool);
}

Loop<float> loop_for_pair(Op inner, Op outer, bool is_second) {
  return TENSORLITE_FOR_ISA(loop_for_pair)(inner, outer, is_second);
}

void spread(const float* values, std::int64_t stride, std::int64_t count, float* out) {
  TENSORLITE_FOR_ISA(spread)(values, stride, count, out);
}

void uniform(std::uint64_t key, std::uint32_t first_index, float* out, std::int64_t count) {
  TENSORLITE_FOR_ISA(uniform)(key, first_index, out, count);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
