#pragma once

#include <cstdint>
#include <vector>

namespace tensorlite::detail {

/// Places buffers in one arena so that those whose lives do not overlap share memory.
class BufferPlan {
 public:
  /// A buffer that is in use from time `first` to `last`, both included. Returns its number.
  int add(std::int64_t bytes, int first, int last);
  /// Call once, after the last `add`.
  void solve();

  /// A multiple of the cache line.
  [[nodiscard]] std::int64_t offset(int buffer) const { return buffers_[buffer].offset; }
  [[nodiscard]] std::int64_t total_bytes() const { return total_bytes_; }

 private:
  struct Buffer {
    std::int64_t bytes;
    int first;
    int last;
    std::int64_t offset;
  };
  std::vector<Buffer> buffers_;
  std::int64_t total_bytes_ = 0;
};

}  // namespace tensorlite::detail
