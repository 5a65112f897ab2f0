#pragma once

// Files, pipes and text as streams of bytes, whatever they are packed or encoded in.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tensorlite::detail {

/// Fills some of the span with the next bytes, and returns how many. 0 means the end.
using ByteStream = std::function<std::size_t(std::span<char> into)>;

/// Fills all of `into`, unless the stream ends first.
std::size_t read_fully(const ByteStream& stream, std::span<char> into);
/// The next `count` bytes, or fewer at the end. Memory is taken only as they come.
[[nodiscard]] std::string read_up_to(const ByteStream& stream, std::size_t count);

/// Whether it has no control codes but those of text files.
[[nodiscard]] bool is_plain_text(std::string_view bytes);

/// Undoes gzip or zlib, within the limit on expansion. `name` starts the message of any Error.
[[nodiscard]] ByteStream unpacked(ByteStream packed, const std::string& name);

/// Bytes that can be read from their start any number of times, by one thread at a time.
class Input {
 public:
  enum class Format : std::uint8_t { text, tfrecord, npy, parquet };

  /// "-" is standard input, from where it stands. What has come out of a pipe is kept in a Scratch
  /// in `folder`.
  [[nodiscard]] static Input of_file(const std::string& path, const std::string& folder = {});
  /// The caller keeps `bytes` alive.
  [[nodiscard]] static Input of_bytes(std::string_view bytes, std::string name);

  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// For any Scratch that reading it needs.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// Judged by the first bytes.
  [[nodiscard]] Format format() const { return format_; }
  /// Unpacked, if they are packed.
  [[nodiscard]] ByteStream open() const { return is_packed_ ? unpacked(open_(), name_) : open_(); }
  /// Nothing if that takes reading them all.
  [[nodiscard]] std::optional<std::int64_t> size() const {
    return is_packed_ ? std::nullopt : size_;
  }

  [[nodiscard]] bool is_empty() const { return read_up_to(open(), 1).empty(); }
  /// Throws Error if they are packed, and damaged. Only the checksum at their end may show that,
  /// so call this before blaming what they unpack to.
  void require_intact() const;

  /// Fills a span from an offset. Any threads may call it at once.
  struct Places {
    std::function<void(std::int64_t offset, std::span<char> into)> read;
    std::int64_t size = 0;
  };
  /// What is not a plain file is first copied to a Scratch.
  [[nodiscard]] Places at_any_place() const;

 private:
  Input(std::string name, std::function<ByteStream()> open, std::optional<std::int64_t> size);

  std::string name_;
  std::function<ByteStream()> open_;
  std::optional<std::int64_t> size_;
  std::string path_;  // Of a regular file that is read from its start.
  std::string folder_;
  bool is_packed_ = false;
  Format format_ = Format::text;
};

}  // namespace tensorlite::detail
