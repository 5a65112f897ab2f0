#pragma once

#include <tensorlite/core/tensor.h>
#include <tensorlite/data/csv.h>
#include <tensorlite/data/features.h>
#include <tensorlite/data/table.h>
#include <tensorlite/data/table_stream.h>
#include <tensorlite/strategy/strategy.h>
#include <tensorlite/train/step_report.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tensorlite {

namespace detail {
struct FittedModel;
struct RunOutcome;
}  // namespace detail

/// What a regressor minimises, and so what it predicts: the mean, the median, something between
/// the two that outliers hardly move, or quantiles. The last two predict the mean of a target that
/// is never negative, as a product of effects: counts, and amounts that are often 0.
enum class RegressionLoss : std::uint8_t { mse, mae, huber, quantile, poisson, tweedie };

/// What a model is.
struct DNNOptions {
  std::string target{};
  std::vector<Feature> features{};  ///< Default: inferred from all the other columns.
  /// Of the largest network. A run that chooses its own length trains smaller ones too.
  std::vector<std::int64_t> hidden_units{128, 128};
  double dropout = 0;  ///< With 0, such a run gives some of its networks a dropout all the same.
  std::string weight_column{};        ///< How much each row counts, in training and in metrics.
  std::vector<std::string> ignore{};  ///< Columns to infer no features from.
  std::vector<std::string> keep{};    ///< Columns to learn from though they look like identifiers.

  /// For a regressor: several columns to predict, in place of `target`.
  std::vector<std::string> targets{};
  RegressionLoss loss = RegressionLoss::mse;
  std::vector<double> quantiles{0.1, 0.5, 0.9};  ///< For that loss, in rising order.
  /// In the target's units. Default: its interquartile range.
  std::optional<double> huber_delta{};

  /// For a classifier: how much the rows of a class count, if not 1, in training and in the choice
  /// of a row's class. The probabilities remain those of the rows as they are.
  std::map<std::string, double> class_weights{};
  bool balance_classes = false;  ///< Or makes all classes count alike, however many rows they have.
  /// For two classes: the second is predicted from this probability on. Default: 0.5, or what the
  /// class weights amount to.
  std::optional<double> threshold{};

  /// For inferred features: columns to take as free text, and as categories, whatever they look
  /// like.
  std::vector<std::string> text{};
  std::vector<std::string> categorical{};
  /// With the poisson or tweedie loss: a column, such as the years insured, to which the prediction
  /// is in proportion.
  std::string exposure_column{};
  double tweedie_power = 1.5;  ///< Between 1, which is near poisson, and 2.
};

struct TrainProgress {
  std::int64_t step = 0;  ///< The steps taken, this one and those before a resume included.
  double fraction = 0;    ///< Of the whole run. An estimate if the run chooses its own length.
  double loss = 0;        ///< What this step minimised. A regressor's target is standardised.
  std::optional<double> validation_loss{};  ///< The best so far of any setting.
};

/// How a model is trained.
struct TrainOptions {
  /// With one of these, a single network trains exactly that long on all the rows. With neither,
  /// the run chooses its length on held-out rows, and blends the models that did best on them. The
  /// model that it leaves has learnt from those rows too.
  std::optional<std::int64_t> epochs{};
  std::optional<std::int64_t> steps{};
  std::optional<std::int64_t> batch_size{};  ///< Over all replicas.
  std::optional<double> learning_rate{};     ///< The peak of the schedule.
  std::string optimizer = "adamw";           ///< Or "adam", "sgd", "adagrad" or "rmsprop".
  std::int64_t seed = 0;
  Strategy strategy{};
  /// Where to keep checkpoints, and to `save` the model when the run has finished.
  std::string model_dir{};
  std::int64_t checkpoint_every = 0;  ///< In steps. 0: only when the run is stopped.
  /// Goes on from the checkpoint in `model_dir`, if there is one. Lengths count from the start.
  bool resume = false;
  /// Called after each step. Returning false stops the run, which first writes a checkpoint if
  /// there is a `model_dir`. It leaves the model as good as it has got, but does not save it.
  std::function<bool(const TrainProgress& progress)> on_progress{};
  WarningCallback on_warning{};
  /// A folder to which the chief writes the losses for TensorBoard while the run goes on.
  std::string tensorboard{};
  /// The rows to choose the length and the blend on, in place of some of the training rows. A run
  /// of fixed length only reports its loss on them.
  std::optional<Table> validation{};
  /// How training rows are held out otherwise. A column of groups is not inferred as a feature.
  SplitBy validation_by{};
  /// Starts afresh though `model_dir` holds the checkpoint of a run that has not finished, and
  /// replaces it. Without this or `resume`, such a folder is refused.
  bool overwrite = false;
  /// False: a stopped run returns once its checkpoint is written, and leaves the model as it was.
  bool keep_stopped_model = true;
  /// The share of the rows to hold out for a test, by `validation_by` or else with the same share
  /// of each class. `before_test_rows()` gives the model to score on them.
  double test_fraction = 0;
  /// Whether a run that chooses its own length ends with a fit that learns from those rows too.
  bool learns_test_rows = true;
};

struct TrainResult : StepReport {
  std::int64_t rows = 0;   ///< Those with a target and a weight above 0, but for test rows.
  std::int64_t steps = 0;  ///< Those before a resume included; the rest is of this call alone.
  double seconds = 0;
  double examples_per_s = 0;
  double loss = 0;  ///< What the last step minimised.
  bool stopped = false;
  std::string strategy{};
  std::int64_t replicas = 1;
  std::vector<std::int64_t> rows_per_replica{};
  std::vector<std::string> notes{};        ///< What kept steps from running at full speed.
  std::optional<ClusterReport> cluster{};  ///< Under a cluster strategy.
  /// A few thousand points at most: each is the mean of some steps since the point before.
  std::vector<LossPoint> training_losses{};
  std::vector<LossPoint> validation_losses{};  ///< Unless it had no rows to validate on.
  SplitOptions split{};  ///< With these, the table's `split` gives the rows of `test_fraction`.
  std::int64_t learnt_rows = 0;  ///< `rows`, and the test rows if the model has learnt from them.
};

struct EvaluateOptions {
  WarningCallback on_warning{};
  /// Shares the rows out among this strategy's workers, which all call with the same table.
  std::optional<Strategy> strategy{};
};

struct PredictOptions {
  /// Told of each column whose cells are empty, unknown or far outside the range of training's.
  WarningCallback on_warning{};
  /// Called after each block of rows. What it throws ends the prediction.
  std::function<void()> on_block{};
};

/// In the target's units, and with several targets the mean over them. With the quantile loss,
/// the first three are of the quantile nearest the median.
struct RegressionScores {
  double rmse = 0;
  double mae = 0;
  double r2 = 0;  ///< NaN if the target does not vary.
  /// With the quantile loss: its mean, and the share of rows at or below each quantile.
  std::optional<double> pinball{};
  std::vector<double> coverage{};
  std::optional<double> deviance{};  ///< With the poisson or tweedie loss: its mean.
};

struct RegressionMetrics : RegressionScores {
  std::int64_t rows = 0;
  /// What the best constant and a linear model score, both fitted to the training rows.
  RegressionScores constant{};
  RegressionScores linear{};
  std::vector<RegressionMetrics> per_target{};  ///< If there are several.
  /// The standard error of each score: how much it would vary between tests of this many rows.
  RegressionScores errors{};
};

struct ClassificationScores {
  double accuracy = 0;
  double log_loss = 0;
  std::optional<double> auc{};  ///< For two classes. NaN unless the rows have both.
  /// For two classes: the share of the second among the rows that are predicted to have it, and
  /// the share of its rows that are. NaN if there are no such rows.
  std::optional<double> precision{};
  std::optional<double> recall{};
};

struct ClassificationMetrics : ClassificationScores {
  std::int64_t rows = 0;
  /// What the classes' shares and a linear model score, both fitted to the training rows.
  ClassificationScores constant{};
  ClassificationScores linear{};
  /// Those that training lacked. Their rows count as wrong, with a probability of 1e-15.
  std::vector<std::string> unknown_classes{};
  /// The standard error of each score: how much it would vary between tests of this many rows.
  ClassificationScores errors{};
};

struct ImportanceOptions {
  std::int64_t rows = 10'000;  ///< At most so many are drawn from the table.
  std::int64_t repeats = 3;
  std::int64_t seed = 0;
};

struct ColumnImportance {
  std::string column{};
  /// How much worse the score gets, on average, when the column's cells are shuffled: the RMSE,
  /// the pinball loss of quantiles, the deviance, or a classifier's log loss.
  double increase = 0;
};

/// Each is float64[rows], or [rows, targets] if there are several.
struct Interval {
  Tensor lower{};
  Tensor upper{};
};

struct ExplainOptions {
  std::string target{};  ///< Of a regressor that has several. Default: the first.
  WarningCallback on_warning{};
};

/// In each row, `base` and `because` sum to the prediction. For a classifier they sum to the log
/// odds of the second class or, if there are more than two, of the predicted one.
struct Explanation {
  std::vector<std::string> columns{};
  Tensor base{};     ///< float64[rows]: what the model says, on average, of typical cells.
  Tensor because{};  ///< float64[rows, columns]: what the row's own cell adds to that.
};

enum class Task : std::uint8_t { regression, classification };

struct ModelSummary {
  Task task = Task::regression;
  std::vector<std::string> targets{};
  std::vector<std::string> classes{};
  std::vector<double> class_weights{};  ///< By class. Empty if all count alike.
  std::vector<ColumnFormat> inputs{};
  std::string loss{};
  std::vector<double> quantiles{};  ///< With that loss.
  std::vector<std::int64_t> hidden_units{};
  std::int64_t networks = 0;
  std::int64_t parameters = 0;
  double linear_share = 0;            ///< Of the answer. Networks and trees have the rest.
  std::optional<double> threshold{};  ///< For two classes.
  std::int64_t interval_rows = 0;     ///< On which intervals were calibrated. 0: it gives none.
  std::string fingerprint{};          ///< As in TrainResult.
  std::int64_t trees = 0;
  double tree_share = 0;
  std::vector<std::string> free_text{};  ///< Those of the inputs that are taken as such,
  std::vector<std::string> ids{};        ///< that are numbers taken as categories too,
  std::vector<std::string> trends{};     ///< and along which a trend goes on.
  std::string exposure_column{};
};

/// Classification if the target is text or has just two values.
[[nodiscard]] Task infer_task(const Table& table, const std::string& target);
[[nodiscard]] Task infer_task(const TableStream& table, const std::string& target);
/// Whether inferred features would take the column as free text: its cells have three words on
/// average, and at least a quarter of them differ.
[[nodiscard]] bool is_free_text(const Column& column);
/// The task of the model saved in the folder.
[[nodiscard]] Task saved_task(const std::string& model_dir);

/// What DNNRegressor and DNNClassifier share. Columns are matched by name, and rows without a
/// target are skipped with a warning. Any number of threads may call the `const` members at once.
/// A copy is cheap, and is not affected when the original is trained again.
class Estimator {
 public:
  /// Fits the features and the weights afresh. If it throws, the model is as it was.
  TrainResult train(const Table& table, const TrainOptions& options = {});
  /// The same for rows that may not fit in memory. They then pass through a shuffle buffer.
  TrainResult train(const TableStream& table, const TrainOptions& options = {});
  /// Creates the folder, or replaces the model in it once the new one is whole. The
  /// checkpoint of a finished run goes with its model.
  /// Throws Error for a folder that holds anything else, or in which a run is training.
  void save(const std::string& model_dir) const;
  /// Writes the model and its preprocessing as an ONNX file, with one input for each column.
  /// Throws Error, naming it, for a column that ONNX cannot express.
  void export_onnx(const std::string& path) const;
  /// Permutation importance on rows that have the target, the most important column first.
  [[nodiscard]] std::vector<ColumnImportance> importance(
      const Table& table, const ImportanceOptions& options = {}) const;
  /// Predicts in memory that does not grow with the rows. `take` is called for each block of rows
  /// in order, with the position of the first and their outputs or probabilities as float64[rows,
  /// outputs].
  void predict_in_blocks(const Table& table,
                         const std::function<void(std::int64_t first, const Tensor& block)>& take,
                         const PredictOptions& options = {}) const;
  /// Shares each row's prediction out among its columns, by their Shapley values. A row costs as
  /// much as up to 32 predictions for each column.
  [[nodiscard]] Explanation explain(const Table& table, const ExplainOptions& options = {}) const;
  /// Gives `predict`'s warnings for all of a stream, which is then predicted a part at a time.
  void warn_of_inputs(const TableStream& table, const PredictOptions& options) const;

  [[nodiscard]] bool is_trained() const { return model_ != nullptr; }
  [[nodiscard]] ModelSummary summary() const;
  /// How to read a file for `predict`, and for `evaluate`: only the columns needed, each as
  /// training read it.
  [[nodiscard]] CsvOptions csv_for_predict() const;
  [[nodiscard]] CsvOptions csv_for_evaluate() const;

 protected:
  Estimator(Task task, DNNOptions options);
  Estimator(Task task, const std::string& model_dir);
  [[nodiscard]] const detail::FittedModel& model() const;
  void set_threshold(double threshold);
  void forget_test_rows();

 private:
  friend struct detail::FittedModel;
  TrainResult adopt(detail::RunOutcome trained);

  Task task_;
  DNNOptions options_;
  std::shared_ptr<const detail::FittedModel> model_;
  std::shared_ptr<const detail::FittedModel> before_test_rows_;  // Null if it is the same.
};

/// Predicts a number from a table's other columns.
///
///     DNNRegressor model({.target = "price"});
///     model.train(train);
///     const double rmse = model.evaluate(test).rmse;
class DNNRegressor : public Estimator {
 public:
  explicit DNNRegressor(DNNOptions options) : Estimator(Task::regression, std::move(options)) {}
  /// Throws Error, naming the file, for a model that is damaged, newer or a classifier.
  [[nodiscard]] static DNNRegressor load(const std::string& model_dir) {
    return {Task::regression, model_dir};
  }

  [[nodiscard]] RegressionMetrics evaluate(const Table& table,
                                           const EvaluateOptions& options = {}) const;
  [[nodiscard]] RegressionMetrics evaluate(const TableStream& table,
                                           const EvaluateOptions& options = {}) const;
  /// The model as it was before it learnt from the rows of TrainOptions::test_fraction, and so the
  /// one to score on them. It is not saved with this one.
  [[nodiscard]] DNNRegressor before_test_rows() const {
    DNNRegressor earlier = *this;
    earlier.forget_test_rows();
    return earlier;
  }
  /// The columns that it predicts.
  [[nodiscard]] const std::vector<std::string>& targets() const;
  /// What it predicts for a row: each target or, as "price_q0.9", each quantile of each.
  [[nodiscard]] std::vector<std::string> outputs() const;
  /// float64[rows], or [rows, outputs] if there are several. Quantiles never cross.
  [[nodiscard]] Tensor predict(const Table& table, const PredictOptions& options = {}) const;
  /// Bounds that hold the target in about `level` of the rows that are like the held-out ones.
  /// Throws Error if training held out none, or too few for that level.
  [[nodiscard]] Interval predict_interval(const Table& table, double level = 0.9,
                                          const PredictOptions& options = {}) const;

 private:
  DNNRegressor(Task task, const std::string& model_dir) : Estimator(task, model_dir) {}
};

/// Predicts which of the target's values a row has.
class DNNClassifier : public Estimator {
 public:
  explicit DNNClassifier(DNNOptions options)
      : Estimator(Task::classification, std::move(options)) {}
  /// Throws Error, naming the file, for a model that is damaged, newer or a regressor.
  [[nodiscard]] static DNNClassifier load(const std::string& model_dir) {
    return {Task::classification, model_dir};
  }

  /// The target's values in training, in rising order.
  [[nodiscard]] const std::vector<std::string>& classes() const;
  [[nodiscard]] ClassificationMetrics evaluate(const Table& table,
                                               const EvaluateOptions& options = {}) const;
  [[nodiscard]] ClassificationMetrics evaluate(const TableStream& table,
                                               const EvaluateOptions& options = {}) const;
  /// The model as it was before it learnt from the rows of TrainOptions::test_fraction, and so the
  /// one to score on them. It is not saved with this one.
  [[nodiscard]] DNNClassifier before_test_rows() const {
    DNNClassifier earlier = *this;
    earlier.forget_test_rows();
    return earlier;
  }
  /// Changes DNNOptions::threshold in a trained model. Throws Error unless it has two classes.
  using Estimator::set_threshold;
  /// The class that is predicted for one row's probabilities, as a position in `classes()`: the
  /// likeliest, unless there are class weights or a threshold.
  [[nodiscard]] std::int64_t decide(std::span<const double> probabilities) const;
  /// int64[rows]: that for each row.
  [[nodiscard]] Tensor predict(const Table& table, const PredictOptions& options = {}) const;
  /// float64[rows, classes].
  [[nodiscard]] Tensor predict_proba(const Table& table, const PredictOptions& options = {}) const;

 private:
  DNNClassifier(Task task, const std::string& model_dir) : Estimator(task, model_dir) {}
};

}  // namespace tensorlite
