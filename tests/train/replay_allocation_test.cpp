// Counts the allocations of every thread by standing in front of the C library's allocator.

#include <gtest/gtest.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/activations.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/sequential.h>
#include <tensorlite/optim/schedules.h>
#include <tensorlite/train/row_predictor.h>
#include <tensorlite/train/trainer.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "estimator_support.h"
#include "support/replicas.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TENSORLITE_SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENSORLITE_SANITIZED
#endif

namespace {
std::atomic<std::int64_t> allocations{0};
}

#if defined(__GLIBC__) && !defined(TENSORLITE_SANITIZED)
constexpr bool can_count = true;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
void* calloc(std::size_t count, std::size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}
void* realloc(void* memory, std::size_t size) noexcept {
  ++allocations;
  return __libc_realloc(memory, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#else
constexpr bool can_count = false;
#endif

namespace tensorlite::test {
namespace {

class ReplayedStep : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!can_count) {
      GTEST_SKIP() << "counting needs glibc's allocator, and no sanitizer";
    }
  }

  template <class Loss>
  static void expect_no_allocation(std::int64_t width, const Tensor& target, Loss loss,
                                   TrainerOptions options) {
    for (const Strategy& strategy :
         {one_thread(), Strategy(OneDeviceStrategy()), Strategy(), mirrored(2)}) {
      options.strategy = strategy;
      const nn::Sequential model{nn::Linear(20, width),    nn::ReLU(), nn::Dropout(0.1),
                                 nn::Linear(width, width), nn::ReLU(), nn::Linear(width, 3)};
      const std::int64_t at_start = allocations;
      Trainer trainer(
          model,
          [&](const auto& net, const Batch& batch) { return loss(net(batch[0]), batch[1], {}); },
          options);
      const Tensor inputs[] = {randn({target.size(0), 20}), randn({target.size(0), 20})};
      const auto run = [&](int steps) {
        const std::int64_t before = allocations;
        for (int step = 0; step < steps; ++step) {
          static_cast<void>(trainer.step({inputs[step % 2], target}).loss.item());
        }
        return allocations - before;
      };
      run(4);
      EXPECT_GT(allocations, at_start) << "the counter sees nothing";
      std::int64_t allocated = run(20);
      // A strategy that measures allocates when it changes its arrangement, which it does seldom.
      for (int tries = 0; allocated > 0 && strategy.threads() > 1 && tries < 50; ++tries) {
        allocated = run(20);
      }
      EXPECT_EQ(allocated, 0) << strategy.name() << " on " << strategy.threads() << " threads";
    }
  }
};

TEST_F(ReplayedStep, OfASmallRegressorAllocatesNothing) {
  expect_no_allocation(32, randn({77, 3}), mse_loss, {});
}

TEST_F(ReplayedStep, OfAWideRegressorAllocatesNothing) {
  expect_no_allocation(512, randn({256, 3}), mse_loss, {});
}

TEST_F(ReplayedStep, OfAClassifierWithEveryOptionAllocatesNothing) {
  expect_no_allocation(64, randint(0, 3, {128}), cross_entropy,
                       {.optimizer = optim::AdamW{},
                        .schedule = optim::CosineSchedule{.total_steps = 100},
                        .clip_norm = 1,
                        .average_decay = 0.99,
                        .accumulate_steps = 2});
}

using OneRow = ReplayedStep;

TEST_F(OneRow, IsPredictedWithoutAllocating) {
  for (const DNNOptions& options : {price_options(), explicit_options()}) {
    DNNRegressor model(options);
    model.train(houses(100));
    RowPredictor predictor(model, {"size", "age", "town"});
    const std::int64_t before = allocations;
    const double sum = predictor.predict({1.5, {}, "north"})[0] +
                       predictor.predict({"0.25", "n/a", "a town that training never had"})[0] +
                       predictor.predict({-1, 0, 7})[0];
    EXPECT_EQ(allocations, before);
    EXPECT_GT(sum, 2);
  }
}

}  // namespace
}  // namespace tensorlite::test
