#pragma once

#include <tensorlite/detail/descriptor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tensorlite::detail {

/// A regular file, read from start to end. Every failure is an Error that names it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Fills all of `bytes`.
  void read(std::span<std::byte> bytes);
  /// The same from any place, which leaves that of `read` alone. Any threads may call it at once.
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
};

/// What a DurableFile adds to its name until it is whole. A killed process leaves such a file
/// behind, and the next write of the same path takes it over.
inline constexpr std::string_view partial_suffix = ".partial";

/// Replaces a file wholly or not at all. Until `commit` returns, and if it is never called, the
/// old file stays as it is. Writers of one path take turns. The new file has the old one's
/// permissions, and a symbolic link stays one.
class DurableFile {
 public:
  explicit DurableFile(const std::filesystem::path& path);
  DurableFile(const DurableFile&) = delete;
  DurableFile& operator=(const DurableFile&) = delete;
  ~DurableFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view bytes) { write(std::as_bytes(std::span(bytes))); }
  /// Syncs the bytes, renames the file and syncs its folder.
  void commit();

 private:
  void open_partial(unsigned mode);
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  Descriptor file_;
  bool is_read_only_ = false;
  bool committed_ = false;
};

void write_durably(const std::filesystem::path& path, std::string_view bytes);
[[nodiscard]] std::string read_whole_file(const std::filesystem::path& path);
/// The first `count` bytes, or all that there are.
[[nodiscard]] std::string read_start(const std::filesystem::path& path, std::size_t count);
/// Throws Error, naming `file`, if it starts as what Git LFS leaves in the place of a large file.
void refuse_lfs_pointer(std::string_view start, const std::string& file);
inline constexpr std::string_view lfs_pointer_start = "version https://git-lfs.";

/// The file that writing to `path` replaces or creates: the end of any symbolic links.
[[nodiscard]] std::filesystem::path link_target(std::filesystem::path path);
/// If `path` is new and `model` exists, the next DurableFile of `path` gets `model`'s permissions.
void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& model);
/// Whether `path` still names the open `file`.
[[nodiscard]] bool is_named(const Descriptor& file, const std::filesystem::path& path);
/// The cause and the remedy for an `errno` from writing.
[[nodiscard]] std::string write_failure(int error);
/// Makes the renames done in `folder` survive a power cut, where the file system can.
void sync_folder(const std::filesystem::path& folder);

}  // namespace tensorlite::detail
