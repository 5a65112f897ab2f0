// A convolution's gradient for its weight: a sum over the output's pixels, in the order of
// sum_order.h.
//
// Each tap is a product with a row for each input channel and a term for each pixel at which the
// tap is not in the padding. Threads take parts of the weight, never of a sum.

#include <numeric>

#include "backends/cpu/balance.h"
#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/sum_order.h"

namespace tensorlite::detail::cpu {
namespace {

/// With fewer channels than this, neighbouring taps make up the rows of one product.
constexpr std::int64_t few_channels = 16;
constexpr std::int64_t most_joined_rows = 48;
/// Whole tiles of either height.
constexpr std::int64_t tile_grain = 24;

/// Narrow groups are taken several at a time as if they were one, which fills the tiles. The sums
/// between different groups are then left out of the result.
std::int64_t groups_together(const Shape& weight, std::int64_t groups) {
  const std::int64_t channels = std::max(weight[0] / groups, weight[1]);
  return channels > 1 ? std::gcd(groups, std::bit_floor(static_cast<std::uint64_t>(
                                             std::max<std::int64_t>(few_channels / channels, 1))))
                      : 1;
}

template <class T>
class WeightGradient final : public Kernel {
 public:
  explicit WeightGradient(const KernelSpec& spec)
      : window_(Window::from(spec.attributes)),
        together_(groups_together(spec.output.shape, window_.groups)),
        channels_(window_.groups / together_, spec.output.shape[1] * together_,
                  spec.output.shape[0] / window_.groups * together_),
        height_(window_.down.outputs()),
        width_(window_.across.outputs()),
        pixels_(spec.inputs[0].shape[0] * height_ * width_),
        order_{{0, pixels_}, spec.tree},
        block_columns_(std::min(channels_.columns, channels_.is_columnwise
                                                       ? 2 * blocking::widest_panel
                                                       : blocking::widest_panel)),
        sum_stride_(round_up(block_columns_, blocking::line_floats)) {
    const std::int64_t taps = window_.taps();
    const std::int64_t column_blocks =
        channels_.groups * ceil_div(channels_.columns, block_columns_);
    threads_ = threads_for(pixels_ * spec.output.numel(), products_per_thread, spec.threads);
    // A block's sums take a quarter of the second-level cache.
    const std::int64_t most = std::min(blocking::block_floats() / 2 / sum_stride_ / taps,
                                       channels_.read / ceil_div(threads_, column_blocks));
    block_channels_ = blocking::even_block(
        channels_.read,
        channels_.read <= most ? most : std::max<std::int64_t>(most / tile_grain, 1) * tile_grain,
        tile_grain);
    blocks_ = column_blocks * ceil_div(channels_.read, block_channels_);
    threads_ = threads_for(blocks_, 1, threads_);
    if (channels_.read < few_channels && window_.groups == 1 && window_.across.dilation == 1) {
      joined_ = blocking::even_block(window_.across.taps, most_joined_rows / channels_.read);
    }

    const std::int64_t terms = sum_order::longest_chain_of(order_);
    sum_size_ = block_channels_ * taps * sum_stride_;
    parts_.reserve((1 + sum_order::spare_sums(order_) + (adds_at_end ? 0 : 1)) * sum_size_ *
                   sizeof(T));
    packed_at_ = parts_.reserve(Panels<T>::elements(block_columns_, terms) * sizeof(T));
    terms_at_ = parts_.reserve(terms * sizeof(Term<T>));
    rows_at_ = parts_.reserve(joined_ * block_channels_ * sizeof(RowOffsets));
    clipped_at_ = parts_.reserve(joined_ > 1 ? terms * joined_ * block_channels_ * sizeof(T) : 0);
    turned_stride_ = turned_stride(terms);
    turned_at_ = parts_.reserve(block_channels_ * turned_stride_ * sizeof(T));
    scratch_bytes = threads_ * parts_.bytes;
  }

  void run(const Call& call) const override {
    const std::int64_t products = pixels_ * block_channels_ * window_.taps() * block_columns_;
    parallel_balanced(threads_, blocks_, products, [this, &call](int thread, Range own) {
      const std::int64_t channel_blocks = ceil_div(channels_.read, block_channels_);
      const std::int64_t column_blocks = ceil_div(channels_.columns, block_columns_);
      for (std::int64_t index = own.begin; index < own.end; ++index) {
        const std::int64_t channel = index % channel_blocks * block_channels_;
        const std::int64_t column = index / channel_blocks % column_blocks * block_columns_;
        const std::int64_t group = index / channel_blocks / column_blocks;
        const std::int64_t output = group * channels_.columns + column;
        const std::int64_t input =
            channels_.is_columnwise ? column : group * channels_.read + channel;
        run_block({call.input<T>(1) + input, call.input<T>(0) + output,
                   call.output_as<T>() +
                       (output * (channels_.read / together_) + channel) * window_.taps(),
                   std::min(block_channels_, channels_.read - channel),
                   std::min(block_columns_, channels_.columns - column),
                   call.scratch + thread * parts_.bytes});
      }
    });
  }

 private:
  /// Whether `multiply` adds a chain to the sums when it ends. Otherwise it would start from them.
  static constexpr bool adds_at_end = std::is_same_v<T, float>;

  /// Some input channels against some output channels, which are the columns.
  struct Block {
    const T* images;
    const T* gradient;
    T* output;
    std::int64_t channels;
    std::int64_t columns;
    std::byte* scratch;
  };

  /// Where the images' pixels lie, from `first` on.
  struct Images {
    Matrix<const T> by_pixels;
    std::int64_t first;
  };

  /// The pixels of the whole lines of the images that some of the output's pixels read.
  [[nodiscard]] Range read_by(Range pixels) const {
    const Slide& down = window_.down;
    const auto line_of = [&](std::int64_t pixel, std::int64_t tap, std::int64_t after) {
      return pixel / width_ / height_ * down.size +
             std::clamp<std::int64_t>(down.position(pixel / width_ % height_, tap) + after, 0,
                                      down.size);
    };
    return {line_of(pixels.begin, 0, 0) * window_.across.size,
            line_of(pixels.end - 1, down.taps - 1, 1) * window_.across.size};
  }

  /// A tile reads a few channels of many pixels, which is faster from a copy that has each
  /// channel's pixels adjacent. Returns that copy's stride, or 0 if it would be used too little.
  [[nodiscard]] std::int64_t turned_stride(std::int64_t terms) const {
    if (channels_.read < few_channels || block_columns_ < 2 * few_channels) {
      return 0;
    }
    std::int64_t most = 0;
    sum_order::for_chains(
        order_,
        [&](RowRange chain) {
          most = chain.count > 0 ? std::max(most, read_by({chain.first, chain.end()}).size()) : 0;
        },
        [] {});
    const bool repays = most > 0 && most <= terms * std::clamp<std::int64_t>(window_.taps(), 2, 6);
    // An odd number of cache lines keeps the channels out of each other's sets.
    return repays ? (ceil_div(most, blocking::line_floats) | 1) * blocking::line_floats : 0;
  }

  void run_block(const Block& block) const {
    T* const sums = reinterpret_cast<T*>(block.scratch);
    const std::int64_t rows = block.channels * window_.taps();
    const Matrix<T> output{block.output, channels_.read / together_ * window_.taps()};
    if (pixels_ == 0) {
      std::fill_n(sums, sum_size_, T{0});
    }
    Lookahead lookahead;
    if constexpr (std::is_same_v<T, float>) {
      lookahead.add({output.data, output.row_stride}, block.columns, rows / together_);
      lookahead.spread(rows / 6 * ceil_div(pixels_ / 2, simd::indexed_terms_per_fetch), 32);
    }
    const auto merge = [&](int sum) {
      for (std::int64_t row = 0; row < rows; ++row) {
        T* const to = sums + sum * sum_size_ + row * sum_stride_;
        simd::add_halves<T>(to, to + sum_size_, to, block.columns);
      }
    };
    const auto run = [&](int sum, const sum_order::Terms& terms, bool adds) {
      const bool goes_aside = adds && !adds_at_end;
      if (terms.range.count > 0) {
        add_run(block, {terms.range.first, terms.range.end()},
                sums + (goes_aside ? sum + 1 : sum) * sum_size_, adds && adds_at_end,
                pixels_ <= sum_order::run_terms ? &lookahead : nullptr);
      }
      if (goes_aside) {
        merge(sum);
      }
    };
    sum_order::add_up(order_, 0, run, merge);
    for (std::int64_t group = 0; group < together_; ++group) {
      const std::int64_t column = group * block.columns / together_;
      copy_elements<T>({sums + group * rows / together_ * sum_stride_ + column, 1, sum_stride_},
                       output.from(column, 0), block.columns / together_, rows / together_);
    }
  }

  /// The sums are [channel][tap][column].
  void add_run(const Block& block, Range pixels, T* sums, bool adds, Lookahead* lookahead) const {
    Matrix<const T> gradient{block.gradient + pixels.begin * channels_.all_columns,
                             channels_.all_columns};
    std::int64_t panel_step = 1;
    // A gradient that is narrow or serves few rows is read where it lies.
    const bool lies_well =
        channels_.all_columns <= blocking::widest_panel &&
        block.columns % blocking::line_floats == 0 &&
        (channels_.all_columns == blocking::line_floats || block.channels * window_.taps() < 64);
    if (!lies_well && !channels_.is_columnwise) {
      const Panels<T> panels(reinterpret_cast<T*>(block.scratch + packed_at_), block.columns,
                             pixels.size(), false);
      panels.fill(gradient, pixels.size(), 0, 1);
      gradient = {panels.row(0), panels.width()};
      panel_step = pixels.size();
    }

    Images images{{block.images, channels_.all_read}, 0};
    if (turned_stride_ > 0) {
      const Range read = read_by(pixels);
      T* const turned = reinterpret_cast<T*>(block.scratch + turned_at_);
      copy_elements<T>(images.by_pixels.from(read.begin, 0).transposed(), {turned, turned_stride_},
                       block.channels, read.size());
      images = {{turned, 1, turned_stride_}, read.begin};
    }

    auto* const rows = reinterpret_cast<RowOffsets*>(block.scratch + rows_at_);
    for (std::int64_t row = 0; row < joined_ * block.channels; ++row) {
      const std::int64_t tap = joined_ > 1 ? row / block.channels : 0;
      rows[row] = {row * images.by_pixels.column_stride,
                   ((row - tap * block.channels) * window_.taps() + tap) * sum_stride_};
    }
    for (std::int64_t i = 0; i < window_.down.taps; ++i) {
      for (std::int64_t j = 0; j < window_.across.taps; j += joined_) {
        const Range taps{j, std::min(j + joined_, window_.across.taps)};
        multiply(IndexedProduct<T>{.p = {.m = taps.size() * block.channels,
                                         .n = block.columns,
                                         .k = list_terms(block, images, pixels, i, taps, gradient),
                                         .c = {sums + (i * window_.across.taps + j) * sum_stride_},
                                         .accumulate = adds,
                                         .sums_rows = true},
                                   .rows = rows,
                                   .terms = reinterpret_cast<Term<T>*>(block.scratch + terms_at_),
                                   .panel_step = panel_step,
                                   .is_columnwise = channels_.is_columnwise,
                                   .lookahead = lookahead});
      }
    }
  }

  /// Lists the pixels at which some of `taps`, in row `i` of the window, lie in the image. Where
  /// only some do, the term is a copy with zeros for the others. Returns their number.
  std::int64_t list_terms(const Block& block, Images images, Range pixels, std::int64_t i,
                          Range taps, Matrix<const T> gradient) const {
    const Slide down = window_.down;
    const Slide across = window_.across;
    const std::int64_t step = images.by_pixels.row_stride;
    const std::int64_t left = across.position(0, taps.begin);
    const std::int64_t extra = taps.size() - 1;
    const Inside partly(left + extra, across.stride, width_, across.size + extra);
    auto* const terms = reinterpret_cast<Term<T>*>(block.scratch + terms_at_);
    T* clipped = reinterpret_cast<T*>(block.scratch + clipped_at_);
    Term<T>* next = terms;
    std::int64_t y = pixels.begin / width_ % height_;
    std::int64_t image = pixels.begin / width_ / height_;
    for (std::int64_t line = pixels.begin - pixels.begin % width_; line < pixels.end;
         line += width_) {
      if (down.contains(down.position(y, i))) {
        const T* const from = images.by_pixels.at(
            (image * down.size + down.position(y, i)) * across.size - images.first, 0);
        const std::int64_t end = std::min(partly.end, pixels.end - line);
        for (std::int64_t x = std::max(partly.begin, pixels.begin - line); x < end; ++x, ++next) {
          const std::int64_t at = left + x * across.stride;
          next->b = gradient.data + (line + x - pixels.begin) * gradient.row_stride;
          if (at >= 0 && at + extra < across.size) {
            next->a = from + at * step;
            continue;
          }
          next->a = clipped;
          for (std::int64_t index = at * step; index < (at + taps.size()) * step; ++index) {
            *clipped++ = index >= 0 && index < across.size * step ? from[index] : 0;
          }
        }
      }
      y = y + 1 < height_ ? y + 1 : 0;
      image += y == 0 ? 1 : 0;
    }
    return next - terms;
  }

  Window window_;
  std::int64_t together_;  // Groups.
  Channels channels_;
  std::int64_t height_;  // Of the convolution's output.
  std::int64_t width_;
  std::int64_t pixels_;
  sum_order::Terms order_;
  std::int64_t block_columns_;
  std::int64_t sum_stride_;
  std::int64_t block_channels_ = 0;
  std::int64_t blocks_ = 0;
  std::int64_t joined_ = 1;  // Taps in one product.
  std::int64_t turned_stride_ = 0;
  int threads_ = 1;
  // A thread's scratch memory begins with its sums.
  std::int64_t sum_size_ = 0;
  std::int64_t packed_at_ = 0;
  std::int64_t terms_at_ = 0;
  std::int64_t rows_at_ = 0;
  std::int64_t clipped_at_ = 0;
  std::int64_t turned_at_ = 0;
  ScratchParts parts_;
};

}  // namespace

KernelPtr make_weight_gradient(const KernelSpec& spec) { return make_real<WeightGradient>(spec); }

}  // namespace tensorlite::detail::cpu
