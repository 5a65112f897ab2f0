// The commands that use a saved model.

#include <tensorlite/detail/paths.h>

#include <algorithm>
#include <iostream>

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

/// The columns that `--interval` and `--explain` add for some rows.
struct Additions {
  template <class Model>
  Additions(const Model& model, const Table& rows, const Arguments& arguments) {
    std::vector<std::string> targets{""};
    const auto suffix = [&](const std::string& target) {
      return targets.size() > 1 ? '_' + target : std::string();
    };
    if constexpr (std::is_same_v<Model, DNNRegressor>) {
      targets = model.targets();
      if (arguments.interval) {
        const Interval interval = model.predict_interval(rows, *arguments.interval);
        const Shape shape{rows.rows(), std::ssize(targets)};
        for (std::int64_t t = 0; t < shape[1]; ++t) {
          add("lower" + suffix(targets[t]), interval.lower.reshape(shape), t);
          add("upper" + suffix(targets[t]), interval.upper.reshape(shape), t);
        }
      }
    }
    for (std::size_t t = 0; arguments.explains && t < targets.size(); ++t) {
      const Explanation explanation = model.explain(rows, {.target = targets[t]});
      add("base" + suffix(targets[t]), explanation.base.unsqueeze(1), 0);
      for (std::int64_t c = 0; c < std::ssize(explanation.columns); ++c) {
        add("because" + suffix(targets[t]) + '_' + explanation.columns[c], explanation.because, c);
      }
    }
  }

  void add(std::string name, const Tensor& matrix, std::int64_t column) {
    names.push_back(std::move(name));
    values.push_back(matrix.slice(1, column, column + 1).to_vector<double>());
  }

  std::vector<std::string> names;
  std::vector<std::vector<double>> values;
};

/// Makes cells of the user's text, and warns of the first that it has to change.
class TextCells {
 public:
  explicit TextCells(bool is_exact) : is_exact_(is_exact) {}

  std::string operator()(const std::string& text) {
    const std::string safe = is_exact_ ? text : harmless(text);
    if (safe != text && !std::exchange(has_warned_, true)) {
      warn("Text that a spreadsheet or a terminal would act on is changed, first to " +
           safe.substr(0, 40) + ". For a join, --exact prints it as it is.");
    }
    return csv_cell(safe);
  }

 private:
  bool is_exact_;
  bool has_warned_ = false;
};

template <class Model>
void print_rows(const Model& model, const Table& rows, const Arguments& arguments,
                const PredictOptions& options, TextCells& cell) {
  std::vector<Column> ids;
  std::ranges::transform(arguments.ids, std::back_inserter(ids), [&](const std::string& name) {
    return rows.column(name + " (as written)");
  });
  const Additions additions(model, rows, arguments);
  std::string line;
  const auto print = [&](std::int64_t first, const Tensor& block) {
    const std::int64_t width = block.size(1);
    for (std::int64_t row = 0; row < block.size(0); ++row) {
      const std::span own(block.data<const double>() + row * width, width);
      line.clear();
      if constexpr (std::is_same_v<Model, DNNClassifier>) {
        line = cell(model.classes()[model.decide(own)]) + ',';
      }
      for (const double number : own) {
        line.append(exact(number)) += ',';
      }
      for (const std::vector<double>& column : additions.values) {
        line.append(exact(column[first + row])) += ',';
      }
      for (const Column& id : ids) {
        line.append(cell(id.text(first + row))) += ',';
      }
      line.back() = '\n';
      std::cout << line;
    }
    require_written();
  };
  model.predict_in_blocks(rows, print, options);
}

/// As `>> FILE` would.
void refuse_appending_to_data(const Arguments& arguments) {
  std::error_code error;
  for (const std::string& file : arguments.data) {
    const std::string path = file == "-" ? "/dev/stdin" : file;
    if (std::filesystem::is_regular_file(path, error) &&
        std::filesystem::equivalent(path, "/dev/stdout", error)) {
      throw UsageError("the output goes to the data's own file, " + file + ". Give it another.");
    }
  }
}

template <class Model>
void print_predictions(const Model& model, const Arguments& arguments) {
  CsvOptions columns = model.csv_for_predict();
  columns.as_written = arguments.ids;  // So that "007" stays as it is.
  const TableStream table = read_columns(arguments.data, columns, arguments);
  std::vector<std::string> names = headings(model);
  for (const std::string& name : Additions(model, table.sample(0), arguments).names) {
    if (std::ranges::count(arguments.ids, name) > 0) {
      throw UsageError("two columns would be named '" + printable(name) +
                       "'. Leave it out of --id, or rename it in the file.");
    }
    names.push_back(name);
  }
  names.insert(names.end(), arguments.ids.begin(), arguments.ids.end());
  TextCells cell(arguments.is_exact);
  for (const std::string& name : names) {
    std::cout << cell(name) << (&name == &names.back() ? '\n' : ',');
  }
  if (table.fits_in_memory() && table.rows() > 0) {
    print_rows(model, table.load(), arguments, {.on_warning = warn}, cell);
    return;
  }
  model.warn_of_inputs(table, {.on_warning = warn});
  table.for_each([&](const Table& part) { print_rows(model, part, arguments, {}, cell); });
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
  refuse_appending_to_data(arguments);
  with_saved_model(arguments, [&](const auto& model) { print_predictions(model, arguments); });
}

void export_model(const Arguments& arguments) {
  if (detail::is_within(arguments.onnx, arguments.model_dir)) {
    throw UsageError("--onnx is inside MODEL_DIR, which may hold only the model. Put it beside.");
  }
  with_saved_model(arguments, [&](const Estimator& model) { model.export_onnx(arguments.onnx); });
}

}  // namespace tensorlite::cli
