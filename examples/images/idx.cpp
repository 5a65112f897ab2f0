#include "images/idx.h"

#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>

namespace examples::images {

namespace {

using Bytes = std::vector<std::uint8_t>;

[[noreturn]] void fail(const std::filesystem::path& path, const std::string& problem) {
  throw std::runtime_error("cannot read " + path.string() + ": " + problem +
                           ". Get a fresh copy of the file.");
}

/// Memory grows with what the file holds, never with what its header claims, and no
/// further than real images unpack to.
Bytes read_decompressed(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    fail(path, std::strerror(errno));
  }
  constexpr std::int64_t free_bytes = 64 << 20;
  constexpr std::int64_t most_expansion = 200;
  Bytes bytes;
  std::array<std::uint8_t, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
    if (std::ssize(bytes) > free_bytes + most_expansion * gzoffset(file.get())) {
      fail(path, "it unpacks to over 64 MiB and 200 times its size");
    }
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) {
    fail(path, std::strerror(errno));
  }
  if (status != Z_OK) {
    fail(path, status == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is damaged");
  }
  return bytes;
}

std::int64_t big_endian_at(const Bytes& bytes, std::size_t offset) {
  std::int64_t number = 0;
  for (std::size_t i = offset; i < offset + 4; ++i) {
    number = number * 256 + bytes[i];
  }
  return number;
}

}  // namespace

// The header is two zero bytes, the type, the number of axes, and four bytes for each axis's size.
IdxArray read_idx(const std::filesystem::path& path, int axes) {
  constexpr std::uint8_t unsigned_bytes = 0x08;
  IdxArray array{.shape = {}, .values = read_decompressed(path)};
  Bytes& bytes = array.values;
  if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0 || bytes[2] != unsigned_bytes) {
    fail(path, "it is not an IDX file of bytes");
  }
  if (bytes[3] != axes) {
    fail(path, "it has " + std::to_string(bytes[3]) + " axes, not " + std::to_string(axes));
  }
  const int header_size = 4 + 4 * axes;
  if (std::ssize(bytes) < header_size) {
    fail(path, "its header is cut short");
  }

  double promised = 1;  // A damaged header's product may not fit an integer.
  std::string sizes;
  for (int axis = 0; axis < axes; ++axis) {
    array.shape.push_back(big_endian_at(bytes, 4 + 4 * axis));
    promised *= static_cast<double>(array.shape.back());
    sizes += (axis == 0 ? "" : " x ") + std::to_string(array.shape.back());
  }
  bytes.erase(bytes.begin(), bytes.begin() + header_size);
  if (promised != static_cast<double>(bytes.size())) {
    fail(path, "its header promises " + sizes + " values, but " + std::to_string(bytes.size()) +
                   " follow");
  }
  return array;
}

}  // namespace examples::images
