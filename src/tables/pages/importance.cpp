#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {

std::string columns_sections(const Estimator& model, const TestRows& rows) {
  constexpr std::string_view heading = "Which columns matter";
  constexpr std::int64_t most_predictions = 50'000;
  constexpr std::int64_t most_columns = 500;
  constexpr std::size_t most_listed = 15;
  constexpr std::size_t most_drawn = 6;
  const ModelSummary summary = model.summary();
  const std::int64_t columns = std::ssize(summary.inputs);
  if (columns == 0 || rows.table.rows() < 2) {
    return "";
  }
  if (columns > most_columns) {
    return section(heading, paragraph(text("The model reads {} columns, too many to try each for "
                                           "this page. Give --importance to have them printed.",
                                           number(columns)),
                                      "soft"));
  }
  const std::int64_t count = std::min(rows.table.rows(), most_predictions / columns);
  const std::vector<ColumnImportance> ranked = model.importance(
      rows.table,
      {.rows = count, .repeats = std::min<std::int64_t>(3, most_predictions / columns / count)});
  // Digits far below the first column's are noise.
  const double unit =
      std::pow(10.0, std::floor(std::log10(std::max(ranked[0].increase, 1e-100))) - 3);
  std::string lines;
  std::vector<std::string> leading;
  for (const ColumnImportance& each :
       std::span(ranked).first(std::min(ranked.size(), most_listed))) {
    lines += text("<tr>{}<td class=\"fill\">{}</td><td>{}</td></tr>\n", name_cell(each.column),
                  meter(each.increase > 0 ? each.increase / ranked[0].increase : 0),
                  number(std::round(each.increase / unit) * unit));
    if (leading.size() < most_drawn && each.increase > std::max(ranked[0].increase / 200, 0.0)) {
      leading.push_back(each.column);
    }
  }
  const std::string caption = text(
      "How much the {} rises when a column's cells are shuffled, in {}.{}",
      summary.task == Task::classification                     ? "log loss"
      : summary.loss == "poisson" || summary.loss == "tweedie" ? "deviance"
      : summary.quantiles.empty()                              ? "RMSE"
                                                               : "pinball loss",
      rows.words(count),
      ranked.size() > most_listed ? text(" The first {} of {}.", most_listed, ranked.size()) : "");
  return section(heading, table(lines, "bars") + paragraph(caption, "soft")) +
         (leading.empty() ? "" : effects_section(model, rows, leading));
}

}  // namespace tensorlite::detail::page
