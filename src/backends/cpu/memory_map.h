#pragma once

#include <vector>

#include "compiler/buffer_plan.h"
#include "compiler/program.h"

namespace tensorlite::detail::cpu {

/// Where each value of a program lives, and for how long.
///
/// There is one shared arena, and one for each replica. A value that is made and used within one
/// stage of rows takes only a tile's worth of its replica's arena; so does a replica's part of a
/// sum. Everything else is whole, so any later stage can read it in any way.
class MemoryMap {
 public:
  enum class Home : std::uint8_t { input, kept, shared, tile };

  /// Of a value that is no view.
  struct Place {
    Home home = Home::shared;
    int index = -1;         // Of the input, the kept result, or the buffer in its arena.
    int parts = -1;         // The buffer of each replica's part of a sum, if there are several.
    bool is_summed = true;  // False: the parts are a result as they are.
  };

  explicit MemoryMap(const Program& program);

  [[nodiscard]] const Place& place(int root) const { return places_[root]; }
  /// The layout of `use` for a tile of `rows` rows.
  [[nodiscard]] Layout layout(Use use, std::int64_t rows) const;
  /// How far the address of `use` moves for each row that comes before the tile.
  [[nodiscard]] std::int64_t bytes_per_row(Use use) const;

  /// Instruction i of stage s runs at time `start(s) + i`, and its sums at `end(s)`.
  [[nodiscard]] int start(std::size_t stage) const { return starts_[stage]; }
  [[nodiscard]] int end(std::size_t stage) const { return starts_[stage + 1] - 1; }

  BufferPlan shared;
  BufferPlan per_replica;

 private:
  struct Life {
    int first = -1;  // Instructions' times.
    int last = -1;
    int first_stage = -1;
    int last_stage = -1;
    bool is_partial = false;
    bool is_result = false;
  };

  void place_value(int value, const Life& life);
  [[nodiscard]] Layout tile_layout(int value, std::int64_t rows) const;

  const Program* program_;
  std::vector<Place> places_;
  std::vector<int> starts_;
};

}  // namespace tensorlite::detail::cpu
