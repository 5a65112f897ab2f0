#pragma once

#include <unistd.h>

#include <memory>

#include "core/fail.h"

namespace tensorlite::detail {

/// The process that made it. The child of a fork has none of that one's threads to wait for, and
/// must keep off its connections.
class HomeProcess {
 public:
  [[nodiscard]] bool is_current() const { return id_ == getpid(); }

  void require_current() const {
    if (!is_current()) {
      fail("the child of a fork is no part of its parent's job. Use the strategy single there.");
    }
  }

 private:
  pid_t id_ = getpid();
};

/// Owns `made`, but never destroys it in the child of a fork.
template <class T>
[[nodiscard]] std::shared_ptr<T> owned_at_home(T* made) {
  return {made, [home = HomeProcess()](T* own) { delete (home.is_current() ? own : nullptr); }};
}

}  // namespace tensorlite::detail
