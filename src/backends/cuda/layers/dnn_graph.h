#pragma once

// cuDNN's graph interface: ops on tensors of four axes, which it fuses if it has an engine for
// them.

#include <memory>
#include <span>
#include <vector>

#include "backends/cuda/layers/dnn.h"
#include "core/layout.h"

namespace tensorlite::detail::cuda::layers {

class DnnGraph {
 public:
  using Value = int;

  /// An operand or a result in memory. Their addresses are given to `launch` in this order.
  Value stored(const Shape& shape, const Shape& strides, cudnnDataType_t type);
  Value number(float value);
  /// One that need never be in memory. Without strides it is contiguous.
  Value passing(const Shape& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT,
                const Shape& strides = {});

  // Each of these computes `result`, and returns it.
  Value multiply(Value a, Value b, Value result);
  Value pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands, Value result,
                  std::int64_t axis = -1);
  Value reduce(cudnnReduceTensorOp_t op, Value x, Value result);
  /// The same elements, with the last two axes swapped.
  Value transpose(Value x, Value result);

  /// False unless there is an engine whose results repeat, and that needs at most `most_bytes`.
  [[nodiscard]] bool plan(cudnnHandle_t handle, std::int64_t most_bytes);
  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }
  void launch(std::span<std::byte* const> addresses, std::byte* workspace,
              cudaStream_t stream) const;

 private:
  class Descriptor;

  Value add_tensor(const Shape& shape, const Shape& strides, cudnnDataType_t type, bool is_virtual,
                   bool is_by_value);
  cudnnBackendDescriptor_t keep(Descriptor descriptor);
  [[nodiscard]] bool try_engine(cudnnBackendDescriptor_t configuration, std::int64_t most_bytes);

  std::vector<Owned<cudnnBackendDescriptor_t>> kept_;
  std::vector<cudnnBackendDescriptor_t> tensors_;  // By Value, which is also their id.
  std::vector<cudnnDataType_t> types_;
  std::vector<cudnnBackendDescriptor_t> ops_;
  std::vector<std::int64_t> stored_;
  std::vector<std::pair<std::int64_t, float>> numbers_;
  cudnnHandle_t handle_ = nullptr;
  cudnnBackendDescriptor_t plan_ = nullptr;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace tensorlite::detail::cuda::layers
