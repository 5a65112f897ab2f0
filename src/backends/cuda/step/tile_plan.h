#pragma once

// How one kernel takes a tile of rows through a whole stage of narrow layers, forward and backward:
// in which order, and where its values lie.

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/gpu.h"
#include "backends/cuda/step/tile_steps.h"

namespace tensorlite::detail::cuda {

inline constexpr std::int64_t tile_threads = 256;

struct TilePlan {
  using Instructions = std::span<const Instruction>;

  /// Steps with as many elements, of which a thread takes the same one through them all.
  struct Loop {
    std::int64_t count = 0;  // For one row, if they have rows.
    bool has_rows = false;
    std::vector<TileStep> steps{};
  };

  /// Where a value is kept between loops. Without either place it stays in a register.
  struct Home {
    bool is_made = false;  // Otherwise it is an input.
    int cast_of = -1;      // If set, it is this weight, which is rounded as it is loaded.
    bool is_global = false;
    bool has_parts = false;
    std::int64_t shared = -1;  // Its offset there, in bytes.
    bool is_tile = false;      // There, it has only the block's own rows.
    std::int64_t width = 1;    // Its lines of this many elements lie `pitch` apart.
    std::int64_t pitch = 1;
  };

  /// A stage of `rows`, with the few small instructions on either side of it. `is_needed_later`
  /// marks the roots that something after those reads. None unless the stage is narrow enough.
  [[nodiscard]] static std::optional<TilePlan> make(const Gpu& gpu, const Program& program,
                                                    Instructions before, Instructions rows,
                                                    Instructions after,
                                                    const std::vector<bool>& is_needed_later);
  /// Whether every instruction of a whole stage is small enough to go with such a kernel.
  [[nodiscard]] static bool can_take(const Program& program, Instructions whole);

  /// Whether `access` of `step` is to the element that the same thread has just made in `loop`.
  [[nodiscard]] static bool is_at_hand(const Loop& loop, const TileStep& step,
                                       const TileAccess& access);
  /// The distance between the blocks' parts of a sum, in bytes.
  [[nodiscard]] static std::int64_t part_bytes(const Layout& sum);
  /// bfloat16 takes a float's room in shared memory.
  [[nodiscard]] static DType shared_dtype(DType dtype) {
    return dtype == bfloat16 ? float32 : dtype;
  }

  std::int64_t tile_rows = 0;
  int blocks = 1;
  /// A barrier comes before each phase. Those from `last_block_phase` on are run by the block that
  /// ends last.
  std::vector<std::vector<Loop>> phases;
  std::size_t last_block_phase = 0;
  std::map<int, Home> homes;      // By root.
  std::int64_t shared_bytes = 0;  // The last word of them is for `ends_last`.
};

}  // namespace tensorlite::detail::cuda
