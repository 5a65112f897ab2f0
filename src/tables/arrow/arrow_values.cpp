#include "tables/arrow/arrow_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "core/fail.h"
#include "io/float16.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"

namespace tensorlite::detail {
namespace {

using Sort = ArrowType::Sort;

constexpr std::int64_t day = 86'400;

/// Buffers need not be aligned.
template <class T>
T load(const void* buffer, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
T value_at(const ArrowArray& array, std::int64_t at) {
  return load<T>(array.buffers[1], array.offset + at);
}

template <class Signed>
std::int64_t widened(const ArrowArray& array, const ArrowType& type, std::int64_t at) {
  return type.sort == Sort::natural
             ? static_cast<std::int64_t>(value_at<std::make_unsigned_t<Signed>>(array, at))
             : static_cast<std::int64_t>(value_at<Signed>(array, at));
}

bool bit_at(const void* buffer, std::int64_t index) {
  return (load<std::uint8_t>(buffer, index / 8) >> (index % 8) & 1) != 0;
}

/// A view holds a short text itself, and else its buffer and place. The last buffer has the sizes
/// of those before it.
std::optional<std::string_view> viewed_text(const ArrowArray& array, std::int64_t at) {
  constexpr std::int32_t most_inline = 12;
  const char* const view = static_cast<const char*>(array.buffers[1]) + (array.offset + at) * 16;
  const auto size = load<std::int32_t>(view, 0);
  if (size <= most_inline) {
    return size < 0 ? std::nullopt : std::optional(std::string_view(view + 4, size));
  }
  const auto buffer = load<std::int32_t>(view, 2);
  const std::int64_t start = load<std::int32_t>(view, 3);
  if (buffer < 0 || buffer >= array.n_buffers - 3 || start < 0 ||
      start + size > load<std::int64_t>(array.buffers[array.n_buffers - 1], buffer)) {
    return std::nullopt;
  }
  return std::string_view(static_cast<const char*>(array.buffers[2 + buffer]) + start, size);
}

/// The digits of a number whose least limb is first, from the last digit on. It becomes 0.
std::string reversed_digits(std::span<std::uint32_t> limbs) {
  std::string digits;
  while (true) {
    while (!limbs.empty() && limbs.back() == 0) {
      limbs = limbs.first(limbs.size() - 1);
    }
    if (limbs.empty()) {
      return digits;
    }
    std::uint64_t rest = 0;
    for (std::size_t i = limbs.size(); i-- > 0;) {
      rest = rest << 32U | limbs[i];
      limbs[i] = static_cast<std::uint32_t>(rest / 10);
      rest %= 10;
    }
    digits += static_cast<char>('0' + rest);
  }
}

std::int64_t per_second(const ArrowType& type) {
  return std::array{1, 1'000, 1'000'000, 1'000'000'000}[type.places / 3];
}

struct Divided {
  std::int64_t whole;
  std::int64_t rest;  ///< Never negative.
};

Divided divided(std::int64_t count, std::int64_t unit) {
  const std::int64_t rest = count % unit;
  return rest < 0 ? Divided{count / unit - 1, rest + unit} : Divided{count / unit, rest};
}

std::string clock_of(std::int64_t seconds, std::int64_t fraction, const ArrowType& type) {
  const std::string clock = time_text(static_cast<double>(seconds));
  return fraction == 0 ? clock : text("{}.{:0{}}", clock, fraction, type.places);
}

}  // namespace

bool has_layout(const ArrowArray& array, const ArrowType& type, std::int64_t length) {
  if (array.offset < 0 || array.length < length) {
    return false;
  }
  return type.sort == Sort::null ||
         (array.n_buffers >= (type.is_text() ? 3 : 2) && array.buffers != nullptr &&
          (array.buffers[1] != nullptr || array.length == 0));
}

bool is_null(const ArrowArray& array, std::int64_t at) {
  return array.null_count != 0 && array.buffers[0] != nullptr &&
         !bit_at(array.buffers[0], array.offset + at);
}

bool flag_at(const ArrowArray& array, std::int64_t at) {
  return bit_at(array.buffers[1], array.offset + at);
}

std::int64_t integer_at(const ArrowArray& array, const ArrowType& type, std::int64_t at) {
  return type.bytes == 8   ? widened<std::int64_t>(array, type, at)
         : type.bytes == 4 ? widened<std::int32_t>(array, type, at)
         : type.bytes == 2 ? widened<std::int16_t>(array, type, at)
                           : widened<std::int8_t>(array, type, at);
}

double real_at(const ArrowArray& array, const ArrowType& type, std::int64_t at) {
  return type.bytes == 8   ? value_at<double>(array, at)
         : type.bytes == 4 ? as_written(value_at<float>(array, at))
                           : from_float16(value_at<std::uint16_t>(array, at));
}

std::optional<std::string_view> text_at(const ArrowArray& array, const ArrowType& type,
                                        std::int64_t at) {
  if (type.sort == Sort::text_view) {
    return viewed_text(array, at);
  }
  const std::int64_t start = integer_at(array, type, at);
  const std::int64_t end = integer_at(array, type, at + 1);
  if (start == end) {
    return std::string_view();
  }
  if (start < 0 || end < start || array.buffers[2] == nullptr) {
    return std::nullopt;
  }
  return std::string_view(static_cast<const char*>(array.buffers[2]) + start, end - start);
}

std::string decimal_at(const ArrowArray& array, const ArrowType& type, std::int64_t at) {
  static_assert(std::endian::native == std::endian::little);
  std::array<std::uint32_t, 8> room{};
  const std::span limbs = std::span(room).first(type.bytes / 4);
  for (std::int64_t i = 0; i < std::ssize(limbs); ++i) {
    limbs[i] = load<std::uint32_t>(array.buffers[1], (array.offset + at) * std::ssize(limbs) + i);
  }
  const bool is_negative = limbs.back() >> 31U != 0;
  bool carries = true;
  for (std::uint32_t& limb : limbs.first(is_negative ? limbs.size() : 0)) {
    limb = ~limb + (carries ? 1 : 0);
    carries = carries && limb == 0;
  }
  std::string digits = reversed_digits(limbs);
  if (type.places < 0 && !digits.empty()) {
    digits.insert(0, -type.places, '0');
  }
  digits.resize(std::max<std::int64_t>(std::ssize(digits), std::max(type.places, 0) + 1), '0');
  if (type.places > 0) {
    digits.insert(type.places, 1, '.');
  }
  digits.append(is_negative ? 1 : 0, '-');
  std::ranges::reverse(digits);
  return digits;
}

std::optional<std::string> moment_text(std::int64_t count, const ArrowType& type) {
  const bool counts_days = type.sort == Sort::date && type.bytes == 4;
  const auto [seconds, fraction] = divided(counts_days ? count * day : count, per_second(type));
  const auto moment = static_cast<double>(seconds);
  if (!is_in_calendar(moment)) {
    return std::nullopt;
  }
  int minutes = type.zone ? type.zone(moment) / 60 : 0;
  minutes = is_in_calendar(moment + minutes * 60) ? minutes : 0;
  const auto [days, clock] = divided(seconds + minutes * 60, day);
  std::string result = date_text(static_cast<double>(days * day));
  if (type.sort == Sort::timestamp) {
    result.append(" ").append(clock_of(clock, fraction, type));
  }
  if (type.zone) {
    result += text("{}{:02}:{:02}", minutes < 0 ? '-' : '+', std::abs(minutes) / 60,
                   std::abs(minutes) % 60);
  }
  return result;
}

std::optional<std::string> clock_text(std::int64_t count, const ArrowType& type) {
  constexpr std::int64_t hours_1000 = 3'600'000;
  const auto [seconds, fraction] = divided(count, per_second(type));
  return seconds < 0 || seconds >= hours_1000 ? std::nullopt
                                              : std::optional(clock_of(seconds, fraction, type));
}

double seconds_of(std::int64_t count, const ArrowType& type) {
  const std::int64_t unit = per_second(type);
  const std::int64_t whole = count / unit;
  return count % unit == 0 ? static_cast<double>(whole)
                           : static_cast<double>(count) / static_cast<double>(unit);
}

}  // namespace tensorlite::detail
