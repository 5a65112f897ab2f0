#pragma once

// The one order in which anything is summed over the rows of a batch.
//
// The rows are halved, and the halves again, down to blocks. A block is summed in order, and every
// other subtree is the sum of its two halves. Tiles, replicas, workers and servers each hold whole
// subtrees, so who computes what never shows in a result.

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tensorlite::detail {

struct RowRange {
  std::int64_t first = 0;
  std::int64_t count = 0;

  [[nodiscard]] std::int64_t end() const { return first + count; }
  /// Of a subtree. This is where the order is decided.
  [[nodiscard]] std::pair<RowRange, RowRange> halves() const {
    const std::int64_t left = count - count / 2;
    return {{first, left}, {first + left, count - left}};
  }

  friend bool operator==(RowRange, RowRange) = default;
};

struct RowTree {
  std::int64_t rows = 1;
  std::int64_t block_rows = 1;  // The most in a block.

  [[nodiscard]] RowRange all() const { return {0, rows}; }
  [[nodiscard]] bool is_block(RowRange subtree) const { return subtree.count <= block_rows; }
  /// Share `index` of `count` of `within`, which is whole blocks. The shares are nearly equal and
  /// made of few subtrees; where there are too few blocks, some are empty.
  [[nodiscard]] RowRange share(RowRange within, int index, int count) const;
  /// The fewest subtrees that make up such a share, in order.
  [[nodiscard]] std::vector<RowRange> subtrees(RowRange share) const;
};

/// How a sum is shared out among the processes of a job.
struct Cut {
  RowTree tree;
  int processes = 1;

  /// For a sum to which each process gives one term.
  [[nodiscard]] static Cut evenly(int processes) { return {{processes, 1}, processes}; }
  [[nodiscard]] RowRange share(int process) const {
    return tree.share(tree.all(), process, processes);
  }
  [[nodiscard]] std::vector<RowRange> subtrees(int process) const {
    return tree.subtrees(share(process));
  }
};

/// One process's share of a batch of any size.
struct Piece {
  int index = 0;
  int count = 1;
  std::int64_t block_rows = 1;
};

[[nodiscard]] inline RowRange rows_of(Piece piece, std::int64_t rows) {
  return Cut{{rows, piece.block_rows}, piece.count}.share(piece.index);
}

/// An array that is the sum over one subtree.
struct Part {
  RowRange rows;
  std::byte* values = nullptr;
};

/// Whether `parts`, in their order, are subtrees that make up a whole tree.
[[nodiscard]] bool make_a_tree(std::span<const Part> parts);

}  // namespace tensorlite::detail
