#pragma once

// Letting go of the interpreter's lock and taking it again. Python ends a thread that asks for the
// lock while the interpreter exits, and that would abort the process from inside the library. Such
// a thread sleeps here instead, until the process is gone.

#include <nanobind/nanobind.h>

namespace tensorlite::python {

/// While it lives, the interpreter does not begin to exit.
class Admission {
 public:
  Admission();
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

  /// For `atexit`: admits no other thread from now on.
  static void close();
};

class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    const Admission admission;
    PyEval_RestoreThread(state_);
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class Locked {
  Admission admission_;
  nanobind::gil_scoped_acquire lock_;
};

}  // namespace tensorlite::python
