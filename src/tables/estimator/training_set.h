#pragma once

#include <tensorlite/train/estimator.h>

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "tables/estimator/error_loss.h"
#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

inline constexpr std::int64_t most_validation_rows = 20'000;

using TrainingRows = std::variant<Table, TableStream>;

/// How many of a stream's rows to hold as a Table: a quarter of its memory, within reason.
[[nodiscard]] std::int64_t affordable_rows(const TableStream& stream, std::int64_t most);

/// Rows to learn from, and others to judge the result on.
struct Fold {
  std::vector<std::int64_t> training{};
  std::vector<std::int64_t> validation{};
};

/// Those of one fold after the other.
[[nodiscard]] std::vector<std::int64_t> validation_rows_of(const std::vector<Fold>& folds);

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

/// Of the way in which rows are split and encoded. A run that is resumed keeps its own: 1 takes
/// columns in the table's order and as the first release read them, and 1 and 2 find no free text,
/// ids or times and do not stratify.
inline constexpr std::int64_t recipe_version = 3;

/// How rows are held out: as the options say, or else with the same share of each class.
[[nodiscard]] SplitBy split_by(Task task, const DNNOptions& what, const TrainOptions& options,
                               std::int64_t version);

/// A table made ready to train on.
class TrainingSet {
 public:
  /// A set for a last fit has no rows to validate on, and gives no warning.
  enum class Use : std::uint8_t { first_fit, last_fit };
  TrainingSet(const TrainingRows& given, Task task, const DNNOptions& what,
              const TrainOptions& options, std::int64_t version, Use use = Use::first_fit);

  FittedModel model;  ///< With its features, target and constant fitted, but no weights.
  ErrorLoss error_loss;
  /// The training rows, or a sample of the stream's. After them come any that only validate.
  LearningRows held;
  std::int64_t validation_rows = 0;
  Table table;                            ///< The held training rows as they were given,
  std::optional<Table> validation;        ///< and those that only validate.
  std::optional<TableStream> stream;      ///< The training rows, if they do not fit in memory.
  std::vector<std::int64_t> stream_rows;  ///< Of each held training row, among the stream's.
  std::vector<double> split_keys;         ///< For the held rows, unless they are split at random.

  /// The number of training rows, and of those among them that are held.
  [[nodiscard]] std::int64_t rows() const { return stream ? stream->rows() : own_rows(); }
  [[nodiscard]] std::int64_t own_rows() const { return held.encoded.rows - validation_rows; }
  /// Whether `validation` was taken from the training rows.
  [[nodiscard]] bool has_held_out() const { return has_held_out_; }
  /// Of the held training rows.
  [[nodiscard]] Signal signal() const;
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
  /// The same from a part's answers.
  [[nodiscard]] std::vector<double> outcomes_of(std::vector<double> answers, RowSpan some) const;
  /// The weighted mean of what training minimises.
  [[nodiscard]] double loss(std::span<const double> row_outcomes, RowSpan some) const;

 private:
  /// Returns the examples that are to be held, and sets `stream`. It takes `validation` from that,
  /// if it is told how.
  Examples select(const TrainingRows& rows, const std::optional<SplitOptions>& holding_out,
                  const WarningCallback& warn, ExampleSelector& selector);
  void fit_encoder(const Examples& examples, const SplitBy& by, const WarningCallback& warn,
                   std::int64_t version);
  void fit_weights(const Examples& sample, const ExampleFacts& facts);
  void give_warnings(const std::string& time_column, const WarningCallback& warn) const;
  void add_validation(const WarningCallback& warn);
  [[nodiscard]] LearningRows learning_rows(Examples examples, Scoring scoring) const;

  std::int64_t seed_;
  bool has_held_out_ = false;
  double mean_weight_ = 1;
};

}  // namespace tensorlite::detail
