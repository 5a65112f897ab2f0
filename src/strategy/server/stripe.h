#pragma once

#include <tensorlite/core/tensor.h>

#include <algorithm>
#include <vector>

namespace tensorlite::detail::ps {

/// What a block of rows and a message's tensors are kept to, give or take a row.
inline constexpr std::int64_t block_bytes = 1 << 20;

/// How one tensor is shared out: its rows are dealt to the servers in turn, a block at a time, so
/// that the frequent rows of a table do not all fall to one. Each server keeps its blocks end to
/// end. Its rows are those of its Pieces, and a block is whole pieces.
struct Stripe {
  DType dtype = float32;
  std::int64_t rows = 0;
  std::int64_t width = 1;
  std::int64_t block_rows = 1;
  std::int64_t first_server = 0;
  std::int64_t servers = 1;

  [[nodiscard]] std::int64_t row_bytes() const { return width * element_size(dtype); }
  [[nodiscard]] std::int64_t bytes() const { return rows * row_bytes(); }
  [[nodiscard]] int server_of(std::int64_t row) const {
    return static_cast<int>((first_server + row / block_rows) % servers);
  }
  /// The row after the last of the block that has `row`.
  [[nodiscard]] std::int64_t block_end(std::int64_t row) const {
    return std::min(rows, (row / block_rows + 1) * block_rows);
  }
  /// Where `row` is among its server's, and the other way round.
  [[nodiscard]] std::int64_t local_row(std::int64_t row) const {
    return row / block_rows / servers * block_rows + row % block_rows;
  }
  [[nodiscard]] std::int64_t global_row(int server, std::int64_t local) const {
    const std::int64_t turn = (server + servers - first_server) % servers;
    return (local / block_rows * servers + turn) * block_rows + local % block_rows;
  }
  [[nodiscard]] std::int64_t rows_on(int server) const;
};

/// Gives each server about the same number of bytes.
[[nodiscard]] std::vector<Stripe> make_stripes(const std::vector<Tensor>& tensors, int servers);

}  // namespace tensorlite::detail::ps
