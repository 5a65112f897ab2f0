#include "compiler/cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/memory.h"

namespace tensorlite::detail {
namespace {

// Round figures for a current server core. Only their ratios matter.
constexpr double products_per_microsecond = 40'000;
constexpr double elements_per_microsecond = 6'000;
constexpr double updates_per_microsecond = 2'500;
constexpr double handover_microseconds = 1.5;  // Starting threads, and waiting for them.
constexpr double least_microseconds_per_thread = 6;
constexpr double cache_bytes = 256 << 10;

/// Reading what a core on another die has written. Only long runs are prefetched well.
double transfer_microseconds(double bytes) {
  return bytes / 12'000 + std::min(bytes, 32'000.0) / 5'000;
}

double microseconds_of(const Graph& graph, int value) {
  const Node& node = graph[value];
  auto elements = static_cast<double>(node.layout.numel());
  if (kind_of(node.op) == OpKind::product) {
    const auto packed = static_cast<double>(graph[node.inputs[1]].layout.numel());
    const bool packs = node.op == Op::linear || node.op == Op::bmm;
    return arithmetic_of(graph, value) / 2 / products_per_microsecond +
           (packs ? packed / elements_per_microsecond : 0);
  }
  if (node.op != Op::take_rows) {
    for (const int input : node.inputs) {
      elements = std::max(elements, static_cast<double>(graph[input].layout.numel()));
    }
  }
  // Reading and writing an element takes as long as a few additions.
  return elements * std::max(definition(node.op).cost / 3.0, 1.0) / elements_per_microsecond;
}

}  // namespace

Cost::Cost(const Graph& graph, const std::vector<bool>& live, const RowSplit& split,
           std::int64_t rows) {
  std::set<int> stages;
  std::set<int> read_whole;
  for (std::size_t value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    const Placement& place = split.placements[value];
    if (!live[value] || node.op == Op::input || kind_of(node.op) == OpKind::view) {
      continue;
    }
    const auto bytes = static_cast<double>(node.layout.bytes());
    if (node.op != Op::later_result) {
      work_.push_back({microseconds_of(graph, static_cast<int>(value)), bytes, place.by_rows()});
    }
    if (!place.by_rows()) {
      continue;
    }
    stages.insert(place.stage);
    (place.is_partial() ? summed_bytes_ : row_bytes_) +=
        place.is_partial() ? bytes : bytes / static_cast<double>(rows);
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Node& source = graph[node.inputs[input]];
      if (place.input_axis(input) == no_axis && node.op != Op::take_rows &&
          read_whole.insert(source.root).second) {
        shared_bytes_ += static_cast<double>(source.layout.bytes());
      }
    }
  }
  row_stages_ = static_cast<int>(stages.size());
}

double Cost::update_microseconds(int threads) const {
  const double alone = summed_bytes_ / sizeof(float) / updates_per_microsecond;
  return alone / std::clamp<double>(alone / least_microseconds_per_thread, 1, threads);
}

double Cost::microseconds(int replicas, int threads, double share) const {
  double total = update_microseconds(threads);
  for (const Work& work : work_) {
    const double part = work.by_rows ? share : 1;
    const double used =
        std::clamp<double>(std::floor(part * work.microseconds / least_microseconds_per_thread), 1,
                           work.by_rows ? std::max(threads / replicas, 1) : threads);
    total += part * work.microseconds / used;
    if (used > 1) {  // The next op reads what other cores wrote.
      total += handover_microseconds + transfer_microseconds(part * work.bytes / used);
    }
  }
  if (replicas > 1) {
    // Each replica reads the weights and its slice of the others' gradients; then two passes.
    const double others = 1 - 1.0 / replicas;
    total += (row_stages_ + 2) * (handover_microseconds + 0.05 * replicas) +
             transfer_microseconds(others * (shared_bytes_ + 2 * summed_bytes_));
  }
  return total;
}

double Cost::crowding(int replicas, int threads) const {
  // However few its rows, a replica goes over the weights, and writes sums that are read again.
  constexpr double microseconds_per_op = 0.02;
  constexpr double recording_microseconds = 4;
  const double bytes = shared_bytes_ + 2 * summed_bytes_;
  const double fixed = bytes / (bytes < cache_bytes ? 50'000 : 14'000) +
                       microseconds_per_op * static_cast<double>(work_.size());
  const auto turns = static_cast<double>(ceil_div(replicas, threads));
  // Only the sums travel for each replica. The weights reach a core once.
  const double travelling = (1 - 1.0 / threads) * 2 * summed_bytes_;
  double extra = (turns - 1) * (fixed + transfer_microseconds(travelling));
  for (const Work& work : work_) {
    extra += work.by_rows ? work.microseconds * (turns / replicas - 1.0 / threads) : 0;
  }
  return 1 + extra / (microseconds(threads, threads, 1.0 / threads) + recording_microseconds);
}

std::int64_t Cost::tile_rows(std::int64_t rows) const {
  // Each tile goes over the weights and their gradients again, which pays only if they are small.
  if (shared_bytes_ + summed_bytes_ > cache_bytes ||
      row_bytes_ * static_cast<double>(rows) <= 2 * cache_bytes) {
    return rows;
  }
  // A tile is a subtree, and so may have as few as half of these.
  return std::max<std::int64_t>(static_cast<std::int64_t>(1.5 * cache_bytes / row_bytes_), 160);
}

}  // namespace tensorlite::detail
