#pragma once

#include <tensorlite/data/batch.h>
#include <tensorlite/data/table.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tensorlite {

class BatchStream;
class TableStream;

namespace detail {
struct Pipeline;
class StreamState;
}  // namespace detail

struct BatchOptions {
  bool drop_last = false;  ///< Leaves out an epoch's last batch if it is short.
};

struct LoadOptions {
  /// A row is the same whenever it is loaded, so GPUs that have room for all the rows keep them.
  bool is_constant = false;
  /// For rows that are read a part at a time: the first row of each part, and then the number of
  /// rows. `shuffle` then mixes the parts, and the rows within each run of `buffer_rows`.
  std::vector<std::int64_t> part_starts{};
  std::int64_t buffer_rows = 1;
  /// False promises that loading draws no random tensors, so the dataset takes no key for them from
  /// the thread's generator.
  bool draws_at_random = true;
};

/// The row at each position of one epoch.
using RowOrder = std::function<std::int64_t(std::int64_t position)>;

struct SequenceOptions {
  /// The most sizes to which batches are padded. A Trainer builds a program for each.
  std::int64_t buckets = 8;
};

struct PrefetchOptions {
  std::int64_t depth = 8;  ///< The most batches that are held ready.
  bool always = false;     ///< Runs ahead even where that measures no faster.
};

struct StreamOptions {
  std::int64_t skip = 0;  ///< Starts after this many batches, without loading them.
  /// Ends after this many more. Default: goes from epoch to epoch for ever.
  std::optional<std::int64_t> batches{};
};

/// A recipe for batches of rows. It never changes: each method returns a new dataset.
///
///     const Dataset data = Dataset::from_tensors({x, y}).shuffle().batch(64).prefetch();
///     for (const Batch& batch : data.epoch(0)) { trainer.step(batch); }
///
/// A stream calls the user's functions one at a time and in order, with gradients off; with
/// `prefetch`, on any thread, so they must not reuse the memory of a batch that they gave. Random
/// tensors drawn inside them depend on the batch and on the thread's generator when the dataset was
/// made, so they repeat after a resume.
///
/// Once a worker of a cluster has stepped on a stream's batch, the stream loads only that worker's
/// rows, and the others if something reads them. With `map`, batches are always loaded whole.
class Dataset {
 public:
  /// The rows of tensors whose axis 0 has one size. Keeps handles; each batch is a copy.
  [[nodiscard]] static Dataset from_tensors(const Batch& tensors);
  /// One float32 tensor [rows, names] for each list of numeric columns.
  [[nodiscard]] static Dataset from_table(const Table& table,
                                          const std::vector<std::vector<std::string>>& columns);
  /// The same, but a categorical column on its own gives int64 [rows]: each text's position in
  /// that column's `categories()` in `vocabulary`, or their count if it is missing or not there.
  /// Tables number their texts differently, so pass the training table here for all of them.
  [[nodiscard]] static Dataset from_table(const Table& table,
                                          const std::vector<std::vector<std::string>>& columns,
                                          const Table& vocabulary);
  /// The same for a table that may be larger than memory. Its one `shuffle` goes through the
  /// stream's shuffle buffer.
  [[nodiscard]] static Dataset from_stream(const TableStream& table,
                                           const std::vector<std::vector<std::string>>& columns,
                                           const Table& vocabulary = {});
  /// One tensor for each .npy file, whose rows stay on disk. The dtypes are those of `load_npy`.
  [[nodiscard]] static Dataset from_npy(const std::vector<std::string>& paths);
  /// One tensor [rows, length] for each of the named float or integer `features` of the records,
  /// which stay on disk. For anything else, use TFRecords with `from_examples`.
  [[nodiscard]] static Dataset from_tfrecords(const std::vector<std::string>& paths,
                                              const std::vector<std::string>& features);
  /// `load(indices)` returns those of the `rows` rows, in that order, along axis 0. A row's
  /// shape and values must not depend on which others are asked for; `map` is the place for that.
  [[nodiscard]] static Dataset from_function(
      std::int64_t rows, std::function<Batch(const std::vector<std::int64_t>& indices)> load,
      const LoadOptions& options = {});
  /// `load(index)` returns the tensors of one row, without a row axis. They are stacked.
  [[nodiscard]] static Dataset from_examples(std::int64_t rows,
                                             std::function<Batch(std::int64_t index)> load);
  /// The same for rows whose first tensors are sequences: tensor k of a row has `lengths[k][row]`
  /// positions along axis 0. A batch has the rows' tensors, each sequence padded with zeros to one
  /// of a few sizes, and after them int64 [rows] with the lengths of each sequence.
  ///
  ///     // Batches of {frames, letters, frame counts, letter counts}.
  ///     from_sequences({frame_counts, letter_counts}, load).shuffle().batch_by_length(32)
  [[nodiscard]] static Dataset from_sequences(std::vector<std::vector<std::int64_t>> lengths,
                                              std::function<Batch(std::int64_t index)> load,
                                              const SequenceOptions& options = {});

  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) & = default;

  /// Another order in every epoch: of the rows or, after `batch`, of the batches.
  /// The default seed is drawn from the thread's generator.
  [[nodiscard]] Dataset shuffle(std::optional<std::int64_t> seed = {}) const;
  /// An order of your own in every epoch: of the rows or, after `batch`, of the batches. It must
  /// follow from the epoch alone, and may repeat some and leave out others.
  [[nodiscard]] Dataset reorder(std::function<RowOrder(std::int64_t epoch)> order) const;
  /// Every `count`th row or, after `batch`, every `count`th batch, starting at `index`. The others
  /// are never loaded. A strategy splits each batch by itself and needs no shards.
  [[nodiscard]] Dataset shard(std::int64_t count, std::int64_t index) const;
  /// Groups the rows. Without it, each batch has one row. No batch spans two epochs.
  [[nodiscard]] Dataset batch(std::int64_t size, const BatchOptions& options = {}) const;
  /// `batch` for a dataset `from_sequences`: groups rows whose first sequences have similar
  /// lengths. A `shuffle` before it changes both the groups and their order in every epoch.
  [[nodiscard]] Dataset batch_by_length(std::int64_t size, const BatchOptions& options = {}) const;
  /// Passes each batch through `function`, which must keep its number of rows in at least one
  /// tensor. It gets whole batches wherever it stands in the chain.
  [[nodiscard]] Dataset map(std::function<Batch(const Batch&)> function) const;
  /// Loads batches ahead on another thread, for as long as that measures faster. The batches, and
  /// the place at which an error comes, are the same either way.
  [[nodiscard]] Dataset prefetch(const PrefetchOptions& options = {}) const;

  [[nodiscard]] std::int64_t batches_per_epoch() const;
  /// The batches of one epoch, counted from 0.
  [[nodiscard]] BatchStream epoch(std::int64_t number) const;
  [[nodiscard]] BatchStream stream(const StreamOptions& options = {}) const;

 private:
  friend struct detail::Pipeline;
  explicit Dataset(detail::Pipeline pipeline);

  std::shared_ptr<const detail::Pipeline> pipeline_;
};

/// A position in a dataset's batches, for one thread at a time. It may outlive the dataset, and
/// goes on working in the child of a fork. Destroying it waits for a load that has begun.
class BatchStream {
 public:
  class Iterator;

  BatchStream(BatchStream&& other) noexcept;
  BatchStream& operator=(BatchStream&& other) & noexcept;
  ~BatchStream();

  /// Nothing at the end. What a user's function throws comes out here, and the position stays.
  [[nodiscard]] std::optional<Batch> next();
  /// The epoch of the next batch.
  [[nodiscard]] std::int64_t epoch() const;
  /// Whether another thread is loading batches now.
  [[nodiscard]] bool is_running_ahead() const;

  /// The place of the next batch, as text to be saved and given to `seek`.
  [[nodiscard]] std::string position() const;
  /// Throws Error, naming both and changing nothing, if the position is from a dataset with
  /// another size or order.
  void seek(const std::string& position);

  [[nodiscard]] Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

 private:
  friend class Dataset;
  explicit BatchStream(std::unique_ptr<detail::StreamState> state);
  [[nodiscard]] detail::StreamState& state() const;

  std::unique_ptr<detail::StreamState> state_;
};

class BatchStream::Iterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(BatchStream& stream) : stream_(&stream), batch_(stream.next()) {}

  const Batch& operator*() const { return batch_.value(); }
  Iterator& operator++() {
    batch_ = stream_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.has_value(); }

 private:
  BatchStream* stream_;
  std::optional<Batch> batch_;
};

inline BatchStream::Iterator BatchStream::begin() { return Iterator(*this); }

}  // namespace tensorlite
