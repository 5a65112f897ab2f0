// Random tensors. An element is a function of the key and of its index in the whole tensor.

#include "backends/cpu/kernels/random.h"

#include <cmath>
#include <numbers>

#include "backends/cpu/kernels/walk.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/thread_pool.h"
#include "core/random_bits.h"

namespace tensorlite::detail::cpu {
namespace {

template <class T>
using Fill = void (*)(std::uint64_t key, std::int64_t first, T* out, std::int64_t count);

void fill_uniform_doubles(std::uint64_t key, std::int64_t first, double* out, std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    out[index] = uniform_double(key, first + index);
  }
}

/// Box and Muller's transform, which makes elements 2i and 2i + 1 together.
template <class T>
void fill_normal(std::uint64_t key, std::int64_t first, T* out, std::int64_t count) {
  for (std::int64_t even = first - first % 2; even < first + count; even += 2) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform_double(key, even)));
    const double angle = 2 * std::numbers::pi * uniform_double(key, even + 1);
    const std::array pair{radius * std::cos(angle), radius * std::sin(angle)};
    for (std::int64_t at = std::max(even, first); at < std::min(even + 2, first + count); ++at) {
      out[at - first] = static_cast<T>(pair[at - even]);
    }
  }
}

template <class T>
KernelPtr make_draw(const KernelSpec& spec, Fill<T> uniform) {
  const DrawPlace place = place_draw(spec, spec.output.shape);
  const Fill<T> fill = spec.op == Op::uniform ? uniform : fill_normal<T>;
  const std::int64_t size = spec.output.numel();
  const int threads = threads_for(size, elements_per_thread, spec.threads);
  return kernel_from(
      [=, start = place.start, walk = Walk(spec.output.shape, place.strides)](const Call& call) {
        const std::uint64_t key = *call.input<std::uint64_t>(0);
        parallel(threads, threads, [&](int thread) {
          const Range range = share(size, threads, thread, cache_line);
          const auto fill_run = [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
            const std::int64_t first = start.at(call.first_row) + offset;
            T* const out = call.output_as<T>() + range.begin + done;
            if (walk.stride() == 1) {
              fill(key, first, out, length);
            }
            for (std::int64_t at = 0; walk.stride() != 1 && at < length; ++at) {
              fill(key, first + at * walk.stride(), out + at, 1);
            }
          };
          walk.for_runs(range.begin, range.size(), fill_run);
        });
      });
}

}  // namespace

DrawPlace place_draw(const KernelSpec& spec, Shape shape) {
  if (spec.output_axis != no_axis) {
    shape[spec.output_axis] = spec.whole_size;
  }
  const std::int64_t cut = spec.attributes[RandomAttributes::axis];
  if (cut >= 0) {
    shape[cut] = spec.attributes[RandomAttributes::whole_size];
  }
  const Shape strides = contiguous_layout(shape, float32).strides;
  return {strides,
          {cut >= 0 ? spec.attributes[RandomAttributes::first] * strides[cut] : 0,
           spec.output_axis != no_axis ? strides[spec.output_axis] * spec.size_per_row : 0}};
}

void fill_uniform(std::uint64_t key, std::int64_t first, float* out, std::int64_t count) {
  for (const std::int64_t end = first + count; first < end;) {
    const std::int64_t run = std::min(end - first, draw_period - first % draw_period);
    simd::uniform(derive_key(key, first / draw_period), static_cast<std::uint32_t>(first), out,
                  run);
    first += run;
    out += run;
  }
}

KernelPtr make_random(const KernelSpec& spec) {
  return spec.output.dtype == float64 ? make_draw<double>(spec, fill_uniform_doubles)
                                      : make_draw<float>(spec, fill_uniform);
}

}  // namespace tensorlite::detail::cpu
