#pragma once

// What a test can ask of the stand-in for CUDA, which docs/testing-gpus.md describes.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace standin {

/// False in a program that has the real runtime, where nothing else in this file is defined.
[[nodiscard]] bool is_linked();

/// Totals over all devices. Work counts when it is queued, and a library's call is one kernel.
struct Counters {
  std::int64_t graph_launches = 0;
  std::int64_t graph_kernels = 0;    // In the graphs launched.
  std::int64_t kernel_launches = 0;  // Outside graphs.
  std::int64_t allocations = 0;      // Of device and of pinned memory.
  std::int64_t frees = 0;
  std::int64_t synchronisations = 0;  // Calls that wait, and queries in a loop.
  std::int64_t copies = 0;
  std::int64_t bytes_to_device = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t bytes_between_devices = 0;
  std::int64_t event_waits = 0;
  std::int64_t collectives = 0;
  std::int64_t aborted_ranks = 0;
  std::int64_t destroyed_ranks = 0;
  std::int64_t compilations = 0;
  std::int64_t cudnn_graphs = 0;
};
[[nodiscard]] Counters counters();
[[nodiscard]] Counters operator-(Counters after, const Counters& before);

/// The devices on which a real process would by now have a context.
[[nodiscard]] std::vector<int> devices_touched();
void set_memory_size(int device, std::int64_t bytes);
/// Allocated and not freed, without what a pool keeps in reserve.
[[nodiscard]] std::int64_t bytes_in_use(int device);

/// Each is a legal order, so right code gives the same results under all of them.
enum class Schedule : std::uint8_t {
  lazy,          // A wait runs only what it implies, the newest branch first.
  newest_first,  // A wait runs every stream, the one with the newest work first.
  eager,         // Work runs as it is queued.
};
void set_schedule(Schedule schedule);
/// Restarts the random order of blocks and threads.
void set_seed(std::uint64_t seed);

/// A mistake that the stand-in makes on the caller's behalf, to show that tests would catch it.
struct Mutation {
  enum Kind : std::uint8_t {
    none,
    drop_event_wait,          // Counted from set_mutation.
    skip_barrier,             // Counted in each thread of each kernel.
    swap_leading_dimensions,  // Of a product's operands. Counted from set_mutation.
  };
  Kind kind = none;
  int nth = 0;  // From 1; 0 is every one.
};
/// Runs the queued work first.
void set_mutation(Mutation mutation);

/// What has gone wrong with a device. Either way it takes no part in any collective.
enum class Failure : std::uint8_t {
  none,
  link,  // Only its communicators' status tells.
  gpu,   // Only asking about its streams and events tells.
};
void set_failure(int device, Failure failure);

/// With false, cuBLASLt's heuristic finds nothing.
void set_cublas_lt_finds_algorithms(bool finds);
/// What cuDNN says that it is, as 91100 for 9.11. With 0, it is that of its headers.
void set_cudnn_version(std::size_t version);

/// Runs all queued work. It is not counted as a synchronisation.
void finish();

}  // namespace standin
