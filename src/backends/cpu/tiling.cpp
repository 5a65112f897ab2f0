#include "backends/cpu/tiling.h"

#include <algorithm>
#include <set>

namespace tensorlite::detail::cpu {
namespace {

void list_tiles(RowRange subtree, int slot, std::int64_t most_rows, std::vector<Tile>& tiles) {
  if (subtree.count <= most_rows) {
    tiles.push_back({subtree, slot});
    return;
  }
  list_tiles(subtree.halves().first, slot, most_rows, tiles);
  list_tiles(subtree.halves().second, slot + 1, most_rows, tiles);
  ++tiles.back().merges;
}

}  // namespace

Tiling::Tiling(const Schedule& schedule) {
  const RowTree tree = schedule.tree();
  const bool has_sums = schedule.has_sums();
  int next_slot = 0;
  for (const RowRange share : schedule.rows_by_replica()) {
    if (share.count == 0) {
      continue;
    }
    std::vector<Tile>& own = by_replica.emplace_back();
    int slot = next_slot;
    for (const RowRange subtree : has_sums ? tree.subtrees(share) : std::vector{share}) {
      parts.push_back({subtree, slot});
      list_tiles(subtree, slot++, std::max(schedule.tile_rows, tree.block_rows), own);
    }
    std::set<std::int64_t> sizes;
    for (Tile& tile : own) {
      tile.is_first_of_its_size = sizes.insert(tile.rows.count).second;
      next_slot = std::max(next_slot, tile.slot + 1);
      most_rows = std::max(most_rows, tile.rows.count);
    }
    tiles += std::ssize(own);
  }
  std::ranges::sort(parts, {}, [](const Tile& part) { return part.rows.first; });
  slots = std::max(next_slot, 1);
  threads_per_replica =
      std::max(schedule.threads / std::max(static_cast<int>(by_replica.size()), 1), 1);
}

}  // namespace tensorlite::detail::cpu
