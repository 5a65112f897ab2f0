#include <tensorlite/train/report_page.h>

#include <map>

#include "core/fail.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"
#include "train/loss_log.h"

namespace tensorlite {
namespace detail::page {
namespace {

using Curves = std::map<std::int64_t, std::vector<Point>>;  // By network.

Curves curves_of(std::vector<LossPoint> points) {
  constexpr std::size_t most_points = 700;
  for (std::size_t before = SIZE_MAX; points.size() > most_points && points.size() < before;) {
    before = points.size();
    points = halved(points);
  }
  Curves curves;
  for (const LossPoint& point : points) {
    curves[point.network].push_back({static_cast<double>(point.step), point.loss});
  }
  return curves;
}

std::string loss_section(const FittedModel& model, const TrainResult& result) {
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
  std::string caption =
      model.target.is_class() ? "Cross-entropy." : "Squared error of the standardised target.";
  if (series[0].size() > 1) {
    caption += text(" The run trained {} networks, one after another.", series[0].size());
  }
  if (result.validation_losses.empty()) {
    return section("Loss", legend({"training"}) + chart.figure(caption));
  }
  caption += " Validation scores the averaged weights on held-out training rows.";
  return section("Loss", legend({"training", "validation"}) + chart.figure(caption));
}

std::string summary(const FittedModel& model, const TrainResult& result) {
  std::string words =
      text("{} with the strategy {}, on {} {}",
           model.target.is_class() ? "A classifier, trained" : "A regressor, trained",
           result.strategy, result.replicas, result.replicas == 1 ? "replica" : "replicas");
  if (result.cluster) {
    words += text(" (workers {}, servers {})", result.cluster->workers, result.cluster->servers);
  }
  words += result.stopped ? ", and stopped before the end." : ".";
  if (!result.fingerprint.empty()) {
    words += text(" The fingerprint of its weights is {}.", result.fingerprint);
  }
  return paragraph(words, "soft") + tiles({{number(result.rows), "training rows"},
                                           {number(result.steps), "steps"},
                                           {number(result.seconds), "seconds"},
                                           {compact(result.examples_per_s), "examples a second"}});
}

}  // namespace
}  // namespace detail::page

void save_report(const std::filesystem::path& path, const Estimator& model,
                 const TrainResult& result, const ReportOptions& options) {
  namespace page = detail::page;
  const detail::FittedModel& fitted = detail::FittedModel::of(model);
  std::string html = page::summary(fitted, result) + page::loss_section(fitted, result);
  if (options.test != nullptr) {
    html += page::predictions_section(fitted, *options.test);
  }
  html += page::time_section(result, result.notes);
  if (options.profiler != nullptr) {
    html += page::profile_section(*options.profiler);
  }
  if (options.comparison != nullptr) {
    html += page::comparison_sections(*options.comparison);
  }
  page::save_page(path,
                  "Predicting " + fitted.options.targets[0] +
                      (fitted.options.targets.size() > 1 ? " and more" : ""),
                  html);
}

}  // namespace tensorlite
