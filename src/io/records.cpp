#include "io/records.h"

#include <array>
#include <bit>

namespace tensorlite::detail {
namespace {

constexpr std::array<std::uint32_t, 256> crc_table = [] {
  constexpr std::uint32_t castagnoli = 0x82F63B78;
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) {
      crc = crc >> 1U ^ ((crc & 1U) != 0 ? castagnoli : 0);
    }
    table[byte] = crc;
  }
  return table;
}();

template <class Unsigned>
void append_little_endian(std::string& bytes, Unsigned value) {
  for (std::size_t index = 0; index < sizeof(value); ++index) {
    bytes.push_back(static_cast<char>(value >> (8 * index)));
  }
}

}  // namespace

std::uint32_t masked_crc(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc = crc >> 8U ^ crc_table[(crc ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

std::string framed_record(std::string_view payload) {
  std::string record;
  append_little_endian<std::uint64_t>(record, payload.size());
  append_little_endian(record, masked_crc(record));
  record.append(payload);
  append_little_endian(record, masked_crc(payload));
  return record;
}

bool starts_with_record(std::string_view bytes) {
  return bytes.size() >= record_header_bytes &&
         masked_crc(bytes.substr(0, 8)) == little_endian<std::uint32_t>(bytes.substr(8));
}

}  // namespace tensorlite::detail
