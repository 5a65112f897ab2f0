#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tensorlite::detail {

/// The cores that the affinity mask and the cgroup quota allow, as first asked in this process.
[[nodiscard]] int available_cores();

/// The threads that the calling thread's ops may use: never more than there are cores.
[[nodiscard]] int op_threads();

/// Gives a new thread all of the process's cores: its creator may be pinned to one, as by OpenMP.
void unpin_this_thread();

/// Takes one of the library's own threads off `core`, without pinning it. A thread often starts or
/// wakes beside the one that it is meant to help, and the scheduler can leave it there for long.
void move_to_another_core(int core);

/// The tightest CPU quota, in cores, on this process's cgroup or its parents, in version 1 or 2.
/// `root` stands for "/".
[[nodiscard]] std::optional<double> cgroup_quota(const std::string& root);
/// The machine's memory in bytes, or the tightest limit of those cgroups.
[[nodiscard]] std::int64_t available_memory(const std::string& root);
/// A quota of 1.5 allows two threads.
[[nodiscard]] int cores_allowed(int in_mask, std::optional<double> quota);

}  // namespace tensorlite::detail
