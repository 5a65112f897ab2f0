#include "core/row_tree.h"

#include <algorithm>

namespace tensorlite::detail {
namespace {

void list_subtrees(const RowTree& tree, RowRange node, RowRange share,
                   std::vector<RowRange>& list) {
  if (node.end() <= share.first || node.first >= share.end()) {
    return;
  }
  if (tree.is_block(node) || (node.first >= share.first && node.end() <= share.end())) {
    list.push_back(node);
    return;
  }
  list_subtrees(tree, node.halves().first, share, list);
  list_subtrees(tree, node.halves().second, share, list);
}

/// Takes the parts that make up `node` off the front of `parts`.
bool take(RowRange node, std::span<const Part>& parts) {
  if (!parts.empty() && parts.front().rows == node) {
    parts = parts.subspan(1);
    return true;
  }
  return node.count > 1 && take(node.halves().first, parts) && take(node.halves().second, parts);
}

}  // namespace

RowRange RowTree::share(RowRange within, int index, int count) const {
  // Each further subtree costs its owner a whole sum, so a share is not made much finer than this.
  const std::int64_t grain = std::max(block_rows, 2 * within.count / (5 * count));
  while (count > 1) {
    const int left = count - count / 2;
    const std::int64_t aim = within.first + (within.count * left + count - 1) / count;
    RowRange node = all();
    while (node.count > grain && aim != node.first && aim != node.end()) {
      node = aim < node.halves().second.first ? node.halves().first : node.halves().second;
    }
    const std::int64_t edge = std::clamp(
        aim - node.first < node.end() - aim ? node.first : node.end(), within.first, within.end());
    if (index < left) {
      within.count = edge - within.first;
      count = left;
    } else {
      within = {edge, within.end() - edge};
      index -= left;
      count -= left;
    }
  }
  return within;
}

std::vector<RowRange> RowTree::subtrees(RowRange share) const {
  std::vector<RowRange> list;
  if (share.count > 0) {
    list_subtrees(*this, all(), share, list);
  }
  return list;
}

bool make_a_tree(std::span<const Part> parts) {
  return !parts.empty() && take({0, parts.back().rows.end()}, parts) && parts.empty();
}

}  // namespace tensorlite::detail
