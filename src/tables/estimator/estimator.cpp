#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/evaluation.h"
#include "tables/estimator/explanation.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/onnx_export.h"
#include "tables/estimator/options.h"
#include "tables/estimator/run.h"
#include "tables/estimator/run_state.h"
#include "tables/features/input_check.h"
#include "tables/stream_data.h"

namespace tensorlite {
namespace {

Task task_of(const detail::EachPart& parts, const std::string& target) {
  bool is_text = false;
  std::set<double> values;
  parts([&](const Table& part) {
    const Column& column = part.column(target);
    is_text = column.kind() == ColumnKind::categorical;
    for (const double x : is_text ? std::span<const double>() : column.numbers()) {
      if (values.size() > 2) {
        break;
      }
      if (!std::isnan(x)) {
        values.insert(x);
      }
    }
  });
  return is_text || values.size() == 2 ? Task::classification : Task::regression;
}

/// With the model's names for its columns, once the warnings about them are given.
Table checked_inputs(const detail::FittedModel& model, const Table& table,
                     const PredictOptions& options) {
  Table named = model.with_own_names(table, options.on_warning);
  detail::warn_of_inputs(model.encoder, detail::as_one_part(named), options.on_warning);
  return named;
}

void for_blocks(const detail::FittedModel& model, const detail::EncodedRows& encoded,
                const PredictOptions& options,
                const std::function<void(detail::RowRange, const std::vector<double>&)>& take) {
  for (const detail::RowRange block : model.blocks(encoded.rows)) {
    take(block, model.predict(encoded, block));
    if (options.on_block) {
      options.on_block();
    }
  }
}

std::vector<double> answers_for(const detail::FittedModel& model,
                                const detail::EncodedRows& encoded, const PredictOptions& options) {
  std::vector<double> all;
  all.reserve(encoded.rows * model.target.outputs());
  for_blocks(model, encoded, options, [&](detail::RowRange, const std::vector<double>& some) {
    all.insert(all.end(), some.begin(), some.end());
  });
  return all;
}

Tensor predicted(const detail::FittedModel& model, const Table& table,
                 const PredictOptions& options) {
  return tensor(
      answers_for(model, model.encoder.encode(checked_inputs(model, table, options)), options),
      {table.rows(), model.target.outputs()});
}

}  // namespace

Task infer_task(const Table& table, const std::string& target) {
  return task_of(detail::as_one_part(detail::with_names(table, {target}, nullptr)), target);
}

Task infer_task(const TableStream& table, const std::string& target) {
  return task_of(detail::StreamData::of(table).parts({target}), target);
}

Task saved_task(const std::string& model_dir) { return detail::load_task(model_dir); }

Estimator::Estimator(Task task, DNNOptions options)
    : task_(task), options_(detail::checked(task, std::move(options))) {}

Estimator::Estimator(Task task, const std::string& model_dir)
    : task_(task),
      model_(std::make_shared<const detail::FittedModel>(detail::load_model(model_dir))) {
  if (model_->target.task != task) {
    detail::fail("{}: the model is for the other task. Load it with {}::load.", model_dir,
                 model_->target.is_class() ? "DNNClassifier" : "DNNRegressor");
  }
  options_ = model_->options;
}

const detail::FittedModel& Estimator::model() const {
  if (!is_trained()) {
    detail::fail("{}: the model is not trained. Call train or load first.",
                 task_ == Task::regression ? "DNNRegressor" : "DNNClassifier");
  }
  return *model_;
}

TrainResult Estimator::train(const Table& table, const TrainOptions& options) {
  return adopt(detail::train_model(table, task_, options_, options));
}

TrainResult Estimator::train(const TableStream& table, const TrainOptions& options) {
  return adopt(detail::train_model(table, task_, options_, options));
}

TrainResult Estimator::adopt(detail::RunOutcome trained) {
  if (trained.model) {
    model_ = std::make_shared<const detail::FittedModel>(std::move(*trained.model));
    before_test_rows_ =
        trained.before_test_rows
            ? std::make_shared<const detail::FittedModel>(std::move(*trained.before_test_rows))
            : nullptr;
  }
  return std::move(trained.result);
}

void Estimator::forget_test_rows() {
  if (before_test_rows_) {
    model_ = std::exchange(before_test_rows_, nullptr);
    if (options_.threshold) {
      set_threshold(*options_.threshold);
    }
  }
}

void Estimator::export_onnx(const std::string& path) const { detail::export_onnx(model(), path); }

std::vector<ColumnImportance> Estimator::importance(const Table& table,
                                                    const ImportanceOptions& options) const {
  return detail::permutation_importance(model(), table, options);
}

void Estimator::predict_in_blocks(const Table& table,
                                  const std::function<void(std::int64_t, const Tensor&)>& take,
                                  const PredictOptions& options) const {
  const detail::FittedModel& fitted = model();
  const detail::EncodedRows encoded = fitted.encoder.encode(checked_inputs(fitted, table, options));
  for_blocks(fitted, encoded, options,
             [&](detail::RowRange block, const std::vector<double>& some) {
               take(block.first, tensor(some, {block.count, fitted.target.outputs()}));
             });
}

Explanation Estimator::explain(const Table& table, const ExplainOptions& options) const {
  const detail::FittedModel& fitted = model();
  const std::vector<std::string>& targets = fitted.options.targets;
  const auto target =
      options.target.empty() ? targets.begin() : std::ranges::find(targets, options.target);
  if (target == targets.end()) {
    detail::fail("explain: the model does not predict {}. Choose from {}.",
                 detail::shown(options.target), detail::shown(targets));
  }
  return detail::explain(fitted,
                         fitted.encoder.encode(checked_inputs(fitted, table, {options.on_warning})),
                         target - targets.begin());
}

ModelSummary Estimator::summary() const {
  const detail::FittedModel& fitted = model();
  const detail::FittedTarget& target = fitted.target;
  const StateDict weights = detail::weights_of(fitted);
  ModelSummary summary{
      .task = task_,
      .targets = fitted.options.targets,
      .classes = target.classes,
      .class_weights = target.class_weights,
      .inputs = fitted.input_formats(),
      .loss = std::string(target.is_class()
                              ? "log_loss"
                              : detail::loss_names[static_cast<std::size_t>(fitted.options.loss)]),
      .quantiles = target.quantiles,
      .hidden_units = fitted.options.hidden_units,
      .networks = std::ssize(fitted.members),
      .linear_share = fitted.linear_share,
      .interval_rows = fitted.calibrations.empty() ? 0 : fitted.calibrations[0].rows,
      .fingerprint = fingerprint(weights),
      .trees = fitted.forest.trees(),
      .tree_share = fitted.forest_share,
      .exposure_column = fitted.options.exposure_column};
  for (const detail::FittedFeature& each : fitted.encoder.features()) {
    if (each.feature.kind == Feature::Kind::free_text || each.feature.kind == Feature::Kind::ids) {
      (each.text ? summary.free_text : summary.ids).push_back(each.feature.column);
    }
  }
  for (const detail::Trend& trend : fitted.trends) {
    summary.trends.push_back(fitted.column_of(trend));
  }
  for (const auto& entry : weights) {
    summary.parameters += entry.second.numel();
  }
  if (const std::vector<double>& by_class = target.class_weights; target.classes.size() == 2) {
    summary.threshold = target.threshold.value_or(
        by_class.empty() ? 0.5 : by_class[0] / (by_class[0] + by_class[1]));
  }
  return summary;
}

void Estimator::set_threshold(double threshold) {
  detail::FittedModel changed = model();
  changed.options.threshold = threshold;
  changed.options = detail::checked(task_, changed.options);
  changed.target.set_threshold(threshold);
  options_ = changed.options;
  model_ = std::make_shared<const detail::FittedModel>(std::move(changed));
}

void Estimator::warn_of_inputs(const TableStream& table, const PredictOptions& options) const {
  detail::warn_of_inputs(model().encoder, detail::StreamData::of(table).parts(),
                         options.on_warning);
}

void Estimator::save(const std::string& model_dir) const {
  const bool outdates_checkpoint = detail::holds_run_of_other_model(model_dir, model());
  detail::save_model(model(), model_dir);
  if (outdates_checkpoint) {
    detail::remove_checkpoint(model_dir);
  }
}

CsvOptions Estimator::csv_for_predict() const {
  return {.only_named = true,
          .keep_empty_rows = true,
          .encoding = model().encoding,
          .formats = model().input_formats()};
}

CsvOptions Estimator::csv_for_evaluate() const {
  return {.only_named = true, .encoding = model().encoding, .formats = model().formats};
}

RegressionMetrics DNNRegressor::evaluate(const Table& table, const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).regression();
}

RegressionMetrics DNNRegressor::evaluate(const TableStream& table,
                                         const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).regression();
}

const std::vector<std::string>& DNNRegressor::targets() const { return model().options.targets; }

std::vector<std::string> DNNRegressor::outputs() const {
  const std::vector<double>& quantiles = model().target.quantiles;
  if (quantiles.empty()) {
    return targets();
  }
  std::vector<std::string> names;
  for (const std::string& target : targets()) {
    for (const double quantile : quantiles) {
      names.push_back(target + "_q" + detail::number_text(quantile));
    }
  }
  return names;
}

Tensor DNNRegressor::predict(const Table& table, const PredictOptions& options) const {
  return predicted(model(), table, options).squeeze(1);
}

Interval DNNRegressor::predict_interval(const Table& table, double level,
                                        const PredictOptions& options) const {
  const detail::FittedModel& fitted = model();
  if (fitted.calibrations.empty()) {
    detail::fail(
        "The model gives no intervals: it has no errors of held-out rows to go by, as its run had "
        "a fixed length or was of an older version. Train it again without epochs or steps.");
  }
  const detail::EncodedRows encoded = fitted.encoder.encode(checked_inputs(fitted, table, options));
  const std::vector<double> answers = answers_for(fitted, encoded, options);
  const std::int64_t count = std::ssize(fitted.calibrations);
  std::vector<double> lower(table.rows() * count);
  std::vector<double> upper(lower.size());
  for (std::int64_t target = 0; target < count; ++target) {
    const detail::Calibration& calibration = fitted.calibrations[target];
    const double multiple = calibration.multiple(level);
    const std::int64_t output = fitted.target.central(target);
    for (std::int64_t row = 0; row < table.rows(); ++row) {
      const double prediction = answers[row * fitted.target.outputs() + output];
      const double reach = multiple * calibration.spread.at(encoded.row(row), prediction);
      lower[row * count + target] =
          std::max(prediction - reach, fitted.target.scales[target].lowest());
      upper[row * count + target] = prediction + reach;
    }
  }
  return {tensor(lower, {table.rows(), count}).squeeze(1),
          tensor(upper, {table.rows(), count}).squeeze(1)};
}

const std::vector<std::string>& DNNClassifier::classes() const { return model().target.classes; }

ClassificationMetrics DNNClassifier::evaluate(const Table& table,
                                              const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).classification();
}

ClassificationMetrics DNNClassifier::evaluate(const TableStream& table,
                                              const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).classification();
}

std::int64_t DNNClassifier::decide(std::span<const double> probabilities) const {
  if (probabilities.size() != classes().size()) {
    detail::fail("decide: there are {} probabilities. Give one for each of the {} classes.",
                 probabilities.size(), classes().size());
  }
  return model().target.decide(probabilities);
}

Tensor DNNClassifier::predict(const Table& table, const PredictOptions& options) const {
  std::vector<std::int64_t> chosen;
  const auto take = [&](std::int64_t /*first*/, const Tensor& block) {
    const std::int64_t width = block.size(1);
    for (std::int64_t row = 0; row < block.size(0); ++row) {
      chosen.push_back(decide(std::span(block.data<const double>() + row * width, width)));
    }
  };
  predict_in_blocks(table, take, options);
  return tensor(chosen);
}

Tensor DNNClassifier::predict_proba(const Table& table, const PredictOptions& options) const {
  return predicted(model(), table, options);
}

}  // namespace tensorlite
