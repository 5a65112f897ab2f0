// Ops that go along one axis of a contiguous tensor: argmax, sorting, cumulative sums and softmax.

#include <cmath>
#include <numeric>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

/// The lines of a tensor along one axis.
struct Lines {
  std::int64_t count;
  std::int64_t length;
  std::int64_t stride;
  int threads;

  Lines(const KernelSpec& spec, std::int64_t axis)
      : count(spec.inputs[0].numel() / spec.inputs[0].shape[axis]),
        length(spec.inputs[0].shape[axis]),
        stride(contiguous_layout(spec.inputs[0].shape, float32).strides[axis]),
        threads(threads_for(count * length, elements_per_thread / 8, spec.threads)) {}

  /// Calls `visit(range)` with each thread's lines.
  template <class Visit>
  void share_out(Visit visit) const {
    parallel(threads, threads, [&](int thread) { visit(share(count, threads, thread)); });
  }

  /// Calls `visit(line, offset of its first element)`.
  template <class Visit>
  void for_each(Visit visit) const {
    share_out([&](Range range) {
      for (std::int64_t line = range.begin; line < range.end; ++line) {
        visit(line, line / stride * stride * length + line % stride);
      }
    });
  }
};

template <class T>
KernelPtr make_position(const KernelSpec& spec) {
  return kernel_from(
      [lines = Lines(spec, spec.attributes[1]), largest = spec.op == Op::argmax](const Call& call) {
        lines.for_each([&](std::int64_t line, std::int64_t offset) {
          const T* const x = call.input<T>(0) + offset;
          std::int64_t best = 0;
          T top = x[0];
          for (std::int64_t index = 1; index < lines.length && !std::isnan(top); ++index) {
            const T value = x[index * lines.stride];
            if (!(largest ? value <= top : value >= top)) {
              best = index;
              top = value;
            }
          }
          call.output_as<std::int64_t>()[line] = best;
        });
      });
}

template <class T>
KernelPtr make_argsort(const KernelSpec& spec) {
  const Lines lines(spec, spec.output.rank() - 1);
  KernelPtr kernel = kernel_from([lines, descending = spec.attributes[0] != 0,
                                  count = spec.attributes[1]](const Call& call) {
    parallel(lines.threads, lines.threads, [&](int thread) {
      auto* const order = reinterpret_cast<std::int64_t*>(call.scratch) + thread * lines.length;
      const Range range = share(lines.count, lines.threads, thread);
      for (std::int64_t line = range.begin; line < range.end; ++line) {
        const T* const x = call.input<T>(0) + line * lines.length;
        const auto is_below = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
        const auto comes_first = [&](std::int64_t a, std::int64_t b) {
          return is_below(x[a], x[b]) ? !descending : is_below(x[b], x[a]) ? descending : a < b;
        };
        std::iota(order, order + lines.length, 0);
        std::nth_element(order, order + count, order + lines.length, comes_first);
        std::sort(order, order + count, comes_first);
        std::copy_n(order, count, call.output_as<std::int64_t>() + line * count);
      }
    });
  });
  kernel->scratch_bytes = lines.threads * lines.length * element_size(int64);
  return kernel;
}

template <class T>
KernelPtr make_cumsum(const KernelSpec& spec) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  return kernel_from([lines = Lines(spec, spec.attributes[0]),
                      backwards = spec.attributes[1] != 0](const Call& call) {
    lines.for_each([&](std::int64_t /*line*/, std::int64_t offset) {
      Total total = 0;
      for (std::int64_t index = 0; index < lines.length; ++index) {
        const std::int64_t at =
            offset + (backwards ? lines.length - 1 - index : index) * lines.stride;
        total += static_cast<Total>(call.input<T>(0)[at]);
        call.output_as<T>()[at] = static_cast<T>(total);
      }
    });
  });
}

void softmax_line(const double* x, double* out, std::int64_t length, bool logarithm) {
  const double top = *std::max_element(x, x + length);
  double total = 0;
  for (std::int64_t index = 0; index < length; ++index) {
    out[index] = std::exp(x[index] - top);
    total += out[index];
  }
  const double log_total = std::log(total);
  for (std::int64_t index = 0; index < length; ++index) {
    out[index] = logarithm ? x[index] - top - log_total : out[index] / total;
  }
}

KernelPtr make_softmax(const KernelSpec& spec) {
  const Lines lines(spec, spec.output.rank() - 1);
  const bool logarithm = spec.op == Op::log_softmax;
  if (spec.output.dtype == float64) {
    return kernel_from([=](const Call& call) {
      lines.for_each([&](std::int64_t /*line*/, std::int64_t offset) {
        softmax_line(call.input<double>(0) + offset, call.output_as<double>() + offset,
                     lines.length, logarithm);
      });
    });
  }
  return kernel_from([=](const Call& call) {
    lines.share_out([&](Range range) {
      const std::int64_t offset = range.begin * lines.length;
      simd::softmax({call.input<float>(0) + offset, lines.length}, call.output_as<float>() + offset,
                    range.size(), lines.length, logarithm);
    });
  });
}

}  // namespace

KernelPtr make_scan(const KernelSpec& spec) {
  if (spec.op == Op::softmax || spec.op == Op::log_softmax) {
    return make_softmax(spec);
  }
  return with_compute_type(spec.inputs[0].dtype, [&]<class T>(T) {
    return spec.op == Op::cumsum    ? make_cumsum<T>(spec)
           : spec.op == Op::argsort ? make_argsort<T>(spec)
                                    : make_position<T>(spec);
  });
}

}  // namespace tensorlite::detail::cpu
