#include "backends/cuda/step/capture.h"

#include <algorithm>

#include "backends/cuda/copies.h"
#include "backends/cuda/host_op.h"

namespace tensorlite::detail::cuda {
namespace {

constexpr const char* summing = "(sum over replicas)";

void copy_within(const Gpu& gpu, std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (to != from) {
    gpu.use();
    TENSORLITE_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, gpu.stream);
  }
}

}  // namespace

Capture::Capture(Site& site, const std::deque<Replica>& replicas, const Buckets& buckets,
                 Addresses addresses, const Bindings& bindings)
    : site_(&site),
      replicas_(&replicas),
      addresses_(std::move(addresses)),
      bindings_(replicas.size()),
      next_units_(replicas.size()),
      script_(site) {
  // All that allocates or copies from the host comes before the capture begins.
  for (std::size_t index = 0; index < replicas.size(); ++index) {
    bindings_[index].workspace = addresses_.replicas[index].workspace;
    bindings_[index].values = addresses_.replicas[index].values;
    replicas[index].bind(bindings_[index]);
  }
  for (std::size_t lane = 0; lane < site.lanes.size(); ++lane) {
    ends_.push_back(prepare_end(lane, bindings));
  }
  replicas_check_ = ends_[0].update && !ends_[0].update->needs_check() && buckets.list.empty() &&
                    replicas[0].checks_own_results() && replicas[0].assignments().empty();
  const std::vector<Sum> sums = prepare_all_sums();
  const std::vector<Sum> bucket_sums = prepare_buckets(buckets);
  if (addresses_.is_timed) {
    marks_.emplace(site);
  }
  GeneratedKernel::compile_all();
  if (!marks_) {
    open_with_tiles();
  }
  mark_lanes("(launch and receive the batch)");

  std::size_t bucket = 0;
  for (std::size_t epoch = 0; epoch <= sums.size(); ++epoch) {
    for (;
         bucket < bucket_sums.size() && buckets.list[bucket].sums_before == static_cast<int>(epoch);
         ++bucket) {
      for (std::size_t index = 0; index < replicas.size(); ++index) {
        for (const std::size_t result : buckets.list[bucket].results) {
          advance(index,
                  replicas[index].ready_after(replicas[index].program().goals.results[result]));
        }
      }
      sum_within_lanes(bucket_sums[bucket]);
      sum_across_lanes(bucket_sums[bucket], true);
      mark_lanes(summing);
    }
    for (std::size_t index = 0; index < replicas.size(); ++index) {
      advance(index, replicas[index].units().size());
      ++next_units_[index];
    }
    if (epoch < sums.size()) {
      all_sum(sums[epoch]);
      mark_lanes(summing);
    }
  }
  for (; bucket < bucket_sums.size(); ++bucket) {
    const Sum& sum = bucket_sums[bucket];
    sum_within_lanes(sum);
    for (std::size_t lane = 0;
         site.collective && bucket + 1 == bucket_sums.size() && lane < ends_.size(); ++lane) {
      site.gpus[lane]->use();
      std::byte* const first = sum.to[site.lanes[lane].replicas[0]];
      const bool is_signal = buckets.list.back().results.empty();
      launch_poison(addresses_.lanes[lane].status, first, sum.layout.dtype == float64, is_signal,
                    site.gpus[lane]->stream);
      ends_[lane].ending.signal = is_signal ? reinterpret_cast<const float*>(first) : nullptr;
    }
    sum_across_lanes(sum, false);
  }
  script_.capture();
  script_.join();
  if (!bucket_sums.empty()) {
    mark_lanes(summing);
  }
  for (std::size_t lane = 0; lane < site.lanes.size(); ++lane) {
    finish(lane);
  }
  mark_lanes(bindings.update != nullptr ? "(optimizer)" : "(store the results)");
  script_.end();
}

void Capture::open_with_tiles() {
  for (std::size_t lane = 0; lane < site_->lanes.size(); ++lane) {
    const std::size_t first = site_->lanes[lane].replicas[0];
    const std::span<const Unit> units = (*replicas_)[first].units();
    if (!units.empty() && units[0].tiles &&
        script_.open_with(lane,
                          (*replicas_)[first].tile_launch(bindings_[first], 0, replicas_check_))) {
      next_units_[first] = 1;
    }
  }
}

void Capture::run(const Bindings& bindings) {
  if (marks_) {
    marks_->start(*Timeline::current());
  }
  script_.run(bindings);
  if (marks_) {
    marks_->report(*Timeline::current(), bindings.host_kernels);
  }
}

void Capture::mark(std::size_t replica, const Lap& lap) {
  if (marks_) {
    script_.capture();
    marks_->add((*replicas_)[replica].gpu(), (*replicas_)[replica].program(), lap);
  }
}

void Capture::mark_lanes(const char* name) {
  for (const Lane& lane : site_->lanes) {
    mark(lane.replicas[0], {.name = name});
  }
}

Capture::End Capture::prepare_end(std::size_t lane, const Bindings& bindings) {
  constexpr std::int64_t delivery_bytes = 1 << 14;
  Gpu& gpu = *site_->gpus[lane];
  const Addresses::OfLane& own = addresses_.lanes[lane];
  const std::size_t first = site_->lanes[lane].replicas[0];
  const Replica& replica = (*replicas_)[first];
  const std::vector<int>& kept = replica.program().goals.kept;

  std::vector<Delivery> deliveries;
  for (std::size_t index = 0; index < kept.size(); ++index) {
    const std::int64_t bytes = replica.layout(kept[index]).bytes();
    for (std::int64_t offset = 0; offset < bytes; offset += delivery_bytes) {
      deliveries.push_back({replica.address(bindings_[first], kept[index]) + offset, offset,
                            static_cast<int>(std::min(delivery_bytes, bytes - offset)),
                            static_cast<int>(index)});
    }
  }
  End end{{own.status},
          DeviceBlock::copy_of(gpu, deliveries.data(), std::ssize(deliveries) * sizeof(Delivery)),
          {},
          {}};
  end.ending.deliveries = reinterpret_cast<const Delivery*>(end.deliveries.data());
  end.ending.delivery_count = static_cast<int>(deliveries.size());
  end.ending.destinations = reinterpret_cast<std::byte* const*>(own.destinations);
  if (bindings.update != nullptr) {
    end.update.emplace(gpu, *bindings.update, own.items);
    end.ending.rules = reinterpret_cast<const UpdateRule*>(own.rules);
    end.ending.loss =
        replica.address(bindings_[first], kept[addresses_.loss]) + addresses_.loss_offset;
    end.ending.loss_dtype = bindings.loss->layout.dtype;
  }
  for (std::size_t index = 0; index < own.targets.size(); ++index) {
    const std::vector<Use>& uses = replica.assignments()[index].inputs;
    Layout target = replica.layout(uses[0].value);
    target.offset = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(own.targets[index]) %
                                              device_alignment) /
                    element_size(target.dtype);
    gpu.use();
    end.assignments.push_back(
        make_kernel({&gpu, Op::copy, {}, {replica.layout(uses[1].value)}, target}));
  }
  return end;
}

Capture::Sum Capture::prepare_sum(std::vector<std::byte*> from, std::vector<std::byte*> to,
                                  std::int64_t count, DType dtype) const {
  Sum sum{std::move(from), std::move(to), contiguous_layout({count}, dtype), {}};
  for (const Lane& lane : site_->lanes) {
    lane.gpu->use();
    sum.adders.push_back(
        lane.replicas.size() > 1
            ? make_kernel({lane.gpu, Op::add, {}, {sum.layout, sum.layout}, sum.layout})
            : nullptr);
  }
  return sum;
}

std::vector<Capture::Sum> Capture::prepare_all_sums() const {
  std::vector<std::vector<const Instruction*>> by_replica;
  for (const Replica& replica : *replicas_) {
    std::vector<const Instruction*>& own = by_replica.emplace_back();
    for (const Unit& unit : replica.units()) {
      if (unit.is(Op::all_sum)) {
        own.push_back(unit.instructions[0]);
      }
    }
  }
  std::vector<Sum> sums;
  for (std::size_t number = 0; number < by_replica[0].size(); ++number) {
    std::vector<std::byte*> from;
    std::vector<std::byte*> to;
    for (std::size_t index = 0; index < by_replica.size(); ++index) {
      const Instruction& instruction = *by_replica[index][number];
      from.push_back((*replicas_)[index].address(bindings_[index], instruction.inputs[0].value));
      to.push_back((*replicas_)[index].address(bindings_[index], instruction.outputs[0].value));
    }
    const Layout& layout = replicas_->front().layout(by_replica[0][number]->outputs[0].value);
    sums.push_back(prepare_sum(std::move(from), std::move(to), layout.numel(), layout.dtype));
  }
  return sums;
}

std::vector<Capture::Sum> Capture::prepare_buckets(const Buckets& buckets) const {
  std::vector<Sum> sums;
  for (const Bucket& bucket : buckets.list) {
    std::vector<std::byte*> arrays;
    arrays.reserve(bindings_.size());
    for (const Replica::Binding& binding : bindings_) {
      arrays.push_back(binding.workspace + bucket.offset);
    }
    sums.push_back(
        prepare_sum(arrays, arrays, bucket.bytes / element_size(bucket.dtype), bucket.dtype));
  }
  return sums;
}

void Capture::advance(std::size_t index, std::size_t unit) {
  const Replica& replica = (*replicas_)[index];
  Status* const status = site_->monitor->status(replica.gpu());
  for (std::size_t& next = next_units_[index];
       next < unit && !replica.units()[next].is(Op::all_sum); ++next) {
    const Unit& own = replica.units()[next];
    const Gpu& gpu = replica.gpu();
    if (own.is(Op::host)) {
      add_on_host(index, next);
    } else if (own.tiles) {
      script_.capture();
      gpu.use();
      replica.tile_launch(bindings_[index], next, replicas_check_).queue({status}, gpu.stream);
    } else {
      script_.capture();
      // A step that is timed runs one thing at a time.
      replica.launch(bindings_[index], next,
                     own.branch >= 0 && !marks_ ? script_.branch(gpu, own.branch) : gpu.stream,
                     status);
    }
    mark(index, {own.instructions, own.instructions.empty() ? "(sum over blocks)" : nullptr});
  }
  script_.join_branches();
}

void Capture::add_on_host(std::size_t index, std::size_t unit) {
  script_.add([this, index, unit](const Bindings& bindings) {
    const Replica& replica = (*replicas_)[index];
    const Instruction& instruction = *replica.units()[unit].instructions[0];
    SmallVector<const Layout*, 8> layouts;
    SmallVector<std::byte*, 8> inputs;
    for (const Use use : instruction.inputs) {
      layouts.push_back(&replica.layout(use.value));
      inputs.push_back(replica.address(bindings_[index], use.value));
    }
    const int output = instruction.outputs[0].value;
    run_on_host(replica.gpu(), *site_->monitor,
                {Op::host, instruction.attributes, layouts, replica.layout(output)}, inputs,
                replica.address(bindings_[index], output),
                bindings.host_kernels[instruction.attributes[HostAttributes::kernel]]);
  });
}

void Capture::sum_within_lanes(const Sum& sum) {
  script_.capture();
  for (std::size_t index = 0; index < site_->lanes.size(); ++index) {
    const Lane& lane = site_->lanes[index];
    std::byte* const total = sum.to[lane.replicas[0]];
    copy_within(*lane.gpu, total, sum.from[lane.replicas[0]], sum.layout.bytes());
    for (std::size_t other = 1; other < lane.replicas.size(); ++other) {
      const std::array inputs{total, sum.from[lane.replicas[other]]};
      lane.gpu->use();
      sum.adders[index]->launch(
          {inputs.data(), total, nullptr, lane.gpu->stream, addresses_.lanes[index].status});
    }
  }
}

void Capture::sum_across_lanes(const Sum& sum, bool on_side) {
  if (!site_->collective) {
    return;
  }
  std::vector<std::byte*> totals;
  totals.reserve(site_->lanes.size());
  for (const Lane& lane : site_->lanes) {
    totals.push_back(sum.to[lane.replicas[0]]);
  }
  if (on_side) {
    script_.fork();
  } else {
    script_.join();  // The sums of one communicator have to run in order.
  }
  site_->collective->all_sum(totals, sum.layout.numel(), sum.layout.dtype, on_side);
}

void Capture::all_sum(const Sum& sum) {
  const std::int64_t bytes = sum.layout.bytes();
  if (bytes == 0) {
    return;
  }
  sum_within_lanes(sum);
  sum_across_lanes(sum, false);
  if (addresses_.has_exchange && site_->options.processes == 1) {
    script_.add([this, to = sum.to, layout = sum.layout](const Bindings& bindings) {
      const Block values(layout.bytes());
      download(*site_->gpus[0], values.data(), to[0], layout.bytes());
      bindings.exchange->sum(nullptr, values.data(), layout.numel(), layout.dtype);
      for (const Lane& lane : site_->lanes) {
        lane.gpu->upload(to[lane.replicas[0]], values.data(), layout.bytes());
      }
    });
  }
  for (const Lane& lane : site_->lanes) {
    for (std::size_t other = 1; other < lane.replicas.size(); ++other) {
      script_.capture();
      copy_within(*lane.gpu, sum.to[lane.replicas[other]], sum.to[lane.replicas[0]], bytes);
    }
  }
}

void Capture::finish(std::size_t lane) {
  const End& end = ends_[lane];
  const Gpu& gpu = *site_->gpus[lane];
  const std::size_t first = site_->lanes[lane].replicas[0];
  const Replica& replica = (*replicas_)[first];
  gpu.use();
  if (end.update && !replicas_check_) {
    end.update->check(end.ending);
  }
  for (std::size_t index = 0; index < end.assignments.size(); ++index) {
    std::byte* const source =
        replica.address(bindings_[first], replica.assignments()[index].inputs[1].value);
    end.assignments[index]->launch({&source, addresses_.lanes[lane].targets[index], nullptr,
                                    gpu.stream, end.ending.status, true});
  }
  if (end.update) {
    end.update->finish(end.ending);
  } else {
    launch_finish(end.ending, gpu.stream);
  }
}

}  // namespace tensorlite::detail::cuda
