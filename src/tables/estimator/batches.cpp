#include "tables/estimator/batches.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <utility>

#include "tables/stream_data.h"

namespace tensorlite::detail {
namespace {

/// Loads rows into tensors that the next rows reuse.
class Loader {
 public:
  Loader(const TrainingSet& set, const Recipe& recipe)
      : set_(set),
        layout_(set, recipe),
        inputs_(set.model.encoder, layout_.with_bins),
        fold_of_(recipe.masks_rows() ? set.rows() : 0, -1) {
    for (std::size_t index = 0; index < recipe.folds().size() && recipe.masks_rows(); ++index) {
      const Fold& fold = recipe.folds()[index];
      for (const std::int64_t row : fold.validation) {
        fold_of_[set.stream ? set.stream_rows[row] : row] = static_cast<std::int8_t>(index);
      }
      gains_.push_back(static_cast<double>(set.rows()) /
                       static_cast<double>(set.rows() - std::ssize(fold.validation)));
    }
    if (set.stream) {
      const StreamData& stream = StreamData::of(*set.stream);
      parts_ = std::make_unique<PartCache<LearningRows>>(
          stream.part_starts(), set.buffer_rows(),
          [&set, &stream](std::size_t index) { return set.learning_rows(stream.part(index)); });
    }
  }

  Batch load(RowSpan rows) {
    if (!parts_) {
      return load(set_.held, rows, rows);
    }
    streamed_.clear();
    for (const std::int64_t row : rows) {
      const auto place = parts_->find(row);
      streamed_.append(place.part, {place.row, 1});
    }
    return load(streamed_, all_rows(std::ssize(rows)), rows);
  }

 private:
  void make_room(std::int64_t count) {
    const FittedTarget& target = set_.model.target;
    rest_.clear();
    if (layout_.unbinned) {
      rest_.push_back(empty({count, set_.model.encoder.width(false)}));
    }
    rest_.push_back(target.is_class() ? empty({count}, int64) : empty({count, target.outputs()}));
    for (std::size_t i = layout_.labels + 1; i < layout_.size; ++i) {
      rest_.push_back(target.is_class() ? empty({count}) : empty({count, 1}));
    }
  }

  void fill_labels(const LearningRows& from, RowSpan rows, const Tensor& tensor) const {
    const FittedTarget& target = set_.model.target;
    if (target.is_class()) {
      std::ranges::transform(rows, elements_to_fill<std::int64_t>(tensor), [&](std::int64_t row) {
        return static_cast<std::int64_t>(from.targets[row]);
      });
      return;
    }
    auto* const labels = elements_to_fill<float>(tensor);
    for (std::int64_t k = 0, outputs = target.outputs(); k < outputs; ++k) {
      const FittedTarget::Labels label = target.labels(from.targets, k);
      for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
        labels[i * outputs + k] = static_cast<float>(label(rows[i]));
      }
    }
  }

  /// The `rows` of `from` are the training rows with these `numbers`.
  Batch load(const LearningRows& from, RowSpan rows, RowSpan numbers) {
    const std::int64_t count = std::ssize(rows);
    if (rest_.empty() || rest_[0].size(0) != count) {
      make_room(count);
    }
    Batch batch = inputs_.fill(from.encoded, rows);
    std::ranges::for_each(rest_, [&](const Tensor& tensor) { batch.push_back(tensor); });
    if (layout_.unbinned) {
      set_.model.encoder.expand(from.encoded, rows, false,
                                elements_to_fill<float>(batch[*layout_.unbinned]), {});
    }
    fill_labels(from, rows, batch[layout_.labels]);
    for (std::size_t fold = 0; layout_.labels + 1 + fold < layout_.size; ++fold) {
      std::ranges::transform(
          rows, numbers, elements_to_fill<float>(batch[layout_.labels + 1 + fold]),
          [&](std::int64_t row, std::int64_t number) {
            const double gain = gains_.empty()                           ? 1
                                : std::cmp_equal(fold_of_[number], fold) ? 0
                                                                         : gains_[fold];
            return static_cast<float>(gain * from.weight(row));
          });
    }
    if (count == set_.rows()) {  // It may be the whole table, which GPUs keep.
      rest_.clear();
      inputs_.let_go();
    }
    return batch;
  }

  const TrainingSet& set_;
  BatchLayout layout_;
  InputBuffer inputs_;
  std::vector<Tensor> rest_;
  std::vector<std::int8_t> fold_of_;  // That holds the row out, or -1.
  std::vector<double> gains_;         // By fold: they keep the mean of its weights at 1.
  std::unique_ptr<PartCache<LearningRows>> parts_;
  LearningRows streamed_;  // Those of one batch.
};

}  // namespace

BatchLayout::BatchLayout(const TrainingSet& set, const Recipe& recipe) {
  const Encoder& encoder = set.model.encoder;
  const auto binned = std::ranges::count_if(recipe.seats(), [&](const Seat& seat) {
    return recipe.network_of(seat.setting).with_bins();
  });
  with_bins = binned > 0;
  size = 1 + std::ranges::count(encoder.slots(), Slot::Kind::embedded, &Slot::kind);
  if (with_bins && binned < std::ssize(recipe.seats()) &&
      encoder.width(true) > encoder.width(false)) {
    unbinned = size++;
  }
  labels = size++;
  if (recipe.masks_rows() || !set.held.weights.empty()) {
    weights = size;
    size += recipe.masks_rows() ? recipe.folds().size() : 1;
  }
}

Dataset batches_of(const TrainingSet& set, const Recipe& recipe) {
  const auto load = [loader = std::make_shared<Loader>(set, recipe)](
                        const std::vector<std::int64_t>& rows) { return loader->load(rows); };
  const auto order = [&set, key = recipe.key(0)](std::int64_t epoch) -> RowOrder {
    if (set.stream) {
      return BufferedOrder(StreamData::of(*set.stream).part_starts(), set.buffer_rows(),
                           mix(key, epoch));
    }
    std::vector<std::int64_t> rows = all_rows(set.rows());
    shuffle_rows(rows, mix(key, epoch));
    return [rows = std::move(rows)](std::int64_t position) { return rows[position]; };
  };
  return Dataset::from_function(set.rows(), load,
                                {.is_constant = !set.stream, .draws_at_random = false})
      .reorder(order)
      .batch(recipe.batch_size(), {.drop_last = !recipe.has_fixed_length()});
}

}  // namespace tensorlite::detail
