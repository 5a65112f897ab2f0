// Convolution and its transposes, on cuDNN's deterministic algorithms. Two kinds are instead a
// product of the windows laid out as rows: the weight's gradient without tensor cores, for which
// cuDNN's only deterministic channels-last algorithm is eight times slower than its others, and
// first layers, whose few channels leave its tiles empty. Nothing is timed, so the choice repeats.

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/kernels/sequence.h"
#include "backends/cuda/layers/dnn.h"
#include "backends/cuda/layers/families.h"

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
    const cudnnDataType_t type = is_double_ ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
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
                     CUDNN_CROSS_CORRELATION, type);
    TENSORLITE_CUDNN(cudnnSetConvolutionGroupCount, window_.get(), shapes.window.groups);
    // Nothing rounds float64, and the default is the mode that all its algorithms take.
    TENSORLITE_CUDNN(cudnnSetConvolutionMathType, window_.get(),
                     is_double_ ? CUDNN_DEFAULT_MATH : math_for(spec.precision));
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

/// Where cuDNN reads an operand. Its fast kernels want aligned memory. Its bfloat16 convolution
/// would round the sums too, so we round the operands, which TF32 then multiplies exactly.
Place prepare(const KernelSpec& spec, int index, Sequence& sequence) {
  const Layout& given = spec.inputs[index];
  const bool rounds = spec.precision == Precision::bfloat16 && given.dtype == float32;
  Place place{index};
  Layout layout = given;
  const auto convert = [&](DType dtype) {
    const Layout next = contiguous_layout(given.shape, dtype);
    const Place room = sequence.reserve(next.bytes());
    sequence.add(make_copy(*spec.gpu, layout, next), {place}, room);
    layout = next;
    place = room;
  };
  if (rounds) {
    convert(bfloat16);
  }
  if (rounds || given.offset_bytes() % 16 != 0) {
    convert(given.dtype);
  }
  return place;
}

/// Adds the bias and applies the activation in place.
void finish(const KernelSpec& spec, Sequence& sequence) {
  const Layout& y = spec.output;
  KernelSpec pass{.gpu = spec.gpu, .attributes = {}, .inputs = {y}, .output = y, .chain = {}};
  Places places{Place{}};
  std::vector<RowStep> chain;
  if (spec.inputs.size() == 3) {
    pass.inputs.push_back(spec.inputs[2]);
    places.push_back({2});
    chain.push_back({Op::add, {0, 1}, y.dtype});
  }
  if (spec.activation == Activation::relu) {
    chain.push_back({Op::relu, {chain.empty() ? 0 : ~0}, y.dtype});
  }
  if (!chain.empty()) {
    pass.op = chain.back().op;
    pass.chain = chain;
    sequence.add(make_chain(pass), places);
  }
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
  const Places operands{prepare(spec, 0, *sequence), prepare(spec, 1, *sequence)};
  sequence->add(spec.output.dtype == float64 ? with_channels_first(spec)
                                             : std::make_unique<CudnnConvolution>(spec),
                operands);
  finish(spec, *sequence);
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
  const bool is_forward = spec.op == Op::conv;
  const std::int64_t rows = shapes.images.rows;
  const std::int64_t outputs = shapes.weight.shape[0];
  const std::int64_t terms = shapes.weight.numel() / outputs;
  const std::int64_t at_once = std::min(most_scratch / patch_bytes(shapes), rows);
  auto sequence = std::make_unique<Sequence>();
  const Place patches = sequence->reserve(at_once * patch_bytes(shapes));
  for (std::int64_t first = 0; first < rows; first += at_once) {
    Images some = shapes.images;
    some.rows = std::min(at_once, rows - first);
    sequence->add(make_patches(spec, some),
                  {Place{is_forward ? 0 : 1, shapes.x.bytes() / rows * first}}, patches);
    const std::int64_t pixels = some.rows * shapes.window.output_pixels();
    const std::int64_t in_y = shapes.y.bytes() / rows * first;
    GemmSpec product{.gpu = spec.gpu, .dtype = spec.output.dtype, .precision = spec.precision};
    if (is_forward) {
      product.m = pixels, product.n = outputs, product.k = terms;
      product.a = {terms, 1}, product.b = {1, terms}, product.c = {outputs, 1};
      product.has_bias = spec.inputs.size() == 3;
      product.relu = spec.activation == Activation::relu;
      Places operands{patches, Place{1}, Place{2}};
      operands.resize(spec.inputs.size());
      sequence->add(make_gemm(product), operands, {Place::output, in_y});
    } else {
      product.m = outputs, product.n = terms, product.k = pixels;
      product.a = {1, outputs}, product.b = {terms, 1}, product.c = {terms, 1};
      product.accumulates = first > 0;
      sequence->add(make_gemm(product), {Place{0, in_y}, patches});
    }
  }
  return sequence;
}

KernelPtr make_channels_last(const KernelSpec& spec) {
  const Shapes shapes(spec);
  const bool has_tensor_cores = spec.precision != Precision::float32 && shapes.x.dtype == float32;
  const bool gains =
      spec.op != Op::conv_input_back &&
      (shapes.x.shape[3] <= few_channels || (spec.op == Op::conv_weight_back && !has_tensor_cores));
  return gains && shapes.window.groups == 1 && patch_bytes(shapes) <= most_scratch
             ? as_product(spec, shapes)
             : on_cudnn(spec);
}

}  // namespace

KernelPtr make_convolution(const KernelSpec& spec) {
  if (spec.op != Op::conv_weight_back) {
    return make_channels_last(spec);
  }
  if (spec.inputs[0].shape[0] == 0) {  // cuDNN takes no empty batch.
    return make_zeros(*spec.gpu, spec.output);
  }
  const Shape strides = channels_last(spec.output).strides;
  KernelSpec wanted = spec;
  wanted.output.strides = {strides[0], strides[3], strides[1], strides[2]};
  wanted.output.offset = 0;
  return make_staged(spec, wanted, make_channels_last);
}

}  // namespace tensorlite::detail::cuda::layers
