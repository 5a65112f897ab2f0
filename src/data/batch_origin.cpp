#include "data/batch_origin.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <mutex>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

/// The rows that were loaded, and the way to all of them.
struct BatchOrigin::Rest {
  Batch own;
  std::int64_t first = 0;
  std::function<Batch()> load_whole;
  std::once_flag once;
  std::atomic<bool> is_loaded = false;
  Batch whole;
  std::optional<Selection> selection;

  void copy_whole(std::size_t index, const Layout& layout, std::byte* memory) {
    std::call_once(once, [this] {
      whole = load_whole();
      is_loaded = true;
    });
    const Tensor& values = whole[index];
    if (values.shape() != layout.shape || values.dtype() != layout.dtype) {
      fail(
          "Dataset: tensor {} is {} for a whole batch and {} for some of its rows. Give every row "
          "one shape, or use from_sequences.",
          index, values, own[index]);
    }
    const PlainOps plain;
    const Tensor on_host = values.to(Device()).contiguous();
    std::ranges::copy(bytes_to_read(on_host), memory);
  }
};

RowRange BatchOrigin::wanted(std::int64_t rows) const {
  const std::lock_guard lock(wishes->mutex);
  const RowRange own = rows_of(wishes->piece, rows);
  return own.count > 0 ? own : RowRange{0, 1};
}

void BatchOrigin::ask_for(const Batch& batch, Piece piece) {
  if (batch.origin_) {
    const std::lock_guard lock(batch.origin_->wishes->mutex);
    batch.origin_->wishes->piece = piece;
  }
}

void BatchOrigin::offer_room(const Batch& batch, std::int64_t bytes) {
  if (batch.origin_) {
    batch.origin_->wishes->room.store(bytes, std::memory_order_relaxed);
  }
}

const Selection* BatchOrigin::selection_of(const Batch& batch) {
  const BatchOrigin* const origin = batch.origin_.get();
  const auto is_untouched = [](const Tensor& tensor, const Ref<Storage>& stand_in) {
    return impl(tensor).storage.get() == stand_in.get() && stand_in->version() == 0 &&
           !tensor.requires_grad();
  };
  const bool is_one = origin != nullptr && origin->rest && origin->rest->selection &&
                      std::equal(batch.begin(), batch.end(), origin->stand_ins.begin(),
                                 origin->stand_ins.end(), is_untouched);
  return is_one ? &*origin->rest->selection : nullptr;
}

std::optional<Memory> BatchOrigin::find(const Batch& batch, std::size_t index, RowRange rows) {
  const BatchOrigin* const origin = batch.origin_.get();
  if (origin == nullptr || index >= origin->stand_ins.size() || origin->rest->is_loaded ||
      origin->rest->selection) {
    return std::nullopt;
  }
  const Storage* const storage = impl(batch[index]).storage.get();
  if (storage != origin->stand_ins[index].get() || storage->version() != 0) {
    return std::nullopt;
  }
  const Rest& rest = *origin->rest;
  const TensorImpl& own = impl(rest.own[index]);
  Memory memory = own.memory();
  if (rows.count == 0) {
    return memory;
  }
  if (rows.first < rest.first || rows.first + rows.count > rest.first + rest.own.rows()) {
    return std::nullopt;
  }
  memory.offset_bytes -= rest.first * (own.layout.bytes() / rest.own.rows());
  return memory;
}

Batch BatchOrigin::marked(Batch batch, std::shared_ptr<const BatchOrigin> origin) {
  batch.origin_ = std::move(origin);
  return batch;
}

Batch BatchOrigin::around(const Batch& own, std::int64_t first, std::int64_t rows,
                          std::function<Batch()> load_whole) const {
  const auto origin = std::make_shared<BatchOrigin>(BatchOrigin{wishes, std::make_shared<Rest>()});
  origin->rest->own = own;
  origin->rest->first = first;
  origin->rest->load_whole = std::move(load_whole);
  Batch batch;
  for (std::size_t index = 0; index < own.size(); ++index) {
    Shape shape = own[index].shape();
    shape[0] = rows;
    const Layout layout = contiguous_layout(shape, own[index].dtype());
    origin->stand_ins.push_back(
        Storage::lazy(layout.bytes(), [rest = origin->rest, index, layout](std::byte* memory) {
          rest->copy_whole(index, layout, memory);
        }));
    batch.push_back(make_tensor(layout, origin->stand_ins.back(), own[index].device()));
  }
  return marked(std::move(batch), origin);
}

Batch BatchOrigin::selecting(const Selection::Table& table, std::span<const std::int64_t> rows,
                             const Batch& sample, std::function<Batch()> load_whole) const {
  Batch batch = around(sample, 0, std::ssize(rows), std::move(load_whole));
  const Tensor numbers = empty({std::ssize(rows)}, int64);
  std::ranges::copy(rows, elements_to_fill<std::int64_t>(numbers));
  batch.origin_->rest->selection = {table, numbers};
  return batch;
}

}  // namespace tensorlite::detail
