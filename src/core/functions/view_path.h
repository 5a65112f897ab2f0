#pragma once

#include <optional>
#include <vector>

#include "core/dispatch.h"

namespace tensorlite::detail {

/// The views that lead from a tensor that fills some memory to another one within it.
class ViewPath {
 public:
  /// None unless `whole` has no gaps and covers `part`.
  [[nodiscard]] static std::optional<ViewPath> between(const Layout& whole, const Layout& part);

  /// The same part of `whole`, which lies as the first one did.
  [[nodiscard]] Tensor take(Tensor whole) const;
  /// Zeros in the shape of the whole, with `part` in its place. For a part that is not broadcast.
  [[nodiscard]] Tensor place(Tensor part) const;

 private:
  struct Step {
    Op op;
    Attributes attributes;
    Shape from;
  };

  explicit ViewPath(Shape shape) : shape_(std::move(shape)) {}
  void add(Op op, const Attributes& attributes, const Shape& result);
  void slice(std::int64_t axis, std::int64_t start, std::int64_t step, std::int64_t count);
  /// Cuts an axis of `count` positions from the front of the last one, in which the part starts at
  /// `offset` and the axes yet to come span `rest`.
  [[nodiscard]] bool cut(std::int64_t count, std::int64_t stride, std::int64_t rest,
                         std::int64_t& offset);

  std::vector<Step> steps_;
  Shape shape_;  // After those.
};

/// A copy of `values`, whose axes lie in memory in the order of those of `layout`.
[[nodiscard]] Tensor laid_out_as(const Layout& layout, const Tensor& values);

}  // namespace tensorlite::detail
