#pragma once

// The pieces that a free text is taken as. Saved models depend on how they are found and hashed.

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

#include "tables/cells/unicode.h"
#include "tables/features/text_model.h"

namespace tensorlite::detail {

/// Scripts from here on, such as Chinese, have a word in one or two characters and no spaces.
inline constexpr UChar32 first_ideograph = 0x2E80;

/// Calls `visit` with each letter or digit of `text` in one case, and with 0 for anything else.
template <class Visit>
void each_letter(std::string_view text, Visit visit) {
  TextRoom room;
  text = composed(text, room);
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto length = static_cast<std::int32_t>(text.size());
  for (std::int32_t at = 0; at < length;) {
    UChar32 character = 0;
    U8_NEXT_OR_FFFD(bytes, at, length, character);
    const bool is_letter =
        (U_GET_GC_MASK(character) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK | U_GC_SO_MASK)) != 0;
    visit(is_letter ? u_foldCase(character, U_FOLD_CASE_DEFAULT) : 0);
  }
}

/// Finds the buckets of a text's grams, each once: its words and pairs of words in the lower half,
/// and the runs of characters within its words in the upper. It is large, but does not allocate.
class Grams {
 public:
  /// A power of two within TextModel's limits.
  explicit Grams(std::int64_t buckets)
      : half_(static_cast<std::uint64_t>(buckets / 2)),
        shift_(64U - static_cast<unsigned>(std::countr_zero(half_))) {}

  /// Calls `visit(bucket, is_word)`.
  template <class Visit>
  void each(std::string_view text, Visit visit) {
    std::fill_n(is_seen_.begin(), half_ / 32, 0);
    word_ = last_word_ = 0;
    each_letter(text, [&](UChar32 letter) { letter == 0 ? end_word(visit) : add(letter, visit); });
    end_word(visit);
  }

 private:
  static constexpr std::uint64_t multiplier = 0x9E3779B97F4A7C15U;
  static constexpr UChar32 edge = ' ';
  static constexpr std::size_t longest_run = 5;

  [[nodiscard]] static std::uint64_t joined(std::uint64_t hash, std::uint64_t next) {
    return (std::rotl(hash, 23) + next) * multiplier;
  }

  template <class Visit>
  void emit(std::uint64_t hash, bool is_word, Visit& visit) {
    const std::uint64_t bucket = (hash >> shift_) + (is_word ? 0 : half_);
    const std::uint64_t bit = std::uint64_t{1} << (bucket % 64);
    if ((is_seen_[bucket / 64] & bit) == 0) {
      is_seen_[bucket / 64] |= bit;
      visit(static_cast<std::int64_t>(bucket), is_word);
    }
  }

  template <class Visit>
  void extend_runs(UChar32 letter, Visit& visit) {
    length_ = std::min(length_ + 1, longest_run);
    const std::size_t shortest = letter >= first_ideograph ? 1 : 3;
    for (std::size_t size = length_; size > 0; --size) {
      runs_[size] = joined(runs_[size - 1], letter);
      if (size >= shortest && size < shortest + 3) {
        emit(runs_[size], false, visit);
      }
    }
  }

  template <class Visit>
  void add(UChar32 letter, Visit& visit) {
    if (word_ == 0) {
      length_ = 0;
      extend_runs(edge, visit);
    }
    word_ = joined(word_, letter) | 1U;
    extend_runs(letter, visit);
  }

  template <class Visit>
  void end_word(Visit& visit) {
    if (word_ == 0) {
      return;
    }
    extend_runs(edge, visit);
    emit(word_, true, visit);
    if (last_word_ != 0) {
      emit(joined(last_word_, word_), true, visit);
    }
    last_word_ = std::exchange(word_, 0);
  }

  std::uint64_t half_;
  unsigned shift_;
  std::uint64_t word_ = 0;  // 0 between words.
  std::uint64_t last_word_ = 0;
  std::size_t length_ = 0;
  std::array<std::uint64_t, longest_run + 1> runs_{};  // That end here, by their length.
  std::array<std::uint64_t, TextModel::most_buckets / 64> is_seen_;
};

}  // namespace tensorlite::detail
