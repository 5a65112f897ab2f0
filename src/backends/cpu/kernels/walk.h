#pragma once

#include <algorithm>
#include <cstdint>

#include "core/layout.h"

namespace tensorlite::detail::cpu {

/// Visits a strided operand's elements in row-major order, as few long runs as possible.
class Walk {
 public:
  Walk() = default;
  Walk(const Shape& shape, const Shape& strides) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) {
        continue;
      }
      if (!sizes_.empty() && strides_.back() == strides[axis] * shape[axis]) {
        sizes_.back() *= shape[axis];
        strides_.back() = strides[axis];
      } else {
        sizes_.push_back(shape[axis]);
        strides_.push_back(strides[axis]);
      }
    }
    if (sizes_.empty()) {
      sizes_.push_back(1);
      strides_.push_back(1);
    }
  }

  [[nodiscard]] const Shape& sizes() const { return sizes_; }
  [[nodiscard]] const Shape& strides() const { return strides_; }
  /// Within a run.
  [[nodiscard]] std::int64_t stride() const { return strides_.back(); }
  [[nodiscard]] bool is_contiguous() const { return sizes_.size() == 1 && stride() == 1; }
  /// Whether it only ever visits the first element.
  [[nodiscard]] bool is_one_element() const {
    return sizes_.size() == 1 && (sizes_[0] == 1 || stride() == 0);
  }

  /// The offset of element `index`.
  [[nodiscard]] std::int64_t offset(std::int64_t index) const {
    std::int64_t result = 0;
    for (std::size_t axis = sizes_.size() - 1; axis > 0; --axis) {
      result += index % sizes_[axis] * strides_[axis];
      index /= sizes_[axis];
    }
    return result + index * strides_[0];
  }

  /// Calls `visit(done, offset, length)` for each run of the `count` elements from `first` on.
  template <class Visit>
  void for_runs(std::int64_t first, std::int64_t count, Visit visit) const {
    const std::size_t rank = sizes_.size();
    if (rank == 1) {
      visit(0, first * stride(), count);
      return;
    }
    const std::int64_t length = sizes_[rank - 1];
    const std::int64_t rows = sizes_[rank - 2];
    const std::int64_t row_stride = strides_[rank - 2];
    std::int64_t column = first % length;
    std::int64_t row = first / length % rows;
    std::int64_t start = offset(first - column);
    for (std::int64_t done = 0; done < count; column = 0) {
      const std::int64_t run = std::min(length - column, count - done);
      visit(done, start + column * stride(), run);
      done += run;
      start += row_stride;
      if (++row == rows) {
        row = 0;
        start = offset(first + done);
      }
    }
  }

 private:
  Shape sizes_;
  Shape strides_;
};

}  // namespace tensorlite::detail::cpu
