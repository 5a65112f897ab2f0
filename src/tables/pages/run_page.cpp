#include <tensorlite/train/report_page.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite {
namespace detail::page {
namespace {

using Curves = std::map<std::int64_t, std::vector<Point>>;  // By network.

/// About 700 points in all, each the mean of some neighbours.
Curves curves_of(const std::vector<LossPoint>& points) {
  const std::size_t per_point = 1 + points.size() / 700;
  Curves curves;
  for (std::size_t first = 0, end = 0; first < points.size(); first = end) {
    double sum = 0;
    while (end < std::min(points.size(), first + per_point) &&
           points[end].network == points[first].network) {
      sum += points[end++].loss;
    }
    curves[points[first].network].push_back(
        {static_cast<double>(points[end - 1].step), sum / static_cast<double>(end - first)});
  }
  return curves;
}

std::string loss_section(const ModelSummary& model, const TrainResult& result) {
  if (result.training_losses.empty()) {
    return section("Loss", paragraph("This run took no steps."));
  }
  const std::vector<Curves> series{curves_of(result.training_losses),
                                   curves_of(result.validation_losses)};
  std::vector<double> losses;
  std::vector<double> steps{0};
  for (const Curves& curves : series) {
    for (const auto& curve : curves) {
      for (const Point point : curve.second) {
        steps.push_back(point.x);
        losses.push_back(point.y);
      }
    }
  }
  Chart chart(Axis("step", steps), Axis("loss", losses, true), true);
  for (std::size_t index = 0; index < series.size(); ++index) {
    for (const auto& curve : series[index]) {
      chart.line(curve.second, index);
    }
  }
  std::string caption = model.task == Task::classification ? "Cross-entropy."
                        : model.loss == "mse"
                            ? "Squared error of the standardised target."
                            : "The " + model.loss + " loss of the standardised target.";
  if (series[0].size() > 1) {
    caption += " The second curve is of the last fit, on all the rows.";
  }
  if (result.validation_losses.empty()) {
    return section("Loss", legend({"training"}) + chart.figure(caption));
  }
  caption += " Validation scores the averaged weights on held-out training rows.";
  return section("Loss", legend({"training", "validation"}) + chart.figure(caption));
}

std::string training_section(const ModelSummary& model, const TrainResult& result) {
  std::string words =
      text("{} with the strategy {}, on {} {}",
           model.task == Task::classification ? "A classifier, trained" : "A regressor, trained",
           result.strategy, result.replicas, result.replicas == 1 ? "replica" : "replicas");
  if (result.cluster) {
    words += text(" (workers {}, servers {})", result.cluster->workers, result.cluster->servers);
  }
  words += result.stopped ? ", and stopped before the end." : ".";
  if (!result.fingerprint.empty()) {
    words += text(" The fingerprint of its weights is {}.", result.fingerprint);
  }
  return section("Training", tiles({{number(result.rows), "training rows"},
                                    {number(result.steps), "steps"},
                                    {number(result.seconds), "seconds"},
                                    {compact(result.examples_per_s), "examples a second"}}) +
                                 paragraph(words, "soft"));
}

std::string warnings_section(const std::vector<std::string>& warnings) {
  std::string html;
  for (const std::string& warning : warnings) {
    html += paragraph(warning, "advice");
  }
  return warnings.empty() ? "" : section("Warnings", html);
}

template <class Model>
std::string test_sections(const Model& model, const ReportOptions& options) {
  std::string html = scores_section(model, *options.test) + warnings_section(options.warnings);
  const TestRows rows(model, *options.test);
  html += columns_sections(model, rows);
  if constexpr (std::is_same_v<Model, DNNRegressor>) {
    html += coverage_section(model, rows);
  }
  return html + predictions_section(model, rows);
}

}  // namespace
}  // namespace detail::page

void save_report(const std::filesystem::path& path, const Estimator& model,
                 const TrainResult& result, const ReportOptions& options) {
  namespace page = detail::page;
  const ModelSummary summary = model.summary();
  std::string html;
  if (options.test == nullptr) {
    html = page::paragraph("There were no test rows, so the model has no score.") +
           page::warnings_section(options.warnings);
  } else if (summary.task == Task::regression) {
    html = page::test_sections(page::as_kind<DNNRegressor>(model), options);
  } else {
    html = page::test_sections(page::as_kind<DNNClassifier>(model), options);
  }
  html += page::training_section(summary, result) + page::loss_section(summary, result);
  html += page::time_section(result, result.notes);
  if (options.profiler != nullptr) {
    html += page::profile_section(*options.profiler);
  }
  if (options.comparison != nullptr) {
    html += page::comparison_sections(*options.comparison);
  }
  page::save_page(
      path, "Predicting " + summary.targets[0] + (summary.targets.size() > 1 ? " and more" : ""),
      html);
}

}  // namespace tensorlite
