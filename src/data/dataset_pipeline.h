#pragma once

#include <tensorlite/data/dataset.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "data/batch_origin.h"
#include "data/buffered_order.h"

namespace tensorlite::detail {

class Sequences;

struct Shuffle {
  std::int64_t seed;
};

struct EveryNth {
  std::int64_t count;
  std::int64_t index;
};

struct GivenOrder {
  std::function<RowOrder(std::int64_t epoch)> of_epoch;
};

using Reordering = std::variant<Shuffle, EveryNth, GivenOrder>;

/// Of rows that are read a part at a time.
struct ShuffleBuffer {
  PartStarts starts;
  std::int64_t rows;
};

/// What a Dataset describes. Which rows make a batch follows from the batch's number alone, with
/// nothing loaded, so a position is a number and any share of a batch can be loaded by itself.
struct Pipeline {
  static const Pipeline& of(const Dataset& dataset) { return *dataset.pipeline_; }

  std::int64_t rows = 0;
  /// Loads `part` of the batch that has the rows `indices`, as it would be in the whole.
  std::function<Batch(const std::vector<std::int64_t>& indices, RowRange part)> load{};
  Batch tensors{};           // What `load` takes its rows from, if that is known.
  bool is_constant = false;  // Or else, whether it may be asked for all the rows, once for all.
  std::vector<std::function<Batch(const Batch&)>> maps{};
  /// Keys the random numbers that `load` and `maps` draw.
  std::uint64_t draw_key = 0;
  std::shared_ptr<const Sequences> sequences{};  // Null unless the rows have lengths.

  std::optional<ShuffleBuffer> buffer{};
  std::vector<Reordering> of_rows{};
  std::optional<std::int64_t> batch_size{};
  bool drop_last = false;
  bool by_length = false;
  std::vector<Reordering> of_batches{};

  std::optional<PrefetchOptions> prefetch{};

  /// How many batches `row_count` rows make.
  [[nodiscard]] std::int64_t groups_of(std::int64_t row_count) const;
  [[nodiscard]] std::int64_t batches_per_epoch() const;
  /// All that decides the order of rows, such as "100 rows, shuffle(1), batch(32)".
  [[nodiscard]] std::string describe() const;
};

/// The numbers below a count, as some reorderings leave them in one epoch.
class Order {
 public:
  Order() = default;
  Order(std::int64_t count, const std::vector<Reordering>& reorderings, std::int64_t epoch,
        std::optional<ShuffleBuffer> buffer = {});
  explicit Order(std::vector<std::int64_t> listed)
      : size_(std::ssize(listed)), listed_(std::move(listed)) {}

  [[nodiscard]] std::int64_t size() const { return size_; }
  std::int64_t operator[](std::int64_t position) const {
    const std::int64_t index = first_ + position * stride_;
    return computed_ ? computed_(index) : listed_.empty() ? index : listed_[index];
  }

 private:
  void apply(Shuffle shuffle, std::int64_t epoch);
  void apply(EveryNth shard, std::int64_t epoch);
  void apply(const GivenOrder& given, std::int64_t epoch);

  std::int64_t size_ = 0;
  std::int64_t first_ = 0;
  std::int64_t stride_ = 1;
  std::vector<std::int64_t> listed_;                    // Only shuffling and grouping take memory,
  std::function<std::int64_t(std::int64_t)> computed_;  // and not for rows too many to list.
  std::optional<ShuffleBuffer> buffer_;
};

/// Loads a pipeline's batches by number, counted on through the epochs. It gives the same bits on
/// any thread, and leaves that thread's generator and modes as they were.
class BatchLoader {
 public:
  BatchLoader(std::shared_ptr<const Pipeline> pipeline, std::uint64_t draw_key);

  [[nodiscard]] Batch load(std::int64_t number);

 private:
  /// What a batch that has been loaded in part needs to load the rest.
  struct Source {
    /// Nothing if `part` is not all the rows and drew random numbers, which the whole would not
    /// repeat.
    [[nodiscard]] std::optional<Batch> load(const std::vector<std::int64_t>& rows, RowRange part,
                                            std::uint64_t seed);

    std::shared_ptr<const Pipeline> pipeline;
    std::mutex mutex{};  // The user's functions are called one at a time.
  };

  void choose_rows(std::int64_t number);
  /// Whether a trainer has room for all the pipeline's rows. If so, `table_` stands for them.
  [[nodiscard]] bool table_fits();
  [[nodiscard]] bool loaded_table_fits();

  std::shared_ptr<const Pipeline> pipeline_;
  std::shared_ptr<Source> source_;
  std::shared_ptr<const BatchOrigin> origin_ = std::make_shared<BatchOrigin>();
  bool loads_whole_;
  Selection::Table table_;
  Batch sample_;  // Some rows of it.
  std::uint64_t table_version_ = 0;
  std::uint64_t draw_key_;
  std::int64_t batches_per_epoch_;
  std::int64_t epoch_ = -1;  // Whose orders these are.
  Order rows_;
  Order batches_;
  std::vector<std::int64_t> chosen_;
};

/// Throws Error unless `batch` has tensors and each has `rows` rows.
void require_rows(const char* where, const Batch& batch, std::int64_t rows);

}  // namespace tensorlite::detail
