#pragma once

#include <tensorlite/core/ops.h>
#include <tensorlite/core/tensor.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tensorlite {

namespace detail {
Tensor wrap_memory(void* values, std::size_t count, DType dtype, const Shape& shape,
                   const Shape* strides, std::shared_ptr<void> owner = {});
/// `Tensor::data<T>()` for any dtype.
void* shared_memory(const Tensor& tensor);
/// The same two for a GPU's memory, which other libraries may then change. Both wait for the GPU.
Tensor wrap_gpu_memory(Device gpu, void* values, const Shape& shape, DType dtype,
                       const Shape* strides, std::shared_ptr<void> owner);
void* shared_gpu_memory(const Tensor& tensor);
/// `data<T>()` of a contiguous CPU tensor, for a caller that lets go of the pointer before the
/// tensor is next used. Ops then need not expect writes through it.
void* memory_to_fill(const Tensor& tensor);
template <class T>
T* elements_to_fill(const Tensor& tensor) {
  return static_cast<T*>(memory_to_fill(tensor));
}
Tensor uninitialised(std::size_t count, DType dtype, const Shape& shape);
}  // namespace detail

/// A tensor whose values are not yet set.
[[nodiscard]] Tensor empty(const Shape& shape, DType dtype = float32, Device device = {});
[[nodiscard]] Tensor full(const Shape& shape, Scalar value, DType dtype = float32,
                          Device device = {});
[[nodiscard]] Tensor zeros(const Shape& shape, DType dtype = float32, Device device = {});
[[nodiscard]] Tensor ones(const Shape& shape, DType dtype = float32, Device device = {});
[[nodiscard]] Tensor full_like(const Tensor& like, Scalar value);
[[nodiscard]] Tensor zeros_like(const Tensor& like);
[[nodiscard]] Tensor ones_like(const Tensor& like);
[[nodiscard]] Tensor eye(std::int64_t size, DType dtype = float32, Device device = {});

/// `start`, `start + step`, ... short of `stop`: int64 if all are integers, else float32.
[[nodiscard]] Tensor arange(Scalar start, Scalar stop, Scalar step = 1,
                            std::optional<DType> dtype = {}, Device device = {});
[[nodiscard]] Tensor arange(Scalar stop);
/// `count` evenly spaced values, both ends included.
[[nodiscard]] Tensor linspace(double first, double last, std::int64_t count, DType dtype = float32,
                              Device device = {});

/// Copies `values` into a row-major tensor of their own type. One size of `shape` may be -1.
template <Element T>
[[nodiscard]] Tensor tensor(const std::vector<T>& values, const Shape& shape = {-1}) {
  Tensor result = detail::uninitialised(values.size(), dtype_of<T>, shape);
  std::copy(values.begin(), values.end(), detail::elements_to_fill<T>(result));
  return result;
}

/// From literals, typed as PyTorch does: reals give float32, integers int64, bools bool.
template <class T>
requires std::is_arithmetic_v<T>
[[nodiscard]] Tensor tensor(std::initializer_list<T> values, const Shape& shape = {-1}) {
  using Whole = std::conditional_t<std::same_as<T, bool>, bool, std::int64_t>;
  using Stored = std::conditional_t<std::floating_point<T>, float, Whole>;
  Tensor result = detail::uninitialised(values.size(), dtype_of<Stored>, shape);
  std::transform(values.begin(), values.end(), detail::elements_to_fill<Stored>(result),
                 [](T value) { return static_cast<Stored>(value); });
  return result;
}

/// The same for one number, with no axes.
template <class T>
requires std::is_arithmetic_v<T>
[[nodiscard]] Tensor tensor(T value) { return tensor({value}, {}); }

/// The same for a matrix, row by row. Throws Error unless the rows are equally long.
template <class T>
requires std::is_arithmetic_v<T>
[[nodiscard]] Tensor tensor(std::initializer_list<std::initializer_list<T>> rows) {
  std::vector<Tensor> parts;
  for (const std::initializer_list<T> row : rows) {
    parts.push_back(tensor(row));
  }
  return stack(parts);
}

/// Views `values` (a vector, array or span) as a row-major tensor of `shape`, without copying.
///
/// The caller keeps the memory alive. Each op, and its gradient, sees the values that it had when
/// the op was called.
/// Throws Error unless `shape` has exactly `values.size()` elements.
template <class Values>
requires requires(Values&& values) {
  std::span(std::forward<Values>(values)).data()[0] = {};
}
[[nodiscard]] Tensor from_blob(Values&& values, const Shape& shape) {
  const auto span = std::span(std::forward<Values>(values));
  using T = typename decltype(span)::element_type;
  return detail::wrap_memory(span.data(), span.size(), dtype_of<T>, shape, nullptr);
}

/// The same for a pointer to as many elements as `shape` has.
template <class Pointer, Element T = std::remove_pointer_t<Pointer>>
requires std::is_pointer_v<Pointer>
[[nodiscard]] Tensor from_blob(const Pointer& values, const Shape& shape) {
  return detail::wrap_memory(values, shape.numel(), dtype_of<T>, shape, nullptr);
}

/// The same with `strides`, in elements and not negative, which must stay inside `values`.
template <Element T>
[[nodiscard]] Tensor from_blob(std::span<T> values, const Shape& shape, const Shape& strides) {
  return detail::wrap_memory(values.data(), values.size(), dtype_of<T>, shape, &strides);
}

}  // namespace tensorlite
