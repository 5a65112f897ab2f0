#include <tensorlite/train/trainer.h>

#include <algorithm>
#include <functional>

#include "train/report/timings.h"

namespace tensorlite {
namespace {

template <class T>
void add_to(std::vector<T>& total, const std::vector<T>& more) {
  total.resize(std::max(total.size(), more.size()));
  std::ranges::transform(more, total, total.begin(), std::plus());
}

void add_to(std::optional<ClusterReport>& total, ClusterReport more) {
  if (total) {
    more.bytes_sent += total->bytes_sent;
    more.bytes_received += total->bytes_received;
    more.max_staleness = std::max(more.max_staleness, total->max_staleness);
    add_to(more.seconds_waited, total->seconds_waited);
  }
  total = std::move(more);
}

/// Trainers, and the short batches of one, may run on different numbers of replicas.
void add_replicas(TrainerReport& total, const TrainerReport& report) {
  const std::int64_t replicas = std::max(report.replicas, std::ssize(report.rows_per_replica));
  if (replicas > std::ssize(total.rows_per_replica)) {
    total.rows_per_replica.resize(replicas);
    total.replicas = replicas;
    total.strategy = replicas > 1 && report.strategy == "single" ? "mirrored" : report.strategy;
  }
  add_to(total.rows_per_replica, report.rows_per_replica);
  if (report.devices.size() > total.devices.size()) {
    total.devices = report.devices;
  }
  total.threads = std::max(total.threads, report.threads);
}

}  // namespace

TrainerReport combined(const std::vector<TrainerReport>& reports, double seconds) {
  TrainerReport total;
  detail::Timings timings;
  for (const TrainerReport& report : reports) {
    if (report.timings) {
      timings.add(*report.timings);
    }
    add_replicas(total, report);
    total.choice = total.choice.empty() ? report.choice : total.choice;
    total.programs_built += report.programs_built;
    total.replayed_steps += report.replayed_steps;
    total.eager_steps += report.eager_steps;
    total.compute_seconds += report.compute_seconds;
    total.communication_seconds += report.communication_seconds;
    total.planning_seconds += report.planning_seconds;
    if (report.cluster) {
      add_to(total.cluster, *report.cluster);
    }
    for (const std::string& note : report.notes) {
      if (std::ranges::find(total.notes, note) == total.notes.end()) {
        total.notes.push_back(note);
      }
    }
  }
  timings.other = std::max(
      0.0, seconds - timings.input - timings.compute - timings.communication - timings.planning);
  detail::explain(timings, total);
  total.timings = std::make_shared<const detail::Timings>(std::move(timings));
  return total;
}

}  // namespace tensorlite
