// Max and average pooling and their transposes. The inner loops go along the channels.

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/simd/max_pool.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

/// The part of a window that is in the image, along one axis.
Range covered(const Slide& slide, std::int64_t output) {
  const std::int64_t first = slide.position(output, 0);
  return {std::max<std::int64_t>(first, 0), std::min(first + slide.taps, slide.size)};
}

template <class T>
class Pooling final : public Kernel {
 public:
  explicit Pooling(const KernelSpec& spec)
      : op_(spec.op),
        window_(Window::from(spec.attributes)),
        images_(spec.output.shape[0]),
        channels_(spec.output.shape[3]),
        has_values_(spec.inputs.size() == 2),
        threads_(threads_for(images_ * window_.input_pixels() * channels_, elements_per_thread,
                             spec.threads)) {}

  void run(const Call& call) const override {
    parallel(threads_, threads_, [&](int thread) {
      const Range images = share(images_, threads_, thread);
      for (std::int64_t image = images.begin; image < images.end; ++image) {
        run_image(call, image);
      }
    });
  }

 private:
  void run_image(const Call& call, std::int64_t image) const {
    const std::int64_t x_size = window_.input_pixels() * channels_;
    const std::int64_t y_size = window_.output_pixels() * channels_;
    const std::int64_t x_at = image * x_size;
    const std::int64_t y_at = image * y_size;
    const bool is_back = op_ == Op::max_pool_back || op_ == Op::avg_pool_back;
    const T* const in = call.input<T>(0);
    T* const out = call.output_as<T>() + (is_back ? x_at : y_at);
    if (op_ == Op::max_pool) {
      simd::max_pool(window_, channels_, in + x_at, has_values_ ? call.input<T>(1) + x_at : nullptr,
                     out);
      return;
    }
    std::fill_n(out, is_back ? x_size : y_size, T{0});
    if (op_ == Op::max_pool_back) {
      simd::max_pool_back(window_, channels_, in + x_at, call.input<T>(1) + y_at, out);
    } else {
      average(in + (is_back ? y_at : x_at), out, is_back);
    }
  }

  void average(const T* in, T* out, bool is_back) const {
    const std::int64_t channels = channels_;
    const std::int64_t width = window_.across.outputs();
    for (std::int64_t output = 0, end = window_.output_pixels(); output < end; ++output) {
      const Range down = covered(window_.down, output / width);
      const Range across = covered(window_.across, output % width);
      const T scale =
          1 / static_cast<T>(window_.counts_padding ? window_.taps() : down.size() * across.size());
      for (std::int64_t y = down.begin; y < down.end; ++y) {
        for (std::int64_t x = across.begin; x < across.end; ++x) {
          const std::int64_t input = y * window_.across.size + x;
          const T* __restrict const from = in + (is_back ? output : input) * channels;
          T* __restrict const to = out + (is_back ? input : output) * channels;
          for (std::int64_t c = 0; c < channels; ++c) {
            to[c] += scale * from[c];
          }
        }
      }
    }
  }

  Op op_;
  Window window_;
  std::int64_t images_;
  std::int64_t channels_;
  bool has_values_;
  int threads_;
};

}  // namespace

KernelPtr make_pooling(const KernelSpec& spec) { return make_real<Pooling>(spec); }

}  // namespace tensorlite::detail::cpu
