#pragma once

#include <tensorlite/train/estimator.h>

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "strategy/peers.h"
#include "tables/estimator/error_loss.h"
#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

inline constexpr std::int64_t most_validation_rows = 20'000;

using TrainingRows = std::variant<Table, TableStream>;

/// Rows to learn from, and others to judge the result on.
struct Fold {
  std::vector<std::int64_t> training{};
  std::vector<std::int64_t> validation{};
};

/// Examples as a network learns from them.
struct LearningRows {
  EncodedRows encoded{};
  std::vector<double> targets{};  ///< As Examples has them.
  std::vector<double> weights{};  ///< With a mean of 1 in training. Empty if all count alike.

  [[nodiscard]] double weight(std::int64_t row) const { return weights.empty() ? 1 : weights[row]; }
  void append(const LearningRows& other, RowRange some);
  /// Keeps the memory.
  void clear();
};

/// A table made ready to train on.
class TrainingSet {
 public:
  /// `is_first_version` encodes the rows as the first release did, so that its runs can resume.
  TrainingSet(const TrainingRows& given, Task task, const DNNOptions& what,
              const TrainOptions& options, bool is_first_version = false);

  FittedModel model;  ///< With its features, target and constant fitted, but no weights.
  ErrorLoss error_loss;
  /// The training rows, or a sample of the stream's. After them come any that only validate.
  LearningRows held;
  std::int64_t validation_rows = 0;
  std::optional<TableStream> stream;  ///< The training rows, if they do not fit in memory.
  std::vector<double> split_keys;     ///< For the held rows, unless they are split at random.

  /// The number of training rows, and of those among them that are held.
  [[nodiscard]] std::int64_t rows() const { return stream ? stream->rows() : own_rows(); }
  [[nodiscard]] std::int64_t own_rows() const { return held.encoded.rows - validation_rows; }
  /// How many of the stream's rows are shuffled together.
  [[nodiscard]] std::int64_t buffer_rows() const;
  /// For a part of the stream.
  [[nodiscard]] LearningRows learning_rows(const Table& part) const;

  /// The standardised target of an output, or the class's position.
  [[nodiscard]] double label(std::int64_t row, std::int64_t output) const {
    return model.target.is_class() ? held.targets[row]
                                   : model.target.labels(held.targets, output)(row);
  }
  /// For each row, all of a part's answer that its loss depends on: the errors, or the
  /// probability of the true class. A blend of parts has the same blend of their outcomes.
  template <class Part>
  [[nodiscard]] std::vector<double> outcomes(const Part& part, RowSpan some) const {
    std::vector<double> all;
    for (const RowRange block : model.blocks(std::ssize(some))) {
      const RowSpan few = some.subspan(block.first, block.count);
      const std::vector<double> more = outcomes_of(model.answers(part, held.encoded, few), few);
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }
  /// The same, with the rows shared out among the workers.
  [[nodiscard]] std::vector<double> outcomes(const Network& network, RowSpan some,
                                             Peers& peers) const {
    return peers.share_rows("validating", std::ssize(some),
                            [&](std::int64_t first, std::int64_t count) {
                              return outcomes(network, some.subspan(first, count));
                            });
  }
  /// The weighted mean of what training minimises.
  [[nodiscard]] double loss(std::span<const double> row_outcomes, RowSpan some) const;

 private:
  /// Returns the examples that are to be held, and sets `stream` and, from it, `validation`.
  Examples select(const TrainingRows& table, const TrainOptions& options, ExampleSelector& selector,
                  std::optional<Table>& validation);
  void fit_encoder(const Table& sample, const TrainOptions& options, bool is_first_version);
  void fit_weights(const ExampleFacts& facts);
  void add_validation(const Table& table, const WarningCallback& warn);
  [[nodiscard]] LearningRows learning_rows(Examples examples) const;
  [[nodiscard]] std::vector<double> outcomes_of(std::vector<double> answers, RowSpan some) const;

  double mean_weight_ = 1;
};

}  // namespace tensorlite::detail
