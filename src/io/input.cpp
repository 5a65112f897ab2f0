#include "io/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/fail.h"
#include "io/records.h"
#include "io/scratch.h"
#include "io/utf8.h"

namespace tensorlite::detail {
namespace {

[[noreturn]] void fail_reading(const std::string& name) {
  fail("{}: cannot read the file: {}. Check the path.", name,
       std::generic_category().message(errno));
}

ByteStream stream_of(Descriptor file, const std::string& name) {
  if (file.get() < 0) {
    fail_reading(name);
  }
  return [file = std::make_shared<Descriptor>(std::move(file)), name](std::span<char> into) {
    while (true) {
      const ssize_t count = ::read(file->get(), into.data(), into.size());
      if (count >= 0) {
        return static_cast<std::size_t>(count);
      }
      if (errno != EINTR) {
        fail_reading(name);
      }
    }
  };
}

ByteStream stream_of(const std::string& path, const std::string& name) {
  return stream_of(Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), name);
}

/// Takes from a pipe only as much as a reader has asked for, so that a bad start is refused at
/// once.
struct Spool {
  std::size_t read(std::int64_t offset, std::span<char> into) {
    if (offset < kept.size()) {
      into = into.first(std::min(std::ssize(into), kept.size() - offset));
      kept.read_at(offset, into);
      return into.size();
    }
    const std::size_t count = has_ended ? 0 : pipe(into);
    has_ended = count == 0;
    kept.append({into.data(), count});
    return count;
  }

  ByteStream pipe;
  Scratch kept;
  bool has_ended = false;
};

/// What follows `start` in a regular file, leaving the descriptor's own position alone.
ByteStream stream_from(std::shared_ptr<Descriptor> file, off_t start, const std::string& name) {
  return [file = std::move(file), offset = start, name](std::span<char> into) mutable {
    while (true) {
      const ssize_t count = ::pread(file->get(), into.data(), into.size(), offset);
      if (count >= 0) {
        offset += count;
        return static_cast<std::size_t>(count);
      }
      if (errno != EINTR) {
        fail_reading(name);
      }
    }
  };
}

void read_to_end(const ByteStream& stream) {
  for (std::string block(1 << 16, '\0'); stream(block) > 0;) {
  }
}

/// RFC 1950's two bytes, for any level and window, without a dictionary.
bool starts_as_zlib(std::string_view start) {
  if (start.size() < 2) {
    return false;
  }
  const auto method = static_cast<unsigned char>(start[0]);
  const auto flags = static_cast<unsigned char>(start[1]);
  return (method & 0x8FU) == 8 && (flags & 0x20U) == 0 && (method * 256 + flags) % 31 == 0;
}

/// "PARE" marks an encrypted file. Text may start with either word, but has no control codes.
bool starts_as_parquet(std::string_view start) {
  return (start.starts_with("PAR1") || start.starts_with("PARE")) && !is_plain_text(start);
}

bool is_packed(const std::function<ByteStream()>& open) {
  const std::string start = read_up_to(open(), record_header_bytes);
  if (starts_with_record(start) || !starts_as_zlib(start)) {
    return !starts_with_record(start) && start.starts_with("\x1F\x8B");
  }
  // Text may start so too, as "x^2" does. Only very short packed data has no control codes.
  constexpr std::size_t telling_bytes = 256;
  const std::string more = read_up_to(open(), telling_bytes);
  if (!is_plain_text(more) || more.size() == telling_bytes) {
    return !is_plain_text(more);
  }
  try {
    read_to_end(unpacked(open(), ""));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool is_plain_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char byte) {
    return byte < ' ' && (byte < '\t' || byte > '\r') && byte != 0x1A && byte != 0x1B;
  });
}

std::size_t read_fully(const ByteStream& stream, std::span<char> into) {
  std::size_t filled = 0;
  for (std::size_t count = 1; count > 0 && filled < into.size(); filled += count) {
    count = stream(into.subspan(filled));
  }
  return filled;
}

std::string read_up_to(const ByteStream& stream, std::size_t count) {
  std::string bytes;
  for (std::size_t room = 1 << 12; bytes.size() < count; room *= 2) {
    const std::size_t before = bytes.size();
    const std::size_t wanted = std::min(room, count - before);
    bytes.resize(before + wanted);
    bytes.resize(before + read_fully(stream, std::span(bytes).subspan(before)));
    if (bytes.size() < before + wanted) {
      break;
    }
  }
  return bytes;
}

Input::Input(std::string name, std::function<ByteStream()> open, std::optional<std::int64_t> size)
    : name_(std::move(name)), open_(std::move(open)), size_(size) {
  is_packed_ = is_packed(open_);
  const std::string start = read_up_to(this->open(), record_header_bytes);
  if (lfs_pointer_start.starts_with(start)) {
    refuse_lfs_pointer(read_up_to(this->open(), lfs_pointer_start.size()), name_);
  }
  format_ = starts_with_record(start)        ? Format::tfrecord
            : start.starts_with("\x93NUMPY") ? Format::npy
            : starts_as_parquet(start)       ? Format::parquet
                                             : Format::text;
}

Input Input::of_file(const std::string& path, const std::string& folder) {
  const bool is_standard = path == "-" || path == "/dev/stdin";
  const std::string name = path == "-" ? "standard input" : escaped(path);
  struct stat status {};
  if ((is_standard ? ::fstat(STDIN_FILENO, &status) : ::stat(path.c_str(), &status)) != 0) {
    fail_reading(name);
  }
  std::function<ByteStream()> open = [path, name] { return stream_of(path, name); };
  const bool is_regular = S_ISREG(status.st_mode);
  const off_t start = is_standard && is_regular ? lseek(STDIN_FILENO, 0, SEEK_CUR) : 0;
  if (is_standard && is_regular) {
    const auto file = std::make_shared<Descriptor>(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    open = [file, start, name] { return stream_from(file, start, name); };
  } else if (!is_regular) {
    const auto spool = std::make_shared<Spool>(Spool{
        is_standard ? stream_of(Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)), name) : open(),
        Scratch(folder)});
    open = [spool]() -> ByteStream {
      return [spool, offset = std::int64_t{0}](std::span<char> into) mutable {
        const std::size_t count = spool->read(offset, into);
        offset += static_cast<std::int64_t>(count);
        return count;
      };
    };
  }
  Input input(
      name, open,
      is_regular ? std::optional(std::max<off_t>(status.st_size - start, 0)) : std::nullopt);
  input.path_ = is_regular && start == 0 ? (is_standard ? "/dev/stdin" : path) : "";
  input.folder_ = folder;
  return input;
}

Input Input::of_bytes(std::string_view bytes, std::string name) {
  const auto open = [bytes]() -> ByteStream {
    return [rest = bytes](std::span<char> into) mutable {
      const std::size_t count = rest.copy(into.data(), into.size());
      rest.remove_prefix(count);
      return count;
    };
  };
  return {std::move(name), open, std::ssize(bytes)};
}

void Input::require_intact() const {
  if (is_packed_) {
    read_to_end(open());
  }
}

Input::Places Input::at_any_place() const {
  if (!path_.empty() && !is_packed_) {
    // It is opened for each read, as a data set may have more files than a process may hold open.
    return {[path = std::filesystem::absolute(path_)](std::int64_t offset, std::span<char> into) {
              InputFile(path).read_at(offset, std::as_writable_bytes(into));
            },
            size_.value_or(0)};
  }
  const auto copy = std::make_shared<Scratch>(folder_, 1 << 18);
  const ByteStream stream = open();
  std::string block(1 << 16, '\0');
  while (const std::size_t count = stream(block)) {
    copy->append({block.data(), count});
  }
  return {[copy](std::int64_t offset, std::span<char> into) { copy->read_at(offset, into); },
          copy->size()};
}

}  // namespace tensorlite::detail
