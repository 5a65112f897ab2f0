#include "backends/cuda/layers/layers.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/layers/ctc.h"
#include "backends/cuda/layers/families.h"
#include "core/ops/sequence_errors.h"

namespace tensorlite::detail::cuda {
namespace layers {
namespace {

template <class T>
KernelPtr make_pooling(const KernelSpec& spec) {
  using Kernels = WindowKernels<T>;
  const Window window = Window::from(spec.attributes);
  const Images images = images_of(spec.op, window, spec.output.shape[0], spec.output.shape[3]);
  if (spec.op == Op::max_pool) {
    return kernel_from([images, values = spec.inputs.size() - 1](const Call& call) {
      Kernels::max_pool(images, input<T>(call, 0), input<T>(call, values), output<T>(call),
                        call.stream);
    });
  }
  if (spec.op == Op::max_pool_back) {
    // Searching a small window again costs less than a kernel that notes the places.
    const bool notes_places = window.taps() > 4 || window.down.stride < window.down.taps ||
                              window.across.stride < window.across.taps;
    const auto run = [images, notes_places](const Call& call) {
      Kernels::max_pool_back(images, input<T>(call, 0), input<T>(call, 1),
                             notes_places ? reinterpret_cast<int*>(call.scratch) : nullptr,
                             output<T>(call), call.stream);
    };
    return kernel_from(run, notes_places ? spec.inputs[1].numel() * sizeof(int) : 0);
  }
  const auto run = spec.op == Op::avg_pool ? Kernels::avg_pool : Kernels::avg_pool_back;
  return kernel_from([images, run](const Call& call) {
    run(images, input<T>(call, 0), output<T>(call), call.stream);
  });
}

template <class T>
KernelPtr make_ctc(const KernelSpec& spec) {
  const Shape& shape = spec.inputs[0].shape;
  const CtcSizes sizes{.rows = shape[0],
                       .steps = shape[1],
                       .classes = shape[2],
                       .longest = spec.inputs[1].shape[1],
                       .blank = spec.attributes[0],
                       .wants_gradient = spec.attributes[1] != 0,
                       .first_row = spec.first_row};
  const auto run = [sizes](const Call& call) {
    run_ctc<T>(sizes,
               {input<T>(call, 0), input<std::int64_t>(call, 1), input<std::int64_t>(call, 2),
                input<std::int64_t>(call, 3), output<T>(call), later<T>(call, 0)},
               call.scratch, call.status, call.stream);
  };
  return kernel_from(run, sizes.scratch_bytes());
}

KernelPtr make_length_check(const KernelSpec& spec) {
  const auto check = LengthCheck::from(spec.attributes);
  const Attributes& values = spec.attributes;
  const Fault fault{FaultKind::checked_length, spec.op, {0, values[0], values[1], values[2]}};
  return kernel_from([check, fault, rows = spec.output.numel()](const Call& call) {
    check_lengths({input<std::int64_t>(call, 0), rows, std::max<std::int64_t>(check.shortest, 1),
                   check.longest, fault, output<std::int64_t>(call)},
                  call.status, call.stream);
  });
}

}  // namespace

Images images_of(Op op, const Window& window, std::int64_t rows, std::int64_t channels) {
  const auto padded = [](const Slide& slide) { return slide.size + 2 * slide.padding; };
  if (std::max({padded(window.down), padded(window.across), window.input_pixels(), channels}) >
          std::numeric_limits<int>::max() ||
      window.taps() > std::numeric_limits<int>::max()) {
    fail("{}: an image of {} by {} with its padding is too large for a GPU. Cut it into tiles.",
         name_of(op), padded(window.down), padded(window.across));
  }
  const auto narrow = [](const Slide& s) {
    const auto number = [](std::int64_t value) { return static_cast<int>(value); };
    return Axis{number(s.size),    number(s.taps),     number(s.stride),
                number(s.padding), number(s.dilation), number(s.outputs())};
  };
  return {rows, narrow(window.down), narrow(window.across), static_cast<int>(channels),
          window.counts_padding};
}

}  // namespace layers

KernelPtr make_layer_kernel(const KernelSpec& spec) {
  const bool is_double = spec.output.dtype == float64;
  switch (spec.op) {
    case Op::max_pool:
    case Op::max_pool_back:
    case Op::avg_pool:
    case Op::avg_pool_back:
      return is_double ? layers::make_pooling<double>(spec) : layers::make_pooling<float>(spec);
    case Op::recurrence:
    case Op::recurrence_back:
      return layers::make_recurrence(spec);
    case Op::ctc:
      return is_double ? layers::make_ctc<double>(spec) : layers::make_ctc<float>(spec);
    case Op::check_lengths:
      return layers::make_length_check(spec);
    default:
      fail("{} has no CUDA kernel.", name_of(spec.op));
  }
}

void fail_layer(const Fault& fault) {
  const auto [a, b, c, d] = fault.values;
  switch (fault.kind) {
    case FaultKind::ctc_input_length:
      fail_ctc_input_length(a, b, c);
    case FaultKind::ctc_label_length:
      fail_ctc_label_length(a, b, c);
    case FaultKind::ctc_label:
      fail_ctc_label(a, b, c, d);
    case FaultKind::ctc_label_too_long:
      fail_ctc_label_too_long(a, b, c, d);
    case FaultKind::recurrent_length:
      fail_recurrent_length(a, b, c, d != 0);
    default:
      fail_checked_length(LengthCheck::from({b, c, d}), a);
  }
}

}  // namespace tensorlite::detail::cuda
