#include "tables/estimator/batch_feed.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/nn/losses.h>

#include <algorithm>

#include "tables/stream_data.h"

namespace tensorlite::detail {

BatchFeed::BatchFeed(const TrainingSet& set, RowSpan rows, const Settings& settings)
    : set_(set),
      rows_(rows),
      settings_(settings),
      row_count_(set.stream ? set.rows() : std::ssize(rows)),
      steps_per_epoch_(std::max<std::int64_t>(
          1, (row_count_ + (settings.keeps_short_batch ? settings.batch_size - 1 : 0)) /
                 settings.batch_size)),
      inputs_(set.model.encoder, settings.with_bins) {
  if (set.stream) {
    const StreamData& stream = StreamData::of(*set.stream);
    parts_.emplace(stream.part_starts(), set.buffer_rows(), [&set, &stream](std::size_t index) {
      return set.learning_rows(stream.part(index));
    });
  }
}

const Batch& BatchFeed::batch(std::int64_t step) {
  if (step / steps_per_epoch_ != epoch_) {
    epoch_ = step / steps_per_epoch_;
    if (set_.stream) {
      stream_order_.emplace(StreamData::of(*set_.stream).part_starts(), set_.buffer_rows(),
                            mix(settings_.key, epoch_));
    } else {
      order_.assign(rows_.begin(), rows_.end());
      shuffle_rows(order_, mix(settings_.key, epoch_));
    }
  }
  const std::int64_t first = step % steps_per_epoch_ * settings_.batch_size;
  const std::int64_t count = std::min(settings_.batch_size, row_count_ - first);
  if (set_.stream) {
    return load_streamed(first, count);
  }
  const RowSpan rows = RowSpan(order_).subspan(first, count);
  if (table_fits()) {
    return deferred_ = origin_->selecting(table_, rows, batch_,
                                          [this, rows] { return load(set_.held, rows); });
  }
  return load_wanted(set_.held, rows);
}

const Batch& BatchFeed::load_wanted(const LearningRows& from, RowSpan rows) {
  const RowRange own = origin_->wanted(std::ssize(rows));
  if (own.count == std::ssize(rows)) {
    return load(from, rows);
  }
  return deferred_ =
             origin_->around(load(from, rows.subspan(own.first, own.count)), own.first,
                             std::ssize(rows), [this, &from, rows] { return load(from, rows); });
}

const Batch& BatchFeed::load_streamed(std::int64_t first, std::int64_t count) {
  streamed_.clear();
  for (std::int64_t i = 0; i < count; ++i) {
    const auto place = parts_.value().find(stream_order_.value()(first + i));
    streamed_.append(place.part, {place.row, 1});
  }
  order_ = all_rows(count);
  return load_wanted(streamed_, order_);
}

bool BatchFeed::table_fits() {
  if (table_ || origin_->room() == 0) {
    return table_ != nullptr;
  }
  std::int64_t row_bytes = 0;
  for (const Tensor& tensor : batch_) {
    row_bytes += layout_of(tensor).bytes() / batch_.rows();
  }
  // It is made on the host first.
  constexpr std::int64_t most_bytes = std::int64_t{4} << 30;
  if (row_bytes * set_.rows() < std::min(origin_->room(), most_bytes)) {
    table_ = std::make_shared<std::function<Batch()>>([this] {
      const std::vector<std::int64_t> all = all_rows(set_.rows());
      return BatchFeed(set_, all, settings_).load(set_.held, all);
    });
  }
  return table_ != nullptr;
}

const Batch& BatchFeed::load(const LearningRows& from, RowSpan rows) {
  const std::int64_t count = std::ssize(rows);
  const FittedTarget& target = set_.model.target;
  if (batch_.rows() != count) {
    labels_ = target.is_class() ? empty({count}, int64) : empty({count, target.outputs()});
    weights_ = target.is_class() ? empty({count}) : empty({count, 1});
  }
  if (target.is_class()) {
    std::ranges::transform(rows, elements_to_fill<std::int64_t>(labels_), [&](std::int64_t row) {
      return static_cast<std::int64_t>(from.targets[row]);
    });
  } else {
    auto* const labels = elements_to_fill<float>(labels_);
    for (std::int64_t k = 0, outputs = target.outputs(); k < outputs; ++k) {
      const FittedTarget::Labels label = target.labels(from.targets, k);
      for (std::int64_t i = 0; i < count; ++i) {
        labels[i * outputs + k] = static_cast<float>(label(rows[i]));
      }
    }
  }
  batch_ = BatchOrigin::marked(inputs_.fill(from.encoded, rows), origin_);
  batch_.push_back(labels_);
  if (!from.weights.empty()) {
    std::ranges::transform(rows, elements_to_fill<float>(weights_),
                           [&](std::int64_t row) { return static_cast<float>(from.weights[row]); });
    batch_.push_back(weights_);
  }
  return batch_;
}

Tensor batch_loss(const TrainingSet& set, const Network& network, const Batch& batch) {
  const bool weighted = !set.held.weights.empty();
  const Reduction reduction = weighted ? Reduction::none : Reduction::mean;
  const Tensor output = network.forward(batch, set.model.options.dropout);
  const Tensor& labels = batch[batch.size() - (weighted ? 2 : 1)];
  const Tensor loss = set.model.target.is_class()
                          ? cross_entropy(output, labels, {.reduction = reduction})
                          : set.error_loss.of(output, labels, reduction);
  // The weights have a mean of 1 over the table. Dividing by a batch's own sum would bias it.
  return weighted ? mean(loss * batch[batch.size() - 1]) : loss;
}

}  // namespace tensorlite::detail
