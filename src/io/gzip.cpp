#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

#include "core/fail.h"
#include "io/input.h"
#include "io/limits.h"

namespace tensorlite::detail {
namespace {

class Inflater {
 public:
  Inflater(ByteStream packed, std::string name)
      : packed_(std::move(packed)), name_(std::move(name)) {
    constexpr int either_header = MAX_WBITS + 32;
    if (inflateInit2(&stream_, either_header) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::size_t read(std::span<char> into) {
    const auto room = static_cast<uInt>(std::min<std::size_t>(into.size(), 1U << 30U));
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = room;
    while (stream_.avail_out == room && room > 0 && has_input()) {
      if (is_whole_ && *stream_.next_in == 0) {  // Archivers pad a file with zeros.
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) {
        fail("{}: the gzip data is damaged ({}). Copy or pack the file again.", name_,
             stream_.msg != nullptr ? stream_.msg : "it cannot be unpacked");
      }
      is_whole_ = status == Z_STREAM_END;
      if (is_whole_) {
        inflateReset(&stream_);  // Another member may follow.
      }
    }
    given_ += room - stream_.avail_out;
    if (given_ > free_unpacked_bytes + most_expansion * (taken_ - stream_.avail_in)) {
      fail(
          "{}: the gzip data unpacks to over {} MiB and {} times its size, which is the limit. If "
          "you trust the file, unpack it first.",
          name_, free_unpacked_bytes >> 20, most_expansion);
    }
    return room - stream_.avail_out;
  }

 private:
  bool has_input() {
    if (stream_.avail_in == 0) {
      stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_in = static_cast<uInt>(packed_(block_));
      taken_ += stream_.avail_in;
    }
    if (stream_.avail_in == 0 && !is_whole_) {
      fail("{}: the gzip data is truncated. Copy or pack the file again.", name_);
    }
    return stream_.avail_in > 0;
  }

  ByteStream packed_;
  std::string name_;
  z_stream stream_{};
  std::int64_t taken_ = 0;
  std::int64_t given_ = 0;
  bool is_whole_ = false;
  std::array<char, 1U << 16U> block_{};
};

}  // namespace

ByteStream unpacked(ByteStream packed, const std::string& name) {
  return [inflater = std::make_shared<Inflater>(std::move(packed), name)](std::span<char> into) {
    return inflater->read(into);
  };
}

}  // namespace tensorlite::detail
