#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/random_bits.h"
#include "tables/estimator/evaluation.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

std::string scatter(const std::string& target, const Examples& examples,
                    std::span<const double> predictions) {
  constexpr std::size_t most_points = 1500;
  const std::size_t rows = predictions.size();
  const std::size_t count = std::min(rows, most_points);
  std::vector<Point> points;
  std::vector<double> values;
  for (std::size_t index = 0; index < count; ++index) {
    // One from each stretch of the rows, and not at a fixed place, which a period would bias.
    const std::size_t first = index * rows / count;
    const std::size_t row = first + mix64(index) % ((index + 1) * rows / count - first);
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

std::string error_histogram(const Examples& examples, std::span<const double> predictions) {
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
      text("The errors run from {} to {}.{}", number(errors.front()), number(errors.back()),
           beyond > 0 ? text(" The {} largest are not drawn.", number(beyond)) : ""));
}

std::string regression(const FittedModel& model, const Examples& examples,
                       std::span<const double> predictions, const RegressionMetrics& metrics) {
  constexpr std::size_t most_shown = 8;
  const std::vector<std::string>& names = model.options.targets;
  std::string html;
  for (std::size_t t = 0; t < std::min(names.size(), most_shown); ++t) {
    const RegressionMetrics& scores = names.size() > 1 ? metrics.per_target[t] : metrics;
    Examples actual;
    std::vector<double> predicted;
    for (std::int64_t row = 0; row < metrics.rows; ++row) {
      actual.targets.push_back(examples.targets[row * names.size() + t]);
      predicted.push_back(predictions[row * model.target.outputs() + model.target.central(t)]);
    }
    html += tiles({{number(scores.rmse, 4), "RMSE"},
                   {number(scores.mae, 4), "mean absolute error"},
                   {number(scores.r2, 4), "R\u00b2"},
                   {number(scores.rows), "test rows"}}) +
            paragraph(text("For {}, a linear model has an RMSE of {}, and a constant {}.", names[t],
                           number(scores.linear.rmse, 4), number(scores.constant.rmse, 4)),
                      "soft") +
            text("<div class=\"pair\">{}{}</div>\n", scatter(names[t], actual, predicted),
                 error_histogram(actual, predicted));
  }
  return names.size() > most_shown ? html + paragraph("The other targets are not drawn.", "soft")
                                   : html;
}

/// For each row, the predicted class and one probability: with two classes the second's, and with
/// more that class's.
struct Choices {
  std::vector<std::int64_t> classes{};
  std::vector<double> probabilities{};
};

Choices choose(const FittedModel& model, const Table& table) {
  const std::int64_t classes = model.target.outputs();
  const EncodedRows encoded = model.encoder.encode(table);
  Choices choices;
  for (const RowRange block : model.blocks(encoded.rows)) {
    const std::vector<double> answers = model.predict(encoded, block);
    for (auto row = answers.begin(); row != answers.end(); row += classes) {
      choices.classes.push_back(model.target.decide({row, row + classes}));
      choices.probabilities.push_back(row[classes == 2 ? 1 : choices.classes.back()]);
    }
  }
  return choices;
}

/// The classes that get a line of their own: the commonest, in their usual order.
std::vector<std::int64_t> listed_classes(const Examples& examples, std::int64_t classes) {
  constexpr std::int64_t most_listed = 12;
  std::vector<std::int64_t> rows(classes);
  for (const double target : examples.targets) {
    if (target >= 0) {
      ++rows[static_cast<std::size_t>(target)];
    }
  }
  std::vector<std::int64_t> listed = all_rows(classes);
  std::stable_sort(listed.begin(), listed.end(),
                   [&rows](std::int64_t a, std::int64_t b) { return rows[a] > rows[b]; });
  listed.resize(std::min(classes, most_listed));
  std::sort(listed.begin(), listed.end());
  return listed;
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

std::string confusion(const std::vector<std::string>& classes, const Examples& examples,
                      std::span<const std::int64_t> choices) {
  const std::vector<std::int64_t> listed = listed_classes(examples, std::ssize(classes));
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
      "<figure>{}<figcaption>Test rows by their actual and predicted class.{}</figcaption>"
      "</figure>\n",
      table(rows, "matrix"),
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

std::string classification(const FittedModel& model, const Examples& examples,
                           const ClassificationMetrics& scores) {
  const std::vector<std::string>& classes = model.target.classes;
  std::vector<std::pair<std::string, std::string>> figures{{percent(scores.accuracy), "accuracy"},
                                                           {number(scores.log_loss), "log loss"}};
  if (scores.auc) {
    figures.emplace_back(number(*scores.auc), "AUC");
  }
  figures.emplace_back(number(scores.rows), "test rows");
  const auto [choices, probabilities] = choose(model, examples.table);
  const std::string baselines =
      text("A linear model has an accuracy of {} and a log loss of {}, and a constant {} and {}.",
           percent(scores.linear.accuracy), number(scores.linear.log_loss),
           percent(scores.constant.accuracy), number(scores.constant.log_loss));
  return tiles(figures) + paragraph(baselines, "soft") +
         text("{}<div class=\"pair\">{}{}</div>\n",
              classes.size() > 3 ? confusion(classes, examples, choices) : "",
              classes.size() > 3 ? "" : confusion(classes, examples, choices),
              calibration(classes, examples, probabilities, choices));
}

}  // namespace

std::string predictions_section(const FittedModel& model, const Table& test) {
  const Scores scores = evaluate(model, test, {});
  const Examples examples = ExampleSelector(model.options, model.target.classes).select(test);
  return section(
      "Predicted against actual",
      model.target.is_class()
          ? classification(model, examples, scores.classification())
          : regression(model, examples, model.predict(examples.table), scores.regression()));
}

}  // namespace tensorlite::detail::page
