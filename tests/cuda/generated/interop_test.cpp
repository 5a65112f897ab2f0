// Sharing a GPU's memory with another library, waiting for the GPU, and counting its memory.

#include <cuda_runtime_api.h>
#include <tensorlite/interop/dlpack.h>

#include "cuda/layers/support.h"

namespace tensorlite::test {
namespace {

void put(void* device, const std::vector<float>& values) {
  ASSERT_EQ(cudaMemcpy(device, values.data(), values.size() * 4, cudaMemcpyHostToDevice),
            cudaSuccess);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

std::vector<float> get(const void* device, std::size_t count) {
  std::vector<float> values(count);
  EXPECT_EQ(cudaMemcpy(values.data(), device, count * 4, cudaMemcpyDeviceToHost), cudaSuccess);
  return values;
}

TEST(DLPackOnGpu, LendsATensorsMemoryBothWays) {
  Tensor x = arange(0, 4, 1, float32, gpu) * 2;
  DLManagedTensor* const managed = to_dlpack(x.slice(0, 1));
  void* const shared = managed->dl_tensor.data;
  EXPECT_EQ(managed->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_THAT(get(shared, 3), ::testing::ElementsAre(2, 4, 6));

  for (const float first : {7.0F, 8.0F}) {  // No copy on the host may hide the second.
    put(shared, {first});
    EXPECT_THAT(x.to("cpu"), IsExactly(tensor({0.0F, first, 4.0F, 6.0F})));
    EXPECT_EQ(x[1].item(), first);
    EXPECT_EQ(sum(x).item(), first + 10);
  }
  x += 1;
  synchronize(gpu);
  x = Tensor();
  EXPECT_THAT(get(shared, 3), ::testing::ElementsAre(9, 5, 7));
  managed->deleter(managed);
}

TEST(DLPackOnGpu, BorrowsMemoryAtAnyOffsetUntilTheQueuedWorkIsDone) {
  void* block = nullptr;
  ASSERT_EQ(cudaMalloc(&block, 9 * sizeof(float)), cudaSuccess);
  put(block, {-1, 1, 2, 3, 4, 5, 6, 7, 8});
  std::int64_t shape[] = {2, 4};
  DLManagedTensor managed{{block, {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 4},
                          nullptr,
                          [](DLManagedTensor* self) {
                            put(self->dl_tensor.data, std::vector<float>(9));
                            EXPECT_EQ(cudaFree(std::exchange(self->dl_tensor.data, nullptr)),
                                      cudaSuccess);
                          }};
  Tensor x = from_dlpack(&managed);
  EXPECT_EQ(x.device(), gpu);
  EXPECT_THAT(x + 1, IsExactly(arange(2, 10, 1, float32).reshape({2, 4})));
  x *= 2;
  synchronize(gpu);
  EXPECT_THAT(get(block, 3), ::testing::ElementsAre(-1, 2, 4));

  const Tensor total = sum(x);
  x = Tensor();
  EXPECT_EQ(managed.dl_tensor.data, nullptr);
  EXPECT_EQ(total.item(), 72);
}

TEST(Synchronize, ThrowsWhatAnOpHasFoundWrong) {
  synchronize("cpu");
  const Tensor zero = zeros({1}, int64, gpu);
  const Tensor quotient = floor_divide(zero + 1, zero);
  EXPECT_ERROR(synchronize(gpu), "floor_divide");
  synchronize(gpu);
}

TEST(GpuMemoryStatistics, FollowTheTensors) {
  constexpr std::int64_t bytes = 8 << 20;
  static_cast<void>(zeros({1}, float32, gpu));  // A thread's first op takes a few bytes for good.
  reset_peak_gpu_memory(gpu);
  const GpuMemory before = gpu_memory(gpu);
  {
    const Tensor x = zeros({bytes / 8}, float64, gpu);
    const GpuMemory during = gpu_memory(gpu);
    EXPECT_EQ(during.in_use - before.in_use, bytes);
    EXPECT_GE(during.reserved, during.in_use);
    EXPECT_LE(during.free + during.reserved, during.total);
  }
  EXPECT_EQ(gpu_memory(gpu).in_use, before.in_use);
  EXPECT_GE(gpu_memory(gpu).peak_in_use, before.in_use + bytes);
  reset_peak_gpu_memory(gpu);
  EXPECT_EQ(gpu_memory(gpu).peak_in_use, before.in_use);

  static_cast<void>(empty({8 * bytes}, uint8, gpu));
  const std::int64_t reserved = gpu_memory(gpu).reserved;
  release_gpu_memory(gpu);
  EXPECT_LT(gpu_memory(gpu).reserved, reserved);
  EXPECT_ERROR(gpu_memory("cpu"), "no GPU", "cuda:0");
}

}  // namespace
}  // namespace tensorlite::test
