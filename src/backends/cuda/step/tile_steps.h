#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/step/tile_code.h"
#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// How a step goes through a value, before anybody has said where that lies.
struct TileAccess {
  int root = -1;            // -1: the numbers of random elements.
  std::int64_t offset = 0;  // These count elements of the root's memory.
  std::array<std::int64_t, 3> strides{};
  std::int64_t per_row = 0;  // 0: every block starts at the same place.
};

struct TileDraft {
  TileStep step;
  std::vector<TileAccess> accesses;  // The output first.
  std::vector<TileLink> links;
};

/// The steps that compute an instruction for a tile of rows, or whole if it has none. None if the
/// kernel lacks the op, its dtypes or its layouts.
[[nodiscard]] std::optional<std::vector<TileDraft>> tile_steps(const Program& program,
                                                               const Instruction& instruction);

}  // namespace tensorlite::detail::cuda
