#pragma once

#include <memory>

#include "backends/cuda/kernels/kernel.h"

namespace tensorlite::detail::cuda {

/// In elements. One of `row` and `column` is 1, and the other spans a whole line or more. The
/// stride of an axis of size 1 is ignored.
struct MatrixStrides {
  std::int64_t row = 0;
  std::int64_t column = 1;
  std::int64_t batch = 0;

  [[nodiscard]] MatrixStrides transposed() const { return {column, row, batch}; }
  /// Whether a product can read a matrix of that size with these strides.
  [[nodiscard]] bool suit(std::int64_t rows, std::int64_t columns) const;
};

/// c [m, n] = a [m, k] b [k, n], for each of `batches`. Any size may be 0.
struct GemmSpec {
  Gpu* gpu = nullptr;
  DType dtype = float32;  // Of c and the bias. Or float64, or bfloat16 if the operands are.
  Precision precision = Precision::float32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batches = 1;
  MatrixStrides a{};
  MatrixStrides b{};
  MatrixStrides c{};                   // Its `column` is 1.
  bool accumulates = false;            // The product is added to what c holds.
  bool has_bias = false;               // Then a contiguous [n] is added to each row,
  bool relu = false;                   // and then this applies.
  bool has_bfloat16_operands = false;  // Otherwise a and b have the dtype of c.
};

/// A product on cuBLAS, or null if that has none for these bfloat16 operands. Its inputs are a, b
/// and the bias if it has one, at any addresses that are aligned to an element.
[[nodiscard]] KernelPtr make_gemm(const GemmSpec& given);

}  // namespace tensorlite::detail::cuda
