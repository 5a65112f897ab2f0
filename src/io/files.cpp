#include "io/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/fail.h"

namespace tensorlite::detail {

namespace fs = std::filesystem;

namespace {

/// Repeats a system call for as long as signals interrupt it.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) {
    result = call();
  }
  return result;
}

[[noreturn]] void fail_to_read(const fs::path& path, int error) {
  fail("{}: cannot read the file: {}. Check the path and its permissions.", path.string(),
       error == ENOENT ? "it does not exist" : std::generic_category().message(error));
}

/// A private file stays private. Not every file system has modes and owners, so these may fail.
void copy_permissions(const struct stat& from, const Descriptor& to) {
  const bool keeps_group = fchown(to.get(), from.st_uid, from.st_gid) == 0 ||
                           fchown(to.get(), static_cast<uid_t>(-1), from.st_gid) == 0;
  // Another group gets what all others have. The owner may write, to take over what a crash leaves.
  const mode_t mode =
      keeps_group ? from.st_mode : (from.st_mode & ~S_IRWXG) | (from.st_mode & S_IRWXO) << 3U;
  fchmod(to.get(), (mode & ACCESSPERMS) | S_IWUSR);
}

constexpr int partial_flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

}  // namespace

// The usual causes are in the library's own words, since the system's follow the host's locale.
std::string write_failure(int error) {
  switch (error) {
    case ENOSPC:
      return "the disk is full. Free some space or choose another disk";
    case EDQUOT:
      return "the disk quota is used up. Free some space or choose another disk";
    case EFBIG:
      return "it would pass the limit on a file's size. Raise the limit (ulimit -f)";
    case ENOENT:
    case ENOTDIR:
      return "its folder does not exist. Create the folder first";
    default:
      return std::generic_category().message(error) + ". Check the folder and its permissions";
  }
}

bool is_named(const Descriptor& file, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.get(), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

fs::path link_target(fs::path path) {
  constexpr int most_links = 40;  // As in Linux.
  std::error_code error;
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

void inherit_permissions(const fs::path& path, const fs::path& model) {
  if (struct stat status{}; stat(path.c_str(), &status) != 0 && stat(model.c_str(), &status) == 0) {
    const std::string partial = link_target(path).string().append(partial_suffix);
    copy_permissions(status, Descriptor(open(partial.c_str(), partial_flags, 0600)));
  }
}

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)),
      // Without O_NONBLOCK, opening a pipe waits for a writer.
      file_(uninterrupted([&] { return open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); })) {
  struct stat status {};
  if (file_.get() < 0 || fstat(file_.get(), &status) != 0) {
    fail_to_read(path_, errno);
  }
  if (!S_ISREG(status.st_mode)) {
    fail("{}: this is not a regular file. Give the path of a file.", path_.string());
  }
  size_ = status.st_size;
}

void InputFile::read(std::span<std::byte> bytes) {
  read_at(position_, bytes);
  position_ += bytes.size();
}

void InputFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const auto count = uninterrupted(
        [&] { return pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    if (count < 0) {
      fail_to_read(path_, errno);
    }
    if (count == 0) {
      fail("{}: the file is truncated. Copy or save it again.", path_.string());
    }
    bytes = bytes.subspan(count);
    offset += count;
  }
}

DurableFile::DurableFile(const fs::path& path)
    : path_(link_target(path)), partial_(path_.string().append(partial_suffix)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (!path_.has_filename() || (exists && !S_ISREG(old.st_mode))) {
    fail("'{}': this is not a regular file. Give the path of a file.", path.string());
  }
  open_partial(exists ? 0600 : 0666);
  if (exists) {
    copy_permissions(old, file_);
    is_read_only_ = (old.st_mode & S_IWUSR) == 0;
  }
}

void DurableFile::open_partial(unsigned mode) {
  // The writer that held the lock may since have renamed or removed the file that was opened.
  do {
    const int number = uninterrupted([&] { return open(partial_.c_str(), partial_flags, mode); });
    if (number < 0) {
      fail_with(errno);
    }
    file_ = Descriptor(number);
    // A file system without locks still serves one writer at a time.
  } while (uninterrupted([&] { return flock(file_.get(), LOCK_EX); }) == 0 &&
           !is_named(file_, partial_));
  if (uninterrupted([&] { return ftruncate(file_.get(), 0); }) != 0) {
    fail_with(errno);
  }
}

DurableFile::~DurableFile() {
  if (!committed_) {
    unlink(partial_.c_str());
  }
  // Closing is not enough: a child forked meanwhile shares the lock.
  flock(file_.get(), LOCK_UN);
}

void DurableFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count =
        uninterrupted([&] { return ::write(file_.get(), bytes.data(), bytes.size()); });
    if (count <= 0) {
      fail_with(count == 0 ? ENOSPC : errno);
    }
    bytes = bytes.subspan(count);
  }
}

void DurableFile::commit() {
  if (uninterrupted([&] { return fsync(file_.get()); }) != 0 ||
      std::rename(partial_.c_str(), path_.c_str()) != 0) {
    fail_with(errno);
  }
  committed_ = true;
  if (struct stat status{}; is_read_only_ && fstat(file_.get(), &status) == 0) {
    fchmod(file_.get(), status.st_mode & ACCESSPERMS & ~S_IWUSR);
  }
  sync_folder(path_.parent_path());
}

void DurableFile::fail_with(int error) const {
  fail("{}: cannot write the file: {}. Any earlier file of that name is unchanged.", path_.string(),
       write_failure(error));
}

void write_durably(const fs::path& path, std::string_view bytes) {
  DurableFile file(path);
  file.write(bytes);
  file.commit();
}

std::string read_whole_file(const fs::path& path) { return read_start(path, SIZE_MAX); }

std::string read_start(const fs::path& path, std::size_t count) {
  InputFile file(path);
  std::string bytes(std::min<std::uint64_t>(file.size(), count), '\0');
  file.read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void refuse_lfs_pointer(std::string_view start, const std::string& file) {
  if (start.starts_with(lfs_pointer_start)) {
    fail("{}: this is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.", file);
  }
}

void sync_folder(const fs::path& folder) {
  const char* name = folder.empty() ? "." : folder.c_str();
  const Descriptor file(open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (file.get() >= 0 && uninterrupted([&] { return fsync(file.get()); }) != 0 && errno == EIO) {
    fail("{}: the disk reported an error while syncing the folder. Check the disk.", name);
  }
}

}  // namespace tensorlite::detail
