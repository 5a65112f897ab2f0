#include "backends/cuda/step/update.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/copies.h"
#include "core/tensor_impl.h"

namespace tensorlite::detail::cuda {
namespace {

std::byte* address_on(Gpu& gpu, const TensorImpl* tensor) {
  return tensor != nullptr ? values_on(gpu, *tensor->storage) + tensor->layout.offset_bytes()
                           : nullptr;
}

/// Appends `like` once for each run of `size` of the `count` elements.
void cut(Chunk like, std::int64_t count, std::int64_t size, std::vector<Chunk>& chunks) {
  for (like.begin = 0; like.begin < count; like.begin += size) {
    like.count = static_cast<int>(std::min(size, count - like.begin));
    chunks.push_back(like);
  }
}

}  // namespace

void place_update(Gpu& gpu, const DeviceUpdate& update, std::vector<PlacedItem>& items,
                  std::vector<UpdateRule>& rules) {
  items.clear();
  rules.clear();
  for (const DeviceUpdateItem& item : update.items) {
    const auto rule = std::find(rules.begin(), rules.end(), item.rule) - rules.begin();
    if (rule == std::ssize(rules)) {
      // Its padding travels too, and should not hold whatever was on the host's stack.
      auto* const bytes = reinterpret_cast<std::byte*>(&rules.emplace_back(item.rule));
      std::fill(bytes + offsetof(UpdateRule, nesterov) + 1, bytes + offsetof(UpdateRule, rate),
                std::byte{});
    }
    items.push_back({address_on(gpu, item.weights),
                     address_on(gpu, item.first),
                     address_on(gpu, item.second),
                     address_on(gpu, item.average),
                     {},
                     nullptr,
                     0,
                     static_cast<int>(rule)});
  }
}

void for_each_updated(const DeviceUpdate& update, const std::function<void(Storage&)>& visit) {
  for (const DeviceUpdateItem& item : update.items) {
    for (const TensorImpl* tensor : {item.weights, item.first, item.second, item.average}) {
      if (tensor != nullptr) {
        visit(*tensor->storage);
      }
    }
  }
}

KernelPtr make_total(Gpu& gpu, const Addends& addends, std::int64_t count, DType dtype) {
  const Layout parts{{addends.count, count}, {addends.spacing / element_size(dtype), 1}, 0, dtype};
  const Layout total = contiguous_layout({count}, dtype);
  gpu.use();
  return addends.count > 1 ? make_kernel({&gpu, Op::sum, {0, 0}, {parts}, total})
                           : make_kernel({&gpu, Op::copy, {}, {total}, total});
}

UpdatePlan::UpdatePlan(Gpu& gpu, const DeviceUpdate& update, std::span<const PlacedItem> items)
    : gpu_(&gpu) {
  std::int64_t total = 0;
  for (const DeviceUpdateItem& item : update.items) {
    total += item.weights->layout.numel();
  }
  constexpr std::int64_t blocks_per_multiprocessor = 8;
  const std::int64_t size =
      chunk_threads *
      std::clamp<std::int64_t>(
          total / (chunk_threads * blocks_per_multiprocessor * gpu.multiprocessors), 1, 16);

  std::vector<Chunk> chunks;
  std::vector<Chunk> averages;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const PlacedItem& item = items[index];
    const Layout& layout = update.items[index].weights->layout;
    Chunk like{item.weights, item.first, item.second, item.average};
    like.rule = item.rule;
    like.is_double = layout.dtype == float64;
    if (item.rows == nullptr) {
      like.gradient = item.gradient.data;
      like.spacing = item.gradient.spacing;
      like.parts = item.gradient.count;
      cut(like, layout.numel(), size, chunks);
      continue;
    }
    if (item.average != nullptr) {
      cut(like, layout.numel(), size, averages);
    }
    if (item.row_count > 0) {
      const Merge& merge = add_merge(item, layout);
      like.average = nullptr;
      like.gradient = merge.sums.data();
      like.rows = reinterpret_cast<const std::int64_t*>(item.rows);
      like.leaders = reinterpret_cast<const std::int64_t*>(merge.leaders.data());
      like.width = layout.shape[1];
      cut(like, item.row_count * like.width, chunk_threads, chunks);
    }
  }
  ending_.chunk_count = static_cast<int>(chunks.size());
  average_chunks_ = static_cast<int>(averages.size());
  chunks.insert(chunks.end(), averages.begin(), averages.end());
  chunks_ = DeviceBlock::copy_of(gpu, chunks.data(), std::ssize(chunks) * sizeof(Chunk));
  ending_.chunks = reinterpret_cast<const Chunk*>(chunks_.data());
  ending_.clip_value = update.clip_value.value_or(std::numeric_limits<double>::infinity());
  if (update.clip_norm) {
    squares_ = DeviceBlock(gpu, (ending_.chunk_count + 1) * sizeof(double));
    ending_.squares = reinterpret_cast<double*>(squares_.data());
    ending_.scale = ending_.squares + ending_.chunk_count;
    ending_.clip_norm = *update.clip_norm;
  }
}

const UpdatePlan::Merge& UpdatePlan::add_merge(const PlacedItem& item, const Layout& table) {
  const Layout leaders = contiguous_layout({item.row_count}, int64);
  const Layout sums = contiguous_layout({item.row_count, table.shape[1]}, table.dtype);
  gpu_->use();
  KernelPtr scatter =
      make_kernel({gpu_, Op::scatter_rows, {item.row_count}, {leaders, sums}, sums});
  KernelPtr add_parts = item.gradient.count > 1
                            ? make_total(*gpu_, item.gradient, sums.numel(), sums.dtype)
                            : nullptr;
  const std::int64_t scratch =
      std::max(scatter->scratch_bytes, add_parts ? add_parts->scratch_bytes : 0);
  merges_.push_back({item, table.shape[0], DeviceBlock(*gpu_, table.shape[0] * sizeof(int)),
                     DeviceBlock(*gpu_, leaders.bytes()), DeviceBlock(*gpu_, sums.bytes()),
                     DeviceBlock(*gpu_, scratch), std::move(scatter),
                     add_parts ? DeviceBlock(*gpu_, sums.bytes()) : DeviceBlock(),
                     std::move(add_parts)});
  return merges_.back();
}

Ending UpdatePlan::with(const Ending& rest) const {
  Ending ending = rest;
  ending.chunks = ending_.chunks;
  ending.chunk_count = ending_.chunk_count;
  ending.squares = ending_.squares;
  ending.scale = ending_.scale;
  ending.clip_norm = ending_.clip_norm;
  ending.clip_value = ending_.clip_value;
  return ending;
}

void UpdatePlan::check(const Ending& rest) const {
  for (const Merge& merge : merges_) {
    launch_find_leaders(reinterpret_cast<const std::int64_t*>(merge.item.rows),
                        merge.item.row_count, reinterpret_cast<int*>(merge.owners.data()),
                        merge.table_rows, reinterpret_cast<std::int64_t*>(merge.leaders.data()),
                        rest.status, gpu_->stream);
    if (merge.add_parts) {
      merge.add_parts->launch({&merge.item.gradient.data, merge.whole.data(), merge.scratch.data(),
                               gpu_->stream, rest.status});
    }
    const std::array inputs{merge.leaders.data(),
                            merge.add_parts ? merge.whole.data() : merge.item.gradient.data};
    merge.scatter->launch(
        {inputs.data(), merge.sums.data(), merge.scratch.data(), gpu_->stream, rest.status});
  }
  launch_check(with(rest), gpu_->stream);
}

void UpdatePlan::finish(const Ending& rest) const {
  Ending ending = with(rest);
  launch_finish(ending, gpu_->stream);
  ending.chunks += ending.chunk_count;
  ending.chunk_count = average_chunks_;
  ending.delivery_count = 0;
  launch_finish(ending, gpu_->stream);
}

bool update_now(Gpu& gpu, const DeviceUpdate& update) {
  const std::shared_ptr<Monitor>& monitor = Monitor::of_this_thread();
  std::vector<PlacedItem> items;
  std::vector<UpdateRule> rules;
  place_update(gpu, update, items, rules);
  for (std::size_t index = 0; index < items.size(); ++index) {
    const DeviceUpdateItem& item = update.items[index];
    items[index].gradient = {address_on(gpu, item.values)};
    items[index].rows = address_on(gpu, item.rows);
    items[index].row_count = item.rows != nullptr ? item.rows->layout.numel() : 0;
  }
  const UpdatePlan plan(gpu, update, items);
  const DeviceBlock sent =
      DeviceBlock::copy_of(gpu, rules.data(), std::ssize(rules) * sizeof(UpdateRule));
  Ending ending{monitor->status(gpu)};
  ending.rules = reinterpret_cast<const UpdateRule*>(sent.data());
  gpu.use();
  plan.check(ending);
  plan.finish(ending);
  for_each_updated(update,
                   [&](Storage& storage) { mark_written(storage, std::array{&gpu}, monitor); });
  const Fault fault = monitor->take_fault();
  if (fault.kind > FaultKind::gradient_not_finite) {
    fail_for(fault);
  }
  return fault.kind == FaultKind::none;
}

}  // namespace tensorlite::detail::cuda
