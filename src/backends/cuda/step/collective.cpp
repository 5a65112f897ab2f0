#include "backends/cuda/step/collective.h"

#include <nccl.h>

#include <chrono>
#include <cstring>
#include <map>
#include <numeric>
#include <thread>

#include "backends/cuda/check.h"
#include "backends/cuda/library.h"
#include "core/clock.h"
#include "core/fail.h"

#define TENSORLITE_NCCL(name) TENSORLITE_LOADED(nccl, name)

namespace tensorlite::detail::cuda {
namespace {

void check_nccl(ncclResult_t status, const char* call) {
  if (status != ncclSuccess && status != ncclInProgress) {
    fail("NCCL: {} failed: {}. Run again with NCCL_DEBUG=WARN to see why.", call,
         TENSORLITE_NCCL(ncclGetErrorString)(status));
  }
}

std::map<std::vector<Gpu*>, std::shared_ptr<Collective>>& connected() {
  static auto* const all = new std::map<std::vector<Gpu*>, std::shared_ptr<Collective>>;
  return *all;
}

}  // namespace

std::shared_ptr<Collective> Collective::among(std::span<Gpu* const> gpus) {
  std::shared_ptr<Collective>& found = connected()[{gpus.begin(), gpus.end()}];
  if (!found) {
    found = std::make_shared<Collective>(gpus, 0, 1, nullptr);
  }
  return found;
}

Collective::Collective(std::span<Gpu* const> gpus, int process, int processes, Exchange* exchange)
    : gpus_(gpus.begin(), gpus.end()), communicators_(gpus.size()), exchange_(exchange) {
  try {
    for (Gpu* gpu : gpus_) {
      gpu->watchers.emplace_back(this, [this] {
        check_gpus();
        check_peers();
      });
    }
    connect(process, processes);
  } catch (...) {
    abort();
    throw;
  }
}

void Collective::connect(int process, int processes) {
  // The first process's id, then every process's count of GPUs.
  constexpr std::size_t id_words = sizeof(ncclUniqueId) / sizeof(std::int64_t);
  std::vector<std::int64_t> shared(id_words + processes);
  ncclUniqueId id{};
  if (process == 0) {
    check_nccl(TENSORLITE_NCCL(ncclGetUniqueId)(&id), "ncclGetUniqueId");
    std::memcpy(shared.data(), &id, sizeof id);
  }
  shared[id_words + process] = std::ssize(gpus_);
  if (processes > 1) {
    exchange_->sum(nullptr, reinterpret_cast<std::byte*>(shared.data()), std::ssize(shared), int64);
  }
  std::memcpy(&id, shared.data(), sizeof id);
  const auto counts = shared.begin() + id_words;
  const auto first = static_cast<int>(std::reduce(counts, counts + process));
  const auto ranks = static_cast<int>(std::reduce(counts, shared.end()));

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = processes > 1 ? 0 : 1;  // So that a peer that never comes is no hang.
  check_nccl(TENSORLITE_NCCL(ncclGroupStart)(), "ncclGroupStart");
  ncclResult_t status = ncclSuccess;
  for (std::size_t index = 0;
       index < gpus_.size() && (status == ncclSuccess || status == ncclInProgress); ++index) {
    gpus_[index]->use();
    status = TENSORLITE_NCCL(ncclCommInitRankConfig)(&communicators_[index], ranks, id,
                                                     first + static_cast<int>(index), &config);
  }
  const ncclResult_t ended = TENSORLITE_NCCL(ncclGroupEnd)();
  check_nccl(status, "ncclCommInitRankConfig");
  settle(ended, "ncclCommInitRankConfig");

  // An algorithm connects at its first use, which should not be in a capture. Sizes choose them.
  constexpr std::int64_t most = 1 << 19;
  std::vector<DeviceBlock> blocks;
  std::vector<std::byte*> arrays;
  for (Gpu* gpu : gpus_) {
    arrays.push_back(blocks.emplace_back(*gpu, most * sizeof(float), true).data());
    TENSORLITE_CUDA(cudaMemsetAsync, arrays.back(), 0, most * sizeof(float), gpu->stream);
  }
  for (std::int64_t count = 2; count <= most; count *= 64) {
    all_sum(arrays, count, float32, false);
  }
  for (const Gpu* gpu : gpus_) {
    gpu->wait();
  }
}

Collective::~Collective() {
  try {
    if (!is_given_up_) {
      flush();
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the work is given up below.
  }
  abort();
}

void Collective::give_up() {
  is_given_up_ = true;
  std::erase_if(connected(), [this](const auto& entry) { return entry.second.get() == this; });
}

/// A GPU is done before its last sends have arrived, and aborting would drop those.
void Collective::flush() {
  for (const Gpu* gpu : gpus_) {
    gpu->wait();
  }
  check_nccl(TENSORLITE_NCCL(ncclGroupStart)(), "ncclGroupStart");
  for (ncclComm* communicator : communicators_) {
    static_cast<void>(TENSORLITE_NCCL(ncclCommFinalize)(communicator));  // Its status will tell.
  }
  check_nccl(TENSORLITE_NCCL(ncclGroupEnd)(), "ncclCommFinalize");
  // Another process may keep its trainer for as long as it likes, and has had all by then.
  constexpr double patience_seconds = 10;
  const Clock::time_point start = Clock::now();
  for (ncclComm*& communicator : communicators_) {
    ncclResult_t status = ncclInProgress;
    while (status == ncclInProgress && seconds_since(start) < patience_seconds) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      check_nccl(TENSORLITE_NCCL(ncclCommGetAsyncError)(communicator, &status), "ncclCommFinalize");
    }
    if (status == ncclSuccess) {
      static_cast<void>(TENSORLITE_NCCL(ncclCommDestroy)(std::exchange(communicator, nullptr)));
    }
  }
}

void Collective::abort() noexcept {
  for (ncclComm*& communicator : communicators_) {
    if (communicator != nullptr) {
      static_cast<void>(TENSORLITE_NCCL(ncclCommAbort)(std::exchange(communicator, nullptr)));
    }
  }
  for (Gpu* gpu : gpus_) {
    std::erase_if(gpu->watchers, [this](const auto& watcher) { return watcher.first == this; });
  }
}

/// Not within a capture.
void Collective::check_gpus() const {
  for (const Gpu* gpu : gpus_) {
    if (const cudaError_t status = cudaStreamQuery(gpu->alarm_stream);
        status != cudaErrorNotReady) {
      check(status, text("a step on {}", gpu->device()).c_str());
    }
  }
}

void Collective::check_peers() {
  if (exchange_ != nullptr) {
    exchange_->check_peers();
  }
  for (ncclComm* communicator : communicators_) {
    ncclResult_t status = ncclSuccess;
    if (communicator != nullptr) {
      check_nccl(TENSORLITE_NCCL(ncclCommGetAsyncError)(communicator, &status),
                 "ncclCommGetAsyncError");
      check_nccl(status, "a sum over the GPUs");
    }
  }
}

void Collective::settle(int status, const char* call) {
  check_nccl(static_cast<ncclResult_t>(status), call);
  for (ncclComm* communicator : communicators_) {
    for (auto state = static_cast<ncclResult_t>(status); state == ncclInProgress;) {
      check_peers();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      check_nccl(TENSORLITE_NCCL(ncclCommGetAsyncError)(communicator, &state), call);
    }
  }
}

void Collective::all_sum(std::span<std::byte* const> arrays, std::int64_t count, DType dtype,
                         bool on_side) {
  const ncclDataType_t type = dtype == float32   ? ncclFloat32
                              : dtype == float64 ? ncclFloat64
                                                 : ncclInt64;
  check_nccl(TENSORLITE_NCCL(ncclGroupStart)(), "ncclGroupStart");
  ncclResult_t status = ncclSuccess;
  for (std::size_t index = 0;
       index < gpus_.size() && (status == ncclSuccess || status == ncclInProgress); ++index) {
    const Gpu& gpu = *gpus_[index];
    status = TENSORLITE_NCCL(ncclAllReduce)(arrays[index], arrays[index], count, type, ncclSum,
                                            communicators_[index],
                                            on_side ? gpu.side_stream : gpu.stream);
  }
  const ncclResult_t ended = TENSORLITE_NCCL(ncclGroupEnd)();
  check_nccl(status, "ncclAllReduce");
  settle(ended, "ncclAllReduce");
}

}  // namespace tensorlite::detail::cuda
