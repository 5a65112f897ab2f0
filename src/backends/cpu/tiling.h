#pragma once

#include <vector>

#include "compiler/program.h"

namespace tensorlite::detail::cpu {

/// Some rows that go through a stage together. Where there are sums, they are a subtree.
struct Tile {
  RowRange rows;
  int slot = 0;                      // Where it leaves its part of each sum.
  int merges = 0;                    // How often the last slot is then added to the one before.
  bool is_first_of_its_size = true;  // Among the replica's. Each size has kernels of its own.
};

/// The tiles of a process's rows, and how their parts of a sum come together.
struct Tiling {
  explicit Tiling(const Schedule& schedule);

  [[nodiscard]] bool has_several_tiles() const { return tiles > std::ssize(by_replica); }

  std::vector<std::vector<Tile>> by_replica;  // Of those that have rows.
  std::vector<Tile> parts;                    // What the replicas are left with, in order.
  std::int64_t tiles = 0;
  std::int64_t most_rows = 0;
  int slots = 1;
  int threads_per_replica = 1;
};

}  // namespace tensorlite::detail::cpu
