#include "core/cores.h"

#include <sched.h>
#include <tensorlite/core/device.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <fstream>
#include <vector>

#include "core/fail.h"
#include "core/thread_state.h"

// Null unless the program links OpenMP.
extern "C" {
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* ids);
}

namespace tensorlite {
namespace detail {
namespace {

using Mask = std::array<cpu_set_t, 8>;

std::ifstream open_plain(const std::string& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  return file;
}

/// No quota is written "max" in version 2 and -1 in version 1.
std::optional<double> quota_in(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(open_plain(folder + "/cpu.max") >> quota >> period)) {
    open_plain(folder + "/cpu.cfs_quota_us") >> quota;
    open_plain(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::optional<double> memory_limit_in(const std::string& folder) {
  double bytes = 0;
  const bool is_set = open_plain(folder + "/memory.max") >> bytes ||
                      open_plain(folder + "/memory.limit_in_bytes") >> bytes;
  return is_set ? std::optional(bytes) : std::nullopt;
}

/// False if there are none, as OpenMP binds no threads.
bool find_openmp_places(Mask& mask) {
  const int places = omp_get_num_places != nullptr ? omp_get_num_places() : 0;
  for (int place = 0; place < places; ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) {
      CPU_SET_S(core, sizeof mask, mask.data());
    }
  }
  return places > 0;
}

/// The process's mask, which is its first thread's: the caller may be pinned to one core.
bool find_process_mask(Mask& mask) {
  return find_openmp_places(mask) || sched_getaffinity(getpid(), sizeof mask, mask.data()) == 0;
}

int cores_in_mask() {
  Mask mask{};
  return find_process_mask(mask) ? CPU_COUNT_S(sizeof mask, mask.data()) : 1;
}

std::optional<double> tightest_limit(const std::string& root, const std::string& controller,
                                     std::optional<double> (*limit_in)(const std::string& folder)) {
  std::optional<double> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // id:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) {
      continue;
    }
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() &&
        ("," + controllers + ",").find(',' + controller + ',') == std::string::npos) {
      continue;
    }
    // In a container the path may not exist below the mount, whose top is then the group.
    for (std::string path = line.substr(second + 1) + "/"; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      for (const std::string& mount : {controllers, controller}) {
        const std::optional<double> quota =
            limit_in(text("{}/sys/fs/cgroup/{}{}", root, mount, path));
        if (quota && (!tightest || *quota < *tightest)) {
          tightest = quota;
        }
      }
    }
  }
  return tightest;
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  return tightest_limit(root, "cpu", quota_in);
}

std::int64_t available_memory(const std::string& root) {
  const auto physical = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::llround(
      std::min(physical, tightest_limit(root, "memory", memory_limit_in).value_or(physical)));
}

void unpin_this_thread() {
  if (Mask mask{}; find_process_mask(mask)) {
    sched_setaffinity(0, sizeof mask, mask.data());
  }
}

int cores_allowed(int in_mask, std::optional<double> quota) {
  return static_cast<int>(std::clamp<double>(std::ceil(quota.value_or(in_mask)), 1, in_mask));
}

int available_cores() {
  // No lock, not even a static's, which a fork could leave held.
  static constinit std::atomic<int> known = 0;
  if (known.load(std::memory_order_relaxed) == 0) {
    known.store(cores_allowed(cores_in_mask(), cgroup_quota("")), std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed);
}

void move_to_another_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) {
    return;
  }
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  sched_setaffinity(0, sizeof others, &others);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

int op_threads() {
  const int limit = this_thread.thread_limit;
  return limit == 0 ? available_cores() : std::min(limit, available_cores());
}

}  // namespace detail

ThreadLimit::ThreadLimit(std::int64_t threads) : previous_(detail::this_thread.thread_limit) {
  if (threads < 0) {
    detail::fail("ThreadLimit: {} threads is no count. Give 1 or more, or 0 for all.", threads);
  }
  detail::this_thread.thread_limit =
      static_cast<int>(std::min<std::int64_t>(threads, detail::available_cores()));
}

ThreadLimit::~ThreadLimit() { detail::this_thread.thread_limit = previous_; }

}  // namespace tensorlite
