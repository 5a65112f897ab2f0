#pragma once

#include <vector>

#include "backends/cpu/tiling.h"
#include "compiler/buffer_plan.h"
#include "compiler/program.h"

namespace tensorlite::detail::cpu {

/// Where each value of a program lives, and for how long.
///
/// There is one shared arena, one for each replica, and one for each slot of the Tiling, which has
/// parts of sums. A value that is made and used within one stage of rows takes only a tile's worth
/// of its replica's arena. One that stays in its tiles over several has room for the process's
/// rows. Everything else is whole, so any later stage can read it in any way.
class MemoryMap {
 public:
  enum class Home : std::uint8_t { input, kept, shared, tile, slot };

  /// Of a value that is no view.
  struct Place {
    Home home = Home::shared;
    int index = -1;            // Of the input, the kept result, or the buffer in its arena.
    int parts = -1;            // The buffer in each slot, if it is a sum that comes in parts.
    bool is_summed = true;     // False: the parts are a result as they are.
    bool is_own = false;       // It has room for the process's rows alone.
    bool is_gathered = false;  // It needs the rows of other processes.
  };

  MemoryMap(const Program& program, const Tiling& tiling);

  [[nodiscard]] const Place& place(int root) const { return places_[root]; }
  /// The layout of `use` for a tile of `rows` rows.
  [[nodiscard]] Layout layout(Use use, std::int64_t rows) const;
  /// How far the address of `use` moves for each row that comes before the tile.
  [[nodiscard]] std::int64_t bytes_per_row(Use use) const;
  /// Where in its buffer the batch's first row of `use` is, or would be.
  [[nodiscard]] std::int64_t offset_bytes(Use use, std::int64_t rows) const;

  /// Instruction i of stage s runs at time `start(s) + i`, and its sums at `end(s)`.
  [[nodiscard]] int start(std::size_t stage) const { return starts_[stage]; }
  [[nodiscard]] int end(std::size_t stage) const { return starts_[stage + 1] - 1; }

  BufferPlan shared;
  BufferPlan per_replica;
  BufferPlan per_slot;

 private:
  struct Life {
    int first = -1;  // Instructions' times.
    int last = -1;
    int first_stage = -1;
    int last_stage = -1;
    bool is_partial = false;
    bool is_result = false;
    bool is_needed_whole = false;
  };

  void place_value(int value, const Life& life, const Tiling& tiling);
  [[nodiscard]] Layout tile_layout(int value, std::int64_t rows) const;

  const Program* program_;
  RowRange own_;
  std::vector<Place> places_;
  std::vector<int> starts_;
};

}  // namespace tensorlite::detail::cpu
