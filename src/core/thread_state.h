#pragma once

#include <tensorlite/core/device.h>

#include <utility>

#include "core/random_bits.h"

namespace tensorlite::detail {

class Journal;
class Recorder;
class Replay;

/// What an op depends on besides its arguments.
struct ThreadState {
  Recorder* recorder = nullptr;  // Null: ops run at once.
  bool grad_enabled = true;
  bool in_host_kernel = false;
  int thread_limit = 0;  // 0: every core.
  Generator generator;
  Device gpu{};                // If it is one, every op runs there.
  Journal* journal = nullptr;  // Of the loss that is being called.
  Replay* block = nullptr;     // Of the call of `recompute` that is running.
};

/// The count of draws of a thread that has neither drawn nor been seeded.
inline constexpr std::uint64_t not_seeded = ~std::uint64_t{0};

inline constinit thread_local ThreadState this_thread{.generator = {0, not_seeded}};

/// The key of the calling thread's next draw.
[[nodiscard]] std::uint64_t next_random_key();

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(&variable), saved_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { *variable_ = saved_; }

 private:
  T* variable_;
  T saved_;
};

/// Ops run at once, and stay off the tape and out of any journal, while this lives.
class PlainOps {
  Override<Recorder*> recorder_{this_thread.recorder, nullptr};
  Override<bool> gradients_{this_thread.grad_enabled, false};
  Override<Journal*> journal_{this_thread.journal, nullptr};
  Override<Replay*> block_{this_thread.block, nullptr};
};

}  // namespace tensorlite::detail
