// The rules of Op::argsort, and a bitonic sorting network for back ends without a kernel.

#include <tensorlite/core/ops.h>

#include <bit>
#include <limits>

#include "core/functions/promotion.h"
#include "core/ops/rules.h"

namespace tensorlite::detail {
namespace {

Tensor is_below(const Tensor& a, const Tensor& b) { return (a < b) | (isnan(b) & ~isnan(a)); }

/// A value that no other comes after.
Scalar last_value(DType dtype, bool descending) {
  using Real = std::numeric_limits<double>;
  using Whole = std::numeric_limits<std::int64_t>;
  return is_floating(dtype) ? Scalar(descending ? -Real::infinity() : Real::quiet_NaN())
                            : Scalar(descending ? Whole::min() : Whole::max());
}

}  // namespace

void shapes::argsort(Op /*op*/, const Attributes& attributes, Layouts inputs, Layout& output) {
  output.shape = inputs[0]->shape;
  output.shape.back() = attributes[1];
  output.dtype = int64;
}

Results decompositions::argsort(Tensors inputs, const Attributes& attributes) {
  const Tensor x = is_floating(inputs[0].dtype()) ? inputs[0] : inputs[0].to(int64);
  const bool descending = attributes[0] != 0;
  const std::int64_t lines = Shape(x.shape().begin(), x.shape().end() - 1).numel();
  const auto length = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(x.size(-1)));
  const auto positions = [&](std::int64_t count) {
    return cumsum(constant({count}, 1, int64).to(x.device()), 0) - 1;
  };
  Tensor keys =
      cat({x.reshape({lines, x.size(-1)}),
           constant({lines, length - x.size(-1)}, last_value(x.dtype(), descending), x.dtype())},
          1);
  Tensor order = positions(length).expand({lines, length}).clone();
  for (std::int64_t run = 2; run <= length; run *= 2) {
    for (std::int64_t gap = run / 2; gap > 0; gap /= 2) {
      const Shape pairs{lines, length / gap / 2, 2, gap};
      const auto side = [&](const Tensor& all, std::int64_t which) {
        return all.reshape(pairs).slice(2, which, which + 1);
      };
      const Tensor first = side(keys, descending ? 1 : 0);
      const Tensor second = side(keys, descending ? 0 : 1);
      const Tensor is_wrong =
          is_below(second, first) | (~is_below(first, second) & (side(order, 1) < side(order, 0)));
      const Tensor falls = floor_divide(positions(pairs[1]) * (2 * gap), run) % 2 == 1;
      const Tensor swaps = is_wrong != falls.reshape({pairs[1], 1, 1});
      for (Tensor* all : {&keys, &order}) {
        *all = cat({where(swaps, side(*all, 1), side(*all, 0)),
                    where(swaps, side(*all, 0), side(*all, 1))},
                   2);
      }
    }
  }
  Shape shape = x.shape();
  shape.back() = attributes[1];
  return {order.reshape({lines, length}).slice(1, 0, attributes[1]).clone().reshape(shape)};
}

}  // namespace tensorlite::detail
