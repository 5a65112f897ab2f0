#include "data/prefetch.h"

#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "core/cores.h"

namespace tensorlite::detail {

namespace {

// Waking a thread takes longer than a small step, so a short wait is not slept through. Nor does it
// yield, which on a busy machine gives the core away for a whole time slice.
constexpr std::chrono::microseconds spin_time(400);

}  // namespace

Prefetcher::Prefetcher(std::shared_ptr<BatchLoader> loader, std::int64_t first, std::int64_t end,
                       std::int64_t depth)
    : loader_(std::move(loader)),
      ring_(depth),
      loaded_(first),
      taken_(first),
      process_(getpid()),
      thread_([this, end, core = sched_getcpu()] {
        unpin_this_thread();
        move_to_another_core(core);
        run(end);
      }) {}

template <class Condition>
void Prefetcher::wait_until(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (!holds()) {
    if (std::chrono::steady_clock::now() >= deadline) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      changed_.wait(lock, holds);
      --sleepers_;
    }
  }
}

void Prefetcher::wake() {
  if (sleepers_ > 0) {
    // A sleeper holds the lock from testing its condition until it waits.
    { const std::lock_guard lock(mutex_); }
    changed_.notify_all();
  }
}

void Prefetcher::run(std::int64_t end) {
  for (bool failed = false; !failed && loaded_ < end;) {
    if (loaded_ - taken_ == std::ssize(ring_)) {
      wait_until([this] { return stopping_ || is_half_empty(); });
    }
    if (stopping_) {
      return;
    }
    Slot& next = slot(loaded_);
    try {
      next.batch = loader_->load(loaded_);
    } catch (...) {
      next.error = std::current_exception();
      failed = true;
    }
    ++loaded_;
    wake();
  }
}

Batch Prefetcher::take() {
  wait_until([this] { return loaded_ > taken_; });
  Slot next = std::exchange(slot(taken_), {});
  ++taken_;
  if (next.error) {
    stop();
    std::rethrow_exception(next.error);
  }
  if (is_half_empty()) {
    wake();
  }
  return std::move(next.batch);
}

void Prefetcher::stop() {
  if (is_running()) {
    stopping_ = true;
    wake();
    thread_.join();
  }
}

bool Prefetcher::is_orphaned() const { return getpid() != process_; }

}  // namespace tensorlite::detail
