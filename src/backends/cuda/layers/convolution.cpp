// Convolution and its transposes, on cuDNN's deterministic algorithms, with two exceptions. For the
// weight's gradient without tensor cores, cuDNN's only deterministic channels-last algorithm is
// eight times slower than its others, so that has a kernel of ours. And the few channels of first
// layers leave its tiles empty, so their windows are laid out for a product. Nothing is timed, so
// the choice repeats.

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cuda/generated/families.h"
#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/kernels/sequence.h"
#include "backends/cuda/layers/dnn.h"
#include "backends/cuda/layers/families.h"
#include "backends/cuda/layers/layers.h"

namespace tensorlite::detail::cuda::layers {
namespace {

constexpr std::int64_t few_channels = 3;
constexpr std::int64_t most_scratch = 256 << 20;

/// The weight's gradient, [out, in, height, width], as it is computed: with its channels last.
Layout channels_last(const Layout& weight) {
  const Shape& s = weight.shape;
  return contiguous_layout({s[0], s[2], s[3], s[1]}, weight.dtype);
}

/// The three tensors of a convolution, whichever of them is the result.
struct Shapes {
  explicit Shapes(const KernelSpec& spec)
      : window(Window::from(spec.attributes)),
        x(spec.op == Op::conv              ? spec.inputs[0]
          : spec.op == Op::conv_input_back ? spec.output
                                           : spec.inputs[1]),
        weight(spec.op == Op::conv_weight_back ? channels_last(spec.output) : spec.inputs[1]),
        y(spec.op == Op::conv ? spec.output : spec.inputs[0]),
        images(images_of(spec.op, window, x.shape[0], x.shape[3])) {}

  Window window;
  const Layout& x;
  Layout weight;
  const Layout& y;
  Images images;
};

class CudnnConvolution final : public Kernel {
 public:
  explicit CudnnConvolution(const KernelSpec& spec)
      : op_(spec.op), is_double_(spec.output.dtype == float64), handle_(cudnn_handle(*spec.gpu)) {
    const Shapes shapes(spec);
    for (const Layout* layout : {&shapes.x, &shapes.weight, &shapes.y}) {
      if (layout->numel() > std::numeric_limits<int>::max()) {
        fail("{}: {} has more than the 2^31 elements that cuDNN takes. Use a smaller batch.",
             name_of(op_), *layout);
      }
    }
    const bool is_narrow = spec.output.dtype == bfloat16;
    const cudnnDataType_t sums = is_double_ ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    const cudnnDataType_t type = is_narrow ? CUDNN_DATA_BFLOAT16 : sums;
    const cudnnTensorFormat_t format = is_double_ ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC;
    const auto describe = [&](auto& descriptor, const Shape& s) {
      TENSORLITE_CUDNN(cudnnSetTensor4dDescriptor, descriptor.get(), format, type, s[0], s[3], s[1],
                       s[2]);
    };
    describe(x_, shapes.x.shape);
    describe(y_, shapes.y.shape);
    const Shape& weight = shapes.weight.shape;
    TENSORLITE_CUDNN(cudnnSetFilter4dDescriptor, weight_.get(), type, format, weight[0], weight[3],
                     weight[1], weight[2]);
    const Axis& down = shapes.images.down;
    const Axis& across = shapes.images.across;
    TENSORLITE_CUDNN(cudnnSetConvolution2dDescriptor, window_.get(), down.padding, across.padding,
                     down.stride, across.stride, down.dilation, across.dilation,
                     CUDNN_CROSS_CORRELATION, sums);
    TENSORLITE_CUDNN(cudnnSetConvolutionGroupCount, window_.get(), shapes.window.groups);
    // Nothing rounds float64, and the default is the mode that all its algorithms take. But it
    // would silently round float32 to TF32.
    TENSORLITE_CUDNN(cudnnSetConvolutionMathType, window_.get(),
                     is_narrow                                         ? CUDNN_TENSOR_OP_MATH
                     : is_double_ || spec.precision == Precision::tf32 ? CUDNN_DEFAULT_MATH
                                                                       : CUDNN_FMA_MATH);
    choose();
  }

  void launch(const Call& call) const override {
    static constexpr std::array<float, 2> floats{0, 1};
    static constexpr std::array<double, 2> doubles{0, 1};
    const auto number = [this](int value) {
      return is_double_ ? static_cast<const void*>(&doubles[value]) : &floats[value];
    };
    TENSORLITE_CUDNN(cudnnSetStream, handle_, call.stream);
    if (op_ == Op::conv) {
      TENSORLITE_CUDNN(cudnnConvolutionForward, handle_, number(1), x_.get(), call.inputs[0],
                       weight_.get(), call.inputs[1], window_.get(),
                       static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), call.scratch,
                       scratch_bytes, number(0), y_.get(), call.output);
    } else if (op_ == Op::conv_input_back) {
      TENSORLITE_CUDNN(cudnnConvolutionBackwardData, handle_, number(1), weight_.get(),
                       call.inputs[1], y_.get(), call.inputs[0], window_.get(),
                       static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_), call.scratch,
                       scratch_bytes, number(0), x_.get(), call.output);
    } else {
      TENSORLITE_CUDNN(cudnnConvolutionBackwardFilter, handle_, number(1), x_.get(), call.inputs[1],
                       y_.get(), call.inputs[0], window_.get(),
                       static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), call.scratch,
                       scratch_bytes, number(0), weight_.get(), call.output);
    }
  }

 private:
  void choose() {
    if (op_ == Op::conv) {
      choose<cudnnConvolutionFwdAlgoPerf_t>(
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionForwardAlgorithm_v7),
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionForwardWorkspaceSize), x_.get(),
          weight_.get(), window_.get(), y_.get());
    } else if (op_ == Op::conv_input_back) {
      choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionBackwardDataAlgorithm_v7),
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionBackwardDataWorkspaceSize), weight_.get(),
          y_.get(), window_.get(), x_.get());
    } else {
      choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionBackwardFilterAlgorithm_v7),
          TENSORLITE_LOADED(cudnn, cudnnGetConvolutionBackwardFilterWorkspaceSize), x_.get(),
          y_.get(), window_.get(), weight_.get());
    }
  }

  /// The heuristic's first that is deterministic and modest in memory. Failing that algorithm 1,
  /// which is deterministic in all three passes.
  template <class Candidate, class Rank, class Measure, class... Descriptors>
  void choose(Rank rank, Measure measure, Descriptors... descriptors) {
    std::array<Candidate, 16> candidates{};
    int count = 0;
    check_cudnn(rank(handle_, descriptors..., candidates.size(), &count, candidates.data()),
                "ranking the algorithms of a convolution");
    std::size_t bytes = 0;
    const auto workspace_for = [&](int algorithm) {
      algorithm_ = algorithm;
      return measure(handle_, descriptors..., static_cast<decltype(Candidate::algo)>(algorithm),
                     &bytes);
    };
    const auto suits = [&](const Candidate& candidate) {
      return candidate.status == CUDNN_STATUS_SUCCESS &&
             candidate.determinism == CUDNN_DETERMINISTIC &&
             workspace_for(candidate.algo) == CUDNN_STATUS_SUCCESS && bytes <= most_scratch;
    };
    const auto end = candidates.begin() + count;
    const auto found = std::find_if(candidates.begin(), end, suits);
    check_cudnn(workspace_for(found != end ? found->algo : 1),
                "finding a deterministic algorithm for a convolution");
    scratch_bytes = static_cast<std::int64_t>(bytes);
  }

  Op op_;
  bool is_double_;
  cudnnHandle_t handle_;
  Owned<cudnnTensorDescriptor_t> x_ = TENSORLITE_DESCRIPTOR(Tensor);
  Owned<cudnnTensorDescriptor_t> y_ = TENSORLITE_DESCRIPTOR(Tensor);
  Owned<cudnnFilterDescriptor_t> weight_ = TENSORLITE_DESCRIPTOR(Filter);
  Owned<cudnnConvolutionDescriptor_t> window_ = TENSORLITE_DESCRIPTOR(Convolution);
  int algorithm_ = 1;
};

/// Where cuDNN reads an operand. Its fast kernels want aligned memory.
Place aligned(const KernelSpec& spec, int index, Sequence& sequence) {
  const Layout& given = spec.inputs[index];
  if (given.offset_bytes() % 16 == 0) {
    return {index};
  }
  const Place room = sequence.reserve(given.bytes());
  sequence.add(make_copy(*spec.gpu, given, contiguous_layout(given.shape, given.dtype)), {{index}},
               room);
  return room;
}

/// cuDNN has float64 convolutions only for operands whose channels come first.
KernelPtr with_channels_first(KernelSpec spec) {
  spec.inputs.resize(2);
  KernelSpec wanted = spec;
  for (Layout* layout : {wanted.inputs.data(), &wanted.inputs[1], &wanted.output}) {
    const Shape s = layout->shape;
    *layout = contiguous_layout(s, float64);
    if (layout != &wanted.output || spec.op != Op::conv_weight_back) {
      layout->strides = {s[1] * s[2] * s[3], s[2], 1, s[1] * s[2]};
    }
  }
  return make_staged(spec, wanted, [](const KernelSpec& staged) -> KernelPtr {
    return std::make_unique<CudnnConvolution>(staged);
  });
}

KernelPtr on_cudnn(const KernelSpec& spec) {
  auto sequence = std::make_unique<Sequence>();
  const Places operands{aligned(spec, 0, *sequence), aligned(spec, 1, *sequence)};
  sequence->add(spec.output.dtype == float64 ? with_channels_first(spec)
                                             : std::make_unique<CudnnConvolution>(spec),
                operands);
  if (spec.inputs.size() == 3) {
    sequence->add(make_elementwise(*spec.gpu, Op::add, {spec.output, spec.inputs[2]}, spec.output),
                  {Place{}, {2}});
  }
  return sequence;
}

KernelPtr make_patches(const KernelSpec& spec, const Images& images) {
  return with_real(spec, [&]<class T>(T /*type*/) {
    return kernel_from([images](const Call& call) {
      WindowKernels<T>::patches(images, input<T>(call, 0), output<T>(call), call.stream);
    });
  });
}

/// The bytes of one image's windows.
std::int64_t patch_bytes(const Shapes& shapes) {
  return shapes.window.output_pixels() * shapes.window.taps() * shapes.x.shape[3] *
         element_size(shapes.x.dtype);
}

/// It takes as many images at a time as `most_scratch` has room for.
KernelPtr as_product(const KernelSpec& spec, const Shapes& shapes) {
  const std::int64_t rows = shapes.images.rows;
  const std::int64_t outputs = shapes.weight.shape[0];
  const std::int64_t terms = shapes.weight.numel() / outputs;
  const std::int64_t at_once = std::min(most_scratch / patch_bytes(shapes), rows);
  auto sequence = std::make_unique<Sequence>();
  const Place patches = sequence->reserve(at_once * patch_bytes(shapes));
  for (std::int64_t first = 0; first < rows; first += at_once) {
    Images some = shapes.images;
    some.rows = std::min(at_once, rows - first);
    sequence->add(make_patches(spec, some), {Place{0, shapes.x.bytes() / rows * first}}, patches);
    const std::int64_t pixels = some.rows * shapes.window.output_pixels();
    const std::int64_t in_y = shapes.y.bytes() / rows * first;
    GemmSpec product{.gpu = spec.gpu, .dtype = spec.output.dtype, .precision = spec.precision};
    product.m = pixels, product.n = outputs, product.k = terms;
    product.a = {terms, 1}, product.b = {1, terms}, product.c = {outputs, 1};
    product.has_bias = spec.inputs.size() == 3;
    product.relu = spec.has_relu;
    Places operands{patches, Place{1}, Place{2}};
    operands.resize(spec.inputs.size());
    sequence->add(make_gemm(product), operands, {Place::output, in_y});
  }
  return sequence;
}

bool has_few_channels(const Shapes& shapes) {
  return shapes.x.shape[3] <= few_channels && shapes.window.groups == 1;
}

KernelPtr make_channels_last(const KernelSpec& spec) {
  const Shapes shapes(spec);
  const bool has_own_kernel = spec.op == Op::conv_weight_back && shapes.x.dtype == float32 &&
                              shapes.window.groups == 1 &&
                              (has_few_channels(shapes) || spec.precision != Precision::tf32);
  return has_own_kernel             ? make_filter_gradient(spec)
         : is_done_as_product(spec) ? as_product(spec, shapes)
                                    : on_cudnn(spec);
}

}  // namespace
}  // namespace tensorlite::detail::cuda::layers

namespace tensorlite::detail::cuda {

bool is_done_as_product(const KernelSpec& spec) {
  const layers::Shapes shapes(spec);
  return spec.op == Op::conv && layers::has_few_channels(shapes) &&
         layers::patch_bytes(shapes) <= layers::most_scratch / 2;  // It may yet be widened.
}

KernelPtr make_convolution(const KernelSpec& spec) {
  if (spec.op == Op::conv_weight_back && spec.inputs[0].shape[0] == 0) {
    return make_zeros(*spec.gpu, spec.output);  // cuDNN takes no empty batch.
  }
  // cuDNN sums bfloat16 in float32, and rounds what it has summed: a weight's gradient too.
  const bool is_narrow = spec.inputs[0].dtype == bfloat16 &&
                         spec.gpu->has_tensor_cores_for_bfloat16() &&
                         !layers::has_few_channels(layers::Shapes(spec));
  KernelSpec wanted = is_narrow ? packed(spec) : packed_and_widened(spec);
  if (spec.op == Op::conv_weight_back) {
    const Shape strides = layers::channels_last(spec.output).strides;
    wanted.output = {spec.output.shape,
                     {strides[0], strides[3], strides[1], strides[2]},
                     0,
                     wanted.inputs[0].dtype};
  }
  return make_staged(spec, wanted, layers::make_channels_last);
}

}  // namespace tensorlite::detail::cuda
