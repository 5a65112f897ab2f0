#include "cuda/standin/runtime/state.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

namespace standin {
namespace {

thread_local int chosen_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

long long setting(const char* name, long long otherwise) {
  const char* const value = std::getenv(name);
  return value == nullptr ? otherwise : std::atoll(value);
}

/// As the driver reads the variable: the list ends at the first entry that names no device.
std::vector<int> visible_devices() {
  const auto count = std::min<long long>(setting("STANDIN_DEVICES", 4), most_devices);
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream entries(list == nullptr ? "0,1,2,3,4,5,6,7" : list);
  std::vector<int> visible;
  for (int each = 0; entries >> each && each >= 0 && each < count; entries.ignore()) {
    if (std::count(visible.begin(), visible.end(), each) > 0) {
      return {};
    }
    visible.push_back(each);
  }
  return visible;
}

Schedule schedule_named(const std::string& name) {
  if (name != "lazy" && name != "newest_first" && name != "eager") {
    die("STANDIN_SCHEDULE must be lazy, newest_first or eager");
  }
  return name == "lazy" ? Schedule::lazy
                        : (name == "eager" ? Schedule::eager : Schedule::newest_first);
}

State* make_state() {
  auto* const made = new State;
  for (const int physical : visible_devices()) {
    const int index = static_cast<int>(made->devices.size());
    Device& device = made->devices.emplace_back();
    device.physical = physical;
    device.memory = setting("STANDIN_MEMORY_MIB", 4096) << 20;
    device.streams.push_back(new CUstream_st);
    device.streams[0]->device = index;
    device.pools.push_back(new CUmemPoolHandle_st{.device = index});
  }
  if (const char* const name = std::getenv("STANDIN_SCHEDULE")) {
    made->schedule = schedule_named(name);
  }
  made->random = setting("STANDIN_SEED", 1);
  if (setting("STANDIN_LARGE", 0) != 0) {
    made->multiprocessors = 132;
    made->shared_bytes = 227 << 10;
  }
  made->skips_kernels = setting("STANDIN_SKIP_KERNELS", 0) != 0;
  return made;
}

void finish_all() {
  for (std::size_t device = 0; device < state().devices.size(); ++device) {
    wait_for_device(static_cast<int>(device));
  }
}

}  // namespace

State& state() {
  static State* const instance = make_state();  // Static destructors still free memory.
  return *instance;
}

void reject(const std::string& why, cudaError_t code) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", why.c_str());
  throw Refusal{code};
}

cudaError_t remember(cudaError_t error) {
  if (error != cudaErrorNotReady) {
    last_error = error;
  }
  return error;
}

Device& device_at(int index) {
  require(index >= 0 && index < std::ssize(state().devices), cudaErrorInvalidDevice);
  return state().devices[index];
}

int current_device() {
  device_at(chosen_device).is_touched = true;
  return chosen_device;
}

bool mutates(Mutation::Kind kind) {
  const Mutation& mutation = state().mutation;
  return mutation.kind == kind && (++state().mutation_chances == mutation.nth || mutation.nth == 0);
}

Counters counters() {
  const std::lock_guard lock(state().mutex);
  return state().counters;
}

Counters operator-(Counters after, const Counters& before) {
  using C = Counters;
  for (const auto member :
       {&C::graph_launches, &C::graph_kernels, &C::kernel_launches, &C::allocations, &C::frees,
        &C::synchronisations, &C::copies, &C::bytes_to_device, &C::bytes_to_host,
        &C::bytes_between_devices, &C::event_waits, &C::collectives, &C::aborted_ranks,
        &C::destroyed_ranks, &C::compilations, &C::cudnn_graphs}) {
    after.*member -= before.*member;
  }
  return after;
}

std::vector<int> devices_touched() {
  const std::lock_guard lock(state().mutex);
  std::vector<int> touched;
  for (int index = 0; index < std::ssize(state().devices); ++index) {
    if (device_at(index).is_touched) {
      touched.push_back(index);
    }
  }
  return touched;
}

void set_memory_size(int device, std::int64_t bytes) {
  const std::lock_guard lock(state().mutex);
  state().devices.at(device).memory = bytes;
}

std::int64_t bytes_in_use(int device) {
  const std::lock_guard lock(state().mutex);
  std::uint64_t bytes = state().devices.at(device).allocated;
  for (cudaMemPool_t pool : device_at(device).pools) {
    bytes += pool->used;
  }
  return static_cast<std::int64_t>(bytes);
}

void set_schedule(Schedule schedule) {
  const std::lock_guard lock(state().mutex);
  state().schedule = schedule;
}

void set_seed(std::uint64_t seed) {
  const std::lock_guard lock(state().mutex);
  state().random = seed;
}

void set_failure(int device, Failure failure) {
  const std::lock_guard lock(state().mutex);
  device_at(device).failure = failure;
}

void set_mutation(Mutation mutation) {
  const std::lock_guard lock(state().mutex);
  finish_all();
  state().mutation = mutation;
  state().mutation_chances = 0;
}

void finish() {
  const std::lock_guard lock(state().mutex);
  finish_all();
}

}  // namespace standin

using namespace standin;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetDevice(int* device) {
  return api([&] { *device = chosen_device; });
}

cudaError_t cudaSetDevice(int device) {
  return api([&] {
    device_at(device).is_touched = true;
    chosen_device = device;
  });
}
