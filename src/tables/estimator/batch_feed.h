#pragma once

#include <cstdint>
#include <vector>

#include "data/buffered_order.h"
#include "tables/estimator/training_set.h"

namespace tensorlite::detail {

/// The batches of one network's training. Each follows from its step alone, so a checkpoint
/// needs no position in the data.
class BatchFeed {
 public:
  struct Settings {
    std::int64_t batch_size = 1;
    bool with_bins = true;
    bool keeps_short_batch = true;  ///< Else the rows that an epoch has left over sit it out.
    std::uint64_t key = 0;
  };

  /// The `rows` play no part if the set has a stream.
  BatchFeed(const TrainingSet& set, RowSpan rows, const Settings& settings);

  /// A network's inputs, then the labels, then the weights if there are any. Valid until the
  /// next call.
  const Batch& batch(std::int64_t step);

 private:
  const Batch& load(const LearningRows& from, RowSpan rows);
  /// Loads only the rows that the trainer has asked for, and the others if anybody reads them.
  const Batch& load_wanted(const LearningRows& from, RowSpan rows);
  const Batch& load_streamed(std::int64_t first, std::int64_t count);
  [[nodiscard]] bool table_fits();

  const TrainingSet& set_;
  RowSpan rows_;
  Settings settings_;
  std::int64_t row_count_;
  std::int64_t steps_per_epoch_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;
  InputBuffer inputs_;
  Tensor labels_;
  Tensor weights_;
  Batch batch_;
  std::shared_ptr<const BatchOrigin> origin_ = std::make_shared<BatchOrigin>();
  Selection::Table table_;  // Of all the set's rows, once a trainer on GPUs has room for them.
  Batch deferred_;          // One that is not loaded whole.
  std::optional<BufferedOrder> stream_order_;
  std::optional<PartCache<LearningRows>> parts_;
  LearningRows streamed_;  // Those of one batch.
};

/// The mean loss of `network` on a BatchFeed's batch.
[[nodiscard]] Tensor batch_loss(const TrainingSet& set, const Network& network, const Batch& batch);

}  // namespace tensorlite::detail
