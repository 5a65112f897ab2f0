// cuDNN's handle, and its descriptors of tensors, which are all packed.

#include "cuda/standin/libraries/cudnn_state.h"

using namespace standin;

namespace {

cudnnTensorStruct packed(cudnnDataType_t type, cudnnTensorFormat_t format, int n, int c, int h,
                         int w) {
  expect_parameter(n > 0 && c > 0 && h > 0 && w > 0);
  const std::int64_t image = std::int64_t{c} * h * w;
  expect_supported(
      (type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE || type == CUDNN_DATA_BFLOAT16) &&
      format != CUDNN_TENSOR_NCHW_VECT_C && n * image < std::int64_t{1} << 31);
  expect_supported(type != CUDNN_DATA_DOUBLE || format == CUDNN_TENSOR_NCHW);
  using Strides = std::array<std::int64_t, 4>;
  return {type == CUDNN_DATA_FLOAT    ? CUDA_R_32F
          : type == CUDNN_DATA_DOUBLE ? CUDA_R_64F
                                      : CUDA_R_16BF,
          {n, c, h, w},
          format == CUDNN_TENSOR_NHWC ? Strides{image, 1, w * c, c} : Strides{image, h * w, w, 1}};
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    default:
      return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call([&] {
    refuse_unsafe_call();
    *handle = new cudnnContext{.device = current_device()};
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

STANDIN_DESCRIPTOR(Tensor)
STANDIN_DESCRIPTOR(Filter)

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return cudnn_call([&] { *tensor = packed(type, format, n, c, h, w); });
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnn_call([&] { *filter = {packed(type, format, k, c, h, w)}; });
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  return cudnn_call([&] {
    expect_supported(rank == 3);
    *tensor = packed(type, CUDNN_TENSOR_NCHW, sizes[0], sizes[1], sizes[2], 1);
    expect_supported(std::equal(strides, strides + rank, tensor->strides.begin()));
  });
}
