#pragma once

// What a convolution and its transposes share. All three are products whose rows and terms come
// from lists, so they read the images and the weight where they lie.

#include <utility>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/simd/indexed.h"
#include "core/ops/windows.h"

namespace tensorlite::detail::cpu {

/// The strides of a weight of [out, height, width, in] as [out, taps, in], if it has such.
[[nodiscard]] std::optional<Shape> by_taps(const Layout& weight);

[[nodiscard]] KernelPtr make_pointwise(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_weight_gradient(const KernelSpec& spec);
/// A kernel that runs `dense`, or gives the same bits sooner if its first operand has many zeros.
[[nodiscard]] KernelPtr skipping_zeros(const KernelSpec& spec, KernelPtr dense);

/// A sum takes so many channels through all the taps, and then the next ones.
inline constexpr std::int64_t slice_channels = 64;

/// A weight's strides. The channels are those that are read, and the columns those of the result.
struct WeightStrides {
  WeightStrides(const Layout& weight, std::int64_t groups, bool is_back);

  std::int64_t group_stride = 0;
  std::int64_t tap_stride = 0;
  std::int64_t channel_stride = 0;
  std::int64_t column_stride = 0;
};

/// A thread's scratch memory, in parts that each begin on a cache line.
struct ScratchParts {
  /// Returns where the part begins.
  std::int64_t reserve(std::int64_t size) {
    return std::exchange(bytes, bytes + round_up(size, cache_line));
  }

  std::int64_t bytes = 0;
};

struct Progression {
  std::int64_t first = 0;
  std::int64_t step = 1;

  [[nodiscard]] std::int64_t operator[](std::int64_t index) const { return first + index * step; }
};

/// Positions along one axis of the result that use the same taps.
struct Stretch {
  std::int64_t positions = 0;
  Progression to;
  Progression from;  // What the first tap reads for each.
  std::int64_t taps = 0;
  Progression tap;
  std::int64_t from_per_tap = 0;
};

/// Of a convolution's output, or with `is_back` of its input.
[[nodiscard]] std::vector<Stretch> stretches_of(const Slide& s, bool is_back);

/// The channels of a convolution. With one to a group there is no product to speak of, so the
/// groups become the columns of a single columnwise one.
struct Channels {
  Channels(std::int64_t all_groups, std::int64_t group_terms, std::int64_t group_columns)
      : is_columnwise(group_terms == 1 && group_columns == 1 && all_groups > 1),
        groups(is_columnwise ? 1 : all_groups),
        read(group_terms),
        columns(is_columnwise ? all_groups : group_columns),
        all_read(all_groups * group_terms),
        all_columns(all_groups * group_columns) {}

  bool is_columnwise;
  std::int64_t groups;
  std::int64_t read;     // Of a group, in the images that are read as a.
  std::int64_t columns;  // Of a group, in the result.
  std::int64_t all_read;
  std::int64_t all_columns;
};

/// The positions j below `count` at which `first + j * step` is within `size`. `step` is not 0.
struct Inside {
  Inside(std::int64_t first, std::int64_t step, std::int64_t count, std::int64_t size) {
    if (step < 0) {
      first = size - 1 - first;
      step = -step;
    }
    begin = std::min(first < 0 ? ceil_div(-first, step) : 0, count);
    end = std::clamp(first < size ? ceil_div(size - first, step) : 0, begin, count);
  }

  [[nodiscard]] bool contains(std::int64_t position) const {
    return position >= begin && position < end;
  }

  std::int64_t begin;
  std::int64_t end;
};

template <class T>
void copy_elements(Matrix<const T> from, Matrix<T> to, std::int64_t rows, std::int64_t columns) {
  if constexpr (std::is_same_v<T, float>) {
    simd::copy_matrix(from, to, rows, columns);
  } else {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        *to.at(row, column) = *from.at(row, column);
      }
    }
  }
}

/// A block of b, in the layout that `multiply` reads.
template <class T>
class Panels {
 public:
  /// It takes no more than `elements(columns, terms)`.
  Panels(T* memory, std::int64_t columns, std::int64_t terms, bool is_columnwise)
      : memory_(memory),
        columns_(columns),
        terms_(terms),
        width_(std::is_same_v<T, float> && !is_columnwise
                   ? simd::panel_columns(columns)
                   : round_up(columns, blocking::line_floats)) {}

  [[nodiscard]] static std::int64_t elements(std::int64_t columns, std::int64_t terms) {
    return round_up(columns, blocking::widest_panel) * terms;
  }
  [[nodiscard]] std::int64_t width() const { return width_; }
  [[nodiscard]] const T* row(std::int64_t term) const { return memory_ + term * width_; }

  /// Makes the rows of `from` the terms `first`, `first + step` and so on.
  void fill(Matrix<const T> from, std::int64_t rows, std::int64_t first, std::int64_t step) const {
    for (std::int64_t column = 0; column < columns_; column += width_) {
      const Matrix<T> to{memory_ + column * terms_ + first * width_, step * width_};
      if constexpr (std::is_same_v<T, float>) {
        simd::copy_padded(from.from(0, column), to, rows, std::min(width_, columns_ - column));
      } else {
        copy_elements(from, to, rows, columns_);
      }
    }
  }

 private:
  T* memory_;
  std::int64_t columns_;
  std::int64_t terms_;
  std::int64_t width_;
};

inline void multiply(const IndexedProduct<float>& product) { simd::multiply_indexed(product); }
void multiply(const IndexedProduct<double>& product);

}  // namespace tensorlite::detail::cpu
