#pragma once

#include <tensorlite/core/device.h>
#include <tensorlite/core/dtype.h>
#include <tensorlite/core/error.h>
#include <tensorlite/core/scalar.h>
#include <tensorlite/core/shape.h>

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensorlite {

class Operand;

namespace detail {
struct TensorImpl;
struct TensorAccess;
void retain(TensorImpl* impl) noexcept;
void release(TensorImpl* impl) noexcept;
}  // namespace detail

struct BackwardOptions {
  bool retain_graph = false;  ///< Keeps the tape, so that it can be walked again.
  bool create_graph = false;  ///< Makes the gradients differentiable. Implies `retain_graph`.
};

/// A handle to a strided array: a copy shares, `clone()` copies, and `const` covers the handle,
/// not the values. Threads may read one tensor at once; a write needs the caller's own locking.
class Tensor {
 public:
  /// An undefined tensor. Anything but `defined()` and assignment throws Error.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) {
    if (impl_ != nullptr) {
      detail::retain(impl_);
    }
  }
  Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}
  /// Rebinds the handle. To write values, as into a slice, use `copy_`.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(impl_, other.impl_);
    return *this;
  }
  ~Tensor() {
    if (impl_ != nullptr) {
      detail::release(impl_);
    }
  }

  [[nodiscard]] bool defined() const { return impl_ != nullptr; }
  /// Whether both are handles to one tensor.
  [[nodiscard]] bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  [[nodiscard]] const Shape& shape() const;
  /// In elements.
  [[nodiscard]] const Shape& strides() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::int64_t dim() const { return static_cast<std::int64_t>(shape().size()); }
  [[nodiscard]] std::int64_t size(std::int64_t axis) const;
  [[nodiscard]] std::int64_t numel() const { return shape().numel(); }
  [[nodiscard]] bool is_contiguous() const;

  /// @name Reading values
  /// Inside a Trainer's loss, each of these first runs what has been recorded.
  /// @{

  /// The only element, converted to `T`.
  template <class T = double>
  [[nodiscard]] T item() const {
    return item_scalar().as<T>();
  }
  /// The elements in row-major order, converted to `T`.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector() const {
    const Tensor flat = detach().to(dtype_of<T>).to(Device()).contiguous();
    const T* first = flat.data<const T>();
    return std::vector<T>(first, first + flat.numel());
  }
  /// The first element, to be indexed with `strides()`. Throws Error unless `T` is the dtype and
  /// the device is the CPU. Once a GPU has trained the tensor, ask for the pointer again.
  /// Ask for `const T` to read: a writable pointer counts as a change in place.
  template <class T>
  requires Element<std::remove_const_t<T>>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(address(dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>));
  }
  /// @}

  /// @name Views
  /// These share memory with the tensor. `reshape` and `flatten` copy when the strides force it.
  /// @{

  /// One size may be -1, and is then inferred.
  [[nodiscard]] Tensor reshape(const Shape& shape) const;
  [[nodiscard]] Tensor flatten(std::int64_t first = 0, std::int64_t last = -1) const;
  /// Drops the named axes that have size 1; with none named, all such axes.
  [[nodiscard]] Tensor squeeze(const Axes& axes = {}) const;
  [[nodiscard]] Tensor unsqueeze(std::int64_t axis) const;
  [[nodiscard]] Tensor permute(const Axes& order) const;
  [[nodiscard]] Tensor transpose(std::int64_t a, std::int64_t b) const;
  /// The transpose of a tensor of at most two axes.
  [[nodiscard]] Tensor t() const;
  /// Broadcasts to `shape`, in which -1 keeps a size.
  [[nodiscard]] Tensor expand(const Shape& shape) const;
  /// Python's `start:stop:step` along `axis`, with a positive step.
  [[nodiscard]] Tensor slice(std::int64_t axis, std::int64_t start,
                             std::int64_t stop = std::numeric_limits<std::int64_t>::max(),
                             std::int64_t step = 1) const;
  /// Position `index` of `axis`, without that axis.
  [[nodiscard]] Tensor select(std::int64_t axis, std::int64_t index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  /// The same values, cut from the tape.
  [[nodiscard]] Tensor detach() const;
  /// @}

  /// A contiguous copy. Gradients flow through it.
  [[nodiscard]] Tensor clone() const;
  /// These return the tensor itself when it already is as asked.
  [[nodiscard]] Tensor contiguous() const;
  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor to(Device device) const;

  /// @name Changing values in place
  /// The argument is broadcast. If the tape still needs the old values, `backward` throws Error.
  /// Gradients follow a change through a view, as in `out.slice(1, 0, 2).copy_(x)`, at the cost of
  /// a pass over all of `out`. While they are on, a leaf that requires them cannot be changed.
  /// A temporary that looks like a view but is a copy, as from `masked_select`, throws Error too.
  /// @{
  // NOLINTBEGIN(modernize-use-nodiscard): the result is there for chaining.
  const Tensor& copy_(const Tensor& source) const&;
  const Tensor& fill_(Scalar value) const&;
  const Tensor& zero_() const& { return fill_(0); }
  /// As `masked_fill` and `masked_scatter`: Python's `x[mask] = value`.
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const&;
  const Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const&;
  const Tensor& operator+=(const Operand& other) const&;
  const Tensor& operator-=(const Operand& other) const&;
  const Tensor& operator*=(const Operand& other) const&;
  const Tensor& operator/=(const Operand& other) const&;

  const Tensor& copy_(const Tensor& source) const&& { return lasting("copy_").copy_(source); }
  const Tensor& fill_(Scalar value) const&& { return lasting("fill_").fill_(value); }
  const Tensor& zero_() const&& { return lasting("zero_").zero_(); }
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const&& {
    return lasting("masked_fill_").masked_fill_(mask, value);
  }
  const Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const&& {
    return lasting("masked_scatter_").masked_scatter_(mask, source);
  }
  const Tensor& operator+=(const Operand& other) const&& { return lasting("+=") += other; }
  const Tensor& operator-=(const Operand& other) const&& { return lasting("-=") -= other; }
  const Tensor& operator*=(const Operand& other) const&& { return lasting("*=") *= other; }
  const Tensor& operator/=(const Operand& other) const&& { return lasting("/=") /= other; }
  // NOLINTEND(modernize-use-nodiscard)
  /// @}

  /// @name Gradients
  /// @{
  [[nodiscard]] bool requires_grad() const;
  /// For floating-point leaves. Turning it off freezes a parameter. Returns the same tensor.
  Tensor set_requires_grad(bool required = true) const;  // NOLINT(modernize-use-nodiscard)
  /// Whether no differentiable op made this tensor.
  [[nodiscard]] bool is_leaf() const;
  /// What `backward` has added up for this leaf; undefined before the first time. For a sparse
  /// embedding it is a copy, so change it with `set_grad`.
  [[nodiscard]] Tensor grad() const;
  /// An undefined tensor clears the gradient.
  void set_grad(const Tensor& gradient) const;
  /// Adds this one-element tensor's gradient to the `grad()` of every leaf that requires one.
  void backward(const BackwardOptions& options = {}) const;
  /// The same for any shape, starting from `gradient`.
  void backward(const Tensor& gradient, const BackwardOptions& options = {}) const;
  /// @}

 private:
  friend struct detail::TensorAccess;
  [[nodiscard]] Scalar item_scalar() const;
  /// This temporary, unless a write to it would be lost.
  [[nodiscard]] const Tensor& lasting(const char* op) const;
  [[nodiscard]] void* address(DType dtype, bool writable) const;

  detail::TensorImpl* impl_ = nullptr;
};

/// A tensor or a number, as the argument of an op. It refers to the tensor, so do not store it.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(number) {}

  /// Null for a number.
  [[nodiscard]] const Tensor* tensor() const { return tensor_; }
  [[nodiscard]] Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
};

/// Tensors by name, as modules, optimizers and trainers give and take their state.
using StateDict = std::map<std::string, Tensor>;

/// The values in nested brackets, the middle of long axes left out, then the dtype and shape.
[[nodiscard]] std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tensorlite
