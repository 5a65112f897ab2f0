#pragma once

// Loops over a matrix, or over one run of elements, and the operands that they take.

#include <array>
#include <cstdint>

namespace tensorlite::detail::cpu {

/// How many times an operand holds a number that stands for a whole row. It is also the number of
/// sums that a row's reduction keeps, whatever the width of a vector.
inline constexpr std::int64_t spread_size = 16;

template <class T>
struct Rows {
  const T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t step = 1;  // 0: a row is one number, held `spread_size` times.
};

/// An elementwise op. Its result is contiguous, and may be where an operand of that layout is.
template <class T>
struct Loop {
  void (*over_rows)(const Rows<T>* operands, T* out, std::int64_t rows,
                    std::int64_t width) = nullptr;

  void operator()(const T* a, const T* b, const T* c, T* out, std::int64_t count) const {
    const std::array<Rows<T>, 3> operands{{{a}, {b}, {c}}};
    over_rows(operands.data(), out, 1, count);
  }
};

}  // namespace tensorlite::detail::cpu
