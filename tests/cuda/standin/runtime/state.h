#pragma once

// The stand-in's state. One mutex guards all of it, and is held while work runs.

#include <cuda_runtime_api.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "cuda/standin/standin.h"

namespace standin {

inline constexpr int most_devices = 8;

struct Launch;

/// What a stream or a node of a graph does.
struct Work {
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  std::function<void()> run = {};
  /// In place of `run`, for work that needs other ranks: it is called until it returns true.
  std::function<bool()> attempt = {};
  /// If set, it is called each time that the work is queued, and what it returns is queued.
  std::function<Work()> bind = {};
  std::shared_ptr<Launch> launch = {};  // Of a kernel.
  cudaEvent_t event = nullptr;          // That a graph records or waits for.
  const void* source = nullptr;         // Of a copy.
  int peer = -1;                        // A second device whose memory it may touch.
};
using WorkPtr = std::shared_ptr<const Work>;

/// Queued work.
struct Task {
  WorkPtr work;  // Null if it only orders others.
  int device = 0;
  std::vector<std::shared_ptr<Task>> after;
  std::uint64_t age = 0;  // Larger is newer.
  bool is_done = false;
  std::chrono::steady_clock::time_point done_at = std::chrono::steady_clock::now();
  std::uint64_t queried_at = 0;
  std::uint64_t blocked_in_round = 0;
};
using TaskPtr = std::shared_ptr<Task>;

struct Capture {
  cudaGraph_t graph = nullptr;  // Null once it has ended.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  std::vector<cudaStream_t> streams;  // The first began it.
  bool is_invalid = false;
};

}  // namespace standin

struct CUstream_st {
  int device = 0;
  bool is_blocking = false;  // It takes turns with the legacy stream.
  bool is_destroyed = false;
  standin::TaskPtr last;
  std::deque<standin::TaskPtr> queue;
  std::shared_ptr<standin::Capture> capture;
  std::vector<cudaGraphNode_t> frontier;  // What the next captured node follows.
};

struct CUevent_st {
  int device = 0;
  bool has_timing = false;
  bool is_destroyed = false;
  standin::TaskPtr task;
  /// It happens when it has been recorded and this work is done.
  std::vector<standin::TaskPtr> marks;
  std::chrono::steady_clock::time_point recorded_at;
  std::shared_ptr<standin::Capture> capture;  // If it was last recorded in one.
  std::vector<cudaGraphNode_t> frontier;
};

struct CUgraphNode_st {
  standin::WorkPtr work;
  int device = 0;
  std::size_t index = 0;
  std::vector<cudaGraphNode_t> after;
};

struct CUgraph_st {
  int device = 0;
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
  int unfreed_blocks = 0;
  bool is_destroyed = false;
};

struct CUmemPoolHandle_st {
  int device = 0;
  std::uint64_t most = 0;  // 0 for no limit.
  std::uint64_t threshold = 0;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  std::uint64_t being_freed = 0;
};

namespace standin {

struct Device {
  int physical = 0;  // Its number without CUDA_VISIBLE_DEVICES.
  bool is_touched = false;
  Failure failure = Failure::none;
  std::uint64_t memory = 0;
  std::uint64_t allocated = 0;        // Outside pools.
  std::vector<cudaStream_t> streams;  // The first is the legacy stream.
  std::vector<cudaMemPool_t> pools;   // The first is the default.
};

struct State {
  std::mutex mutex;
  std::vector<Device> devices;
  std::vector<std::shared_ptr<Capture>> captures;
  int multiprocessors = 4;      // Few, so that small tests make grid-stride loops go round.
  int shared_bytes = 64 << 10;  // Of a block, as on sm_75, the smallest supported.
  bool skips_kernels = false;
  Counters counters;
  Schedule schedule = Schedule::lazy;
  Mutation mutation;
  int mutation_chances = 0;
  std::uint64_t random = 1;
  std::uint64_t progress = 0;  // Grows whenever work gets further.
};
[[nodiscard]] State& state();

// ---- Errors

struct Refusal {
  cudaError_t code;
};

inline void require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) {
    throw Refusal{code};
  }
}
/// Refuses what a real GPU might let pass or report much later, and prints why.
[[noreturn]] void reject(const std::string& why, cudaError_t code = cudaErrorInvalidValue);
/// Prints `why` with the name of the kernel that is running, and aborts.
[[noreturn]] void die(const std::string& why);
[[nodiscard]] std::string name_of_function(const void* address);
/// Makes a bad access in this process end in `die`.
void explain_crashes();

cudaError_t remember(cudaError_t error);

/// The frame of every function of the runtime.
template <class Body>
cudaError_t api(const Body& body) {
  const std::lock_guard lock(state().mutex);
  try {
    require(!state().devices.empty(), cudaErrorNoDevice);
    body();
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return remember(refusal.code);
  }
}

// ---- Devices and streams

[[nodiscard]] Device& device_at(int index);
/// The calling thread's, which counts as touched from now on.
[[nodiscard]] int current_device();
/// Also takes the names of the default stream.
[[nodiscard]] CUstream_st& stream_at(cudaStream_t stream);
/// Counts one chance for a mutation of this kind, and says whether it takes it.
[[nodiscard]] bool mutates(Mutation::Kind kind);

/// Queues the work, or captures it.
void submit(CUstream_st& stream, Work work);
/// What new work on the stream has to follow.
[[nodiscard]] std::vector<TaskPtr> predecessors(CUstream_st& stream);
[[nodiscard]] TaskPtr make_task(WorkPtr work, int device, std::vector<TaskPtr> after);
/// Makes the task the stream's last. It blocks while the stream's queue is full.
void append(CUstream_st& stream, const TaskPtr& task);

/// Runs what the task implies. While that needs a rank that is not there, it releases the mutex.
void wait_for(TaskPtr task);
void wait_for_device(int device);
/// Unfinished work is not ready when it is first asked about, and runs at the second time.
[[nodiscard]] bool query(const TaskPtr& task);
/// Takes the oldest collective that can get further one step. False if there is none.
bool advance_collectives();
/// Releases the mutex for a moment. It dies once `naps`, which it counts, add up to minutes.
void nap(int& naps);

// ---- Capture

/// Refuses, and spoils the capture, if one in progress forbids allocating and waiting.
void refuse_unsafe_call();
[[noreturn]] void spoil(Capture& capture, cudaError_t code);

}  // namespace standin
