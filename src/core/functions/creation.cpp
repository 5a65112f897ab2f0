#include <tensorlite/core/creation.h>

#include <cmath>

#include "core/elements.h"
#include "core/functions/promotion.h"

namespace tensorlite {

using detail::fail;

namespace {

Shape shape_holding(std::string_view op, const Shape& shape, std::size_t count) {
  const std::optional<Shape> fitted = detail::fit_shape(shape, static_cast<std::int64_t>(count));
  if (!fitted) {
    fail("{}: {} values do not fill the shape {}. Give exactly as many as it has elements.", op,
         count, shape);
  }
  detail::check_shape(op, *fitted);
  return *fitted;
}

void check_strides(const Shape& shape, const Shape& strides, std::size_t count) {
  detail::check_shape("from_blob", shape);
  bool valid = strides.size() == shape.size();
  double last = 0;
  for (std::size_t axis = 0; valid && axis < shape.size(); ++axis) {
    valid = strides[axis] >= 0;
    last += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
  }
  if (!valid || (shape.numel() > 0 && last >= static_cast<double>(count))) {
    fail(
        "from_blob: the shape {} with strides {} does not lie within {} values. Give one stride "
        "per axis, in elements and not negative.",
        shape, strides, count);
  }
}

/// A tensor whose element i, in row-major order, is `element(i)`.
template <class Function>
Tensor tabulate(const Shape& shape, DType dtype, Device device, Function element) {
  const Tensor result = empty(shape, dtype);
  detail::with_element_type(dtype, [&]<class T>(T) {
    T* const values = reinterpret_cast<T*>(detail::impl(result).address());
    for (std::int64_t index = 0, count = shape.numel(); index < count; ++index) {
      values[index] = detail::convert<T>(element(index));
    }
  });
  return result.to(device);
}

}  // namespace

Tensor detail::uninitialised(std::size_t count, DType dtype, const Shape& shape) {
  return empty(shape_holding("tensor", shape, count), dtype);
}

Tensor detail::wrap_memory(void* values, std::size_t count, DType dtype, const Shape& shape,
                           const Shape* strides, std::shared_ptr<void> owner) {
  if (strides != nullptr) {
    check_strides(shape, *strides, count);
  }
  const Layout layout = strides != nullptr
                            ? Layout{shape, *strides, 0, dtype}
                            : contiguous_layout(shape_holding("from_blob", shape, count), dtype);
  Ref<Storage> storage = Storage::borrowed(values);
  storage->owner = std::move(owner);
  return make_tensor(layout, std::move(storage));
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  detail::check_shape("empty", shape);
  if (detail::is_gpu(device)) {
    return zeros(shape, dtype, device);
  }
  const detail::Layout layout = detail::contiguous_layout(shape, dtype);
  return detail::make_tensor(layout, detail::Storage::allocated(layout.bytes()));
}

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  detail::check_shape("full, zeros or ones", shape);
  return apply_on(device, detail::Op::copy, std::array{detail::constant(shape, value, dtype)},
                  {static_cast<int>(dtype)});
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return full(shape, 1, dtype, device);
}

Tensor full_like(const Tensor& like, Scalar value) {
  return full(like.shape(), value, like.dtype(), like.device());
}

Tensor zeros_like(const Tensor& like) { return full_like(like, 0); }
Tensor ones_like(const Tensor& like) { return full_like(like, 1); }

Tensor eye(std::int64_t size, DType dtype, Device device) {
  return tabulate({size, size}, dtype, device,
                  [size](std::int64_t index) { return index % (size + 1) == 0; });
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  const long double count =
      std::ceil((stop.as<long double>() - start.as<long double>()) / step.as<long double>());
  if (!(std::abs(count) < 0x1p58L) || count < 0) {
    fail("arange: cannot go from {} to {} in steps of {}. Give a step that leads there.",
         start.as<double>(), stop.as<double>(), step.as<double>());
  }
  if (dtype && detail::is_short_integer(*dtype) && count > 0) {  // These throw unless the ends fit.
    static_cast<void>(detail::literal(start, *dtype));
    static_cast<void>(
        detail::literal(start.as<double>() + (count - 1) * step.as<double>(), *dtype));
  }
  if (start.dtype() != float64 && stop.dtype() != float64 && step.dtype() != float64) {
    return tabulate({static_cast<std::int64_t>(count)}, dtype.value_or(int64), device,
                    [&](std::int64_t index) {
                      return start.as<std::int64_t>() + index * step.as<std::int64_t>();
                    });
  }
  // Counted in double, as NumPy and PyTorch do: 0 to 1 in steps of 0.1 is ten values.
  const double steps = std::ceil((stop.as<double>() - start.as<double>()) / step.as<double>());
  return tabulate({static_cast<std::int64_t>(steps)}, dtype.value_or(float32), device,
                  [&](std::int64_t index) {
                    return start.as<double>() + static_cast<double>(index) * step.as<double>();
                  });
}

Tensor arange(Scalar stop) { return arange(0, stop); }

Tensor linspace(double first, double last, std::int64_t count, DType dtype, Device device) {
  detail::check_shape("linspace", {count});
  const auto intervals = static_cast<double>(std::max<std::int64_t>(count - 1, 1));
  return tabulate({count}, dtype, device, [=](std::int64_t index) {
    return std::lerp(first, last, static_cast<double>(index) / intervals);
  });
}

}  // namespace tensorlite
