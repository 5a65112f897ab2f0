#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tensorlite::detail {

inline constexpr std::int64_t cache_line = 64;

[[nodiscard]] constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}
[[nodiscard]] constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

/// Host memory aligned to a cache line. Each thread keeps up to 64 MiB of the blocks that it has
/// freed, so a steady loop never reaches malloc. Throws Error when memory runs out.
[[nodiscard]] std::byte* allocate(std::int64_t bytes);
/// `bytes` is what `allocate` was given. Any thread may free a block.
void deallocate(void* block, std::int64_t bytes) noexcept;

/// Owns one block.
class Block {
 public:
  Block() = default;
  explicit Block(std::int64_t bytes) : data_(allocate(bytes)), bytes_(bytes) {}
  Block(Block&& other) noexcept { *this = std::move(other); }
  Block& operator=(Block&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Block() {
    if (data_ != nullptr) {
      deallocate(data_, bytes_);
    }
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  /// Grows to at least `bytes`, losing the contents if it has to. It then doubles, by at most 1
  /// GiB, since each new block has its pages faulted in again, and untouched ones cost nothing.
  void reserve(std::int64_t bytes) {
    if (bytes > bytes_ || data_ == nullptr) {
      const std::int64_t doubled = bytes_ + std::min(bytes_, std::int64_t{1} << 30);
      *this = Block();
      *this = Block(std::max(bytes, doubled));
    }
  }

 private:
  std::byte* data_ = nullptr;
  std::int64_t bytes_ = 0;
};

/// A base for objects that are made and dropped with every op.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): the sized delete is its match.
  static void* operator new(std::size_t bytes) {
    return allocate(static_cast<std::int64_t>(bytes));
  }
  static void operator delete(void* block, std::size_t bytes) {
    deallocate(block, static_cast<std::int64_t>(bytes));
  }
};

}  // namespace tensorlite::detail
