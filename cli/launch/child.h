#pragma once

#include <map>

#include "guard.h"

namespace tensorlite::cli {

struct ChildOptions {
  std::vector<std::string> command{};
  std::map<std::string, std::string> environment{};  ///< On top of the launcher's.
  std::vector<int> cores{};
  /// For the lines of its standard output, and for those of its standard error.
  std::array<std::string, 2> prefixes{};
  bool prints_to_error = false;  ///< Its standard output is its standard error.
};

/// One running command, in a process group of its own.
class Child {
 public:
  /// A command that cannot be run says so and exits with status 127.
  explicit Child(const ChildOptions& options);

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// To its whole group.
  void send(int signal) const;
  /// Adds the pipes from which there is more to come.
  void watch(std::vector<pollfd>& watched) const;
  /// Passes on the whole lines that it has written.
  void relay(Guard& guard);
  /// After its end: kills what is left of its group, and passes on the rest of its output.
  void finish(Guard& guard);

 private:
  pid_t pid_ = 0;
  std::array<Descriptor, 2> streams_;  // Closed after their ends.
  std::array<std::string, 2> unfinished_;
  std::array<std::string, 2> prefixes_;
};

}  // namespace tensorlite::cli
