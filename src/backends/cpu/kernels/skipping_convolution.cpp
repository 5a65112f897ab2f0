// Convolutions that skip zeros, which a ReLU leaves in images, and max pooling in gradients. They
// add up in the order of the dense kernels, so a look at the data chooses only the speed.
//
// Both take a row of the window at a time, whose taps and channels are adjacent in an image.

#include <atomic>

#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/sum_order.h"
#include "backends/cpu/simd/masked.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

constexpr std::int64_t depth = MaskedProduct::most_terms;
static_assert(depth == slice_channels);

/// The width of the nearly equal panels that make up `columns`.
std::int64_t panel_width(std::int64_t columns) {
  const std::int64_t most = simd::masked_columns();
  return std::min(round_up(blocking::even_block(columns, most), blocking::line_floats), most);
}

/// Runs the dense kernel unless enough of the first operand is zero.
class Skipping : public Kernel {
 public:
  void run(const Call& call) const final {
    const Product<float> first{
        .m = pixels_, .k = channels_, .a = {call.input<float>(0), channels_}};
    if (simd::density(first) >= break_even_ || !skip(call)) {
      dense_->run(call);
    }
  }

 protected:
  Skipping(const KernelSpec& spec, KernelPtr dense, double break_even)
      : channels_(spec.inputs[0].shape[3]),
        pixels_(spec.inputs[0].numel() / channels_),
        break_even_(break_even),
        dense_(std::move(dense)) {
    scratch_bytes = dense_->scratch_bytes;
  }

  /// Gives up on an infinity or a NaN, whose product with zero is not zero.
  [[nodiscard]] virtual bool skip(const Call& call) const = 0;

  // Of the first operand.
  [[nodiscard]] std::int64_t channels() const { return channels_; }
  [[nodiscard]] std::int64_t pixels() const { return pixels_; }

 private:
  std::int64_t channels_;
  std::int64_t pixels_;
  double break_even_;
  KernelPtr dense_;
};

/// A convolution or its gradient for the input. Each pixel that is read adds to all the pixels that
/// use it. A sum gets its taps in rising order if the pixels are read forwards in a convolution,
/// and backwards in its gradient.
class Scatter final : public Skipping {
 public:
  Scatter(const KernelSpec& spec, KernelPtr dense, double break_even, int threads)
      : Skipping(spec, std::move(dense), break_even),
        window_(Window::from(spec.attributes)),
        is_back_(spec.op == Op::conv_input_back),
        has_bias_(spec.inputs.size() == 3),
        relu_(spec.activation == Activation::relu),
        from_(spec.inputs[0].shape),
        to_(spec.output.shape),
        weight_(spec.inputs[1], 1, is_back_),
        across_(stretches_of(window_.across, !is_back_)),
        width_(panel_width(window_.across.taps * to_[3])),
        band_lines_(ceil_div(band_pixels, from_[2])),
        threads_(threads) {
    if (is_back_) {
      std::reverse(across_.begin(), across_.end());
    }
    slice_at_ = parts_.reserve(depth * window_.taps() * to_[3] * sizeof(float));
    // A class of pixels may begin inside a vector of the panel, and reads whole vectors.
    panel_at_ = parts_.reserve((depth + 1) * width_ * sizeof(float));
    masks_at_ = parts_.reserve(band_lines_ * from_[2] * sizeof(std::uint64_t));
    scratch_bytes = std::max(scratch_bytes, threads_ * parts_.bytes);
  }

 private:
  static constexpr std::int64_t band_pixels = 256;

  /// Some lines, counted through all the images, of some channels.
  struct Band {
    Range lines;
    const float* images;
    std::int64_t channels;
    float* output;
    const float* slice;  // Of the weight: [channel][tap][column].
    float* panel;
    std::uint64_t* masks;
  };

  [[nodiscard]] bool skip(const Call& call) const override {
    std::atomic<bool> is_finite = true;
    parallel(threads_, threads_, [this, &call, &is_finite](int thread) {
      if (!run_images(call, share(from_[0], threads_, thread),
                      call.scratch + thread * parts_.bytes)) {
        is_finite = false;
      }
    });
    return is_finite;
  }

  [[nodiscard]] bool run_images(const Call& call, Range images, std::byte* scratch) const {
    const std::int64_t pixels = images.size() * to_[1] * to_[2];
    float* const own = call.output_as<float>() + images.begin * to_[1] * to_[2] * to_[3];
    if (has_bias_) {
      simd::copy_matrix({call.input<float>(2), 0}, {own, to_[3]}, pixels, to_[3]);
    } else {
      std::fill_n(own, pixels * to_[3], 0.0F);
    }
    auto* const slice = reinterpret_cast<float*>(scratch + slice_at_);
    const std::int64_t bands = ceil_div(images.size() * from_[1], band_lines_);
    for (std::int64_t first = 0; first < channels(); first += depth) {
      const std::int64_t count = std::min(depth, channels() - first);
      if (!pack(call.input<float>(1) + first * weight_.channel_stride, count, slice)) {
        return false;
      }
      for (std::int64_t index = 0; index < bands; ++index) {
        const std::int64_t line =
            images.begin * from_[1] + (is_back_ ? bands - 1 - index : index) * band_lines_;
        run_band({{line, std::min(line + band_lines_, images.end * from_[1])},
                  call.input<float>(0) + first,
                  count,
                  call.output_as<float>(),
                  slice,
                  reinterpret_cast<float*>(scratch + panel_at_),
                  reinterpret_cast<std::uint64_t*>(scratch + masks_at_)});
      }
    }
    if (relu_ || has_bias_) {  // A bias of minus zero may not have been added to.
      const float least = relu_ ? 0 : -std::numeric_limits<float>::infinity();
      std::transform(own, own + pixels * to_[3], own,
                     [least](float sum) { return std::max(sum, least) + 0.0F; });
    }
    return true;
  }

  /// Returns whether the slice is finite.
  [[nodiscard]] bool pack(const float* weight, std::int64_t count, float* slice) const {
    const std::int64_t taps = window_.taps();
    const std::int64_t together = weight_.channel_stride == taps * weight_.tap_stride ? count : 1;
    for (std::int64_t channel = 0; channel < count; channel += together) {
      simd::copy_matrix(
          {weight + channel * weight_.channel_stride, weight_.tap_stride, weight_.column_stride},
          {slice + channel * taps * to_[3], to_[3]}, together * taps, to_[3]);
    }
    return simd::are_finite(slice, count * taps * to_[3]);
  }

  void run_band(const Band& band) const {
    simd::mark_nonzero({band.images + band.lines.begin * from_[2] * channels(), channels()},
                       band.lines.size() * from_[2], band.channels, band.masks);
    const std::int64_t columns = window_.across.taps * to_[3];
    const std::int64_t panels = ceil_div(columns, width_);
    for (std::int64_t i = 0; i < window_.down.taps; ++i) {
      for (std::int64_t index = 0; index < panels; ++index) {
        const std::int64_t first = (is_back_ ? index : panels - 1 - index) * width_;
        const Range panel{first, std::min(first + width_, columns)};
        fill_panel(band, i, panel);
        for (const Stretch& across : across_) {
          run_class(band, i, panel, across);
        }
      }
    }
  }

  /// The columns of a row of the window lie as the pixels do that they add to.
  [[nodiscard]] Range columns_of(std::int64_t tap, std::int64_t taps, Range panel) const {
    const std::int64_t first = is_back_ ? tap : window_.across.taps - tap - taps;
    return {std::max(first * to_[3], panel.begin), std::min((first + taps) * to_[3], panel.end)};
  }

  void fill_panel(const Band& band, std::int64_t i, Range panel) const {
    for (std::int64_t j = 0; j < window_.across.taps; ++j) {
      const Range part = columns_of(j, 1, panel);
      if (part.size() > 0) {
        simd::copy_matrix(
            {band.slice + (i * window_.across.taps + j) * to_[3] + part.begin % to_[3],
             window_.taps() * to_[3]},
            {band.panel + part.begin - panel.begin, width_}, band.channels, part.size());
      }
    }
  }

  void run_class(const Band& band, std::int64_t i, Range panel, const Stretch& across) const {
    const Range part = columns_of(across.tap.first, across.taps, panel);
    if (part.size() <= 0) {
      return;
    }
    const std::int64_t step = is_back_ ? -1 : 1;
    const std::int64_t start = is_back_ ? across.positions - 1 : 0;
    const std::int64_t x = across.to[start];
    const std::int64_t left = is_back_ ? window_.across.position(x, 0)
                                       : x + window_.across.padding - window_.across.taps + 1;
    MaskedProduct product{.m = across.positions,
                          .n = part.size(),
                          .a = {nullptr, step * channels()},
                          .masks = {nullptr, step},
                          .b = {band.panel + part.begin - panel.begin, width_},
                          .c = {nullptr, step * window_.across.stride * to_[3]}};
    const Slide& down = window_.down;
    std::int64_t image = band.lines.begin / from_[1];
    std::int64_t y = band.lines.begin % from_[1];
    for (std::int64_t line = band.lines.begin; line < band.lines.end; ++line) {
      const std::int64_t to = is_back_ ? down.position(y, i) : y - down.position(0, i);
      if (to >= 0 && to < to_[1]) {
        product.a.data = band.images + (line * from_[2] + x) * channels();
        product.masks.data = band.masks + (line - band.lines.begin) * from_[2] + x;
        product.c.data =
            band.output + (((image * to_[1] + to) * to_[2] + left) * to_[3] + part.begin);
        simd::multiply_masked(product);
      }
      y = y + 1 < from_[1] ? y + 1 : 0;
      image += y == 0 ? 1 : 0;
    }
  }

  Window window_;
  bool is_back_;
  bool has_bias_;
  bool relu_;
  Shape from_;
  Shape to_;
  WeightStrides weight_;
  std::vector<Stretch> across_;  // Of the pixels that are read, in the order of their turns.
  std::int64_t width_;
  std::int64_t band_lines_;
  int threads_;
  ScratchParts parts_;
  std::int64_t slice_at_ = 0;
  std::int64_t panel_at_ = 0;
  std::int64_t masks_at_ = 0;
};

/// The gradient for the weight. Each output channel is a row, and takes the pixels at which its
/// gradient is not zero.
class SkippingWeightGradient final : public Skipping {
 public:
  static constexpr std::int64_t most_rows = 128;

  SkippingWeightGradient(const KernelSpec& spec, KernelPtr dense, double break_even, int threads)
      : Skipping(spec, std::move(dense), break_even),
        window_(Window::from(spec.attributes)),
        inputs_(spec.output.shape[1]),
        images_size_(spec.inputs[1].numel()),
        row_size_(window_.taps() * inputs_),
        width_(panel_width(window_.across.taps * inputs_)),
        block_rows_(blocking::even_block(ceil_div(channels(), threads), most_rows)),
        threads_(threads),
        order_{{0, pixels()}, spec.tree} {
    parts_.reserve((1 + sum_order::spare_sums(order_)) * block_rows_ * row_size_ * sizeof(float));
    values_at_ = parts_.reserve(sum_order::run_terms * block_rows_ * sizeof(float));
    masks_at_ = parts_.reserve(sum_order::run_terms / depth * block_rows_ * sizeof(std::uint64_t));
    panel_at_ = parts_.reserve(depth * width_ * sizeof(float));
    chains_at_ = parts_.reserve(block_rows_ * width_ * sizeof(float));
    scratch_bytes = std::max(scratch_bytes, threads_ * parts_.bytes);
  }

 private:
  [[nodiscard]] bool skip(const Call& call) const override {
    // The padding is zeros here, so the gradient has to be finite too.
    if (!simd::are_finite(call.input<float>(1), images_size_) ||
        !simd::are_finite(call.input<float>(0), pixels() * channels())) {
      return false;
    }
    parallel(threads_, threads_, [this, &call](int thread) {
      const Range own = share(channels(), threads_, thread);
      for (std::int64_t row = own.begin; row < own.end; row += block_rows_) {
        run_block(call, {row, std::min(row + block_rows_, own.end)},
                  call.scratch + thread * parts_.bytes);
      }
    });
    return true;
  }

  /// The sums are [output channel][tap][input channel].
  void run_block(const Call& call, Range rows, std::byte* scratch) const {
    auto* const sums = reinterpret_cast<float*>(scratch);
    const std::int64_t size = rows.size() * row_size_;
    sum_order::add_up(
        order_, 0,
        [&](int sum, const sum_order::Terms& terms, bool adds) {
          if (!adds) {
            std::fill_n(sums + sum * size, size, 0.0F);
          }
          add_run(call, rows, {terms.range.first, terms.range.end()}, sums + sum * size, scratch);
        },
        [&](int sum) {
          float* const to = sums + sum * size;
          simd::add_halves<float>(to, to + size, to, size);
        });
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      simd::copy_matrix({sums + row * row_size_, 1, inputs_},
                        {call.output_as<float>() + (rows.begin + row) * row_size_, window_.taps()},
                        inputs_, window_.taps());
    }
  }

  void add_run(const Call& call, Range rows, Range run, float* sums, std::byte* scratch) const {
    auto* const values = reinterpret_cast<float*>(scratch + values_at_);
    auto* const masks = reinterpret_cast<std::uint64_t*>(scratch + masks_at_);
    auto* const panel = reinterpret_cast<float*>(scratch + panel_at_);
    auto* const chains = reinterpret_cast<float*>(scratch + chains_at_);
    const std::int64_t m = rows.size();
    const auto for_slabs = [&](auto visit) {
      for (std::int64_t first = run.begin, row = 0; first < run.end; first += depth, row += m) {
        visit(Range{first, std::min(first + depth, run.end)}, values + row * depth, masks + row);
      }
    };
    for_slabs([&](Range slab, float* a, std::uint64_t* kept) {
      simd::copy_matrix(
          {call.input<float>(0) + slab.begin * channels() + rows.begin, 1, channels()}, {a, depth},
          m, slab.size());
      simd::mark_nonzero({a, depth}, m, slab.size(), kept);
    });

    const std::int64_t columns = window_.across.taps * inputs_;
    for (std::int64_t i = 0; i < window_.down.taps; ++i) {
      for (std::int64_t first = 0; first < columns; first += width_) {
        const Range part{first, std::min(first + width_, columns)};
        std::fill_n(chains, m * width_, 0.0F);
        for_slabs([&](Range slab, const float* a, const std::uint64_t* kept) {
          fill_panel(call.input<float>(1), slab, i, part, panel);
          simd::multiply_masked(
              {m, part.size(), {a, depth}, {kept, 1}, {panel, width_}, {chains, width_}});
        });
        for (std::int64_t row = 0; row < m; ++row) {
          float* const to = sums + row * row_size_ + i * columns + first;
          simd::add_halves<float>(to, chains + row * width_, to, part.size());
        }
      }
    }
  }

  /// Copies some columns of row `i` of the windows of some of the output's pixels.
  void fill_panel(const float* images, Range slab, std::int64_t i, Range part, float* panel) const {
    const Slide down = window_.down;
    const Slide across = window_.across;
    const std::int64_t height = down.outputs();
    const std::int64_t width = across.outputs();
    const std::int64_t line_size = across.size * inputs_;
    std::int64_t x = slab.begin % width;
    std::int64_t y = slab.begin / width % height;
    std::int64_t image = slab.begin / width / height;
    for (std::int64_t left = slab.size(); left > 0; --left, panel += width_) {
      const std::int64_t at = across.position(x, 0) * inputs_ + part.begin;
      const std::int64_t begin = std::max<std::int64_t>(at, 0);
      const std::int64_t end =
          down.contains(down.position(y, i)) ? std::min(at + part.size(), line_size) : begin;
      if (end - begin < width_) {
        std::fill_n(panel, width_, 0.0F);
      }
      if (begin < end) {
        const float* const line = images + (image * down.size + down.position(y, i)) * line_size;
        std::copy(line + begin, line + end, panel + begin - at);
      }
      if (++x == width) {
        x = 0;
        y = y + 1 < height ? y + 1 : 0;
        image += y == 0 ? 1 : 0;
      }
    }
  }

  Window window_;
  std::int64_t inputs_;
  std::int64_t images_size_;
  std::int64_t row_size_;
  std::int64_t width_;
  std::int64_t block_rows_;
  int threads_;
  sum_order::Terms order_;
  ScratchParts parts_;  // They begin with the sums.
  std::int64_t values_at_ = 0;
  std::int64_t masks_at_ = 0;
  std::int64_t panel_at_ = 0;
  std::int64_t chains_at_ = 0;
};

/// The share of the taps that lie in the image along one axis, if it is padded to keep its size.
double share_inside(const Slide& slide) {
  const auto outside = static_cast<double>(slide.padding * (slide.padding + 1));
  return std::max(1 - outside / static_cast<double>(slide.size * slide.taps), 0.5);
}

}  // namespace

KernelPtr skipping_zeros(const KernelSpec& spec, KernelPtr dense) {
  const Window window = Window::from(spec.attributes);
  const Layout& first = spec.inputs[0];
  if (first.dtype != float32 || first.numel() == 0 || window.groups > 1 ||
      window.across.dilation > 1) {
    return dense;
  }
  const std::int64_t channels = first.shape[3];
  const std::int64_t pixels = first.numel() / channels;
  const std::int64_t columns = spec.output.shape[spec.op == Op::conv_weight_back ? 1 : 3];
  const std::int64_t n = window.across.taps * columns;
  const int threads =
      threads_for(first.numel() * window.taps() * columns, products_per_thread, spec.threads);
  // The dense kernels lose less at the edges of an image.
  const double at_edges = 0.9 * share_inside(window.across);
  if (spec.op == Op::conv_weight_back) {
    const std::int64_t rows = std::min(channels / threads, SkippingWeightGradient::most_rows);
    const double break_even =
        simd::masked_break_even(rows, n, sum_order::longest_chain_of({{0, pixels}, spec.tree})) *
        at_edges * share_inside(window.down);
    return break_even > 0 ? std::make_unique<SkippingWeightGradient>(spec, std::move(dense),
                                                                     break_even, threads)
                          : std::move(dense);
  }
  const std::int64_t images = first.shape[0];
  const bool has_stride = window.across.stride > 1 || window.down.stride > 1;
  if ((spec.op == Op::conv && has_stride) || images < threads ||
      !sum_order::is_one_chain(window.taps() * channels)) {
    return dense;
  }
  const double balance =
      static_cast<double>(images) / static_cast<double>(round_up(images, threads));
  const double break_even =
      simd::masked_break_even(pixels / threads, n, channels) * at_edges * balance;
  return break_even > 0 ? std::make_unique<Scatter>(spec, std::move(dense), break_even, threads)
                        : std::move(dense);
}

}  // namespace tensorlite::detail::cpu
