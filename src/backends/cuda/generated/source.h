#pragma once

// Pieces of a generated kernel's text.

#include <span>
#include <string>

#include "core/layout.h"
#include "core/ops/op_list.h"

namespace tensorlite::detail::cuda {

/// The type that stores `dtype`.
[[nodiscard]] std::string_view type_name(DType dtype);

/// The narrowest type for counting up to `most`, with room for a grid's stride beyond it.
[[nodiscard]] std::string_view index_type(std::int64_t most);

/// The elements of a box in row-major order, as they lie in memory. Axes that continue each other
/// are one.
class Walk {
 public:
  Walk(const Shape& sizes, const Shape& strides);

  /// An expression for the offset of element number `index`. The outermost size is not in it.
  [[nodiscard]] std::string offset(std::string_view index) const;
  [[nodiscard]] bool is_contiguous() const;
  /// Whether each run of `length` elements that starts at a multiple of that is contiguous, and as
  /// aligned as the first.
  [[nodiscard]] bool has_runs(std::int64_t length) const;

 private:
  Shape sizes_;  // From the innermost on.
  Shape strides_;
};

/// An expression for an elementwise op, by its formula in `elementwise.def`. Its operands and its
/// result have the type of `arithmetic`, but the result is rounded as `dtype` would store it.
[[nodiscard]] std::string formula(Op op, DType arithmetic, DType dtype,
                                  std::span<const std::string> operands);

/// A statement that reports bad operands of such an op to `status`, or nothing.
[[nodiscard]] std::string formula_check(Op op, DType arithmetic,
                                        std::span<const std::string> operands);

/// `lines` indented by their braces.
[[nodiscard]] std::string indented(const std::string& lines);

}  // namespace tensorlite::detail::cuda
