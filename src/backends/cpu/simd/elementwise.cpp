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

/// A costly formula is compiled once, and not a second time for whole vectors.
template <int Operands, bool IsCheap, N (*Formula)(N, N, N)>
void loop(const Rows<float>* operands, float* out, std::int64_t rows, std::int64_t width) {
  Rows<float> x = operands[0];
  Rows<float> y = operands[Operands > 1 ? 1 : 0];
  Rows<float> z = operands[Operands > 2 ? 2 : 0];
  const std::int64_t whole = IsCheap ? width / lanes * lanes : 0;
  for (std::int64_t row = 0; row < rows; ++row, out += width) {
    const float* a = x.data + row * x.row_stride;
    const float* b = y.data + row * y.row_stride;
    const float* c = z.data + row * z.row_stride;
    std::int64_t at = 0;
    for (; at < whole; at += lanes, a += x.step * lanes, b += y.step * lanes, c += z.step * lanes) {
      do_vector<Operands, Formula>(a, b, c, out + at, lanes);
    }
    for (; at < width; at += lanes, a += x.step * lanes, b += y.step * lanes, c += z.step * lanes) {
      do_vector<Operands, Formula>(a, b, c, out + at, width - at);
    }
  }
}

HWY_INLINE N truth_of(N a, N /*b*/, N /*c*/) { return select(a == 0, 0, 1); }

}  // namespace

Loop<float> loop_for(Op op, bool gives_bool) {
  static constexpr std::array loops{
#define TENSORLITE_ELEMENTWISE(name, operands, shape, numbers, cost, ...) \
  &loop<operands, (cost) <= 3, name##_of>,
#include "core/ops/elementwise.def"  // NOLINT(readability-duplicate-include)
#undef TENSORLITE_ELEMENTWISE
  };
  return {op == Op::copy && gives_bool ? loop<1, false, truth_of>
                                       : loops[static_cast<std::size_t>(op)]};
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

void spread(const float* values, std::int64_t stride, std::int64_t count, float* out) {
  TENSORLITE_FOR_ISA(spread)(values, stride, count, out);
}

void uniform(std::uint64_t key, std::uint32_t first_index, float* out, std::int64_t count) {
  TENSORLITE_FOR_ISA(uniform)(key, first_index, out, count);
}

}  // namespace tensorlite::detail::cpu::simd
#endif
