#pragma once

#include <memory>

#include "strategy/cluster/workers/group.h"
#include "strategy/team.h"

namespace tensorlite::detail {

/// A trainer under "multi-worker". `gpus` are those that the strategy names.
[[nodiscard]] std::unique_ptr<Team> make_worker_team(const Job& job, std::vector<Device> gpus,
                                                     Training& training);

/// Whether a job's GPUs sum their gradients by NCCL, which knows no compression.
[[nodiscard]] inline bool sums_by_nccl(const Job& job) {
  return job.workers.size() > 1 && job.options.compression == "none";
}

}  // namespace tensorlite::detail
