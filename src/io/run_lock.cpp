#include "io/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "core/fail.h"
#include "io/files.h"

namespace tensorlite::detail {

RunLock::RunLock(std::filesystem::path file, const std::filesystem::path& place)
    : path_(std::move(file)) {
  constexpr int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  // The run that held the lock may since have removed the file that was opened.
  do {
    file_ = Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | flags, 0666));
    const int error = errno;
    if (!file_) {
      file_ = Descriptor(open(path_.c_str(), O_RDONLY | flags));  // It may be another user's.
    }
    if (!file_) {
      fail("{}: cannot write the file: {}.", path_.string(), write_failure(error));
    }
    if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) {
        fail(
            "{}: another run is saving there. Wait for it to end, or choose another path. If "
            "mpirun, srun or torchrun started both, give the strategy multi-worker.",
            place.string());
      }
      return;
    }
  } while (!holds());
}

RunLock::~RunLock() {
  // One with contents is somebody's own, that happens to have the name.
  if (holds() && lseek(file_.get(), 0, SEEK_END) == 0) {
    unlink(path_.c_str());
  }
  // Closing is not enough: a child forked meanwhile shares the lock.
  flock(file_.get(), LOCK_UN);
}

bool RunLock::holds() const { return is_named(file_, path_); }

}  // namespace tensorlite::detail
