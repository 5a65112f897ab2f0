// One pass of an LSTM or GRU as a product and a kernel for each step.
// It reads the lengths on the GPU, so one graph serves for all of them.

#include <array>

#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/layers/families.h"
#include "core/memory.h"
#include "core/ops/sequences.h"

namespace tensorlite::detail::cuda::layers {
namespace {

/// The check of the lengths, less their address.
Lengths recurrent_lengths(const KernelSpec& spec, std::int64_t steps, bool is_lstm) {
  const Fault fault{
      FaultKind::recurrent_length, spec.op, {spec.first_row, 0, steps, is_lstm ? 1 : 0}};
  return {nullptr, spec.inputs[0].shape[0], 1, steps, fault, nullptr};
}

/// The same weights serve at every step, so they are never converted.
Precision recurrent_precision(const KernelSpec& spec) {
  return spec.precision == Precision::float32 ? Precision::float32 : Precision::tf32;
}

template <class T>
class RecurrenceKernel final : public Kernel {
 public:
  explicit RecurrenceKernel(const KernelSpec& spec)
      : settings_(RecurrenceAttributes::from(spec.attributes)),
        is_back_(spec.op == Op::recurrence_back),
        rows_(spec.inputs[0].shape[0]),
        steps_(spec.inputs[0].shape[1] - (is_back_ ? 1 : 0)),
        width_(spec.inputs[1].shape[1]),
        all_gates_(settings_.gates() * width_),
        entry_(settings_.slots() * width_),
        sums_stride_(steps_ * 4 * width_),
        own_bytes_(round_up(rows_ * 4 * width_ * sizeof(T), device_alignment)),
        lengths_(recurrent_lengths(spec, steps_, settings_.cell == Cell::lstm)) {
    GemmSpec product{
        .gpu = spec.gpu, .dtype = dtype_of<T>, .precision = recurrent_precision(spec), .m = rows_};
    if (is_back_) {
      product.n = width_, product.k = all_gates_;
      product.a = {sums_stride_, 1}, product.b = {width_, 1}, product.c = {width_, 1};
      product.accumulates = true;
    } else {
      product.n = all_gates_, product.k = width_;
      product.a = {(steps_ + 1) * entry_, 1}, product.b = {1, width_}, product.c = {all_gates_, 1};
    }
    product_ = make_gemm(product);
    scratch_bytes = own_bytes_ + product_->scratch_bytes;
  }

  void launch(const Call& call) const override { is_back_ ? backward(call) : forward(call); }

 private:
  [[nodiscard]] TimeStep step(const Call& call, std::int64_t number) const {
    const bool is_lstm = settings_.cell == Cell::lstm;
    const std::int64_t time = settings_.reverse ? steps_ - 1 - number : number;
    const std::int64_t early = time * entry_;
    return {.is_lstm = is_lstm,
            .rows = rows_,
            .steps = steps_,
            .width = width_,
            .entry = entry_,
            .lengths = input<std::int64_t>(call, is_back_ ? 2 : 5),
            .time = time,
            .before = settings_.reverse ? early + entry_ : early,
            .after = settings_.reverse ? early : early + entry_,
            .gates = early + (is_lstm ? 2 : 1) * width_};
  }

  void multiply_by_weight(const Call& call, T* from, T* to) const {
    const std::array operands{reinterpret_cast<std::byte*>(from), call.inputs[1]};
    product_->launch({operands.data(), reinterpret_cast<std::byte*>(to), call.scratch + own_bytes_,
                      call.stream, call.status});
  }

  void forward(const Call& call) const {
    Lengths lengths = lengths_;
    lengths.given = input<std::int64_t>(call, 5);
    check_lengths(lengths, call.status, call.stream);
    T* const trace = later<T>(call, 2);
    T* const from_hidden = reinterpret_cast<T*>(call.scratch);
    CellKernels<T>::start(step(call, 0), input<T>(call, 3), input<T>(call, 4), trace, call.stream);
    for (std::int64_t number = 0; number < steps_; ++number) {
      const TimeStep at = step(call, number);
      multiply_by_weight(call, trace + at.before, from_hidden);
      CellKernels<T>::forward(
          at, input<T>(call, 0), from_hidden, input<T>(call, 2), trace,
          {output<T>(call), later<T>(call, 0), later<T>(call, 1), number == steps_ - 1},
          call.stream);
    }
  }

  void backward(const Call& call) const {
    for (std::int64_t number = steps_ - 1; number >= 0; --number) {
      const TimeStep at = step(call, number);
      const StepGradients<T> gradients{.of_output = input<T>(call, 3),
                                       .of_hidden = input<T>(call, 4),
                                       .of_cell = input<T>(call, 5),
                                       .is_first = number == steps_ - 1,
                                       .hidden = later<T>(call, 0),
                                       .cell = later<T>(call, 1),
                                       .sums = output<T>(call) + at.time * 4 * width_,
                                       .sums_stride = sums_stride_};
      CellKernels<T>::backward(at, input<T>(call, 0), gradients, call.stream);
      multiply_by_weight(call, gradients.sums + 4 * width_ - all_gates_, gradients.hidden);
    }
  }

  RecurrenceAttributes settings_;
  bool is_back_;
  std::int64_t rows_;
  std::int64_t steps_;
  std::int64_t width_;
  std::int64_t all_gates_;
  std::int64_t entry_;
  std::int64_t sums_stride_;
  std::int64_t own_bytes_;  // The product's scratch follows.
  Lengths lengths_;
  KernelPtr product_;
};

}  // namespace

KernelPtr make_recurrence(const KernelSpec& spec) {
  return with_real(spec, [&]<class T>(T /*type*/) -> KernelPtr {
    return std::make_unique<RecurrenceKernel<T>>(spec);
  });
}

}  // namespace tensorlite::detail::cuda::layers
