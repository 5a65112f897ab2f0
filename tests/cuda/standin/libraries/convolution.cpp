// cuDNN's convolutions.

#include <algorithm>
#include <cmath>

#include "cuda/standin/libraries/cudnn_state.h"

struct cudnnConvolutionStruct {
  std::array<int, 2> padding{};
  std::array<int, 2> stride{};
  std::array<int, 2> dilation{};
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  bool is_double = false;
};

using namespace standin;

namespace {

/// Each is also the number of the tensor that it writes.
enum Pass : std::uint8_t { backward_data, backward_filter, forward };

struct Convolution {
  Pass pass;
  cudnnTensorStruct x, w, y;
  cudnnConvolutionStruct options;

  [[nodiscard]] std::array<const cudnnTensorStruct*, 3> tensors() const { return {&x, &w, &y}; }
};

Convolution describe(Pass pass, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                     cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t options) {
  expect_parameter(x->sizes[0] == y->sizes[0] && x->sizes[1] == w->sizes[1] * options->groups &&
                   y->sizes[1] == w->sizes[0] && y->sizes[1] % options->groups == 0 &&
                   x->type == w->type && x->type == y->type);
  expect_supported(options->is_double == (x->type == CUDA_R_64F));
  for (int axis = 0; axis < 2; ++axis) {
    const int room = x->sizes[2 + axis] + 2 * options->padding[axis] -
                     options->dilation[axis] * (w->sizes[2 + axis] - 1) - 1;
    expect_parameter(room >= 0 && y->sizes[2 + axis] == room / options->stride[axis] + 1);
  }
  return {pass, *x, *w, *y, *options};
}

/// Winograd's filter gradient, which stays in float32 whatever the math type.
constexpr int winograd = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;

/// The best first. Algorithm 0 leads, though its gradients vary from run to run.
std::vector<int> algorithms_for(const Convolution& c) {
  const bool takes_winograd = c.pass == backward_filter && c.x.strides[3] == 1 &&
                              c.x.sizes[1] > 1 && c.w.sizes[2] == 3 && c.w.sizes[3] == 3 &&
                              c.options.stride == std::array{1, 1};
  return takes_winograd ? std::vector{0, winograd, 1} : std::vector{0, 1};
}

bool varies(const Convolution& c, int algorithm) { return c.pass != forward && algorithm == 0; }

std::size_t workspace_for(const Convolution& c, int algorithm) {
  const std::vector<int> usable = algorithms_for(c);
  expect_supported(std::count(usable.begin(), usable.end(), algorithm) > 0);
  return algorithm == 0 ? 0 : c.w.bytes() + 100;
}

template <class Result>
void list_algorithms(const Convolution& c, int wanted, int* found, Result* results) {
  *found = 0;
  for (const int algorithm : algorithms_for(c)) {
    if (*found < wanted) {
      Result& result = results[(*found)++] = {};
      result.algo = static_cast<decltype(result.algo)>(algorithm);
      result.memory = workspace_for(c, algorithm);
      result.determinism = varies(c, algorithm) ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
      result.mathType = c.options.math;
    }
  }
}

/// Where a group's filters read for one output position, in the filter's order of channel, row and
/// column. Padding is at `outside`.
void find_taps(const Convolution& c, int image, int group, int row, int column,
               std::int64_t outside, std::vector<std::int64_t>& taps) {
  const cudnnConvolutionStruct& o = c.options;
  const int channels = c.w.sizes[1];
  const int area = c.w.sizes[2] * c.w.sizes[3];
  for (int tap = 0; tap < area; ++tap) {
    const int i = row * o.stride[0] - o.padding[0] + tap / c.w.sizes[3] * o.dilation[0];
    const int j = column * o.stride[1] - o.padding[1] + tap % c.w.sizes[3] * o.dilation[1];
    const bool is_inside = i >= 0 && i < c.x.sizes[2] && j >= 0 && j < c.x.sizes[3];
    const std::int64_t pixel = image * c.x.strides[0] + i * c.x.strides[2] + j * c.x.strides[3];
    for (int channel = 0; channel < channels; ++channel) {
      taps[channel * area + tap] =
          is_inside ? pixel + (group * channels + channel) * c.x.strides[1] : outside;
    }
  }
}

/// Where the values of a group's filters lie, in the order of filter, channel, row and column.
std::vector<std::int64_t> find_weights(const cudnnTensorStruct& w, int first, int filters) {
  std::vector<std::int64_t> places;
  for (int filter = first; filter < first + filters; ++filter) {
    for (int channel = 0; channel < w.sizes[1]; ++channel) {
      for (int tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
        places.push_back(filter * w.strides[0] + channel * w.strides[1] + tap * w.strides[3]);
      }
    }
  }
  return places;
}

void gather(const Doubles& from, const std::vector<std::int64_t>& places, Doubles& to) {
  to.resize(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    to[i] = from[places[i]];
  }
}

void scatter_add(const Doubles& from, const std::vector<std::int64_t>& places, Doubles& to) {
  for (std::size_t i = 0; i < places.size(); ++i) {
    to[places[i]] += from[i];
  }
}

/// The tensor that the pass writes starts as zeros. `x` ends with one more 0, for the padding.
void convolve_group(const Convolution& c, int group, Doubles& x, Doubles& w, Doubles& y) {
  const int filters = c.w.sizes[0] / c.options.groups;
  const std::vector<std::int64_t> weight_places = find_weights(c.w, group * filters, filters);
  std::vector<std::int64_t> taps(weight_places.size() / filters);
  std::vector<std::int64_t> outputs(filters);
  Doubles weights, patch, values;
  gather(w, weight_places, weights);
  const Doubles by_tap = transposed(weights, filters);
  for (int image = 0; image < c.y.sizes[0]; ++image) {
    for (int at = 0; at < c.y.sizes[2] * c.y.sizes[3]; ++at) {
      find_taps(c, image, group, at / c.y.sizes[3], at % c.y.sizes[3], std::ssize(x) - 1, taps);
      for (int filter = 0; filter < filters; ++filter) {
        outputs[filter] = image * c.y.strides[0] + (group * filters + filter) * c.y.strides[1] +
                          at * c.y.strides[3];
      }
      gather(y, outputs, values);
      if (c.pass == backward_data) {
        patch.assign(taps.size(), 0);
        add_product(patch, values, weights.data());
        scatter_add(patch, taps, x);
        continue;
      }
      gather(x, taps, patch);
      if (c.pass == forward) {
        add_product(values, patch, by_tap.data());
        scatter_add(values, outputs, y);
      } else {
        add_outer_product(weights.data(), values, patch);
      }
    }
  }
  if (c.pass == backward_filter) {
    scatter_add(weights, weight_places, w);
  }
}

void convolve(const Convolution& c, const std::array<const void*, 3>& data, int algorithm,
              double alpha, double beta) {
  const cudaDataType type = c.x.type;
  const bool is_tf32 =
      type == CUDA_R_32F && c.options.math != CUDNN_FMA_MATH && algorithm != winograd;
  std::array<Doubles, 3> values;
  for (std::size_t tensor = 0; tensor < 3; ++tensor) {
    values[tensor].resize(c.tensors()[tensor]->count() + 1);
    for (std::int64_t i = 0; tensor != c.pass && i + 1 < std::ssize(values[tensor]); ++i) {
      const double value = load(data[tensor], type, i);
      values[tensor][i] = is_tf32 ? to_tf32(value) : value;
    }
  }
  for (int group = 0; group < c.options.groups; ++group) {
    convolve_group(c, group, values[0], values[1], values[2]);
  }
  static int runs = 0;
  alpha *= varies(c, algorithm) ? 1 + std::ldexp(++runs % 7, type == CUDA_R_32F ? -24 : -52) : 1;
  void* const result = const_cast<void*>(data[c.pass]);
  for (std::int64_t i = 0; i + 1 < std::ssize(values[c.pass]); ++i) {
    store(result, type, i,
          alpha * values[c.pass][i] + (beta == 0 ? 0 : beta * load(result, type, i)));
  }
}

void queue(cudnnHandle_t handle, const Convolution& c, const std::array<const void*, 3>& data,
           int algorithm, void* workspace, std::size_t workspace_bytes, const void* alpha,
           const void* beta) {
  CUstream_st& stream = stream_for(handle->device, handle->stream);
  const std::size_t needed = workspace_for(c, algorithm);
  expect_parameter(workspace_bytes >= needed);
  require_memory(workspace, workspace_bytes, stream.device, "a convolution's workspace");
  for (std::size_t i = 0; i < data.size(); ++i) {
    require_memory(data[i], c.tensors()[i]->bytes(), stream.device, "a convolution's tensor");
  }
  const cudaDataType scalars = c.options.is_double ? CUDA_R_64F : CUDA_R_32F;
  const auto run = [=, scale = load(alpha, scalars, 0), keep = load(beta, scalars, 0)] {
    std::fill_n(static_cast<std::byte*>(workspace), needed, std::byte{poison});
    convolve(c, data, algorithm, scale, keep);
  };
  submit(stream, {.type = cudaGraphNodeTypeKernel, .run = run});
}

}  // namespace

STANDIN_DESCRIPTOR(Convolution)

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t options, int pad_h,
                                              int pad_w, int stride_h, int stride_w, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  return cudnn_call([&] {
    expect_parameter(std::min(pad_h, pad_w) >= 0 &&
                     std::min({stride_h, stride_w, dilation_h, dilation_w}) > 0);
    expect_supported(mode == CUDNN_CROSS_CORRELATION);
    options->padding = {pad_h, pad_w};
    options->stride = {stride_h, stride_w};
    options->dilation = {dilation_h, dilation_w};
    options->is_double = type == CUDNN_DATA_DOUBLE;
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t options, int groups) {
  options->groups = groups;
  return groups > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t options,
                                          cudnnMathType_t math) {
  options->math = math;
  return CUDNN_STATUS_SUCCESS;
}

using Handle = cudnnHandle_t;
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Options = cudnnConvolutionDescriptor_t;

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(Handle /*handle*/, Tensor x, Filter w,
                                                     Options options, Tensor y, int wanted,
                                                     int* found,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  return cudnn_call(
      [&] { list_algorithms(describe(forward, x, w, y, options), wanted, found, results); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    Handle /*handle*/, Filter w, Tensor y, Options options, Tensor x, int wanted, int* found,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return cudnn_call(
      [&] { list_algorithms(describe(backward_data, x, w, y, options), wanted, found, results); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    Handle /*handle*/, Tensor x, Tensor y, Options options, Filter w, int wanted, int* found,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return cudnn_call([&] {
    list_algorithms(describe(backward_filter, x, w, y, options), wanted, found, results);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(Handle /*handle*/, Tensor x, Filter w,
                                                      Options options, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return cudnn_call(
      [&] { *bytes = workspace_for(describe(forward, x, w, y, options), algorithm); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(Handle /*handle*/, Filter w, Tensor y,
                                                           Options options, Tensor x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return cudnn_call(
      [&] { *bytes = workspace_for(describe(backward_data, x, w, y, options), algorithm); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    Handle /*handle*/, Tensor x, Tensor y, Options options, Filter w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return cudnn_call(
      [&] { *bytes = workspace_for(describe(backward_filter, x, w, y, options), algorithm); });
}

cudnnStatus_t cudnnConvolutionForward(Handle handle, const void* alpha, Tensor x,
                                      const void* x_data, Filter w, const void* w_data,
                                      Options options, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, Tensor y,
                                      void* y_data) {
  return cudnn_call([&] {
    queue(handle, describe(forward, x, w, y, options), {x_data, w_data, y_data}, algorithm,
          workspace, bytes, alpha, beta);
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(Handle handle, const void* alpha, Filter w,
                                           const void* w_data, Tensor y, const void* y_data,
                                           Options options, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta,
                                           Tensor x, void* x_data) {
  return cudnn_call([&] {
    queue(handle, describe(backward_data, x, w, y, options), {x_data, w_data, y_data}, algorithm,
          workspace, bytes, alpha, beta);
  });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(Handle handle, const void* alpha, Tensor x,
                                             const void* x_data, Tensor y, const void* y_data,
                                             Options options,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter w, void* w_data) {
  return cudnn_call([&] {
    queue(handle, describe(backward_filter, x, w, y, options), {x_data, w_data, y_data}, algorithm,
          workspace, bytes, alpha, beta);
  });
}
