#include "strategy/cluster/workers/slices.h"

#include <tensorlite/core/ops.h>

#include <algorithm>

#include "core/source.h"
#include "core/thread_state.h"
#include "strategy/cluster/workers/buckets.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t least_elements = 1 << 18;  // Of all slices together.

bool can_be_sliced(const Tensor& parameter) {
  const Pieces pieces(parameter.shape(), parameter.dtype());
  return !Buckets::is_small(parameter.numel()) &&
         (parameter.dim() < 2 || pieces.width * parameter.size(0) == parameter.numel());
}

/// A piece of an array goes by this, and then its first element.
std::string name_of(std::size_t parameter, std::size_t array) {
  return text("{}.{}.", parameter, array);
}

/// From the pieces that the workers have, which may overlap. Undefined if there are none.
Tensor assembled(const std::vector<StateDict>& workers, const std::string& name,
                 std::int64_t size) {
  std::multimap<std::int64_t, Tensor> pieces;
  for (const StateDict& worker : workers) {
    if (const auto found = worker.lower_bound(name);
        found != worker.end() && found->first.starts_with(name)) {
      pieces.emplace(std::stoll(found->first.substr(name.size())), found->second.flatten());
    }
  }
  std::vector<Tensor> parts;
  std::int64_t end = 0;
  for (const auto& [first, piece] : pieces) {
    if (first <= end && first + piece.numel() > end) {
      parts.push_back(piece.slice(0, end - first, piece.numel()));
      end = first + piece.numel();
    }
  }
  if (!pieces.empty() && end < size) {
    fail(
        "multi-worker: both workers that kept a slice of the state are lost. Start the job again, "
        "from its checkpoint if it has one.");
  }
  return parts.empty() ? Tensor() : cat(parts);
}

}  // namespace

/// The new weights of some parameters, in bytes: by worker, and then by parameter.
struct Slices::Parcel {
  Block memory;
  std::vector<RowRange> runs;
  std::shared_future<void> arrived;
};

void Slices::deal(const Group& group) {
  piece_ = group.piece();
  generation_ = group.members().generation();
  by_parameter_.assign(training_.optimizer.parameters().size(), {});
  std::int64_t elements = 0;
  for (const Tensor& parameter : training_.optimizer.parameters()) {
    elements += can_be_sliced(parameter) ? parameter.numel() : 0;
  }
  is_on_ = piece_.count > 1 && elements >= least_elements && !is_gpu(training_.device) &&
           job_.options.compression == "none" && !training_.optimizer.is_custom();
  hold(true);
}

void Slices::hold(bool whole) {
  OptimizerState& optimizer = training_.optimizer;
  held_->arrays.assign(by_parameter_.size(), {});
  held_->firsts.assign(by_parameter_.size(), 0);
  for (std::size_t index = 0; index < by_parameter_.size(); ++index) {
    if (const auto& slice = optimizer.slice_of(index);
        optimizer.steps_of(index) > 0 && (slice || (whole && job_.is_elastic()))) {
      std::ranges::transform(optimizer.kept_of(index), held_->arrays[index].begin(),
                             [](const Tensor* array) { return *array; });
      held_->firsts[index] = slice ? slice->first : 0;
    }
  }
}

RowRange Slices::own(std::size_t parameter, int worker) const {
  const std::span<const RowRange> all = of(parameter);
  return worker + 1 < piece_.count
             ? RowRange{all[worker].first, all[worker + 1].first - all[worker].first}
             : all[worker];
}

void Slices::settle(std::size_t parameter, bool comes_in_parts) {
  std::optional<std::vector<RowRange>>& slices = by_parameter_[parameter];
  const Tensor& weights = training_.optimizer.parameters()[parameter];
  if (!slices) {
    slices.emplace();
    const Pieces pieces(weights.shape(), weights.dtype());
    const std::int64_t piece = pieces.width * pieces.rows;
    const auto edge = [&](int worker) {
      return std::min(ceil_div(weights.numel(), piece) * worker / piece_.count * piece,
                      weights.numel());
    };
    for (int worker = 0;
         is_on_ && comes_in_parts && can_be_sliced(weights) && worker < piece_.count; ++worker) {
      slices->push_back({edge(worker), edge(worker + (job_.is_elastic() ? 2 : 1)) - edge(worker)});
    }
  }
}

bool Slices::update(std::span<const Gradient> gradients, int threads, Group& group,
                    ClusterReport& traffic, const std::function<double(ExactSum)>& add_up) {
  OptimizerState& optimizer = training_.optimizer;
  std::vector<std::size_t> sliced;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (gradients[index].values.defined() && !of(index).empty()) {
      sliced.push_back(index);
      if (const RowRange kept = of(index)[piece_.index]; !optimizer.slice_of(index)) {
        optimizer.keep_slice(index, kept, kept.count - own(index, piece_.index).count);
      }
    }
  }
  hold(false);
  if (!optimizer.apply(gradients,
                       add_up(optimizer.measure(gradients, threads, piece_.index == 0)))) {
    return false;
  }
  hold(false);
  if (group.may_change()) {
    return group
        .transact(sharing,
                  [&] {
                    group.members().generation() == generation_
                        ? send_weights(sliced, group, traffic)
                        : mend_weights(sliced, group);
                    return group.channel().gather({sharing}, "")[0];
                  })
        .empty();
  }
  try {
    send_weights(sliced, group, traffic);
  } catch (const std::exception& error) {  // The others are waiting where no meeting reaches.
    group.abandon(error.what());
    throw;
  }
  return true;
}

/// After a loss, every worker that is left offers all that it has updated.
void Slices::mend_weights(std::span<const std::size_t> parameters, Group& group) {
  const PlainOps plain;
  const std::vector<Tensor>& weights = training_.optimizer.parameters();
  Checkpoint updated;
  for (const std::size_t index : parameters) {
    const RowRange kept = of(index)[piece_.index];
    updated.tensors[name_of(index, 0) + std::to_string(kept.first)] =
        weights[index].detach().flatten().slice(0, kept.first, kept.end());
  }
  std::vector<StateDict> workers;
  for (const std::string& bytes : group.channel().gather({sharing}, pack(updated))) {
    workers.push_back(unpack_checkpoint(bytes).tensors);
  }
  for (const std::size_t index : parameters) {
    const Tensor whole = assembled(workers, name_of(index, 0), weights[index].numel());
    std::copy_n(impl(whole).address(), layout_of(whole).bytes(),
                address_to_write(impl(weights[index])));
  }
}

/// The parameters' order is about that in which the forward pass needs them.
void Slices::send_weights(std::span<const std::size_t> parameters, Group& group,
                          ClusterReport& traffic) {
  const std::vector<Tensor>& weights = training_.optimizer.parameters();
  std::size_t number = 0;
  std::int64_t bytes = 0;
  for (std::size_t first = 0, end = 1; end <= parameters.size(); ++end) {
    bytes += layout_of(weights[parameters[end - 1]]).bytes();
    if (bytes >= Buckets::full_bytes || end == parameters.size()) {
      parcels_.resize(std::max(parcels_.size(), number + 1));
      send(parameters.subspan(first, end - first), parcels_[number++], group, traffic);
      first = end;
      bytes = 0;
    }
  }
}

void Slices::send(std::span<const std::size_t> parameters, std::shared_ptr<Parcel>& parcel,
                  Group& group, ClusterReport& traffic) {
  struct Run {
    std::int64_t in_parcel;
    std::int64_t in_weights;
    std::int64_t bytes;
  };
  const std::vector<Tensor>& weights = training_.optimizer.parameters();
  if (parcel.use_count() != 1) {
    parcel = std::make_shared<Parcel>();
  } else {
    parcel->arrived.wait();
  }
  parcel->runs.clear();
  std::vector<std::vector<Run>> runs(parameters.size());  // By parameter, and then by worker.
  std::int64_t bytes = 0;
  for (int worker = 0; worker < piece_.count; ++worker) {
    const std::int64_t first = bytes;
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      const RowRange slice = own(parameters[at], worker);
      const std::int64_t size = element_size(weights[parameters[at]].dtype());
      runs[at].push_back({bytes, slice.first * size, slice.count * size});
      bytes += slice.count * size;
    }
    parcel->runs.push_back({first, bytes - first});
  }
  parcel->memory.reserve(bytes);
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    const Run mine = runs[at][piece_.index];
    std::copy_n(impl(weights[parameters[at]]).address() + mine.in_weights, mine.bytes,
                parcel->memory.data() + mine.in_parcel);
    runs[at].erase(runs[at].begin() + piece_.index);
  }
  traffic.bytes_sent += parcel->runs[piece_.index].count * (piece_.count - 1);
  traffic.bytes_received += bytes - parcel->runs[piece_.index].count;
  // The errand lets go of the parcel as it ends, since the parcel's future keeps the errand.
  parcel->arrived = group.courier().post([&channel = group.background(), kept = parcel]() mutable {
    const std::shared_ptr<Parcel> sent = std::move(kept);
    channel.share(sent->memory.data(), sent->runs, 1);
  });

  for (std::size_t at = 0; at < parameters.size(); ++at) {
    const Tensor& parameter = weights[parameters[at]];
    auto complete = [parcel, others = std::move(runs[at]),
                     step = training_.steps + 1](std::byte* to) {
      try {
        parcel->arrived.get();
      } catch (const Error& error) {
        fail("{} The weights of step {} did not all arrive; resume from the last checkpoint.",
             std::string_view(error.what()), step);
      }
      for (const Run& run : others) {
        std::copy_n(parcel->memory.data() + run.in_parcel, run.bytes, to + run.in_weights);
      }
    };
    Storage& storage = *impl(parameter).storage;
    if (fills_storage(parameter) && !storage.is_watched() && !group.may_change()) {
      storage.await(std::move(complete));
    } else {
      complete(impl(parameter).address());
    }
  }
}

StateDict Slices::Held::named(bool only_averages) const {
  StateDict state;
  for (std::size_t parameter = 0; parameter < arrays.size(); ++parameter) {
    for (std::size_t array = only_averages ? 2 : 0; array < arrays[parameter].size(); ++array) {
      if (arrays[parameter][array].defined()) {
        state[name_of(parameter, array) + std::to_string(firsts[parameter])] =
            arrays[parameter][array];
      }
    }
  }
  return state;
}

OptimizerState::Arrays Slices::joined(const std::vector<StateDict>& workers,
                                      const std::vector<Tensor>& parameters) {
  OptimizerState::Arrays arrays(parameters.size());
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    for (std::size_t array = 0; array < arrays[index].size(); ++array) {
      arrays[index][array] = assembled(workers, name_of(index, array), parameters[index].numel());
    }
  }
  return arrays;
}

}  // namespace tensorlite::detail
