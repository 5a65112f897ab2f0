#include "backends/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "backends/cpu/balance.h"
#include "core/cores.h"
#include "support/process.h"

namespace tensorlite::test {
namespace {

using detail::cpu::parallel;

/// Whether two tasks can run at once: each waits, for a bounded time, until the other has begun.
bool two_tasks_meet() {
  std::this_thread::sleep_for(std::chrono::milliseconds(250));  // Any worker's rest is then over.
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  parallel(2, 2, [&](int /*task*/) {
    ++begun;
    for (int tries = 0; tries < 30'000 && begun < 2; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    met += begun == 2 ? 1 : 0;
  });
  return met == 2;
}

TEST(ThreadPool, RunsEachTaskOnceForSeveralCallersAndNestedCalls) {
  constexpr int rounds = 300;
  std::vector<std::vector<int>> counts(3, std::vector<int>(7 * 5));
  std::vector<std::thread> callers;
  callers.reserve(counts.size());
  for (std::vector<int>& own : counts) {
    callers.emplace_back([&own] {
      for (int round = 0; round < rounds; ++round) {
        parallel(7, 16,
                 [&](int outer) { parallel(5, 16, [&](int inner) { ++own[outer * 5 + inner]; }); });
      }
    });
  }
  for (std::thread& caller : callers) {
    caller.join();
  }
  EXPECT_THAT(counts, ::testing::Each(::testing::Each(rounds)));
}

TEST(ThreadPool, GivesOutEachBalancedUnitOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const std::int64_t products : {std::int64_t{1}, detail::cpu::products_per_takeover / 3}) {
      std::vector<int> counts(101);
      detail::cpu::parallel_balanced(threads, std::ssize(counts), products,
                                     [&](int /*thread*/, detail::cpu::Range units) {
                                       for (auto unit = units.begin; unit < units.end; ++unit) {
                                         ++counts[unit];
                                       }
                                     });
      EXPECT_THAT(counts, ::testing::Each(1)) << threads << " threads";
    }
  }
}

/// Thread 1 is stuck in its first range until all other units are done.
TEST(ThreadPool, TakesOverFromASlowThread) {
  constexpr std::int64_t count = 64;
  std::atomic<std::int64_t> begun = 0;
  std::atomic<std::int64_t> by_the_slow_one = 0;
  detail::cpu::parallel_balanced(
      2, count, detail::cpu::products_per_takeover, [&](int thread, detail::cpu::Range units) {
        begun += units.size();
        by_the_slow_one += thread == 1 ? units.size() : 0;
        for (int tries = 0; thread == 1 && begun < count && tries < 30'000; ++tries) {
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
      });
  EXPECT_EQ(begun, count);
  EXPECT_LE(by_the_slow_one, count / 4);
}

TEST(ThreadPool, WakesItsWorkersAfterASleepAndAnException) {
  if (detail::available_cores() < 2) {
    GTEST_SKIP() << "needs two cores";
  }
  const auto last_throws = [](int task) {
    if (task == 3) {
      throw std::range_error("task 3");
    }
  };
  EXPECT_THROW(parallel(4, 2, last_throws), std::range_error);
  EXPECT_TRUE(two_tasks_meet());
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  if (detail::available_cores() < 2) {
    GTEST_SKIP() << "needs two cores";
  }
  ASSERT_TRUE(two_tasks_meet());
  EXPECT_EQ(run_in_child(two_tasks_meet), 0);
}

}  // namespace
}  // namespace tensorlite::test
