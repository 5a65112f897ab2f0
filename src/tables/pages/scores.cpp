#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

struct Score {
  std::string_view name;
  double value = 0;
  bool is_share = false;

  [[nodiscard]] std::string shown(int digits = 4) const {
    return is_share ? percent(value) : number(value, digits);
  }
};

std::vector<Score> listed(const RegressionScores& scores) {
  std::vector<Score> list{
      {"RMSE", scores.rmse}, {"MAE", scores.mae}, {"R\u00b2", std::round(scores.r2 * 1e5) / 1e5}};
  if (scores.pinball) {
    list.insert(list.begin(), {"pinball loss", *scores.pinball});
  }
  if (scores.deviance) {
    list.insert(list.begin(), {"deviance", *scores.deviance});
  }
  return list;
}

std::vector<Score> listed(const ClassificationScores& scores) {
  std::vector<Score> list{{"accuracy", scores.accuracy, true}, {"log loss", scores.log_loss}};
  if (scores.auc) {
    list.insert(list.end(), {{"AUC", *scores.auc},
                             {"precision", scores.precision.value_or(NAN), true},
                             {"recall", scores.recall.value_or(NAN), true}});
  }
  return list;
}

template <class Metrics>
std::string beside_baselines(const Metrics& metrics) {
  constexpr std::size_t most_tiles = 3;
  const std::vector<Score> own = listed(metrics);
  const std::vector<Score> errors = listed(metrics.errors);
  const std::vector<Score> linear = listed(metrics.linear);
  const std::vector<Score> constant = listed(metrics.constant);
  std::string figures;
  std::string lines =
      "<tr><th></th><th>This model</th><th>A linear model</th><th>A constant</th></tr>\n";
  for (std::size_t index = 0; index < own.size(); ++index) {
    const bool has_error = index < errors.size() && std::isfinite(errors[index].value);
    const std::string score =
        own[index].shown() +
        (has_error ? text(" <span>\u00b1\u00a0{}</span>", errors[index].shown(2)) : "");
    figures += index < most_tiles ? text("<div><b>{}</b>{}</div>", score, own[index].name) : "";
    lines += text("<tr><td class=\"left\">{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                  own[index].name, score, linear.at(index).shown(), constant.at(index).shown());
  }
  return text("<div class=\"tiles score\">{}</div>\n", figures) + table(lines);
}

std::string caption(std::int64_t rows, std::string_view more = "") {
  return paragraph(text("On {} test {}. After \u00b1 is the standard error: how much the score "
                        "would vary between tests of this size.{}",
                        number(rows), rows == 1 ? "row" : "rows", more),
                   "soft");
}

}  // namespace

std::string scores_section(const DNNRegressor& model, const Table& test) {
  const RegressionMetrics metrics = model.evaluate(test);
  std::string html = metrics.per_target.empty() ? beside_baselines(metrics) : "";
  for (std::size_t t = 0; t < std::min(metrics.per_target.size(), most_targets); ++t) {
    html +=
        text("<h3>{}</h3>\n", escape(model.targets()[t])) + beside_baselines(metrics.per_target[t]);
  }
  const bool has_more = metrics.per_target.size() > most_targets;
  return html + caption(metrics.rows, has_more ? " The other targets are not shown." : "");
}

std::string scores_section(const DNNClassifier& model, const Table& test) {
  const ClassificationMetrics metrics = model.evaluate(test);
  return beside_baselines(metrics) +
         caption(metrics.rows,
                 metrics.auc ? text(" Precision and recall are of '{}'.", model.classes()[1]) : "");
}

}  // namespace tensorlite::detail::page
