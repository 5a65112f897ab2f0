#include "backends/cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <tensorlite/detail/small_vector.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <exception>

#include "backends/cpu/isa.h"
#include "core/clock.h"
#include "core/cores.h"
#include "core/fail.h"

namespace tensorlite::detail::cpu {
namespace {

using namespace std::chrono_literals;

/// Long enough to bridge the serial work between two steps, such as gathering a batch.
constexpr auto spin_time = 300us;
/// On a crowded machine a worker may keep meeting its caller; moving is then not worth much.
constexpr auto time_between_moves = 20ms;

struct Job {
  Task task;
  int first = 0;  // The tasks are first, first + stride, ... below count.
  int stride = 0;
  int count = 0;

  [[nodiscard]] std::exception_ptr run() const noexcept {
    try {
      for (int index = first; index < count; index += stride) {
        task.call(task.closure.data(), index);
      }
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }
};

/// Waits for `ready()` without sleeping, and gives up after `spin_time`. Yielding hands the core
/// to anyone who is waiting for it, so spinning costs a busy machine next to nothing.
template <class Ready, class Meanwhile>
bool spin_until(Ready ready, Meanwhile meanwhile) {
  Clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int tries = 0; tries < (round == 0 ? 1024 : 128); ++tries) {
      if (ready()) {
        return true;
      }
      hwy::Pause();
    }
    if (round == 0) {
      deadline = Clock::now() + spin_time;
    } else if (Clock::now() > deadline) {
      return false;
    }
    meanwhile();
    sched_yield();
  }
}

void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wake(std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

/// A worker that is awake and yet takes no job for a millisecond is waiting for a core. On a
/// machine that crowded, using it only adds switches and waits, so it is rested: for twice as long
/// each time that it happens again at once.
class Attendance {
 public:
  void note_present() { absent_since_ = {}; }

  void note_absent() {
    const Clock::time_point now = Clock::now();
    if (absent_since_ == Clock::time_point()) {
      absent_since_ = now;
    } else if (now - absent_since_ > 1ms) {
      rest_ = now - rest_ends_ < 20ms ? std::min<Clock::duration>(2 * rest_, 200ms) : 2ms;
      rest_ends_ = now + rest_;
      is_resting_ = true;
      absent_since_ = {};
    }
  }

  [[nodiscard]] bool is_resting() {
    is_resting_ = is_resting_ && Clock::now() < rest_ends_;
    return is_resting_;
  }

 private:
  Clock::time_point absent_since_;
  Clock::time_point rest_ends_;
  Clock::duration rest_{};
  bool is_resting_ = false;
};

/// A thread and its mailbox. Jobs are numbered. A cache line can take a quarter of a microsecond
/// to reach another core, so in the usual case one line goes to the worker and one comes back.
class Worker {
 public:
  /// Hands over a job, unless the worker belongs to another caller or is resting.
  bool offer(const Job& job) {
    if (owner_.is_taken.exchange(true, std::memory_order_acquire)) {
      return false;
    }
    if (owner_.attendance.is_resting() || (!owner_.has_thread && !start())) {
      owner_.is_taken.store(false, std::memory_order_release);
      return false;
    }
    request_.job = job;
    request_.core.store(sched_getcpu(), std::memory_order_relaxed);
    request_.number.store(++owner_.number, std::memory_order_release);
    // This may miss a worker that is just falling asleep. The job is then taken back.
    if (sleepers_.worker.load(std::memory_order_relaxed) && sleepers_.worker.exchange(false)) {
      owner_.attendance.note_present();
      sleepers_.alarm.fetch_add(1);
      wake(sleepers_.alarm);
    }
    return true;
  }

  /// After `offer`: runs the job here if the worker has not begun it.
  void take_back() {
    if (reply_.begun.load(std::memory_order_relaxed) != owner_.number && claim(owner_.number)) {
      owner_.attendance.note_absent();
      run(owner_.number);
    } else {
      owner_.attendance.note_present();
    }
  }

  /// After `take_back`: waits for the job's end, and frees the worker.
  std::exception_ptr finish() {
    const std::uint32_t number = owner_.number;
    while (!spin_until([&] { return reply_.ended.load(std::memory_order_acquire) == number; },
                       [] {})) {
      sleepers_.caller.store(true);
      if (const std::uint32_t seen = reply_.ended.load(); seen != number) {
        sleep_while(reply_.ended, seen);
      }
      sleepers_.caller.store(false);
    }
    std::exception_ptr error = reply_.error ? std::exchange(reply_.error, nullptr) : nullptr;
    owner_.is_taken.store(false, std::memory_order_release);
    return error;
  }

 private:
  /// Whoever claims a job's number first runs it.
  bool claim(std::uint32_t number) {
    std::uint32_t before = number - 1;
    return claimed_.compare_exchange_strong(before, number);
  }

  void run(std::uint32_t number) {
    reply_.begun.store(number, std::memory_order_relaxed);
    if (std::exception_ptr error = request_.job.run()) {
      reply_.error = std::move(error);
    }
    reply_.ended.store(number);
    if (sleepers_.caller.load()) {
      wake(reply_.ended);
    }
  }

  bool start() {
    // Signals are the application's.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread{};
    const auto enter = [](void* self) -> void* { static_cast<Worker*>(self)->work(); };
    owner_.has_thread = pthread_create(&thread, nullptr, enter, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (owner_.has_thread) {
      pthread_setname_np(thread, "tensorlite");
      pthread_detach(thread);
    }
    return owner_.has_thread;
  }

  [[noreturn]] void work() {
    unpin_this_thread();
    const FlushDenormals flush;
    Clock::time_point next_move;
    const auto keep_apart = [&] {
      const int core = request_.core.load(std::memory_order_relaxed);
      if (sched_getcpu() == core && Clock::now() > next_move) {
        move_to_another_core(core);
        next_move = Clock::now() + time_between_moves;
      }
    };
    std::uint32_t seen = 0;
    const auto is_called = [&] { return request_.number.load(std::memory_order_acquire) != seen; };
    for (;;) {
      if (spin_until(is_called, keep_apart)) {
        keep_apart();
        seen = request_.number.load(std::memory_order_acquire);
        if (claim(seen)) {
          run(seen);
        }
        continue;
      }
      const std::uint32_t alarm = sleepers_.alarm.load();
      sleepers_.worker.store(true);
      if (!is_called()) {
        sleep_while(sleepers_.alarm, alarm);
      }
      sleepers_.worker.store(false);
    }
  }

  // Two lines apart, as processors fetch lines in pairs.
  static constexpr std::size_t apart = 2 * cache_line;

  struct alignas(apart) {  // Only callers touch this.
    std::atomic<bool> is_taken = false;
    bool has_thread = false;
    std::uint32_t number = 0;
    Attendance attendance;
  } owner_;
  struct alignas(apart) {
    std::atomic<std::uint32_t> number = 0;
    std::atomic<int> core = 0;
    Job job;
  } request_;
  struct alignas(apart) {
    std::atomic<std::uint32_t> begun = 0;
    std::atomic<std::uint32_t> ended = 0;
    std::exception_ptr error;
  } reply_;
  struct alignas(apart) {  // Seldom written.
    std::atomic<bool> worker = false;
    std::atomic<bool> caller = false;
    std::atomic<std::uint32_t> alarm = 0;
  } sleepers_;
  alignas(apart) std::atomic<std::uint32_t> claimed_ = 0;
};

/// The workers are never destroyed, so the pool works before and after `main`. A zeroed Worker is
/// idle and has no thread, and the kernel zeroes these pages in a forked child.
std::span<Worker> workers() {
  static constinit std::atomic<Worker*> all = nullptr;
  const auto count = static_cast<std::size_t>(available_cores() - 1);
  Worker* known = all.load(std::memory_order_acquire);
  if (known == nullptr && count > 0) {
    const std::size_t bytes = count * sizeof(Worker);
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
      fail("out of memory: cannot set up the thread pool. Free some memory.");
    }
    madvise(pages, bytes, MADV_WIPEONFORK);  // Without it, a child does all its work itself.
    std::uninitialized_default_construct_n(static_cast<Worker*>(pages), count);
    if (all.compare_exchange_strong(known, static_cast<Worker*>(pages))) {
      known = static_cast<Worker*>(pages);
    } else {
      munmap(pages, bytes);
    }
  }
  return {known, count};
}

}  // namespace

void run_tasks(int count, int threads, const Task& task) {
  const FlushDenormals flush;
  const int lanes = std::max(std::min({count, threads, available_cores()}), 1);
  const std::span<Worker> pool = lanes > 1 ? workers() : std::span<Worker>();
  SmallVector<Worker*, 64> helpers;
  int lane = 1;
  for (auto worker = pool.begin(); worker != pool.end() && lane < lanes; ++worker) {
    if (worker->offer({task, lane, lanes, count})) {
      helpers.push_back(&*worker);
      ++lane;
    }
  }

  std::exception_ptr error = Job{task, 0, lanes, count}.run();
  for (; lane < lanes && !error; ++lane) {
    error = Job{task, lane, lanes, count}.run();
  }
  for (Worker* helper : helpers) {
    helper->take_back();
  }
  for (Worker* helper : helpers) {
    const std::exception_ptr own = helper->finish();
    error = error ? error : own;
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace tensorlite::detail::cpu
