#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <csignal>

#include "cuda/standin/standin.h"
#include "cuda/step/support.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

const Device gpu(Device::Kind::cuda, 0);

/// Too large for a kernel's arguments, so it goes by the copy stream.
Batch large_batch() { return {randn({64, 40}), randn({64, 1})}; }

Trainer trainer_on(const Strategy& strategy) {
  manual_seed(1);
  return {perceptron({40, 8, 1}), squared_error, {.strategy = strategy}};
}

void queue_steps(Trainer& trainer, int steps) {
  for (int step = 0; step < steps; ++step) {
    trainer.step(large_batch());
  }
}

TEST(PinnedMemory, MayBeFilledAgainOnceACallHasReturned) {
  for (const std::int64_t count : {4, 250, 10'000}) {
    void* block = nullptr;
    ASSERT_EQ(cudaHostAlloc(&block, count * sizeof(float), 0), cudaSuccess);
    const std::span values(static_cast<float*>(block), count);
    std::ranges::fill(values, 1);
    const Tensor wrapped = from_blob(values, {1, count});
    const Tensor moved = wrapped.to(gpu);
    const nn::Sequential net{nn::Linear(count, 1)};
    const double expected = sum(net(wrapped)).item();
    Trainer trainer(net, [](const auto& f, const Batch& b) { return sum(f(b[0])); },
                    {.strategy = on_gpus(1)});
    const Tensor loss = trainer.step({wrapped}).loss;
    std::ranges::fill(values, 2);
    EXPECT_EQ(sum(moved).item(), count);
    EXPECT_NEAR(loss.item(), expected, 1e-3);
    EXPECT_EQ(cudaFreeHost(block), cudaSuccess);
  }
}

TEST(DoubleConvolution, HasTheCpusValuesAndGradients) {
  const Tensor images = randn({2, 6, 5, 4}, float64);
  const Tensor filters = randn({4, 3, 3, 2}, float64);
  const auto results_on = [&](Device device) {
    const Tensor x = images.clone().to(device).set_requires_grad();
    const Tensor w = filters.clone().to(device).set_requires_grad();
    const Tensor y = conv2d(x, w, {}, {.padding = 1, .groups = 2});
    sum(square(y)).backward();
    return cat({y.detach().flatten(), x.grad().flatten(), w.grad().flatten()}).to(Device());
  };
  EXPECT_THAT(results_on(gpu), IsCloseTo(results_on(Device()), 1e-10, 1e-10));
}

TEST(SeveralGpus, OneThatFailsEndsTheOthersWaiting) {
  for (const auto failure : {standin::Failure::link, standin::Failure::gpu}) {
    {
      Trainer trainer = trainer_on(on_gpus(2));
      const Batch small{randn({2, 40}), randn({2, 1})};
      EXPECT_GT(trainer.step(small).loss.item(), 0);
      const Tensor loss = trainer.step(small).loss;
      standin::set_failure(1, failure);
      EXPECT_ERROR(loss.item(), failure == standin::Failure::link ? "NCCL" : "cuda:1");
    }
    standin::set_failure(1, standin::Failure::none);
    EXPECT_GT(trainer_on(on_gpus(2)).step(large_batch()).loss.item(), 0);
  }
}

TEST(GpuJob, OutlivesAKilledWorker) {
  std::signal(SIGTERM, SIG_IGN);  // The launcher's.
  const Strategy strategy = MultiWorkerStrategy({.peer_timeout_seconds = 2});
  // Worker 1 dies in its loss, so the steps before that are queued in the chief alone.
  manual_seed(1);
  int calls = 0;
  Trainer trainer(perceptron({40, 8, 1}),
                  [&](const nn::Sequential& net, const Batch& batch) {
                    if (strategy.worker_index() == 1 && ++calls == 7) {
                      std::raise(SIGKILL);
                    }
                    return squared_error(net, batch);
                  },
                  {.strategy = strategy});
  EXPECT_ERROR(queue_steps(trainer, 40), "worker 1");
}

TEST(GpuJob, CapturesAgainInEveryProcess) {
  const Strategy strategy = MultiWorkerStrategy();
  Trainer trainer = trainer_on(strategy);
  queue_steps(trainer, 3);
  std::optional<Profiler> profiler;
  if (strategy.is_chief()) {
    profiler.emplace(2);
  }
  queue_steps(trainer, 5);
  const double loss = trainer.step(large_batch()).loss.item();
  EXPECT_EQ(strategy.sum_over_workers({loss})[0], 2 * loss);
}

TEST(GpuJob, FlushesItsSumsAtTheEnd) {
  {
    Trainer trainer = trainer_on(MultiWorkerStrategy());
    queue_steps(trainer, 3);
  }
  EXPECT_EQ(standin::counters().aborted_ranks, 0);
  EXPECT_EQ(standin::counters().destroyed_ranks, 1);
}

}  // namespace
}  // namespace tensorlite::test
