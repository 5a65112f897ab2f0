#include "data/dataset_pipeline.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/thread_state.h"
#include "data/sequences.h"

namespace tensorlite::detail {

namespace {

std::int64_t divide_up(std::int64_t count, std::int64_t divisor) {
  return count <= 0 ? 0 : (count - 1) / divisor + 1;
}

std::int64_t size_after(std::int64_t count, const std::vector<Reordering>& reorderings) {
  for (const Reordering& reordering : reorderings) {
    if (const auto* shard = std::get_if<EveryNth>(&reordering)) {
      count = divide_up(count - shard->index, shard->count);
    }
  }
  return count;
}

std::string describe_all(const std::vector<Reordering>& reorderings) {
  std::string words;
  for (const Reordering& reordering : reorderings) {
    if (const auto* shard = std::get_if<EveryNth>(&reordering)) {
      words += text(", shard({}, {})", shard->count, shard->index);
    } else if (const auto* shuffle = std::get_if<Shuffle>(&reordering)) {
      words += text(", shuffle({})", shuffle->seed);
    } else {
      words += ", reorder";
    }
  }
  return words;
}

/// Rows that `drop_last` leaves out are chosen first, or they would always be the longest.
Order grouped_by_length(const Order& order, const Pipeline& pipeline) {
  const std::int64_t size = pipeline.batch_size.value_or(1);
  std::vector<std::int64_t> rows(order.size() - (pipeline.drop_last ? order.size() % size : 0));
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] = order[i];
  }
  return Order(pipeline.sequences->grouped(rows, size));
}

}  // namespace

std::int64_t Pipeline::groups_of(std::int64_t row_count) const {
  const std::int64_t size = batch_size.value_or(1);
  return drop_last ? row_count / size : divide_up(row_count, size);
}

std::int64_t Pipeline::batches_per_epoch() const {
  return size_after(groups_of(size_after(rows, of_rows)), of_batches);
}

std::string Pipeline::describe() const {
  return text("{} rows{}{}, batch({}{}{}){}", rows,
              buffer ? text(" through a buffer of {}", buffer->rows) : "", describe_all(of_rows),
              batch_size.value_or(1), drop_last ? ", drop_last" : "",
              by_length ? ", " + sequences->describe() : "", describe_all(of_batches));
}

Order::Order(std::int64_t count, const std::vector<Reordering>& reorderings, std::int64_t epoch,
             std::optional<ShuffleBuffer> buffer)
    : size_(count), buffer_(std::move(buffer)) {
  for (const Reordering& reordering : reorderings) {
    std::visit([&](const auto& each) { apply(each, epoch); }, reordering);
  }
}

// Fisher and Yates's shuffle, written out because std::shuffle differs between standard libraries
// and a saved position must mean the same under all of them.
void Order::apply(Shuffle shuffle, std::int64_t epoch) {
  const std::uint64_t key = derive_key(shuffle.seed, epoch);
  constexpr std::int64_t most_listed = 1 << 22;
  const auto compute_with = [this](const auto& order) {
    computed_ = [order, before = *this](std::int64_t place) { return before[order(place)]; };
  };
  if (buffer_) {
    for (std::int64_t& start : buffer_->starts) {
      start = std::min(size_, divide_up(start - first_, stride_));
    }
    compute_with(BufferedOrder(buffer_->starts, buffer_->rows / stride_, key));
  } else if (size_ > most_listed) {
    compute_with(Permutation(size_, key));
  } else {
    std::vector<std::int64_t> shuffled(size_);
    for (std::int64_t i = 0; i < size_; ++i) {
      const std::uint64_t place = derive_key(key, i) % (i + 1);
      shuffled[i] = shuffled[place];
      shuffled[place] = (*this)[i];
    }
    listed_ = std::move(shuffled);
    computed_ = nullptr;
  }
  first_ = 0;
  stride_ = 1;
}

void Order::apply(EveryNth shard, std::int64_t /*epoch*/) {
  size_ = divide_up(size_ - shard.index, shard.count);
  // A term that no position uses is left out, as it might overflow.
  first_ += size_ > 0 ? shard.index * stride_ : 0;
  stride_ *= size_ > 1 ? shard.count : 1;
}

void Order::apply(const GivenOrder& given, std::int64_t epoch) {
  computed_ = [order = given.of_epoch(epoch), before = *this](std::int64_t place) {
    const std::int64_t row = order(place);
    if (row < 0 || row >= before.size()) {
      fail("Dataset::reorder: the order has {} at position {}. Give numbers from 0 to {}.", row,
           place, before.size() - 1);
    }
    return before[row];
  };
  first_ = 0;
  stride_ = 1;
}

BatchLoader::BatchLoader(std::shared_ptr<const Pipeline> pipeline, std::uint64_t draw_key)
    : pipeline_(std::move(pipeline)),
      source_(std::make_shared<Source>()),
      loads_whole_(!pipeline_->maps.empty()),
      draw_key_(draw_key),
      batches_per_epoch_(pipeline_->batches_per_epoch()) {
  source_->pipeline = pipeline_;
}

void BatchLoader::choose_rows(std::int64_t number) {
  if (const std::int64_t epoch = number / batches_per_epoch_; epoch != epoch_) {
    epoch_ = -1;
    rows_ = Order(pipeline_->rows, pipeline_->of_rows, epoch, pipeline_->buffer);
    if (pipeline_->by_length) {
      rows_ = grouped_by_length(rows_, *pipeline_);
    }
    batches_ = Order(pipeline_->groups_of(rows_.size()), pipeline_->of_batches, epoch);
    epoch_ = epoch;
  }
  const std::int64_t size = pipeline_->batch_size.value_or(1);
  const std::int64_t first = batches_[number % batches_per_epoch_] * size;
  chosen_.resize(std::min(size, rows_.size() - first));
  for (std::int64_t i = 0; i < std::ssize(chosen_); ++i) {
    chosen_[i] = rows_[first + i];
  }
}

std::optional<Batch> BatchLoader::Source::load(const std::vector<std::int64_t>& rows, RowRange part,
                                               std::uint64_t seed) {
  const std::lock_guard lock(mutex);
  // A loader that runs ahead must leave the other cores to the step, and the number of threads
  // may change a sum's rounding, so every load has one.
  const Override<ThreadState> state(
      this_thread, {.grad_enabled = false, .thread_limit = 1, .generator = {.seed = seed}});

  Batch batch = pipeline->load(rows, part);
  require_rows("Dataset::from_function", batch, part.count);
  for (const auto& map : pipeline->maps) {
    batch = map(batch);
    // Others may have any shape, as the nodes and edges of a batch of graphs do.
    const auto has_rows = [&](const Tensor& tensor) {
      return tensor.defined() && tensor.dim() > 0 && tensor.size(0) == part.count;
    };
    if (std::ranges::none_of(batch, has_rows) || !std::ranges::all_of(batch, &Tensor::defined)) {
      require_rows("Dataset::map", batch, part.count);
    }
  }
  if (part.count < std::ssize(rows) && this_thread.generator.draws > 0) {
    return std::nullopt;
  }
  return batch;
}

bool BatchLoader::loaded_table_fits() {
  if (origin_->room() == 0) {
    return false;
  }
  if (!table_) {
    sample_ = source_->load({0}, {0, 1}, draw_key_).value();
    table_ = std::make_shared<std::function<Batch()>>([source = source_, key = draw_key_] {
      std::vector<std::int64_t> all(source->pipeline->rows);
      std::iota(all.begin(), all.end(), 0);
      return source->load(all, {0, std::ssize(all)}, key).value();
    });
  }
  std::int64_t row_bytes = 0;
  for (const Tensor& tensor : sample_) {
    row_bytes += layout_of(tensor).bytes();
  }
  constexpr std::int64_t most_bytes = std::int64_t{4} << 30;  // It is made on the host first.
  return row_bytes * pipeline_->rows < std::min(origin_->room(), most_bytes);
}

bool BatchLoader::table_fits() {
  if (pipeline_->is_constant) {
    return loaded_table_fits();
  }
  std::int64_t bytes = 0;
  std::uint64_t version = 0;
  for (const Tensor& tensor : pipeline_->tensors) {
    bytes += is_gpu(tensor.device()) ? 0 : layout_of(tensor).bytes();
    version += impl(tensor).storage->version();
  }
  if (pipeline_->tensors.size() == 0 || bytes >= origin_->room()) {
    return false;
  }
  if (!table_ || version != table_version_) {
    table_ = std::make_shared<std::function<Batch()>>(
        [tensors = pipeline_->tensors] { return tensors; });
    sample_ = pipeline_->tensors;
    table_version_ = version;
  }
  return true;
}

Batch BatchLoader::load(std::int64_t number) {
  choose_rows(number);
  // The first row tells apart the batches that different shards give the same number.
  const std::uint64_t seed = derive_key(derive_key(draw_key_, number), chosen_[0]);
  const RowRange all{0, std::ssize(chosen_)};
  if (!loads_whole_ && table_fits()) {
    return origin_->selecting(table_, chosen_, sample_,
                              [source = source_, rows = chosen_, all, seed] {
                                return source->load(rows, all, seed).value();
                              });
  }
  const RowRange part = origin_->wanted(all.count);
  if (part.count < all.count && !loads_whole_) {
    if (const std::optional<Batch> own = source_->load(chosen_, part, seed)) {
      return origin_->around(*own, part.first, all.count,
                             [source = source_, rows = chosen_, all, seed] {
                               return source->load(rows, all, seed).value();
                             });
    }
    loads_whole_ = true;
  }
  return BatchOrigin::marked(source_->load(chosen_, all, seed).value(), origin_);
}

void require_rows(const char* where, const Batch& batch, std::int64_t rows) {
  if (batch.size() == 0) {
    fail("{}: the batch has no tensors. Give at least one.", where);
  }
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Tensor& tensor = batch[i];
    if (!tensor.defined() || tensor.dim() == 0 || tensor.size(0) != rows) {
      fail("{}: tensor {} is {}, but there are {} rows. Give every tensor its rows along axis 0.",
           where, i, tensor.defined() ? describe(tensor) : "undefined", rows);
    }
  }
}

}  // namespace tensorlite::detail
