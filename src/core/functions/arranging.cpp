#include <tensorlite/core/arranging.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/ordering.h>

#include "core/dispatch.h"
#include "core/fail.h"
#include "core/functions/promotion.h"

namespace tensorlite {

using detail::constant;
using detail::fail;

namespace {

using Combine = Tensor (*)(const Operand& later, const Operand& earlier);

int axis_of(std::string_view op, const Tensor& x, std::int64_t axis) {
  return detail::checked_axis(op, detail::layout_of(x), axis);
}

Shape resized(Shape shape, int axis, std::int64_t size) {
  shape[axis] = size;
  return shape;
}

/// Where position `at`, which may lie outside an axis of `size`, takes its value from.
std::int64_t origin_of(std::int64_t at, std::int64_t size, PadMode mode) {
  if (mode == PadMode::replicate || size == 1) {
    return std::clamp<std::int64_t>(at, 0, size - 1);
  }
  const std::int64_t period = mode == PadMode::circular ? size : 2 * size - 2;
  const std::int64_t within = (at % period + period) % period;
  return within < size ? within : period - within;
}

Tensor pad_axis(const Tensor& x, int axis, std::int64_t before, std::int64_t after,
                const PadOptions& options) {
  const std::int64_t size = x.size(axis);
  if (options.mode != PadMode::constant) {
    if (size == 0) {
      fail("pad: axis {} of {} is empty, so there is nothing to repeat. Pad with a constant.", axis,
           x);
    }
    std::vector<std::int64_t> origins;
    for (std::int64_t at = -before; at < size + after; ++at) {
      origins.push_back(origin_of(at, size, options.mode));
    }
    return index_select(x, axis, tensor(origins).to(x.device()));
  }
  const std::int64_t total = size + before + after;
  const std::int64_t lead = std::clamp<std::int64_t>(before, 0, total);
  const Tensor kept =
      x.slice(axis, std::max<std::int64_t>(-before, 0), std::max<std::int64_t>(size + after, 0));
  const auto filler = [&](std::int64_t count) {
    return constant(resized(x.shape(), axis, count), options.value, x.dtype());
  };
  return options.value.as<double>() == 0
             ? detail::apply(detail::Op::unslice, {kept}, {axis, lead, 1, total})
             : cat({filler(lead), kept, filler(total - lead - kept.size(axis))}, axis);
}

/// [rows, columns] of the last two axes: on which diagonal each element is.
Tensor diagonals(std::string_view op, const Tensor& x) {
  if (x.dim() < 2) {
    fail("{}: {} has fewer than two axes. Give a matrix, or several.", op, x);
  }
  return arange(0, x.size(-1), 1, int64, x.device()) -
         arange(0, x.size(-2), 1, int64, x.device()).unsqueeze(1);
}

void check_mask(std::string_view op, const Tensor& x, const Tensor& mask) {
  if (Shape shape = x.shape(); mask.dtype() != boolean ||
                               !detail::broadcast_into(shape, mask.shape()) || shape != x.shape()) {
    fail("{}: the mask is {}. Give a bool one that broadcasts to {}.", op, mask, x);
  }
}

/// One value for each of `index`.
Tensor values_for(std::string_view op, const Tensor& x, const Tensor& index,
                  const Operand& source) {
  Tensor values = detail::as_tensor(source, x.dtype());
  if (values.dim() == 0) {
    return values.expand(index.shape());
  }
  for (int axis = 0; axis < std::min(values.dim(), index.dim()); ++axis) {
    values =
        values.size(axis) > index.size(axis) ? values.slice(axis, 0, index.size(axis)) : values;
  }
  if (values.shape() != index.shape()) {
    fail("{}: the source {} does not cover the index {}. Give one value for each index.", op,
         values, index);
  }
  return values;
}

/// Sorting brings the values for one place together, and the last of them then stands for all.
Tensor scatter_with(std::string_view op, const Tensor& x, std::int64_t axis, const Tensor& index,
                    const Operand& source, Combine combine) {
  const Tensor given = detail::as_index(op, index, x, axis);
  const auto spread = [&](const Tensor& places, const Tensor& values) {
    return scatter_add(constant(x.shape(), 0, values.dtype()), axis, places, values);
  };
  const Tensor is_hit = spread(given, constant(given.shape(), 1, int64)) > 0;
  const ValuesAndIndices places = sort(given, axis);
  const auto is_as_before = [&](std::int64_t gap) {
    return places.values.slice(axis, gap) == places.values.slice(axis, 0, -gap);
  };
  Tensor values = gather(values_for(op, x, index, source), axis, places.indices);
  for (std::int64_t gap = 1; combine != nullptr && gap < index.size(axis); gap *= 2) {
    const Tensor later = values.slice(axis, gap);
    values = cat({values.slice(axis, 0, gap),
                  where(is_as_before(gap), combine(later, values.slice(axis, 0, -gap)), later)},
                 axis);
  }
  values =
      cat({where(is_as_before(1), false, values.slice(axis, 0, -1)), values.slice(axis, -1)}, axis);
  const Tensor sent = spread(places.values, values);
  return where(is_hit, combine != nullptr ? combine(sent, x) : sent, x);
}

}  // namespace

std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis) {
  if (count < 1) {
    fail("chunk: cannot cut {} into {} parts. Give a count of 1 or more.", x, count);
  }
  const std::int64_t length = x.size(axis_of("chunk", x, axis));
  return split(x, std::max<std::int64_t>(length - 1, 0) / count + 1, axis);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  Tensor result = x.dim() == 0 ? x.clone() : x;
  for (std::int64_t each = 0; each < (axes.empty() ? x.dim() : std::ssize(axes)); ++each) {
    const int axis = axis_of("flip", x, axes.empty() ? each : axes[each]);
    result = index_select(result, axis, arange(x.size(axis) - 1, -1, -1, int64, x.device()));
  }
  return result;
}

Tensor roll(const Tensor& x, std::int64_t shift, std::int64_t axis) {
  const std::int64_t length = std::max<std::int64_t>(x.size(axis_of("roll", x, axis)), 1);
  const std::int64_t cut = (length - shift % length) % length;
  return cat({x.slice(axis, cut), x.slice(axis, 0, cut)}, axis);
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  const std::int64_t added = std::ssize(counts) - x.dim();
  if (added < 0 || std::ranges::any_of(counts, [](std::int64_t count) { return count < 0; })) {
    fail("repeat: cannot repeat {} by {}. Give each axis a count that is not negative.", x, counts);
  }
  Shape single;
  Shape spread;
  for (std::int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    const std::int64_t size = axis < added ? 1 : x.size(axis - added);
    for (const bool is_count : {true, false}) {
      single.push_back(is_count ? 1 : size);
      spread.push_back(is_count ? counts[axis] : size);
    }
  }
  const Tensor copies = x.reshape(single).expand(spread).clone();
  Shape joined;
  for (std::size_t axis = 0; axis < spread.size(); axis += 2) {
    joined.push_back(spread[axis] * spread[axis + 1]);
  }
  return copies.reshape(joined);
}

Tensor repeat_interleave(const Tensor& x, std::int64_t count, std::int64_t axis) {
  const int own = axis_of("repeat_interleave", x, axis);
  if (count < 0) {
    fail("repeat_interleave: the count for {} is {}. Give one that is not negative.", x, count);
  }
  const Tensor single = x.unsqueeze(own + 1);
  return single.expand(resized(single.shape(), own + 1, count)).clone().flatten(own, own + 1);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::int64_t axis) {
  const std::int64_t length = x.size(axis_of("repeat_interleave", x, axis));
  if (counts.shape() != Shape{length} || is_floating(counts.dtype()) ||
      any(counts < 0).item<bool>()) {
    fail("repeat_interleave: the counts for {} are {}. Give {} integers, none of them negative.", x,
         counts, length);
  }
  const Tensor places = arange(0, sum(counts).item<std::int64_t>(), 1, int64, x.device());
  return index_select(x, axis, searchsorted(cumsum(counts, 0), places, true));
}

Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.dim()) {
    fail("pad: {} are no amounts for {}. Give two for each of its last axes.", amounts, x);
  }
  Tensor result = x;
  for (std::size_t pair = 0; pair < amounts.size(); pair += 2) {
    const auto axis = static_cast<int>(x.dim() - 1 - pair / 2);
    const std::int64_t before = amounts[pair];
    const std::int64_t after = amounts[pair + 1];
    constexpr std::int64_t most = std::int64_t{1} << 40;
    if (std::min(before, after) < -x.size(axis) || std::max(before, after) > most ||
        x.size(axis) + before + after < 0) {
      fail("pad: cannot add {} and {} to axis {} of {}. Cut off no more than it has.", before,
           after, axis, x);
    }
    result = before != 0 || after != 0 ? pad_axis(result, axis, before, after, options) : result;
  }
  return result.is_same(x) ? x.clone() : result;
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return where(diagonals("tril", x) <= diagonal, x, false);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return where(diagonals("triu", x) >= diagonal, x, false);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  check_mask("masked_fill", x, mask);
  const Tensor values = detail::as_tensor(value, x.dtype());
  return where(mask, values.dim() > 0 ? values.expand(x.shape()) : values, x);
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  check_mask("masked_scatter", x, mask);
  const Tensor chosen = mask.expand(x.shape()).flatten();
  // Places that are not chosen read a zero in front of the source.
  const Tensor values = pad(source.to(x.dtype()).flatten(), {1, 0});
  const Tensor turns =
      detail::as_index("masked_scatter", where(chosen, cumsum(chosen, 0), 0), values, 0);
  return where(mask, index_select(values, 0, turns).reshape(x.shape()), x);
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source) {
  return scatter_with("scatter", x, axis, index, source, nullptr);
}

Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index,
                      const Operand& source, ScatterReduction reduction) {
  constexpr std::string_view op = "scatter_reduce";
  if (reduction == ScatterReduction::sum) {
    return scatter_add(x, axis, index, values_for(op, x, index, source));
  }
  return scatter_with(op, x, axis, index, source,
                      reduction == ScatterReduction::prod   ? mul
                      : reduction == ScatterReduction::amax ? maximum
                                                            : minimum);
}

}  // namespace tensorlite
