#pragma once

// What other libraries compute, each on the calling thread.

#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/simd/product.h"
#include "core/ops/windows.h"

namespace tensorlite::detail::cpu {

/// Has no epilogue.
void multiply_with_eigen(const Product<double>& product);

/// A float32 `conv`, `conv_input_back` or `conv_weight_back`, without its epilogue.
struct ConvolutionShape {
  Op op;
  Window window;
  std::int64_t images;
  std::int64_t inputs;  // Channels of one group.
  std::int64_t outputs;
  bool has_bias;
};

/// A convolution prepared by another library. Threads may share it; a run allocates.
class LibraryConvolution {
 public:
  virtual ~LibraryConvolution() = default;
  [[nodiscard]] virtual std::int64_t scratch_bytes() const = 0;
  /// The operands are the op's.
  virtual void run(const float* first, const float* second, const float* bias, float* output,
                   std::byte* scratch) const = 0;
};

/// Null unless this build has oneDNN, and it is the faster for this shape.
[[nodiscard]] std::unique_ptr<LibraryConvolution> onednn_convolution(const ConvolutionShape& shape);

[[nodiscard]] std::vector<std::string> library_names();

}  // namespace tensorlite::detail::cpu
