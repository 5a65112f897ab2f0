#pragma once

#include <tensorlite/detail/descriptor.h>

#include <filesystem>

namespace tensorlite::detail {

/// Keeps other runs, of any process, from a place that this one saves to, where the file system has
/// locks. The lock ends with its process, so a file that a killed one has left means nothing.
class RunLock {
 public:
  /// Locks `file`, which exists for as long as this does. Throws Error, naming `place`, if another
  /// run has it.
  RunLock(std::filesystem::path file, const std::filesystem::path& place);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;
  ~RunLock();

  /// False once somebody has removed or moved the file.
  [[nodiscard]] bool holds() const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace tensorlite::detail
