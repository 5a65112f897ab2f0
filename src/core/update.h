#pragma once

#include <tensorlite/core/dtype.h>
#include <tensorlite/core/shape.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/exact_sum.h"
#include "core/row_tree.h"
#include "core/update_rule.h"

namespace tensorlite::detail {

struct TensorImpl;

/// How a tensor may be shared out among threads, workers and servers: in pieces of whole rows. One
/// with one axis, or with very long rows, has an element for a row. The norm of a gradient is the
/// exact sum of its pieces' squares, and so the same wherever they are.
struct Pieces {
  static constexpr std::int64_t longest_row_bytes = 1 << 20;

  explicit Pieces(std::int64_t row_width) : width(row_width), rows((1023 + width) / width) {}
  Pieces(const Shape& shape, DType dtype)
      : Pieces(shape.size() > 1 && shape.numel() > 0 &&
                       shape.numel() / shape[0] * element_size(dtype) <= longest_row_bytes
                   ? shape.numel() / shape[0]
                   : 1) {}

  std::int64_t width;
  std::int64_t rows;  // In a piece. For a gradient that comes as rows, each row is one.
};

/// A parameter, or some whole pieces of one, with its gradient.
struct UpdateItem {
  UpdateRule rule;
  DType dtype = float32;
  std::int64_t size = 0;
  std::int64_t piece = 0;  // In elements.
  bool is_in_norm = true;
  std::byte* gradient = nullptr;
  std::span<const Part> parts{};  // Instead. They may be overwritten.
  /// For a gradient that comes as rows of `width`, of which those of this item begin at
  /// `first_row`.
  std::optional<std::span<const std::int64_t>> rows{};
  std::int64_t width = 0;
  std::int64_t first_row = 0;
  std::byte* weights = nullptr;
  std::byte* first = nullptr;  // These three are null where they are not kept.
  std::byte* second = nullptr;
  std::byte* average = nullptr;
};

struct Update {
  std::vector<UpdateItem> items;
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
  int threads = 1;
};

/// What gradients are multiplied by, given the sum of their squares.
[[nodiscard]] inline double clip_scale(std::optional<double> clip_norm, double squares) {
  return clip_norm ? std::min(*clip_norm / (std::sqrt(squares) + 1e-6), 1.0) : 1;
}

/// Where a gradient is among a program's results, or -1.
struct GradientResults {
  int values = -1;
  int rows = -1;
};

/// An UpdateItem for GPUs, which find their own copies of the tensors.
struct DeviceUpdateItem {
  UpdateRule rule;
  const TensorImpl* weights = nullptr;
  const TensorImpl* first = nullptr;
  const TensorImpl* second = nullptr;
  const TensorImpl* average = nullptr;
  GradientResults results;  // At the end of a program. Otherwise it is these two:
  const TensorImpl* values = nullptr;
  const TensorImpl* rows = nullptr;
};

struct DeviceUpdate {
  std::vector<DeviceUpdateItem> items;
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
};

/// Applies updates on the host, and keeps the working memory for that.
class Updater {
 public:
  virtual ~Updater() = default;
  /// Adds up the gradients' parts, and returns the sum of the squares.
  [[nodiscard]] virtual ExactSum measure(const Update& update) = 0;
  /// After `measure` of the same items, which may have got their rules and state since.
  virtual void apply(const Update& update, double scale) = 0;
};

}  // namespace tensorlite::detail
