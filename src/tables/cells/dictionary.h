#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/shuffle.h"

namespace tensorlite::detail {

/// Numbers distinct texts in the order in which they come.
class Dictionary {
 public:
  /// The code of `text`, or -1.
  [[nodiscard]] std::int32_t find(std::string_view text) const {
    return slots_[slot_of(text, key_of(text))].code;
  }

  std::int32_t add(std::string_view text) {
    const std::uint64_t key = key_of(text);
    Slot& slot = slots_[slot_of(text, key)];
    if (slot.code >= 0) {
      return slot.code;
    }
    slot = {key, size()};
    texts_.emplace_back(text);
    if (texts_.size() * 2 > slots_.size()) {
      grow();
    }
    return size() - 1;
  }

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(texts_.size()); }
  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }
  [[nodiscard]] std::vector<std::string> release() && { return std::move(texts_); }

 private:
  struct Slot {
    std::uint64_t key = 0;
    std::int32_t code = -1;
  };

  static constexpr std::size_t word = sizeof(std::uint64_t);

  /// A text shorter than a word is its own key, and needs no comparing. Others have the top bit.
  static std::uint64_t key_of(std::string_view text) {
    std::uint64_t key = text.size();
    if (text.size() < word) {
      for (const char c : text) {
        key = key << 8U | static_cast<unsigned char>(c);
      }
      return key;
    }
    for (std::size_t at = 0; at < text.size(); at += word) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, text.data() + std::min(at, text.size() - word), word);
      key = mix(key, bytes);
    }
    return key | std::uint64_t{1} << 63U;
  }

  [[nodiscard]] std::size_t slot_of(std::string_view text, std::uint64_t key) const {
    for (std::size_t at = mix(key, 0);; ++at) {
      const Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.code < 0 || (slot.key == key && (text.size() < word || texts_[slot.code] == text))) {
        return at & (slots_.size() - 1);
      }
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.code >= 0) {
        slots_[slot_of(texts_[slot.code], slot.key)] = slot;
      }
    }
  }

  std::vector<std::string> texts_;
  std::vector<Slot> slots_ = std::vector<Slot>(8);  // Open addressing.
};

}  // namespace tensorlite::detail
