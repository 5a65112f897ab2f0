// The float64 and int64 loops of the elementwise ops.

#include "backends/cpu/kernels/loops.h"

#include "backends/bad_values.h"
#include "core/ops/scalar_math.h"

namespace tensorlite::detail::cpu {
namespace {

template <Op Kind, class T>
void check([[maybe_unused]] T a, [[maybe_unused]] T b) {
  if constexpr (std::is_integral_v<T>) {
    if ((Kind == Op::floor_divide || Kind == Op::remainder) && b == 0) {
      fail_divided_by_zero(a);
    }
    if (Kind == Op::pow && b < 0) {
      fail_negative_power(a, b);
    }
  }
}

template <class T, Op Kind, int Operands, auto Formula>
void loop(const Rows<T>* operands, T* out, std::int64_t rows, std::int64_t width) {
  const Rows<T> x = operands[0];
  const Rows<T> y = operands[Operands > 1 ? 1 : 0];
  const Rows<T> z = operands[Operands > 2 ? 2 : 0];
  for (std::int64_t row = 0; row < rows; ++row, out += width) {
    for (std::int64_t at = 0; at < width; ++at) {
      const T a = x.data[row * x.row_stride + at * x.step];
      const T b = y.data[row * y.row_stride + at * y.step];
      check<Kind>(a, b);
      out[at] = scalar::stored(Formula(a, b, z.data[row * z.row_stride + at * z.step]));
    }
  }
}

template <class N>
N truth_of(N a, N /*b*/, N /*c*/) {
  return a == 0 ? 0 : 1;
}

}  // namespace

template <class T>
Loop<T> loop_for(Op op, DType result) {
  if constexpr (std::is_same_v<T, float>) {
    return simd::loop_for(op, result == boolean);
  } else {
    using N = scalar::Number<T>;
    static constexpr std::array loops{
#define TENSORLITE_ELEMENTWISE(name, operands, ...) \
  &loop<T, Op::name, operands, scalar::name##_of<N>>,
#include "core/ops/elementwise.def"
#undef TENSORLITE_ELEMENTWISE
    };
    return {op == Op::copy && result == boolean ? loop<T, Op::copy, 1, truth_of<N>>
                                                : loops[static_cast<std::size_t>(op)]};
  }
}

template Loop<float> loop_for(Op, DType);
template Loop<double> loop_for(Op, DType);
template Loop<std::int64_t> loop_for(Op, DType);

}  // namespace tensorlite::detail::cpu
