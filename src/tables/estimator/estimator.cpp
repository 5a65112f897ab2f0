#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/evaluation.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/onnx_export.h"
#include "tables/estimator/options.h"
#include "tables/estimator/run.h"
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

Tensor predicted(const detail::FittedModel& model, const Table& table,
                 const PredictOptions& options) {
  return tensor(model.predict(checked_inputs(model, table, options)),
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
  return table.fits_in_memory() ? train(table.load(), options)
                                : adopt(detail::train_model(table, task_, options_, options));
}

TrainResult Estimator::adopt(detail::RunOutcome trained) {
  if (trained.model) {
    model_ = std::make_shared<const detail::FittedModel>(std::move(*trained.model));
  }
  return std::move(trained.result);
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
  for (const detail::RowRange block : fitted.blocks(table.rows())) {
    take(block.first,
         tensor(fitted.predict(encoded, block), {block.count, fitted.target.outputs()}));
  }
}

void Estimator::warn_of_inputs(const TableStream& table, const PredictOptions& options) const {
  detail::warn_of_inputs(model().encoder, detail::StreamData::of(table).parts(),
                         options.on_warning);
}

void Estimator::save(const std::string& model_dir) const { detail::save_model(model(), model_dir); }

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

const std::vector<std::string>& DNNClassifier::classes() const { return model().target.classes; }

ClassificationMetrics DNNClassifier::evaluate(const Table& table,
                                              const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).classification();
}

ClassificationMetrics DNNClassifier::evaluate(const TableStream& table,
                                              const EvaluateOptions& options) const {
  return detail::evaluate(model(), table, options).classification();
}

Tensor DNNClassifier::predict(const Table& table, const PredictOptions& options) const {
  std::vector<std::int64_t> likeliest;
  const auto take = [&](std::int64_t /*first*/, const Tensor& block) {
    std::ranges::copy(argmax(block, 1).to_vector<std::int64_t>(), std::back_inserter(likeliest));
  };
  predict_in_blocks(table, take, options);
  return tensor(likeliest);
}

Tensor DNNClassifier::predict_proba(const Table& table, const PredictOptions& options) const {
  return predicted(model(), table, options);
}

}  // namespace tensorlite
