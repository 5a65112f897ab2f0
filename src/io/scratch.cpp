#include "io/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t part_bytes = 1 << 20;

std::string default_folder() {
  const char* const named = std::getenv("TMPDIR");
  if (named != nullptr && *named != '\0') {
    return named;
  }
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

}  // namespace

void Scratch::append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (chunks_.empty() || std::ssize(chunks_.back()) == part_bytes) {
      chunks_.emplace_back().reserve(part_bytes);
    }
    const std::string_view piece = bytes.substr(0, part_bytes - chunks_.back().size());
    chunks_.back().append(piece);
    bytes.remove_prefix(piece.size());
    size_ += std::ssize(piece);
    if (is_in_memory() ? size_ > memory_bytes_ : size_ - written_ == part_bytes) {
      spill();
    }
  }
}

void Scratch::spill() {
  if (is_in_memory()) {
    folder_ = folder_.empty() ? default_folder() : folder_;
    std::string name = folder_ + "/tensorlite-XXXXXX";
    file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (file_.get() < 0) {
      fail_with(errno);
    }
    unlink(name.c_str());
  }
  for (std::string_view chunk : chunks_) {
    while (!chunk.empty()) {
      const ssize_t count = ::write(file_.get(), chunk.data(), chunk.size());
      if (count <= 0 && (count == 0 || errno != EINTR)) {
        fail_with(count == 0 ? ENOSPC : errno);
      }
      chunk.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }
  written_ = size_;
  chunks_.clear();
}

void Scratch::read_at(std::int64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    std::int64_t count = 0;
    if (offset < written_) {
      count = ::pread(file_.get(), into.data(), into.size(), offset);
      if (count <= 0 && (count == 0 || errno != EINTR)) {
        fail_with(count == 0 ? EIO : errno);
      }
      count = std::max<std::int64_t>(count, 0);
    } else {
      const std::string& chunk = chunks_.at((offset - written_) / part_bytes);
      count = static_cast<std::int64_t>(
          chunk.copy(into.data(), into.size(), (offset - written_) % part_bytes));
    }
    into = into.subspan(count);
    offset += count;
  }
}

void Scratch::fail_with(int error) const {
  fail(
      "{}: cannot keep the data's cache there, after {} MB: {}. Choose a folder with room, by "
      "--cache-dir or TMPDIR.",
      folder_, written_ / 1'000'000, std::generic_category().message(error));
}

}  // namespace tensorlite::detail
