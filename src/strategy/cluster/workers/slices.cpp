#include "strategy/cluster/workers/slices.h"

#include <tensorlite/core/ops.h>

#include <algorithm>

#include "core/clock.h"
#include "core/source.h"
#include "strategy/cluster/workers/buckets.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t least_elements = 1 << 18;  // Of all slices together.

bool can_be_sliced(const Tensor& parameter) {
  const Pieces pieces(parameter.shape(), parameter.dtype());
  return !Buckets::is_small(parameter.numel()) &&
         (parameter.dim() < 2 || pieces.width * parameter.size(0) == parameter.numel());
}

std::string name_of(std::size_t parameter, std::size_t array) {
  return text("{}.{}", parameter, array);
}

}  // namespace

/// The new weights of some parameters, in bytes: by worker, and then by parameter.
struct Slices::Parcel {
  Block memory;
  std::vector<RowRange> runs;
  std::shared_future<void> arrived;
};

Slices::Slices(const Job& job, Training& training)
    : worker_(job.task),
      workers_(static_cast<int>(job.workers.size())),
      training_(training),
      by_parameter_(training.optimizer.parameters().size()) {
  std::int64_t elements = 0;
  for (const Tensor& parameter : training.optimizer.parameters()) {
    elements += can_be_sliced(parameter) ? parameter.numel() : 0;
  }
  is_on_ = workers_ > 1 && elements >= least_elements && !is_gpu(training.device) &&
           job.options.compression == "none" && !training.optimizer.is_custom();
}

void Slices::settle(std::size_t parameter, bool comes_in_parts) {
  std::optional<std::vector<RowRange>>& slices = by_parameter_[parameter];
  const Tensor& weights = training_.optimizer.parameters()[parameter];
  if (!slices) {
    slices.emplace();
    const Pieces pieces(weights.shape(), weights.dtype());
    const std::int64_t piece = pieces.width * pieces.rows;
    const auto edge = [&](int worker) {
      return std::min(ceil_div(weights.numel(), piece) * worker / workers_ * piece,
                      weights.numel());
    };
    for (int worker = 0; is_on_ && comes_in_parts && can_be_sliced(weights) && worker < workers_;
         ++worker) {
      slices->push_back({edge(worker), edge(worker + 1) - edge(worker)});
    }
  }
}

bool Slices::update(std::span<const Gradient> gradients, int threads, Group& group,
                    const Topic& topic, ClusterReport& traffic, double& waited) {
  OptimizerState& optimizer = training_.optimizer;
  if (!is_on_) {
    return optimizer.update(gradients, threads);
  }
  std::vector<std::size_t> sliced;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    const Gradient& gradient = gradients[index];
    if (gradient.values.defined() && !of(index).empty()) {
      sliced.push_back(index);
      if (!optimizer.slice_of(index)) {
        optimizer.keep_slice(index, of(index)[worker_]);
      }
    }
  }
  *held_ = optimizer.slices();
  ExactSum squares = optimizer.measure(gradients, threads, worker_ == 0);

  const Clock::time_point start = Clock::now();
  group.channel().sum(topic, nullptr, reinterpret_cast<std::byte*>(squares.digits.data()),
                      std::ssize(squares.digits), int64);
  waited += seconds_since(start);
  if (!optimizer.apply(gradients, squares)) {
    return false;
  }
  *held_ = optimizer.slices();
  try {
    send_weights(sliced, group, traffic);
  } catch (const std::exception& error) {  // The others are waiting where no meeting reaches.
    group.abandon(error.what());
    throw;
  }
  return true;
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
  for (int worker = 0; worker < workers_; ++worker) {
    const std::int64_t first = bytes;
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      const RowRange slice = of(parameters[at])[worker];
      const std::int64_t size = element_size(weights[parameters[at]].dtype());
      runs[at].push_back({bytes, slice.first * size, slice.count * size});
      bytes += slice.count * size;
    }
    parcel->runs.push_back({first, bytes - first});
  }
  parcel->memory.reserve(bytes);
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    const Run own = runs[at][worker_];
    std::copy_n(impl(weights[parameters[at]]).address() + own.in_weights, own.bytes,
                parcel->memory.data() + own.in_parcel);
    runs[at].erase(runs[at].begin() + worker_);
  }
  traffic.bytes_sent += parcel->runs[worker_].count * (workers_ - 1);
  traffic.bytes_received += bytes - parcel->runs[worker_].count;
  // The errand lets go of the parcel as it ends, since the parcel's future keeps the errand.
  parcel->arrived = group.courier().post([&channel = group.background(), kept = parcel]() mutable {
    const std::shared_ptr<Parcel> own = std::move(kept);
    channel.share(own->memory.data(), own->runs, 1);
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
    if (fills_storage(parameter) && !storage.is_watched()) {
      storage.await(std::move(complete));
    } else {
      complete(impl(parameter).address());
    }
  }
}

StateDict Slices::named(const OptimizerState::Arrays& held, bool only_averages) {
  StateDict state;
  for (std::size_t parameter = 0; parameter < held.size(); ++parameter) {
    for (std::size_t array = only_averages ? 2 : 0; array < held[parameter].size(); ++array) {
      if (held[parameter][array].defined()) {
        state[name_of(parameter, array)] = held[parameter][array];
      }
    }
  }
  return state;
}

OptimizerState::Arrays Slices::joined(const std::vector<StateDict>& workers,
                                      std::size_t parameters) {
  OptimizerState::Arrays arrays(parameters);
  for (std::size_t parameter = 0; parameter < parameters; ++parameter) {
    for (std::size_t array = 0; array < arrays[parameter].size(); ++array) {
      std::vector<Tensor> slices;
      for (const StateDict& worker : workers) {
        if (const auto found = worker.find(name_of(parameter, array)); found != worker.end()) {
          slices.push_back(found->second);
        }
      }
      arrays[parameter][array] = slices.empty() ? Tensor() : cat(slices);
    }
  }
  return arrays;
}

}  // namespace tensorlite::detail
