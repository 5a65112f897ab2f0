// Partial dependence: the mean prediction of some rows, when one column is given other cells.

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

using Rows = std::vector<std::int64_t>;

constexpr std::int64_t most_trials = 20;

/// What is drawn of a prediction.
struct Outputs {
  Rows positions{};
  std::vector<std::string> names{};  ///< If there are several, which are then classes.
  std::string title{};
  bool are_probabilities = false;

  [[nodiscard]] std::string shown(double value) const {
    return are_probabilities ? percent(value) : number(value, 4);
  }
};

Outputs outputs_of(const ModelSummary& model, const TestRows& rows) {
  constexpr std::int64_t most_classes = 5;
  if (model.task == Task::regression) {
    return {{central_output(model, 0)}, {}, model.targets[0]};
  }
  if (model.classes.size() == 2) {
    return {{1}, {}, text("probability of {}", model.classes[1]), true};
  }
  Outputs outputs{
      commonest_classes(rows, std::ssize(model.classes), most_classes), {}, "probability", true};
  for (const std::int64_t position : outputs.positions) {
    outputs.names.push_back(model.classes[position]);
  }
  return outputs;
}

/// One value of a column, or one stretch of its values.
struct Trial {
  Rows donors{};  ///< The rows whose cells are given to the others. The middle one names it.
  std::vector<double> means{};  ///< Of each output.

  [[nodiscard]] std::int64_t row() const { return donors[donors.size() / 2]; }
};

/// Quantiles of the numbers. Dates are stretches, so that weekdays and hours average out.
std::vector<Trial> numeric_trials(const Column& column) {
  const std::span<const double> x = column.numbers();
  Rows sorted = all_rows(column.size());
  std::erase_if(sorted, [&](std::int64_t row) { return !std::isfinite(x[row]); });
  std::ranges::stable_sort(sorted, {}, [&](std::int64_t row) { return x[row]; });
  // A value that most rows have, such as 0, must not take most of the trials.
  Rows thinned;
  const std::size_t most_equal = 1 + sorted.size() / 50;
  for (std::size_t index = 0; index < sorted.size(); ++index) {
    if (index < most_equal || x[sorted[index]] != x[sorted[index - most_equal]]) {
      thinned.push_back(sorted[index]);
    }
  }
  sorted = std::move(thinned);
  std::vector<Trial> trials;
  const std::int64_t count = std::ssize(sorted);
  for (std::int64_t k = 0; k < most_trials && count > 0; ++k) {
    const std::int64_t first = k * count / most_trials;
    const std::int64_t end = std::max((k + 1) * count / most_trials, first + 1);
    const std::int64_t tail = count / 100;
    const Trial trial{column.kind() == ColumnKind::date
                          ? Rows(sorted.begin() + first, sorted.begin() + end)
                          : Rows{sorted[tail + k * (count - 1 - 2 * tail) / (most_trials - 1)]}};
    if (trials.empty() || x[trial.row()] > x[trials.back().row()]) {
      trials.push_back(trial);
    }
  }
  return trials;
}

/// The rows of each value, with the commonest value first.
std::vector<Trial> category_trials(const Column& column) {
  std::vector<Trial> trials(column.categories().size() + 1);
  for (std::int64_t row = 0; row < column.size(); ++row) {
    trials[column.codes()[row] + 1].donors.push_back(row);
  }
  std::erase_if(trials, [](const Trial& trial) { return trial.donors.empty(); });
  std::ranges::stable_sort(trials, std::greater(),
                           [](const Trial& trial) { return trial.donors.size(); });
  return trials;
}

class Effects {
 public:
  Effects(const Estimator& model, const TestRows& rows)
      : model_(model), table_(rows.table), outputs_(outputs_of(model.summary(), rows)) {
    constexpr std::int64_t most_rows = 150;
    others_ = sample_of(table_, most_rows);
  }

  [[nodiscard]] const Outputs& outputs() const { return outputs_; }
  [[nodiscard]] std::int64_t rows() const { return others_.rows(); }

  [[nodiscard]] std::string figure(const std::string& name) const {
    const Column& column = table_.column(name);
    return column.kind() == ColumnKind::categorical ? bars(column) : curve(column);
  }

 private:
  void measure(const Column& column, std::vector<Trial>& trials) const {
    Rows repeated;
    Rows donors;
    for (Trial& trial : trials) {
      trial.means.assign(outputs_.positions.size(), 0);
      for (std::int64_t row = 0; row < rows(); ++row) {
        repeated.push_back(row);
        donors.push_back(trial.donors[row * std::ssize(trial.donors) / rows()]);
      }
    }
    std::vector<Column> columns = others_.take(repeated).columns();
    *std::ranges::find(columns, column.name(), &Column::name) =
        Table{column}.take(donors).columns()[0];
    each_prediction(model_, Table(columns), [&](std::int64_t row, std::span<const double> all) {
      std::vector<double>& means = trials[row / rows()].means;
      for (std::size_t k = 0; k < means.size(); ++k) {
        means[k] += all[outputs_.positions[k]] / static_cast<double>(rows());
      }
    });
  }

  [[nodiscard]] std::string curve(const Column& column) const {
    std::vector<Trial> trials = numeric_trials(column);
    const std::span<const double> x = column.numbers();
    const auto gap = std::ranges::find_if(x, [](double each) { return std::isnan(each); });
    const bool shows_gap = gap != x.end() && outputs_.positions.size() == 1;
    if (shows_gap) {
      trials.push_back({{gap - x.begin()}});
    }
    measure(column, trials);
    std::string caption;
    if (shows_gap) {
      caption = text("With an empty cell: {}.", outputs_.shown(trials.back().means[0]));
      trials.pop_back();
    }
    std::vector<double> across;
    std::vector<double> up;
    std::vector<std::vector<Point>> lines(outputs_.positions.size());
    for (const Trial& trial : trials) {
      across.push_back(x[trial.row()]);
      for (std::size_t k = 0; k < lines.size(); ++k) {
        up.push_back(trial.means[k]);
        lines[k].push_back({across.back(), up.back()});
      }
    }
    Chart chart(column.kind() == ColumnKind::date   ? Axis::of_dates(column.name(), across)
                : column.kind() == ColumnKind::time ? Axis::of_times(column.name(), across)
                                                    : Axis(column.name(), across),
                Axis(outputs_.title, up));
    for (std::size_t k = 0; k < lines.size(); ++k) {
      chart.line(lines[k], k);
      chart.marks(lines[k], k);
    }
    return chart.figure(caption);
  }

  /// From `centre` to a lone output, which is at most `reach` away; or the classes side by side.
  [[nodiscard]] std::string bar(const Trial& trial, double centre, double reach) const {
    if (trial.means.size() == 1) {
      const double share = reach > 0 ? (trial.means[0] - centre) / reach / 2 : 0;
      return text(R"(<div class="bar centred"><i class="{}" style="margin-left:{};width:{}"></i>)"
                  "</div></td><td>{}",
                  colour(share < 0 ? 1 : 0), percent(0.5 + std::min(share, 0.0)),
                  percent(std::abs(share)), outputs_.shown(trial.means[0]));
    }
    std::string parts;
    for (std::size_t k = 0; k < trial.means.size(); ++k) {
      parts += text(R"(<i class="{0}" style="width:{1}" title="{2} {1}"></i>)", colour(k),
                    percent(trial.means[k]), escape(outputs_.names[k], 60));
    }
    return text("<div class=\"bar\">{}</div>", parts);
  }

  [[nodiscard]] std::string bars(const Column& column) const {
    constexpr std::int64_t most_bars = 10;
    std::vector<Trial> trials = category_trials(column);
    const std::int64_t values = std::ssize(trials);
    const bool is_free_text = values > most_trials && 2 * values > column.size();
    trials.resize(std::min(values, is_free_text ? most_trials : most_bars));
    measure(column, trials);
    std::ranges::stable_sort(trials, std::greater(), [](const Trial& t) { return t.means[0]; });
    double sum = 0;
    double count = 0;
    for (const Trial& trial : trials) {
      sum += trial.means[0] * static_cast<double>(trial.donors.size());
      count += static_cast<double>(trial.donors.size());
    }
    const double centre = sum / count;
    const double reach =
        std::max(trials.front().means[0] - centre, centre - trials.back().means[0]);
    std::string caption = values > most_bars ? text("The {} commonest of {} values.", most_bars,
                                                    number(static_cast<double>(values)))
                                             : "";
    if (is_free_text) {
      trials.erase(trials.begin() + most_bars / 2, trials.end() - most_bars / 2);
      caption =
          text("Its texts hardly repeat. These are the highest and lowest of {} that were tried.",
               most_trials);
    }
    std::string lines = text("<tr><th class=\"left name\">{}</th><th colspan=\"2\">{}</th></tr>\n",
                             escape(column.name(), 60), escape(outputs_.title, 38));
    for (const Trial& trial : trials) {
      lines += text("<tr>{}<td class=\"fill\">{}</td></tr>\n", name_cell(column.text(trial.row())),
                    bar(trial, centre, reach));
    }
    return text("<figure class=\"{}\">{}<figcaption>{}</figcaption></figure>\n",
                is_free_text ? "prose" : "", table(lines, "bars"), caption);
  }

  const Estimator& model_;
  const Table& table_;
  Outputs outputs_;
  Table others_;  // The rows that keep their other cells.
};

}  // namespace

std::string effects_section(const Estimator& model, const TestRows& rows,
                            const std::vector<std::string>& columns) {
  const Effects effects(model, rows);
  std::string figures;
  for (const std::string& column : columns) {
    figures += effects.figure(column);
  }
  const std::vector<std::string>& classes = effects.outputs().names;
  return section(
      "What the leading columns do",
      paragraph(text("The mean prediction for {}, when all are given the same cell in one column "
                     "and keep their others. It shows what the model does, not what causes what.",
                     rows.words(effects.rows())),
                "soft") +
          (classes.empty() ? "" : legend(classes)) +
          text("<div class=\"pair\">{}</div>\n", figures));
}

}  // namespace tensorlite::detail::page
