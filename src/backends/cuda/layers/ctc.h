#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/fault.h"

namespace tensorlite::detail::cuda::layers {

struct CtcSizes {
  std::int64_t rows;
  std::int64_t steps;
  std::int64_t classes;
  std::int64_t longest;  // The labels' columns.
  std::int64_t blank;
  bool wants_gradient;
  std::int64_t first_row;  // For errors.

  [[nodiscard]] std::int64_t scratch_bytes() const;
};

template <class T>
struct CtcOperands {
  const T* log_probs;
  const std::int64_t* labels;
  const std::int64_t* input_lengths;
  const std::int64_t* label_lengths;
  T* losses;
  T* gradient;
};

/// `Op::ctc`, for float and double.
template <class T>
void run_ctc(const CtcSizes& sizes, const CtcOperands<T>& operands, std::byte* scratch,
             Status* status, cudaStream_t stream);

}  // namespace tensorlite::detail::cuda::layers
