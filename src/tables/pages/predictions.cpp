#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

constexpr std::string_view section_name = "Predicted against actual";

std::string scatter(const std::string& target, const Examples& examples,
                    std::span<const double> predictions) {
  constexpr std::int64_t most_points = 1500;
  const std::int64_t rows = std::ssize(predictions);
  const std::int64_t count = std::min(rows, most_points);
  std::vector<Point> points;
  std::vector<double> values;
  for (const std::int64_t row : spread_rows(rows, count)) {
    points.push_back({examples.targets[row], predictions[row]});
    values.insert(values.end(), {examples.targets[row], predictions[row]});
  }
  const Axis actual("actual " + target, values);
  Chart chart(actual, Axis("predicted " + target, values));
  chart.cloud(points);
  chart.guide({actual.low, actual.low}, {actual.high, actual.high});
  return chart.figure(text("{}On the dashed line, a prediction is exact.",
                           count < rows ? text("A sample of {} rows. ", number(count)) : ""));
}

std::string error_histogram(const Examples& examples, std::span<const double> predictions,
                            std::string_view rows_words) {
  std::vector<double> errors;
  for (std::size_t row = 0; row < predictions.size(); ++row) {
    if (const double error = predictions[row] - examples.targets[row]; std::isfinite(error)) {
      errors.push_back(error);
    }
  }
  if (errors.empty()) {
    return "";
  }
  std::sort(errors.begin(), errors.end());
  const std::size_t tail = errors.size() / 100;
  const double reach = std::max({-errors[tail], errors[errors.size() - 1 - tail], 1e-12});
  const std::int64_t bins = errors.size() < 300 ? 11 : 41;
  const double width = reach / static_cast<double>(bins) * 2;
  std::vector<double> counts(bins);
  double beyond = 0;
  for (const double error : errors) {
    const double bin = std::min((error / reach + 1) / 2 * static_cast<double>(bins), bins - 1.0);
    ++(std::abs(error) > reach ? beyond : counts[static_cast<std::size_t>(bin)]);
  }
  const double highest = *std::max_element(counts.begin(), counts.end());
  Chart chart(Axis("predicted minus actual", std::array{-reach, reach}),
              Axis("rows", std::array{0.0, std::max(highest, 5.0)}));
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    chart.column(bin * width - reach, (bin + 1) * width - reach, counts[bin]);
  }
  return chart.figure(
      text("In {}, the errors run from {} to {}.{}", rows_words, number(errors.front()),
           number(errors.back()),
           beyond > 0 ? text(" The {} largest are not drawn.", number(beyond)) : ""));
}

/// No name stands for the other classes. Many columns have room only for numbers.
std::string class_heading(std::string_view name, std::size_t line, bool of_column,
                          std::size_t columns) {
  if (name.empty()) {
    return "<th><i>others</i></th>";
  }
  const std::string label = columns <= 6 ? escape(name, 24)
                            : of_column  ? text("({})", line + 1)
                                         : text("{} ({})", escape(name, 20), line + 1);
  return text(R"(<th title="{}">{}</th>)", escape(name, 200), label);
}

std::string confusion(const std::vector<std::string>& classes, const TestRows& examples,
                      std::span<const std::int64_t> choices) {
  const std::vector<std::int64_t> listed = commonest_classes(examples, std::ssize(classes), 12);
  const std::size_t others = listed.size();
  const std::size_t columns = others + (others < classes.size() ? 1 : 0);
  const auto line_of = [&](std::int64_t label) {
    return std::find(listed.begin(), listed.end(), label) - listed.begin();
  };
  std::vector<std::vector<double>> counts(others + 1, std::vector<double>(others + 1));
  std::vector<double> totals(others + 1);
  std::vector<double> hits(others + 1);
  for (std::size_t row = 0; row < choices.size(); ++row) {
    const auto label = static_cast<std::int64_t>(examples.targets[row]);
    const auto line = line_of(label);
    ++counts[line][line_of(choices[row])];
    ++totals[line];
    hits[line] += label == choices[row] ? 1 : 0;
  }
  const auto heading = [&](std::size_t line, bool of_column) {
    const std::string_view name = line < others ? classes[listed[line]] : std::string_view();
    return class_heading(name, line, of_column, columns);
  };
  std::string rows =
      text(R"(<tr><th></th><th class="left" colspan="{}">Predicted</th></tr><tr><th>Actual</th>)",
           columns + 1);
  for (std::size_t column = 0; column < columns; ++column) {
    rows += heading(column, true);
  }
  rows += "<th>Correct</th></tr>\n";
  for (std::size_t line = 0; line < others + (totals[others] > 0 ? 1 : 0); ++line) {
    rows += "<tr>" + heading(line, false);
    for (std::size_t column = 0; column < columns; ++column) {
      const double count = counts[line][column];
      const bool is_mixed = line == others && column == others;
      rows +=
          text(R"(<td class="{}" style="--a:{:.2f}">{}</td>)",
               count == 0       ? "none"
               : line == column ? "hit"
                                : "miss",
               count > 0 && !is_mixed ? 0.55 * std::sqrt(count / totals[line]) : 0, number(count));
    }
    rows += text("<td>{}</td></tr>\n", percent(hits[line] / totals[line]));
  }
  return text(
      "<figure>{}<figcaption>The actual and predicted classes of {}.{}</figcaption>"
      "</figure>\n",
      table(rows, "matrix"), examples.words(std::ssize(choices)),
      totals[others] > 0 || columns > others
          ? " Others are the rarer classes, and any that training lacked."
          : "");
}

/// With two classes, of the second's probability; with more, of the likeliest's.
std::string calibration(const std::vector<std::string>& classes, const Examples& examples,
                        std::span<const double> probabilities,
                        std::span<const std::int64_t> choices) {
  struct Bin {
    std::int64_t rows = 0;
    double weight = 0;
    double claimed = 0;
    double right = 0;
  };
  const bool is_binary = classes.size() == 2;
  std::vector<Bin> bins(choices.size() < 300 ? 5 : 10);
  for (std::size_t row = 0; row < choices.size(); ++row) {
    const std::int64_t label = is_binary ? 1 : choices[row];
    const double p = probabilities[row];
    const double weight = examples.weight(row);
    Bin& bin = bins[p > 0 ? std::min<std::size_t>(p * bins.size(), bins.size() - 1) : 0];
    ++bin.rows;
    bin.weight += weight;
    bin.claimed += weight * p;
    bin.right += examples.targets[row] == label ? weight : 0;
  }
  std::vector<Point> points;
  for (const Bin& bin : bins) {
    if (bin.rows >= std::min<std::int64_t>(10, 1 + std::ssize(choices) / 20)) {  // Fewer are noise.
      points.push_back({bin.claimed / bin.weight, bin.right / bin.weight});
    }
  }
  constexpr std::array range{0.0, 1.0};
  Chart chart(Axis("probability of " + (is_binary ? classes[1] : "the predicted class"), range),
              Axis("share of rows that have it", range));
  chart.guide({0, 0}, {1, 1});
  chart.line(points, 0);
  chart.marks(points, 0);
  return chart.figure("Calibration. On the dashed line, a probability means what it says.");
}

}  // namespace

std::string predictions_section(const DNNRegressor& model, const TestRows& rows) {
  const ModelSummary summary = model.summary();
  const std::vector<std::string>& names = summary.targets;
  const std::size_t shown = std::min(names.size(), most_targets);
  std::vector<Examples> actual(shown);
  std::vector<std::vector<double>> predicted(shown);
  each_prediction(model, rows.table, [&](std::int64_t row, std::span<const double> outputs) {
    for (std::size_t t = 0; t < shown; ++t) {
      actual[t].targets.push_back(rows.targets[row * names.size() + t]);
      predicted[t].push_back(outputs[central_output(summary, t)]);
    }
  });
  std::string html;
  for (std::size_t t = 0; t < shown; ++t) {
    html += text("<div class=\"pair\">{}{}</div>\n", scatter(names[t], actual[t], predicted[t]),
                 error_histogram(actual[t], predicted[t], rows.words(rows.table.rows())));
  }
  return section(section_name, html);
}

std::string predictions_section(const DNNClassifier& model, const TestRows& rows) {
  const std::vector<std::string>& classes = model.classes();
  std::vector<std::int64_t> choices;
  std::vector<double> probabilities;
  each_prediction(model, rows.table, [&](std::int64_t /*row*/, std::span<const double> all) {
    choices.push_back(model.decide(all));
    probabilities.push_back(all[classes.size() == 2 ? 1 : choices.back()]);
  });
  const std::string matrix = confusion(classes, rows, choices);
  const bool is_wide = classes.size() > 3;
  return section(section_name,
                 text("{}<div class=\"pair\">{}{}</div>\n", is_wide ? matrix : "",
                      is_wide ? "" : matrix, calibration(classes, rows, probabilities, choices)));
}

}  // namespace tensorlite::detail::page
