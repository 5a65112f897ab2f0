// A convolution, and its gradient for the input, which is one too.
//
// The result's pixels fall into classes that use the same taps: the middle of the image, each
// edge and each corner, and for the gradient each phase of the stride. A class is a product with
// a row for each of its pixels in every image, and a term for each of its taps and channels. So no
// windows are laid out, and the padding costs nothing.
//
// A sum takes 64 channels through all the taps, then the next 64.

#include "backends/cpu/kernels/convolution.h"

#include <numeric>

#include "backends/cpu/balance.h"
#include "backends/cpu/kernels/sum_order.h"

namespace tensorlite::detail::cpu {
namespace {

/// Of a block, which is a run if the sum goes in runs. So this is part of the order of a sum.
constexpr std::int64_t most_terms = 640;

constexpr std::int64_t listed_rows = 96;

/// Cuts `whole` where its taps enter or leave an image of `size`.
void add_stretches(const Stretch& whole, std::int64_t size, std::vector<Stretch>& stretches) {
  for (std::int64_t index = 0; index < whole.positions;) {
    const Inside taps(whole.from[index], whole.from_per_tap, whole.taps, size);
    Stretch part = whole;
    part.to.first = whole.to[index];
    part.from.first = whole.from[index] + taps.begin * whole.from_per_tap;
    part.taps = taps.end - taps.begin;
    part.tap.first = whole.tap[taps.begin];
    const auto is_alike = [&](std::int64_t position) {
      const Inside other(whole.from[position], whole.from_per_tap, whole.taps, size);
      return other.begin == taps.begin && other.end == taps.end;
    };
    // Both ends move one way only, so the positions that are alike follow each other.
    std::int64_t end = whole.positions;
    for (std::int64_t alike = index; alike + 1 < end;) {
      const std::int64_t middle = std::midpoint(alike, end);
      (is_alike(middle) ? alike : end) = middle;
    }
    part.positions = end - index;
    stretches.push_back(part);
    index = end;
  }
}

template <class T>
class Convolution final : public Kernel {
 public:
  explicit Convolution(const KernelSpec& spec)
      : Convolution(spec, Window::from(spec.attributes), spec.op == Op::conv_input_back) {}

  void run(const Call& call) const override {
    const std::int64_t blocks = ceil_div(channels_.columns, width_);
    const std::int64_t per_band = channels_.groups * blocks;
    const std::int64_t units = per_band * row_parts_ * bands_;
    const auto block_at = [&](std::int64_t index) {
      const std::int64_t within = index / depth_blocks_ % per_band;
      return block_of(within / blocks, within % blocks, index % depth_blocks_);
    };
    parallel_balanced(threads_, units, products_ / units, [&](int thread, Range own) {
      const std::int64_t end = own.end * depth_blocks_;
      for (std::int64_t index = own.begin * depth_blocks_; index < end; ++index) {
        run_block(call, block_at(index), index + 1 < end ? block_at(index + 1) : Block{},
                  static_cast<int>(index / depth_blocks_ / per_band),
                  call.scratch + thread * thread_bytes_);
      }
    });
  }

 private:
  /// The part of the weight that is packed at a time.
  struct Block {
    std::int64_t group = 0;
    Range columns{};
    Range channels{};
    Range taps{};
    bool is_first = false;
    bool is_last = false;
  };

  Convolution(const KernelSpec& spec, const Window& window, bool is_back)
      : channels_(window.groups, spec.inputs[0].shape[3] / window.groups,
                  spec.output.shape[3] / window.groups),
        from_(spec.inputs[0].shape),
        to_(spec.output.shape),
        taps_(window.taps()),
        taps_across_(window.across.taps),
        down_(stretches_of(window.down, is_back)),
        across_(stretches_of(window.across, is_back)),
        has_bias_(spec.inputs.size() == 3),
        relu_(spec.activation == Activation::relu),
        weight_(spec.inputs[1], window.groups, is_back) {
    if (channels_.is_columnwise) {
      weight_.column_stride = weight_.group_stride;
    }

    const std::int64_t slice = std::min(slice_channels, channels_.read);
    block_taps_ = blocking::even_block(taps_, most_terms / slice);
    block_channels_ = blocking::even_block(
        channels_.read, std::max<std::int64_t>(most_terms / (slice * taps_), 1) * slice, slice);
    depth_blocks_ = ceil_div(channels_.read, block_channels_) * ceil_div(taps_, block_taps_);
    const std::int64_t depth = block_channels_ * block_taps_;

    // Threads that share the pixels each pack all of the weight, so few pixels are not shared.
    const std::int64_t pixels = to_[0] * to_[1] * to_[2];
    products_ = to_[0] * window.output_pixels() * spec.inputs[1].numel();
    threads_ = threads_for(products_, products_per_thread, spec.threads);
    const std::int64_t panels = ceil_div(channels_.columns, blocking::widest_panel);
    const int column_parts =
        pixels / threads_ < 4 * listed_rows
            ? static_cast<int>(std::gcd<std::int64_t>(threads_, channels_.groups * panels))
            : 1;
    row_parts_ = threads_ / column_parts;
    // Groups read a part of each pixel, so they take turns on pixels that stay in the cache.
    if (channels_.groups > 1) {
      const std::int64_t bytes = spec.inputs[0].bytes() + spec.output.bytes();
      bands_ = threads_for(std::min(bytes / (caches().second / 2), pixels / (2 * listed_rows)),
                           row_parts_, 1 << 16);
    } else if (threads_ > 1) {  // So that one thread can take some over from another.
      bands_ = threads_for(pixels / row_parts_, 4 * listed_rows, 8);
    }
    keeps_order_ = pixels / row_parts_ < 2 * listed_rows && block_taps_ == taps_ &&
                   weight_.channel_stride == taps_ * weight_.tap_stride;
    // The next block is fetched while this one is in use.
    width_ = column_parts > 1
                 ? blocking::widest_panel
                 : blocking::even_block(channels_.columns, blocking::block_columns(depth * 3 / 2),
                                        blocking::widest_panel);
    packed_bytes_ = Panels<T>::elements(width_, depth) * sizeof(T);
    thread_bytes_ = packed_bytes_ + round_up(depth * sizeof(Term<T>), cache_line);
    scratch_bytes = threads_ * thread_bytes_;
  }

  [[nodiscard]] Block block_of(std::int64_t group, std::int64_t column_block,
                               std::int64_t depth_block) const {
    const auto range = [](std::int64_t index, std::int64_t size, std::int64_t all) {
      return Range{index * size, std::min((index + 1) * size, all)};
    };
    const std::int64_t tap_blocks = ceil_div(taps_, block_taps_);
    return {group,
            range(column_block, width_, channels_.columns),
            range(depth_block / tap_blocks, block_channels_, channels_.read),
            range(depth_block % tap_blocks, block_taps_, taps_),
            depth_block == 0,
            depth_block + 1 == depth_blocks_};
  }

  [[nodiscard]] const T* weight_of(const Call& call, const Block& block) const {
    return call.input<T>(1) + block.group * weight_.group_stride +
           block.columns.begin * weight_.column_stride +
           block.channels.begin * weight_.channel_stride + block.taps.begin * weight_.tap_stride;
  }

  /// Calls `visit(first channel, channels)` for each slice of a block.
  template <class Visit>
  static void for_slices(const Block& block, Visit visit) {
    for (std::int64_t first = 0; first < block.channels.size(); first += slice_channels) {
      visit(first, std::min(slice_channels, block.channels.size() - first));
    }
  }

  void pack(const T* weight, const Block& block, const Panels<T>& panels) const {
    const std::int64_t taps = block.taps.size();
    if (keeps_order_) {
      panels.fill({weight, weight_.tap_stride, weight_.column_stride}, block.channels.size() * taps,
                  0, 1);
      return;
    }
    for_slices(block, [&](std::int64_t first, std::int64_t count) {
      const T* const slice = weight + first * weight_.channel_stride;
      if (weight_.tap_stride == 1 && taps > 1) {
        for (std::int64_t channel = 0; channel < count; ++channel) {
          panels.fill({slice + channel * weight_.channel_stride, 1, weight_.column_stride}, taps,
                      first * taps + channel, count);
        }
        return;
      }
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        panels.fill(
            {slice + tap * weight_.tap_stride, weight_.channel_stride, weight_.column_stride},
            count, first * taps + tap * count, 1);
      }
    });
  }

  /// For a weight that lies as a module stores it, with the taps last.
  void look_at(const Call& call, const Block& next, Lookahead& lookahead) const {
    if constexpr (std::is_same_v<T, float>) {
      const bool by_columns = weight_.channel_stride == taps_;
      if (next.taps.size() == taps_ && (by_columns || weight_.column_stride == taps_)) {
        lookahead.add(
            {weight_of(call, next), by_columns ? weight_.column_stride : weight_.channel_stride},
            (by_columns ? next.columns : next.channels).size(),
            (by_columns ? next.channels : next.columns).size() * taps_);
      }
    }
  }

  /// Returns their number.
  std::int64_t list_terms(const T* images, const Block& block, const Stretch& down,
                          const Stretch& across, const Panels<T>& panels, Term<T>* terms) const {
    Term<T>* next = terms;
    const std::int64_t step = (keeps_order_ ? block.taps.size() : 1) * panels.width();
    for_slices(block, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t i = 0; i < down.taps; ++i) {
        const Inside inside(down.tap[i] * taps_across_ + across.tap.first - block.taps.begin,
                            across.tap.step, across.taps, block.taps.size());
        for (std::int64_t j = inside.begin; j < inside.end; ++j) {
          const std::int64_t tap = down.tap[i] * taps_across_ + across.tap[j] - block.taps.begin;
          const std::int64_t pixel = (down.from.first + i * down.from_per_tap) * from_[2] +
                                     across.from.first + j * across.from_per_tap;
          const T* const a = images + pixel * channels_.all_read + first;
          const T* const b =
              panels.row(first * block.taps.size() + tap * (keeps_order_ ? 1 : count));
          for (std::int64_t channel = 0; channel < count; ++channel) {
            *next++ = {a + channel, b + channel * step};
          }
        }
      }
    });
    return next - terms;
  }

  /// Lists some of the pixels of a class, counted through all the images, and multiplies.
  void run_class(IndexedProduct<T> product, const Stretch& down, const Stretch& across,
                 Range pixels) const {
    std::array<RowOffsets, listed_rows + 8> rows;  // NOLINT(*-member-init)
    product.rows = rows.data();
    std::int64_t x = pixels.begin % across.positions;
    std::int64_t y = pixels.begin / across.positions % down.positions;
    std::int64_t image = pixels.begin / across.positions / down.positions;
    const RowOffsets step{across.from.step * channels_.all_read,
                          across.to.step * channels_.all_columns};
    for (std::int64_t left = pixels.size(); left > 0; left -= product.p.m) {
      product.p.m = left <= std::ssize(rows) ? left : listed_rows;
      for (std::int64_t row = 0; row < product.p.m;) {
        const RowOffsets line{
            (image * from_[1] + y * down.from.step) * from_[2] * channels_.all_read,
            ((image * to_[1] + down.to[y]) * to_[2] + across.to.first) * channels_.all_columns};
        for (const std::int64_t end = std::min(product.p.m, row + across.positions - x); row < end;
             ++row, ++x) {
          rows[row] = {line.a + x * step.a, line.c + x * step.c};
        }
        if (x == across.positions) {
          x = 0;
          y = y + 1 < down.positions ? y + 1 : 0;
          image += y == 0 ? 1 : 0;
        }
      }
      multiply(product);
    }
  }

  void run_block(const Call& call, const Block& block, const Block& next, int row_part,
                 std::byte* scratch) const {
    const std::int64_t depth = block.channels.size() * block.taps.size();
    const Panels<T> panels(reinterpret_cast<T*>(scratch), block.columns.size(), depth,
                           channels_.is_columnwise);
    pack(weight_of(call, block), block, panels);
    Lookahead lookahead;
    look_at(call, next, lookahead);
    // Counting on half of the terms, since the padding may take the others.
    lookahead.spread(to_[0] * to_[1] * to_[2] / row_parts_ / bands_ / 6 *
                         ceil_div(block.columns.size(), panels.width()) * depth / 2 /
                         simd::indexed_terms_per_fetch,
                     32);

    auto* const terms = reinterpret_cast<Term<T>*>(scratch + packed_bytes_);
    const std::int64_t column = block.group * channels_.columns + block.columns.begin;
    IndexedProduct<T> product{
        .p = {.n = block.columns.size(),
              .c = {call.output_as<T>() + column},
              .bias = {has_bias_ && block.is_first ? call.input<T>(2) + column : nullptr},
              .relu = relu_ && block.is_last,
              .accumulate = !block.is_first,
              .sums_rows = !sum_order::is_one_chain(taps_ * channels_.read)},
        .terms = terms,
        .panel_step = depth,
        .is_columnwise = channels_.is_columnwise,
        .lookahead = next.taps.size() > 0 ? &lookahead : nullptr};
    const T* const images =
        call.input<T>(0) +
        (channels_.is_columnwise ? column : block.group * channels_.read + block.channels.begin);
    for (const Stretch& down : down_) {
      for (const Stretch& across : across_) {
        const Range pixels =
            share(to_[0] * down.positions * across.positions, row_parts_ * bands_, row_part, 6);
        if (pixels.size() > 0) {
          product.p.k = list_terms(images, block, down, across, panels, terms);
          run_class(product, down, across, pixels);
        }
      }
    }
  }

  Channels channels_;
  Shape from_;
  Shape to_;
  std::int64_t taps_;
  std::int64_t taps_across_;
  std::vector<Stretch> down_;
  std::vector<Stretch> across_;
  bool has_bias_;
  bool relu_;
  WeightStrides weight_;

  std::int64_t block_taps_ = 0;
  std::int64_t block_channels_ = 0;
  std::int64_t depth_blocks_ = 0;
  std::int64_t width_ = 0;
  /// The packed terms are [channel][tap], as in a module. That is faster to pack and slower to
  /// read.
  bool keeps_order_ = false;
  int threads_ = 1;
  std::int64_t products_ = 0;
  int row_parts_ = 1;
  int bands_ = 1;  // Of each of those parts.
  std::int64_t packed_bytes_ = 0;
  std::int64_t thread_bytes_ = 0;
};

}  // namespace

std::vector<Stretch> stretches_of(const Slide& s, bool is_back) {
  std::vector<Stretch> stretches;
  if (!is_back) {
    add_stretches({s.outputs(), {}, {-s.padding, s.stride}, s.taps, {}, s.dilation}, s.size,
                  stretches);
    return stretches;
  }
  const std::int64_t tap_step = s.stride / std::gcd(s.stride, s.dilation);
  for (std::int64_t phase = 0; phase < std::min(s.stride, s.size); ++phase) {
    std::int64_t tap = 0;
    while (tap < s.taps && (phase + s.padding - tap * s.dilation) % s.stride != 0) {
      ++tap;
    }
    add_stretches({ceil_div(s.size - phase, s.stride),
                   {phase, s.stride},
                   {(phase + s.padding - tap * s.dilation) / s.stride, 1},
                   ceil_div(s.taps - tap, tap_step),
                   {tap, tap_step},
                   -tap_step * s.dilation / s.stride},
                  s.outputs(), stretches);
  }
  return stretches;
}

WeightStrides::WeightStrides(const Layout& weight, std::int64_t groups, bool is_back) {
  const Shape strides = *by_taps(weight);
  group_stride = weight.shape[0] / groups * strides[0];
  tap_stride = strides[1];
  channel_stride = strides[is_back ? 0 : 2];
  column_stride = strides[is_back ? 2 : 0];
}

std::optional<Shape> by_taps(const Layout& weight) {
  const Shape& shape = weight.shape;
  return reshaped_strides(weight, {shape[0], shape[1] * shape[2], shape[3]});
}

KernelPtr make_convolution(const KernelSpec& spec) {
  const Window window = Window::from(spec.attributes);
  const auto is_plain = [](const Slide& s) {
    return s.taps == 1 && s.stride == 1 && s.padding == 0;
  };
  if (is_plain(window.down) && is_plain(window.across) && window.groups == 1 &&
      spec.output.dtype == float32) {
    return make_pointwise(spec);
  }
  return skipping_zeros(spec, spec.op == Op::conv_weight_back ? make_weight_gradient(spec)
                                                              : make_real<Convolution>(spec));
}

}  // namespace tensorlite::detail::cpu
