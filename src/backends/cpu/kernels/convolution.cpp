// Convolution and its transposes as matrix products. The windows of a run of output pixels are
// laid out as rows ("patches") that fit the second-level cache, and multiplied there. With the
// channels last, those are copies of long runs, and the product skips the zeros that ReLU and max
// pooling leave. Narrow ones go to oneDNN if it is there. Threads take whole images.

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/taps.h"
#include "backends/cpu/libraries.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

constexpr std::int64_t patch_bytes = 160 << 10;

template <class T>
void copy_run(const T* from, std::int64_t count, T* to) {
  if (count > 8) {
    std::copy_n(from, count, to);
    return;
  }
  for (std::int64_t index = 0; index < 8 && index < count; ++index) {  // Unrolled; no call.
    to[index] = from[index];
  }
}

template <class T>
class Convolution final : public Kernel {
 public:
  explicit Convolution(const KernelSpec& spec)
      : op_(spec.op),
        window_(Window::from(spec.attributes)),
        images_(spec.inputs[0].shape[0]),
        has_bias_(spec.inputs.size() == 3),
        relu_(spec.epilogue == Epilogue::relu) {
    const Shape& weight = op_ == Op::conv_weight_back ? spec.output.shape : spec.inputs[1].shape;
    outputs_ = weight[0] / window_.groups;
    inputs_ = weight[3];
    terms_ = window_.taps() * inputs_;
    const std::int64_t pixels = images_ * window_.output_pixels();
    threads_ = threads_for(pixels * weight.numel(), products_per_thread,
                           static_cast<int>(std::clamp<std::int64_t>(images_, 1, spec.threads)));
    chunk_ = std::clamp<std::int64_t>(patch_bytes / sizeof(T) / terms_ / 6 * 6, 126, 1020);
    chunk_ = std::clamp<std::int64_t>(pixels, 1, chunk_);
    multiply_ = op_ == Op::conv              ? Multiplier<T>(chunk_, outputs_, terms_)
                : op_ == Op::conv_input_back ? Multiplier<T>(chunk_, terms_, outputs_)
                                             : Multiplier<T>(outputs_, terms_, chunk_);
    patches_size_ = round_up(std::max(chunk_, all_outputs()) * terms_, cache_line);
    for (int thread = 0; std::is_same_v<T, float> && thread < threads_; ++thread) {
      const ConvolutionShape shape{op_,     window_,  share(images_, threads_, thread).size(),
                                   inputs_, outputs_, has_bias_};
      library_.push_back(onednn_convolution(shape));
      if (library_.back()) {
        patches_size_ =
            std::max(patches_size_, round_up(library_.back()->scratch_bytes(), 4 * cache_line) / 4);
      }
    }
    const std::int64_t own_sum = op_ == Op::conv_weight_back ? weight.numel() : 0;
    thread_size_ = patches_size_ + multiply_.scratch() + round_up(own_sum, cache_line);
    scratch_bytes = threads_ * thread_size_ * sizeof(T);
    if (op_ == Op::conv_weight_back) {
      add_threads_ = make_sum_of_parts(spec.output, threads_, thread_size_ * sizeof(T), threads_);
    }
  }

  void run(const Call& call) const override {
    T* const scratch = reinterpret_cast<T*>(call.scratch);
    T* const sums = scratch + patches_size_ + multiply_.scratch();
    parallel(threads_, threads_, [&](int thread) {
      const Range images = share(images_, threads_, thread);
      T* const output = (add_threads_ ? sums + thread * thread_size_ : call.output_as<T>());
      if constexpr (std::is_same_v<T, float>) {
        if (library_[thread]) {
          run_library(*library_[thread], call, images, output, scratch + thread * thread_size_);
          return;
        }
      }
      if (op_ == Op::conv_weight_back) {
        std::fill_n(output, all_outputs() * terms_, T{0});
      } else if (op_ == Op::conv_input_back) {
        const std::int64_t image_size = window_.input_pixels() * all_inputs();
        std::fill_n(output + images.begin * image_size, images.size() * image_size, T{0});
      }
      const Range pixels{images.begin * window_.output_pixels(),
                         images.end * window_.output_pixels()};
      if (inputs_ == 1 && outputs_ == 1 && window_.groups > 1) {
        run_depthwise(call, pixels, output, scratch + thread * thread_size_);
        return;
      }
      for (std::int64_t first = pixels.begin; first < pixels.end; first += chunk_) {
        for (std::int64_t group = 0; group < window_.groups; ++group) {
          run_chunk(call, {first, std::min(first + chunk_, pixels.end)}, group, output,
                    scratch + thread * thread_size_);
        }
      }
    });
    if (add_threads_) {
      auto* const first = reinterpret_cast<std::byte*>(sums);
      add_threads_->run({&first, call.output, nullptr, nullptr, {}});
    }
  }

 private:
  [[nodiscard]] std::int64_t all_inputs() const { return inputs_ * window_.groups; }
  [[nodiscard]] std::int64_t all_outputs() const { return outputs_ * window_.groups; }

  /// Calls `visit(patch elements, offset in the images or -1 for padding, count)`.
  template <class Visit>
  void for_patch_runs(Range pixels, std::int64_t group, T* patches, Visit visit) const {
    WindowCursor cursor(window_, pixels.begin);
    const std::int64_t channels = all_inputs();
    for (std::int64_t pixel = 0; pixel < pixels.size(); ++pixel, cursor.advance()) {
      cursor.for_runs([&](std::int64_t tap, std::int64_t taps, std::int64_t source) {
        T* const patch = patches + pixel * terms_ + tap * inputs_;
        if (source < 0 || channels == inputs_) {
          visit(patch, source * channels, taps * inputs_);
          return;
        }
        for (std::int64_t index = 0; index < taps; ++index) {
          visit(patch + index * inputs_, (source + index) * channels + group * inputs_, inputs_);
        }
      });
    }
  }

  void gather(const T* images, Range pixels, std::int64_t group, T* patches) const {
    for_patch_runs(pixels, group, patches, [images](T* patch, std::int64_t at, std::int64_t count) {
      if (at < 0) {
        std::fill_n(patch, count, T{0});
      } else {
        copy_run(images + at, count, patch);
      }
    });
  }

  void scatter(T* images, Range pixels, std::int64_t group, T* patches) const {
    for_patch_runs(pixels, group, patches,
                   [images](const T* __restrict patch, std::int64_t at, std::int64_t count) {
                     for (std::int64_t index = 0; at >= 0 && index < count; ++index) {
                       images[at + index] += patch[index];
                     }
                   });
  }

  void run_chunk(const Call& call, Range pixels, std::int64_t group, T* output, T* patches) const {
    T* const scratch = patches + patches_size_;
    const std::int64_t at = pixels.begin * all_outputs() + group * outputs_;
    const std::int64_t weight_at = group * outputs_ * terms_;
    const std::int64_t count = pixels.size();
    if (op_ == Op::conv) {
      gather(call.input<T>(0), pixels, group, patches);
      multiply_({count,
                 outputs_,
                 terms_,
                 {patches, terms_},
                 {call.input<T>(1) + weight_at, 1, terms_},
                 {output + at, all_outputs()},
                 {has_bias_ ? call.input<T>(2) + group * outputs_ : nullptr},
                 {},
                 relu_},
                scratch);
    } else if (op_ == Op::conv_input_back) {
      multiply_({count,
                 terms_,
                 outputs_,
                 {call.input<T>(0) + at, all_outputs()},
                 {call.input<T>(1) + weight_at, terms_},
                 {patches, terms_},
                 {},
                 {}},
                scratch);
      scatter(output, pixels, group, patches);
    } else {
      gather(call.input<T>(1), pixels, group, patches);
      multiply_({outputs_,
                 terms_,
                 count,
                 {call.input<T>(0) + at, 1, all_outputs()},
                 {patches, terms_},
                 {output + weight_at, terms_},
                 {},
                 {},
                 false,
                 true,
                 true},
                scratch);
    }
  }

  void run_library(const LibraryConvolution& library, const Call& call, Range images, float* output,
                   float* scratch) const {
    const std::int64_t x_at = images.begin * window_.input_pixels() * all_inputs();
    const std::int64_t y_size = window_.output_pixels() * all_outputs();
    const std::int64_t y_at = images.begin * y_size;
    const bool is_forward = op_ == Op::conv;
    output += is_forward ? y_at : op_ == Op::conv_input_back ? x_at : 0;
    library.run(call.input<float>(0) + (is_forward ? x_at : y_at),
                call.input<float>(1) + (op_ == Op::conv_weight_back ? x_at : 0),
                has_bias_ ? call.input<float>(2) : nullptr, output,
                reinterpret_cast<std::byte*>(scratch));
    if (relu_) {  // Not oneDNN's, which would turn NaN into 0.
      loop_for<float>(Op::relu, float32)(output, nullptr, nullptr, output, images.size() * y_size);
    }
  }

  /// One channel to a group leaves no product to speak of, so this goes along the channels.
  void run_depthwise(const Call& call, Range pixels, T* output, T* by_tap) const {
    const std::int64_t channels = window_.groups;
    const bool gives_weight = op_ == Op::conv_weight_back;
    for (std::int64_t index = 0; index < channels * terms_; ++index) {
      by_tap[index % terms_ * channels + index / terms_] =
          gives_weight ? 0 : call.input<T>(1)[index];
    }
    const auto add_product = [channels](T* __restrict to, const T* a, const T* b) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        to[channel] += a[channel] * b[channel];
      }
    };
    WindowCursor cursor(window_, pixels.begin);
    for (std::int64_t at = pixels.begin * channels; at < pixels.end * channels; at += channels) {
      for (std::int64_t channel = 0; op_ == Op::conv && channel < channels; ++channel) {
        output[at + channel] = has_bias_ ? call.input<T>(2)[channel] : 0;
      }
      cursor.for_taps([&](std::int64_t tap, std::int64_t pixel) {
        T* const weight = by_tap + tap * channels;
        if (op_ == Op::conv) {
          add_product(output + at, call.input<T>(0) + pixel * channels, weight);
        } else if (gives_weight) {
          add_product(weight, call.input<T>(0) + at, call.input<T>(1) + pixel * channels);
        } else {
          add_product(output + pixel * channels, call.input<T>(0) + at, weight);
        }
      });
      for (std::int64_t index = at; relu_ && index < at + channels; ++index) {
        output[index] = output[index] < 0 ? 0 : output[index];
      }
      cursor.advance();
    }
    for (std::int64_t index = 0; gives_weight && index < channels * terms_; ++index) {
      output[index] = by_tap[index % terms_ * channels + index / terms_];
    }
  }

  Op op_;
  Window window_;
  std::int64_t images_;
  bool has_bias_;
  bool relu_;
  std::int64_t outputs_ = 0;  // Channels of one group.
  std::int64_t inputs_ = 0;
  std::int64_t terms_ = 0;
  std::int64_t chunk_ = 0;
  int threads_ = 1;
  Multiplier<T> multiply_;
  std::int64_t patches_size_ = 0;
  std::int64_t thread_size_ = 0;
  KernelPtr add_threads_;
  SmallVector<std::unique_ptr<LibraryConvolution>, 2>
      library_;  // By thread; null where ours is used.
};

}  // namespace

KernelPtr make_convolution(const KernelSpec& spec) { return make_real<Convolution>(spec); }

}  // namespace tensorlite::detail::cpu
