#pragma once

#include <tensorlite/data/batch.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

/// A batch as some rows of a table, for a trainer that keeps the table on its GPUs.
struct Selection {
  /// Makes the table's tensors. Another table, or the same one changed, has another pointer.
  using Table = std::shared_ptr<const std::function<Batch()>>;
  Table table;
  Tensor rows;
};

/// What ties a batch to the stream that loaded it.
///
/// A trainer that computes a piece of each batch tells the stream so, which from then on loads only
/// that piece. The batches' tensors keep their whole shape, and load the rest if anybody reads it.
/// Likewise one on GPUs offers room for the whole table, and then gets batches that are Selections.
struct BatchOrigin {
  /// Does nothing to a batch that no stream made.
  static void ask_for(const Batch& batch, Piece piece);
  static void offer_room(const Batch& batch, std::int64_t bytes);
  /// Null unless `batch` is one, and nobody has changed or replaced its tensors.
  [[nodiscard]] static const Selection* selection_of(const Batch& batch);
  /// Memory in which tensor `index` of `batch` has `rows` in their places, if only a piece of it
  /// has been loaded and that covers them. No other row may be read there.
  [[nodiscard]] static std::optional<Memory> find(const Batch& batch, std::size_t index,
                                                  RowRange rows);

  [[nodiscard]] static Batch marked(Batch batch, std::shared_ptr<const BatchOrigin> origin);
  /// A batch of `rows` rows, of which `own` are those from `first` on.
  [[nodiscard]] Batch around(const Batch& own, std::int64_t first, std::int64_t rows,
                             std::function<Batch()> load_whole) const;
  /// `rows` of `table`, in tensors like those of `sample`.
  [[nodiscard]] Batch selecting(const Selection::Table& table, std::span<const std::int64_t> rows,
                                const Batch& sample, std::function<Batch()> load_whole) const;
  /// Those of a batch of so many that are to be loaded. There is at least one, for the shapes.
  [[nodiscard]] RowRange wanted(std::int64_t rows) const;
  [[nodiscard]] std::int64_t room() const { return wishes->room.load(std::memory_order_relaxed); }

  struct Wishes {
    std::mutex mutex;
    Piece piece;
    std::atomic<std::int64_t> room = 0;
  };
  struct Rest;
  std::shared_ptr<Wishes> wishes = std::make_shared<Wishes>();
  std::shared_ptr<Rest> rest{};           // Null for a batch that was loaded whole.
  std::vector<Ref<Storage>> stand_ins{};  // The memory of the batch's tensors.
};

}  // namespace tensorlite::detail
