#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

std::string coverage_row(const TestRows& rows, const Interval& interval, double level,
                         std::size_t target) {
  const std::vector<double> lower = interval.lower.to_vector<double>();
  const std::vector<double> upper = interval.upper.to_vector<double>();
  const std::size_t targets = lower.size() / rows.table.rows();
  double total = 0;
  double squares = 0;
  double held = 0;
  double width = 0;
  for (std::int64_t row = 0; row < rows.table.rows(); ++row) {
    const std::size_t at = row * targets + target;
    const double weight = rows.weight(row);
    total += weight;
    squares += weight * weight;
    held += lower[at] <= rows.targets[at] && rows.targets[at] <= upper[at] ? weight : 0;
    width += weight * (upper[at] - lower[at]);
  }
  const double error = std::sqrt(level * (1 - level) * squares) / total;
  return text(R"(<tr><td>{0:.0f}%</td><td>{1} <span>&#177;&#160;{2}</span></td>)"
              R"(<td class="fill"><div class="gauge">{3}<b style="left:{0:.0f}%"></b></div></td>)"
              "<td>{4}</td></tr>\n",
              level * 100, percent(held / total), percent(error), meter(held / total),
              number(width / total));
}

}  // namespace

std::string coverage_section(const DNNRegressor& model, const TestRows& rows) {
  const ModelSummary summary = model.summary();
  const std::size_t targets = std::min(summary.targets.size(), most_targets);
  std::vector<std::string> lines(targets);
  for (const double level : {0.5, 0.8, 0.9, 0.95}) {
    // The held-out errors must reach beyond the level.
    if (static_cast<double>(summary.interval_rows) * (1 - level) >= 1) {
      const Interval interval = model.predict_interval(rows.table, level);
      for (std::size_t t = 0; t < targets; ++t) {
        lines[t] += coverage_row(rows, interval, level, t);
      }
    }
  }
  if (lines[0].empty()) {
    return section("Intervals",
                   paragraph("This model gives no intervals, since its run held out no rows to "
                             "measure its errors on. Train without --epochs and --steps for them.",
                             "soft"));
  }
  std::string html;
  for (std::size_t t = 0; t < targets; ++t) {
    html += targets > 1 ? text("<h3>{}</h3>\n", escape(summary.targets[t])) : "";
    html += table(
        "<tr><th>Level</th><th>Covered</th><th></th><th>Mean width</th></tr>\n" + lines[t], "bars");
  }
  return section("Intervals",
                 html + paragraph(text("How often an interval held the actual value, in {}. The "
                                       "mark on a bar is the level that was asked for.",
                                       rows.words(rows.table.rows())),
                                  "soft"));
}

}  // namespace tensorlite::detail::page
