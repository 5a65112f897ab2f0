#include "compiler/buffer_plan.h"

#include <algorithm>
#include <map>

#include "core/memory.h"

namespace tensorlite::detail {
namespace {

/// The free ranges of an arena that grows when none of them fits.
class Arena {
 public:
  std::int64_t take(std::int64_t bytes) {
    auto best = free_.end();
    for (auto range = free_.begin(); range != free_.end(); ++range) {
      if (range->second >= bytes && (best == free_.end() || range->second < best->second)) {
        best = range;
      }
    }
    if (best == free_.end() && !free_.empty() &&
        free_.rbegin()->first + free_.rbegin()->second == size_) {
      best = std::prev(free_.end());
    }
    std::int64_t offset = size_;
    if (best != free_.end()) {
      offset = best->first;
      if (best->second > bytes) {
        free_[offset + bytes] = best->second - bytes;
      }
      free_.erase(best);
    }
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (const auto after = free_.find(offset + bytes); after != free_.end()) {
      bytes += after->second;
      free_.erase(after);
    }
    const auto range = free_.emplace(offset, bytes).first;
    if (range != free_.begin() && std::prev(range)->first + std::prev(range)->second == offset) {
      std::prev(range)->second += bytes;
      free_.erase(range);
    }
  }

  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  std::map<std::int64_t, std::int64_t> free_;  // Offset to length.
  std::int64_t size_ = 0;
};

}  // namespace

int BufferPlan::add(std::int64_t bytes, int first, int last) {
  buffers_.push_back({round_up(std::max<std::int64_t>(bytes, 1), cache_line), first, last, 0});
  return static_cast<int>(buffers_.size()) - 1;
}

void BufferPlan::solve() {
  std::multimap<int, Buffer*> by_start;
  for (Buffer& buffer : buffers_) {
    by_start.emplace(buffer.first, &buffer);
  }
  Arena arena;
  std::multimap<int, const Buffer*> by_end;
  for (const auto& [time, buffer] : by_start) {
    for (; !by_end.empty() && by_end.begin()->first < time; by_end.erase(by_end.begin())) {
      arena.give_back(by_end.begin()->second->offset, by_end.begin()->second->bytes);
    }
    buffer->offset = arena.take(buffer->bytes);
    by_end.emplace(buffer->last, buffer);
  }
  total_bytes_ = arena.size();
}

}  // namespace tensorlite::detail
