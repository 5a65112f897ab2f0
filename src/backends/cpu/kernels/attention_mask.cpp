#include "backends/cpu/kernels/attention_mask.h"

// A thread's memory holds the bits that each key is shown to, those kept of the mask and of the
// bias, and the list of blocks. Kept bits follow the address that they were made from.

namespace tensorlite::detail::cpu {
namespace {

using In = AttentionInput;

constexpr std::int64_t least_gap = 8;  // Of keys that are worth skipping.

std::uint64_t first_bits(std::int64_t count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

std::uint64_t bit_of(std::uint8_t is_true) { return is_true; }
std::uint64_t bit_of(float bias) { return bias < hiding_bias ? 0 : 1; }

}  // namespace

Heads::Heads(const KernelSpec& spec, int input, const Shape& shape) : input_(input) {
  const Shape strides = broadcast_strides(spec.inputs[input], shape);
  const std::size_t rank = shape.size();
  heads_ = {Shape(shape.begin(), shape.end() - 2), strides};
  row_stride_ = strides[rank - 2];
  column_stride_ = shape[rank - 1] > 1 ? strides[rank - 1] : 1;
}

AttentionMask::AttentionMask(const KernelSpec& spec, std::int64_t tile_queries)
    : settings_(AttentionAttributes::from(spec.attributes)), tile_queries_(tile_queries) {
  const Shape scores = scores_shape(spec.inputs[In::query].shape, spec.inputs[In::key].shape);
  keys_ = scores.back();
  tiles_ = ceil_div(scores[scores.size() - 2], tile_queries);
  mask_ = settings_.has_mask ? Heads(spec, In::mask, scores) : Heads();
  bias = settings_.has_bias ? Heads(spec, In::bias, scores) : Heads();
  mask_words_ = kept_words(settings_.has_mask, mask_);
  bias_words_ = kept_words(settings_.has_bias, bias);
}

std::int64_t AttentionMask::kept_words(bool is_used, const Heads& operand) const {
  return is_used ? (operand.repeats() ? 1 : tiles_) * (keys_ + 1) : 0;
}

std::int64_t AttentionMask::bytes() const {
  return round_up((keys_ + mask_words_ + bias_words_) * sizeof(std::uint64_t) +
                      (keys_ / least_gap + 2) * 2 * sizeof(KeyBlock),
                  cache_line);
}

void AttentionMask::start(std::byte* memory) const {
  for (std::int64_t word = 0; word < mask_words_ + bias_words_; word += keys_ + 1) {
    reinterpret_cast<std::uint64_t*>(memory)[keys_ + word] = 0;
  }
}

template <class T>
const std::uint64_t* AttentionMask::bits_of(const Call& call, const Heads& operand, QueryTile tile,
                                            std::uint64_t* kept) const {
  const Matrix<const T> values = operand.of<T>(call, tile.head).from(tile.first, 0);
  std::uint64_t* const entry =
      kept + (operand.repeats() ? 0 : tile.first / tile_queries_) * (keys_ + 1);
  std::uint64_t* const bits = entry + 1;
  const auto address = reinterpret_cast<std::uintptr_t>(values.data);
  if (std::exchange(*entry, address) == address) {
    return bits;
  }
  const std::int64_t keys = keys_;
  if (operand.repeats()) {
    for (std::int64_t key = 0; key < keys; ++key) {
      bits[key] = 0 - bit_of(*values.at(0, key));
    }
    return bits;
  }
  std::fill_n(bits, keys, 0);
  for (std::int64_t query = 0; query < tile.count; ++query) {
    const T* const row = values.at(query, 0);
    for (std::int64_t key = 0; key < keys; ++key) {
      bits[key] |= bit_of(row[key * values.column_stride]) << query;
    }
  }
  return bits;
}

void AttentionMask::find_shown(const Call& call, QueryTile tile, std::uint64_t* shown) const {
  const std::uint64_t all = first_bits(tile.count);
  const std::int64_t keys = keys_;
  if (settings_.has_mask) {
    const std::uint64_t* const bits = bits_of<std::uint8_t>(call, mask_, tile, shown + keys);
    const std::uint64_t flips = settings_.true_hides ? all : 0;
    std::transform(bits, bits + keys, shown,
                   [=](std::uint64_t word) { return (word ^ flips) & all; });
  } else {
    std::fill_n(shown, keys, all);
  }
  if (settings_.is_causal) {
    const std::int64_t own = tile.first + settings_.query_offset;  // The first query's last key.
    const std::int64_t end = std::min(keys, own + tile.count);
    for (std::int64_t key = own + 1; key < end; ++key) {
      shown[key] &= ~first_bits(key - own);
    }
    std::fill(shown + end, shown + keys, 0);
  }
}

std::span<const KeyBlock> AttentionMask::blocks(const Call& call, QueryTile tile, std::int64_t most,
                                                Skips skips, std::byte* memory) const {
  auto* const shown = reinterpret_cast<std::uint64_t*>(memory);
  auto* const list = reinterpret_cast<KeyBlock*>(shown + keys_ + mask_words_ + bias_words_);
  find_shown(call, tile, shown);
  const std::uint64_t* const finite =
      settings_.has_bias ? bits_of<float>(call, bias, tile, shown + keys_ + mask_words_) : shown;
  const std::uint64_t all = first_bits(tile.count);
  std::size_t count = 0;
  const auto add_run = [&](std::int64_t first, std::int64_t end) {
    const std::int64_t size = ceil_div(end - first, ceil_div(end - first, most));
    for (; first < end; first += size) {
      const std::int64_t keys = std::min(size, end - first);
      const bool is_whole = std::all_of(shown + first, shown + first + keys,
                                        [=](std::uint64_t word) { return word == all; });
      list[count++] = {first, keys, is_whole ? nullptr : shown + first};
    }
  };
  std::int64_t first = 0;
  std::int64_t end = skips == Skips::none ? keys_ : 0;
  for (std::int64_t key = end; key < keys_; ++key) {
    if (((skips == Skips::all ? shown[key] : all) & finite[key]) == 0) {
      continue;
    }
    if (key - end >= least_gap) {
      if (end > first) {
        add_run(first, end);
      }
      first = key;
    }
    end = key + 1;
  }
  if (end > first) {
    add_run(first, end);
  }
  return {list, count};
}

}  // namespace tensorlite::detail::cpu
