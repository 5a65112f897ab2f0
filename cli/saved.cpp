// The commands that use a saved model.

#include <tensorlite/detail/paths.h>

#include <algorithm>
#include <iostream>
#include <numeric>

#include "prediction_output.h"
#include "problem.h"
#include "scores.h"

namespace tensorlite::cli {
namespace {

template <class Action>
void with_saved_model(const Arguments& arguments, const Action& action) {
  const ThreadLimit limit(arguments.threads);
  const std::optional<double> threshold = arguments.model.threshold;
  if (saved_task(arguments.model_dir) == Task::regression) {
    if (threshold) {
      throw UsageError("--threshold is for a classifier, and this is a regressor. Leave it out.");
    }
    action(DNNRegressor::load(arguments.model_dir));
    return;
  }
  if (arguments.interval) {
    throw UsageError("--interval is for a regressor. A classifier gives probabilities instead.");
  }
  DNNClassifier model = DNNClassifier::load(arguments.model_dir);
  if (threshold) {
    model.set_threshold(*threshold);
  }
  action(model);
}

std::vector<std::string> headings(const DNNRegressor& model) {
  std::vector<std::string> names = model.outputs();
  for (std::string& name : names) {
    name.replace(0, model.targets().size() > 1 ? 0 : model.targets()[0].size(),
                 model.targets().size() > 1 ? "prediction_" : "prediction");
  }
  return names;
}

std::vector<std::string> headings(const DNNClassifier& model) {
  std::vector<std::string> names{"prediction"};
  for (const std::string& name : model.classes()) {
    names.push_back("probability_" + name);
  }
  return names;
}

/// Named columns of numbers.
struct Numbers {
  void add(std::string name, const Tensor& matrix, std::int64_t column) {
    names.push_back(std::move(name));
    values.push_back(matrix.slice(1, column, column + 1).to_vector<double>());
  }

  std::vector<std::string> names;
  std::vector<std::vector<double>> values;
};

/// The columns that `--interval` and `--explain` add for some rows.
template <class Model>
Numbers additions(const Model& model, const Table& rows, const Arguments& arguments) {
  Numbers added;
  std::vector<std::string> targets{""};
  const auto suffix = [&](const std::string& target) {
    return targets.size() > 1 ? '_' + target : std::string();
  };
  if constexpr (std::is_same_v<Model, DNNRegressor>) {
    targets = model.targets();
    if (arguments.interval) {
      const Interval interval = model.predict_interval(rows, *arguments.interval);
      const Shape shape{rows.rows(), std::ssize(targets)};
      const Tensor lower = interval.lower.reshape(shape);
      const Tensor upper = interval.upper.reshape(shape);
      for (std::int64_t t = 0; t < shape[1]; ++t) {
        added.add("lower" + suffix(targets[t]), lower, t);
        added.add("upper" + suffix(targets[t]), upper, t);
      }
    }
  }
  for (std::size_t t = 0; arguments.explains && t < targets.size(); ++t) {
    const Explanation explanation = model.explain(rows, {.target = targets[t]});
    added.add("base" + suffix(targets[t]), explanation.base.unsqueeze(1), 0);
    for (std::int64_t c = 0; c < std::ssize(explanation.columns); ++c) {
      added.add("because" + suffix(targets[t]) + '_' + explanation.columns[c], explanation.because,
                c);
    }
  }
  return added;
}

/// The output for some rows, each of which has `width` answers. Its columns are yet to be named.
template <class Model>
Table output_for(const Model& model, const Table& rows, std::span<const double> answers,
                 std::int64_t width, const Arguments& arguments) {
  const std::int64_t count = rows.rows();
  std::vector<Column> columns;
  const auto add = [&](auto&& values) {
    columns.emplace_back(std::to_string(columns.size()), std::forward<decltype(values)>(values));
  };
  if constexpr (std::is_same_v<Model, DNNClassifier>) {
    std::vector<std::string> classes(count);
    for (std::int64_t row = 0; row < count; ++row) {
      classes[row] = model.classes()[model.decide(answers.subspan(row * width, width))];
    }
    add(std::move(classes));
  }
  for (std::int64_t c = 0; c < width; ++c) {
    std::vector<double> values(count);
    for (std::int64_t row = 0; row < count; ++row) {
      values[row] = answers[row * width + c];
    }
    add(std::move(values));
  }
  for (std::vector<double>& values : additions(model, rows, arguments).values) {
    add(std::move(values));
  }
  for (const std::string& id : arguments.ids) {
    columns.push_back(rows.column(id + " (as written)"));
  }
  return Table(std::move(columns));
}

/// In pieces of a bounded size, as a row may have thousands of classes.
template <class Model>
void predict_rows(const Model& model, const Table& rows, const Arguments& arguments,
                  const PredictOptions& options, const TakeRows& take) {
  constexpr std::size_t most_answers = 1 << 18;
  std::vector<double> answers;
  const auto gather = [&](std::int64_t first, const Tensor& block) {
    const std::span more(block.data<const double>(), block.numel());
    answers.insert(answers.end(), more.begin(), more.end());
    const std::int64_t end = first + block.size(0);
    if (answers.size() >= most_answers || end == rows.rows()) {
      std::vector<std::int64_t> own(std::ssize(answers) / block.size(1));
      std::iota(own.begin(), own.end(), end - std::ssize(own));
      const Table piece = std::ssize(own) == rows.rows() ? rows : rows.take(own);
      take(output_for(model, piece, answers, block.size(1), arguments));
      answers.clear();
    }
  };
  model.predict_in_blocks(rows, gather, options);
}

template <class Model>
void predict_with(const Model& model, const Arguments& arguments) {
  CsvOptions columns = model.csv_for_predict();
  columns.as_written = arguments.ids;  // So that "007" stays as it is.
  const TableStream table = read_columns(arguments.data, columns, arguments);
  const Table none = table.sample(0);
  std::vector<std::string> names = headings(model);
  const std::int64_t width = std::ssize(names) - (std::is_same_v<Model, DNNClassifier> ? 1 : 0);
  for (const std::string& name : additions(model, none, arguments).names) {
    if (std::ranges::count(arguments.ids, name) > 0) {
      throw UsageError("two columns would be named '" + printable(name) +
                       "'. Leave it out of --id, or rename it in the file.");
    }
    names.push_back(name);
  }
  names.insert(names.end(), arguments.ids.begin(), arguments.ids.end());
  write_predictions(arguments, names, [&](const TakeRows& take) {
    if (table.fits_in_memory() && table.rows() > 0) {
      predict_rows(model, table.load(), arguments, {.on_warning = warn}, take);
      return;
    }
    take(output_for(model, none, {}, width, arguments));
    model.warn_of_inputs(table, {.on_warning = warn});
    table.for_each([&](const Table& part) { predict_rows(model, part, arguments, {}, take); });
  });
}

}  // namespace

void evaluate(const Arguments& arguments) {
  with_saved_model(arguments, [&](const auto& model) {
    const TableStream table = read_columns(arguments.data, model.csv_for_evaluate(), arguments);
    const Json scores = score(model, table, {.on_warning = warn}, arguments.importance);
    if (arguments.json) {
      print_json(scores);
    } else {
      std::cout << scores["rows"] << " rows: ";
      print_scores(scores);
    }
  });
}

void predict(const Arguments& arguments) {
  for (const std::string& id : arguments.ids) {
    if (std::ranges::count(arguments.ids, id) > 1) {
      throw UsageError("--id names '" + printable(id) + "' twice. Name it once.");
    }
  }
  check_prediction_output(arguments);
  with_saved_model(arguments, [&](const auto& model) { predict_with(model, arguments); });
}

void export_model(const Arguments& arguments) {
  if (detail::is_within(arguments.onnx, arguments.model_dir)) {
    throw UsageError("--onnx is inside MODEL_DIR, which may hold only the model. Put it beside.");
  }
  with_saved_model(arguments, [&](const Estimator& model) { model.export_onnx(arguments.onnx); });
}

}  // namespace tensorlite::cli
