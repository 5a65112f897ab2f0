// The adapter for oneDNN 2.6 and 3.x, which differ only in how a primitive is described.

#include <algorithm>
#include <dnnl.hpp>

#include "backends/cpu/isa.h"
#include "backends/cpu/libraries.h"
#include "core/memory.h"

// Declared here, as a compiler need not have OpenMP's header.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int count);

namespace tensorlite::detail::cpu {
namespace {

/// Keeps oneDNN on the calling thread. The setting is per thread, and is put back.
class SingleThreaded {
 public:
  SingleThreaded() { omp_set_num_threads(1); }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

using Description = dnnl::memory::desc;

/// Never destroyed, so that it serves after `main` too.
const dnnl::engine& engine() {
  static const auto* const one = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *one;
}

/// Empty if oneDNN has no implementation. `hint` is the forward primitive of a backward one.
template <class Primitive, class... Hint>
auto describer(const Hint&... hint) {
  return [&](const auto&... arguments) {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(engine(), arguments..., hint..., attributes, true);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                              engine(), hint..., true);
#endif
  };
}

/// Images stay channels-last, as between all layers. Only the weights take oneDNN's own layout.
class OneDnnConvolution final : public LibraryConvolution {
 public:
  explicit OneDnnConvolution(const ConvolutionShape& shape) : op_(shape.op) {
    using Tag = dnnl::memory::format_tag;
    using Dims = dnnl::memory::dims;
    constexpr auto f32 = dnnl::memory::data_type::f32;
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    const Slide& down = shape.window.down;
    const Slide& across = shape.window.across;
    const std::int64_t groups = shape.window.groups;
    x_ = {{shape.images, groups * shape.inputs, down.size, across.size}, f32, Tag::nhwc};
    y_ = {{shape.images, groups * shape.outputs, down.outputs(), across.outputs()}, f32, Tag::nhwc};
    Dims sizes{shape.outputs, shape.inputs, down.taps, across.taps};
    if (groups > 1) {
      sizes.insert(sizes.begin(), groups);
    }
    weight_ = {sizes, f32, groups > 1 ? Tag::gohwi : Tag::ohwi};
    if (shape.has_bias) {
      bias_ = {{groups * shape.outputs}, f32, Tag::a};
    }
    const Description any(sizes, f32, Tag::any);
    const Dims strides{down.stride, across.stride};
    const Dims gaps{down.dilation - 1, across.dilation - 1};
    const Dims padding{down.padding, across.padding};

    const auto forward =
        describer<dnnl::convolution_forward>()(dnnl::prop_kind::forward_training, direct, x_, any,
                                               bias_, y_, strides, gaps, padding, padding);
    if (!forward || op_ == Op::conv) {
      prepare(forward);
    } else if (op_ == Op::conv_input_back) {
      prepare(describer<dnnl::convolution_backward_data>(forward)(direct, x_, any, y_, strides,
                                                                  gaps, padding, padding));
    } else {
      prepare(describer<dnnl::convolution_backward_weights>(forward)(direct, x_, any, y_, strides,
                                                                     gaps, padding, padding));
    }
  }

  [[nodiscard]] bool is_ready() const { return static_cast<bool>(primitive_); }

  [[nodiscard]] std::int64_t scratch_bytes() const override {
    return blocked_bytes() + static_cast<std::int64_t>(scratchpad_.get_size());
  }

  void run(const float* first, const float* second, const float* bias, float* output,
           std::byte* scratch) const override {
    const SingleThreaded one_thread;
    const auto at = [](const Description& description, const void* memory) {
      return dnnl::memory(description, engine(), const_cast<void*>(memory));
    };
    dnnl::stream stream(engine());
    dnnl::memory blocked = at(blocked_, scratch);
    dnnl::memory weight = at(weight_, op_ == Op::conv_weight_back ? output : second);
    std::unordered_map<int, dnnl::memory> arguments{
        {DNNL_ARG_SCRATCHPAD, at(scratchpad_, scratch + blocked_bytes())},
        {op_ == Op::conv_weight_back ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, blocked}};
    if (op_ == Op::conv) {
      arguments.insert({{DNNL_ARG_SRC, at(x_, first)}, {DNNL_ARG_DST, at(y_, output)}});
    } else if (op_ == Op::conv_input_back) {
      arguments.insert({{DNNL_ARG_DIFF_DST, at(y_, first)}, {DNNL_ARG_DIFF_SRC, at(x_, output)}});
    } else {
      arguments.insert({{DNNL_ARG_DIFF_DST, at(y_, first)}, {DNNL_ARG_SRC, at(x_, second)}});
    }
    if (bias != nullptr) {
      arguments[DNNL_ARG_BIAS] = at(bias_, bias);
    }
    if (op_ != Op::conv_weight_back) {
      reorder_.execute(stream, weight, blocked);
    }
    primitive_.execute(stream, arguments);
    if (op_ == Op::conv_weight_back) {
      reorder_.execute(stream, blocked, weight);
    }
    stream.wait();
  }

 private:
  [[nodiscard]] std::int64_t blocked_bytes() const {
    return round_up(static_cast<std::int64_t>(blocked_.get_size()), cache_line);
  }

  /// Takes only oneDNN's direct kernels; its others are what ours are, or are slow.
  void prepare(const dnnl::primitive_desc& description) {
    const std::string_view name = description ? description.impl_info_str() : "ref";
    if (name.starts_with("ref") || name.starts_with("gemm") || name.starts_with("x64:gemm")) {
      return;
    }
    const bool gives_weight = op_ == Op::conv_weight_back;
    blocked_ = gives_weight ? description.diff_weights_desc(0) : description.weights_desc(0);
    scratchpad_ = description.scratchpad_desc();
    reorder_ = dnnl::reorder(dnnl::reorder::primitive_desc(
        engine(), gives_weight ? blocked_ : weight_, engine(), gives_weight ? weight_ : blocked_));
    primitive_ = dnnl::primitive(description);
  }

  Op op_;
  Description x_;
  Description y_;
  Description weight_;
  Description blocked_;
  Description bias_;
  Description scratchpad_;
  dnnl::reorder reorder_;
  dnnl::primitive primitive_;
};

}  // namespace

std::unique_ptr<LibraryConvolution> onednn_convolution(const ConvolutionShape& shape) {
  // It is ahead where a group has so few channels that copying the windows costs as much as
  // multiplying them. With more, our products are level with it, and ahead once zeros come in.
  const std::int64_t products = shape.images * shape.window.output_pixels() * shape.window.taps() *
                                shape.window.groups * shape.inputs * shape.outputs;
  const bool is_narrow = shape.outputs < 48 || shape.inputs < 16;
  if (isa() < Isa::avx2 || !is_narrow || products < (1 << 20)) {
    return nullptr;
  }
  const SingleThreaded one_thread;
  auto convolution = std::make_unique<OneDnnConvolution>(shape);
  return convolution->is_ready() ? std::move(convolution) : nullptr;
}

std::vector<std::string> library_names() {
  const dnnl_version_t* const version = dnnl_version();
  return {"Highway", "Eigen", text("oneDNN {}.{}", version->major, version->minor)};
}

}  // namespace tensorlite::detail::cpu
