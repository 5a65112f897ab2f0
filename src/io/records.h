#pragma once

// The framing of TFRecord and event files.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tensorlite::detail {

/// The number in the first bytes, of which there must be enough.
template <class Unsigned>
[[nodiscard]] Unsigned little_endian(std::string_view bytes) {
  Unsigned value = 0;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

/// CRC-32C, rotated and offset as these files store it.
[[nodiscard]] std::uint32_t masked_crc(std::string_view bytes);

/// The length as 8 bytes, their checksum, `payload`, and its checksum.
[[nodiscard]] std::string framed_record(std::string_view payload);

/// A record's length and the checksum of that.
inline constexpr std::size_t record_header_bytes = 12;
/// Whether `bytes` start with such a header.
[[nodiscard]] bool starts_with_record(std::string_view bytes);

}  // namespace tensorlite::detail
