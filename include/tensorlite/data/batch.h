#pragma once

#include <tensorlite/core/tensor.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tensorlite {

namespace detail {
struct BatchOrigin;
}

/// The tensors of one step. Axis 0 of the first is its rows, which strategies share out and by
/// which accumulated batches are weighted. The others may have any shape, as a graph's edges do.
class Batch {
 public:
  Batch() = default;
  Batch(std::initializer_list<Tensor> tensors) : tensors_(tensors) {}
  Batch(const std::vector<Tensor>& tensors) : tensors_(tensors.begin(), tensors.end()) {}

  /// The number of tensors.
  [[nodiscard]] std::size_t size() const { return tensors_.size(); }
  [[nodiscard]] std::int64_t rows() const {
    return tensors_.empty() ? 0 : tensors_[0].dim() == 0 ? 1 : tensors_[0].size(0);
  }
  const Tensor& operator[](std::size_t index) const {
    if (index >= size()) {
      throw Error("Batch: there is no tensor " + std::to_string(index) + " in a batch of " +
                  std::to_string(size()) + ". Pass every tensor that the loss reads.");
    }
    return tensors_[index];
  }
  [[nodiscard]] const Tensor* begin() const { return tensors_.begin(); }
  [[nodiscard]] const Tensor* end() const { return tensors_.end(); }
  void push_back(Tensor tensor) { tensors_.push_back(std::move(tensor)); }

 private:
  friend struct detail::BatchOrigin;
  detail::SmallVector<Tensor, 8> tensors_;
  std::shared_ptr<const detail::BatchOrigin> origin_;  // Null unless a Dataset made it.
};

}  // namespace tensorlite
