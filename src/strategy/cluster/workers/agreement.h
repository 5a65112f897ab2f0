#pragma once

#include "strategy/cluster/compression.h"
#include "strategy/cluster/workers/group.h"
#include "strategy/team.h"

namespace tensorlite::detail {

/// What workers must share to exchange gradients, and all that they must share to take a step
/// together. Both are as Peers::require_same takes them.
[[nodiscard]] std::string exchange_facts(const Job& job, bool on_gpu);
[[nodiscard]] std::string step_facts(const Job& job, const Training& training, const Batch& batch);

/// Gives the chief's state to the workers that have returned. Those that have passed steps also
/// take its basis for PowerSGD, and start without residuals.
void hand_over(Group& group, Training& training, Feedback& feedback, bool has_passed);

/// As Peers::require_same, within a step. A worker that has returned and differs leaves by itself.
void require_alike(Group& group, std::string_view facts);

/// Throws Error, in every worker, unless they are about to train the same model in the same way on
/// the same batch, and no two of them have one GPU.
void check_agreement(Group& group, const Job& job, const Training& training, const Batch& batch,
                     std::span<const Device> gpus);

}  // namespace tensorlite::detail
