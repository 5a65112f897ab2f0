#include "scores.h"

#include <cmath>
#include <iomanip>
#include <iostream>

namespace tensorlite::cli {
namespace {

/// `outputs` start with those of the first target.
Json numbers_of(const RegressionScores& scores, const std::vector<std::string>& outputs) {
  Json json = {{"rmse", scores.rmse}, {"mae", scores.mae}, {"r2", scores.r2}};
  if (scores.pinball) {
    json["pinball"] = *scores.pinball;
  }
  if (scores.deviance) {
    json["deviance"] = *scores.deviance;
  }
  for (std::size_t q = 0; q < scores.coverage.size(); ++q) {
    json["coverage" + outputs[q].substr(outputs[q].rfind('_'))] = scores.coverage[q];
  }
  return json;
}

Json numbers_of(const ClassificationScores& scores, const std::vector<std::string>& /*outputs*/) {
  Json json = {{"accuracy", scores.accuracy}, {"log_loss", scores.log_loss}};
  if (scores.auc) {
    json["auc"] = *scores.auc;
    json["precision"] = scores.precision.value_or(NAN);
    json["recall"] = scores.recall.value_or(NAN);
  }
  return json;
}

template <class Metrics>
Json with_baselines(const Metrics& metrics, const std::vector<std::string>& outputs) {
  return {{"rows", metrics.rows},
          {"metrics", numbers_of(metrics, outputs)},
          {"errors", numbers_of(metrics.errors, outputs)},
          {"baselines",
           {{"constant", numbers_of(metrics.constant, outputs)},
            {"linear", numbers_of(metrics.linear, outputs)}}}};
}

Json importance_of(const Estimator& model, const TableStream& table) {
  Json list = Json::array();
  for (const ColumnImportance& each : model.importance(table.sample(ImportanceOptions().rows))) {
    list.push_back({{"column", each.column}, {"increase", each.increase}});
  }
  return list;
}

/// "rmse 1.5, mae 1.2", or with `errors`, "rmse 1.5 ± 0.1, mae 1.2 ± 0.08". What the rows leave
/// undefined is left out.
std::string listed(const Json& numbers, const Json& errors = Json::object()) {
  std::string line;
  for (const auto& item : numbers.items()) {
    if (const double score = item.value(); !std::isnan(score)) {
      line += (line.empty() ? "" : ", ") + item.key() + ' ' + rounded(score);
      const double error = errors.value(item.key(), std::nan(""));
      line += std::isfinite(error) ? " ± " + rounded(error, 2) : "";
    }
  }
  return line;
}

void print_beside_baselines(const Json& scores) {
  std::cout << listed(scores["metrics"], scores["errors"]) << '\n'
            << "  A linear model: " << listed(scores["baselines"]["linear"]) << '\n'
            << "  A constant:     " << listed(scores["baselines"]["constant"]) << '\n';
}

}  // namespace

Json score(const DNNRegressor& model, const TableStream& table, const EvaluateOptions& options,
           bool with_importance) {
  const RegressionMetrics metrics = model.evaluate(table, options);
  const std::vector<std::string> outputs = model.outputs();
  Json json = with_baselines(metrics, outputs);
  for (std::size_t t = 0; t < metrics.per_target.size(); ++t) {
    Json own = {{"name", model.targets()[t]}};
    own.update(with_baselines(metrics.per_target[t], outputs));
    json["targets"].push_back(own);
  }
  if (with_importance) {
    json["importance"] = importance_of(model, table);
  }
  return json;
}

Json score(const DNNClassifier& model, const TableStream& table, const EvaluateOptions& options,
           bool with_importance) {
  Json json = with_baselines(model.evaluate(table, options), {});
  if (model.classes().size() == 2) {
    json["positive_class"] = model.classes()[1];
  }
  if (with_importance) {
    json["importance"] = importance_of(model, table);
  }
  return json;
}

Json pooled(const std::vector<Json>& folds) {
  Json all = folds.at(0);
  double rows = 0;
  for (const Json& fold : folds) {
    rows += fold["rows"].get<double>();
  }
  const Json paths = folds[0].flatten();
  for (const auto& item : paths.items()) {
    const Json::json_pointer path(item.key());
    if (!item.value().is_number_float() || item.key().starts_with("/importance/")) {
      continue;
    }
    const bool is_error = item.key().find("/errors/") != std::string::npos;
    double sum = 0;
    for (const Json& fold : folds) {
      const double term = (fold.contains(path) ? fold[path].get<double>() : NAN) *
                          fold["rows"].get<double>() / rows;
      sum += is_error ? term * term : term;
    }
    all[path] = is_error ? std::sqrt(sum) : sum;
  }
  all["rows"] = std::llround(rows);
  for (std::size_t t = 0; all.contains("targets") && t < all["targets"].size(); ++t) {
    all["targets"][t]["rows"] = all["rows"];
  }
  for (const Json& fold : folds) {
    all["folds"].push_back({{"rows", fold["rows"]}, {"metrics", fold["metrics"]}});
  }
  return all;
}

void print_scores(const Json& scores) {
  if (scores.contains("targets")) {
    std::cout << scores["targets"].size() << " targets\n";
    for (const Json& target : scores["targets"]) {
      std::cout << printable(target["name"].get<std::string>()) << ": ";
      print_beside_baselines(target);
    }
  } else {
    print_beside_baselines(scores);
  }
  if (scores.contains("folds")) {
    const char* const name = scores["metrics"].contains("rmse") ? "rmse" : "log_loss";
    std::cout << "  The " << name << " of each fold:";
    for (const Json& fold : scores["folds"]) {
      std::cout << ' ' << rounded(fold["metrics"][name]);
    }
    std::cout << '\n';
  }
  if (scores.contains("positive_class") &&
      listed(scores["metrics"]).find("recall") != std::string::npos) {
    std::cout << "  Precision and recall are of '"
              << printable(scores["positive_class"].get<std::string>()) << "'.\n";
  }
  if (scores.contains("importance")) {
    const Json& metrics = scores["metrics"];
    std::cout << "Importance, as the rise in "
              << (metrics.contains("pinball")    ? "pinball"
                  : metrics.contains("deviance") ? "deviance"
                  : metrics.contains("rmse")     ? "rmse"
                                                 : "log_loss")
              << " when a column is shuffled:\n";
    for (const Json& each : scores["importance"]) {
      std::cout << std::right << std::setw(12) << rounded(each["increase"], 3) << "  "
                << printable(each["column"].get<std::string>()) << '\n';
    }
  }
}

}  // namespace tensorlite::cli
