#pragma once

// Which keys a tile of queries has to look at.

#include <span>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/walk.h"
#include "backends/cpu/simd/matrix.h"
#include "core/ops/attention.h"

namespace tensorlite::detail::cpu {

/// An operand as one matrix for each head, the leading axes counting as heads too.
class Heads {
 public:
  Heads() = default;
  /// It is broadcast to `shape`.
  Heads(const KernelSpec& spec, int input, const Shape& shape);

  template <class T = float>
  [[nodiscard]] Matrix<const T> of(const Call& call, std::int64_t head) const {
    return {call.input<T>(input_) + heads_.offset(head), row_stride_, column_stride_};
  }
  /// Whether its rows are all the same.
  [[nodiscard]] bool repeats() const { return row_stride_ == 0; }

 private:
  int input_ = 0;
  Walk heads_;
  std::int64_t row_stride_ = 0;
  std::int64_t column_stride_ = 0;
};

/// Some of one head's queries.
struct QueryTile {
  std::int64_t head;
  std::int64_t first;
  std::int64_t count;
};

struct KeyBlock {
  std::int64_t first;
  std::int64_t count;
  const std::uint64_t* shown;  // As in ScoreBlock.
};

/// A bias below this, such as the lowest float32, hides a key as minus infinity does.
inline constexpr float hiding_bias = -1e30F;

/// Which keys may be left out: those that the bias hides, or also those that the mask does.
enum class Skips : std::uint8_t { none, by_bias, all };

class AttentionMask {
 public:
  AttentionMask(const KernelSpec& spec, std::int64_t tile_queries);

  /// Of a thread's memory, which `start` prepares for a call.
  [[nodiscard]] std::int64_t bytes() const;
  void start(std::byte* memory) const;

  /// The tile's keys in blocks of at most `most`, less long runs that are hidden from every query.
  [[nodiscard]] std::span<const KeyBlock> blocks(const Call& call, QueryTile tile,
                                                 std::int64_t most, Skips skips,
                                                 std::byte* memory) const;

  Heads bias;

 private:
  /// A bit for each of the tile's queries at each key. They are kept for the next head, which
  /// mostly has the same.
  template <class T>
  const std::uint64_t* bits_of(const Call& call, const Heads& operand, QueryTile tile,
                               std::uint64_t* kept) const;
  [[nodiscard]] std::int64_t kept_words(bool is_used, const Heads& operand) const;
  void find_shown(const Call& call, QueryTile tile, std::uint64_t* shown) const;

  AttentionAttributes settings_;
  Heads mask_;
  std::int64_t keys_;
  std::int64_t tile_queries_;
  std::int64_t tiles_;
  std::int64_t mask_words_;
  std::int64_t bias_words_;
};

}  // namespace tensorlite::detail::cpu
