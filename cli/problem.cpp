#include "problem.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "output.h"

namespace tensorlite::cli {
namespace {

bool wants_regression(const Arguments& arguments) {
  return arguments.task == "regression" ||
         (arguments.task.empty() && (!arguments.loss.empty() || arguments.targets.size() > 1));
}

std::vector<std::string> split_names(const std::string& list) {
  std::vector<std::string> names;
  std::istringstream rest(list);
  for (std::string name; std::getline(rest, name, ',');) {
    names.push_back(name);
  }
  return names;
}

TableStream read_training_files(const Arguments& arguments, DNNOptions& model) {
  CsvOptions options = arguments.csv;
  std::vector<std::string> needed = arguments.targets;
  needed.push_back(model.weight_column);
  if (!model.exposure_column.empty()) {
    needed.push_back(model.exposure_column);
  }
  for (const std::string& name : needed) {
    if (std::ranges::count(options.ignore, name) > 0) {
      throw UsageError("--ignore names '" + name + "', which training needs. Take it out.");
    }
  }
  const SplitBy& by = arguments.training.validation_by;
  for (const std::string& name : {by.time, by.group, by.strata}) {
    if (std::erase(options.ignore, name) > 0) {
      model.ignore.push_back(name);  // It is read for the split alone.
    }
  }
  if (!by.group.empty() && std::ranges::count(needed, by.group) == 0) {
    options.categorical.push_back(by.group);  // Long numbers would run together.
  }
  options.categorical.insert(options.categorical.end(), model.text.begin(), model.text.end());
  if (wants_regression(arguments)) {
    std::ranges::copy_if(arguments.targets, std::back_inserter(options.numeric),
                         [](const std::string& name) { return name.find(',') == name.npos; });
  }
  options.targets = needed;  // A held-out row must not fail after the training.
  for (const std::string& given : arguments.targets) {
    std::ranges::copy(split_names(given), std::back_inserter(options.targets));
  }
  options.on_warning = warn;
  return stream_table(arguments.data, options, arguments.cache);
}

/// A comma separates targets, unless a column has it in its name.
std::vector<std::string> find_targets(const Arguments& arguments, const Table& columns) {
  std::vector<std::string> targets;
  for (const std::string& given : arguments.targets) {
    for (const std::string& name :
         columns.has_column(given) ? std::vector{given} : split_names(given)) {
      const Column& column = columns.column(name);
      if (column.kind() == ColumnKind::date && arguments.task.empty()) {
        throw Error("the target '" + printable(name) +
                    "' holds dates. Give a column of numbers, or take the dates as classes "
                    "(--categorical).");
      }
      targets.push_back(name);
    }
  }
  return targets;
}

bool has_a_whole_row(const TableStream& table, const std::vector<std::string>& targets) {
  bool has_one = false;
  table.for_each(
      [&](const Table& part) { has_one = has_one || cli::has_a_whole_row(part, targets); });
  return has_one;
}

/// Whole numbers such as grades may be meant as classes.
void mention_classes(const Column& target) {
  constexpr std::size_t most_classes = 20;
  std::set<double> values;
  for (const double y : target.numbers()) {
    if (!std::isnan(y) &&
        (y != std::floor(y) || (values.insert(y).second && values.size() > most_classes))) {
      return;
    }
  }
  if (values.size() > 2 && std::ssize(values) * 2 <= target.size()) {
    warn("the target '" + target.name() + "' has only " + std::to_string(values.size()) +
         " whole numbers, and is learnt as a quantity. If they are classes, say so (--task "
         "classification); --task regression leaves out this warning.");
  }
}

/// With each column read as training's was.
TableStream read_like(const Table& training, const std::string& path, const DNNOptions& model,
                      Arguments arguments) {
  CsvOptions options{.targets = model.targets};
  options.targets.insert(options.targets.end(), {model.weight_column, model.exposure_column});
  for (const Column& column : training.columns()) {
    options.formats.push_back(column.format());
  }
  arguments.csv.skip_lines.reset();  // The header is known by its names.
  TableStream table = read_columns({path}, options, arguments);
  if (!has_a_whole_row(table, model.targets)) {
    throw Error(path +
                ": no row has a target, so nothing can be tested. Give rows that have, or use "
                "`predict` on this file.");
  }
  return table;
}

}  // namespace

bool has_a_whole_row(const Table& table, const std::vector<std::string>& targets) {
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (std::ranges::none_of(targets, [&](const std::string& name) {
          return table.column(name).text(row).empty();
        })) {
      return true;
    }
  }
  return false;
}

TableStream read_columns(const std::vector<std::string>& paths, CsvOptions columns,
                         const Arguments& arguments) {
  CsvOptions options = arguments.csv;
  options.ignore = options.categorical = options.numeric = options.dates = {};
  options.formats = std::move(columns.formats);
  options.targets = std::move(columns.targets);
  options.as_written = std::move(columns.as_written);
  options.encoding = options.encoding.empty() ? columns.encoding : options.encoding;
  options.only_named = true;
  options.keep_empty_rows = columns.keep_empty_rows;
  options.on_warning = warn;
  return stream_table(paths, options, arguments.cache);
}

Problem read_problem(const Arguments& arguments) {
  constexpr std::int64_t most_validation_rows = 100'000;
  if (std::ranges::count(arguments.data, "-") + int{arguments.test == "-"} +
          int{arguments.validation == "-"} >
      1) {
    throw UsageError("standard input (-) can be read only once. Give files for the rest.");
  }
  DNNOptions model = arguments.model;
  const TableStream all = read_training_files(arguments, model);
  // Enough to show the columns' ranges, and few enough for a wide table.
  const Table columns =
      all.sample(std::max<std::int64_t>(1'000'000 / (1 + std::ssize(all.sample(0).columns())), 10));
  model.targets = find_targets(arguments, columns);
  std::ranges::copy_if(arguments.csv.categorical, std::back_inserter(model.categorical),
                       [&](const std::string& name) { return columns.has_column(name); });
  const Task task = wants_regression(arguments) ? Task::regression
                    : !arguments.task.empty()   ? Task::classification
                    : model.targets.size() > 1  ? Task::regression
                                                : infer_task(all, model.targets.at(0));
  if (task == Task::regression && !wants_regression(arguments) && model.targets.size() == 1) {
    mention_classes(columns.column(model.targets[0]));
  }
  if (task == Task::regression && model.threshold) {
    throw UsageError("--threshold is for a classifier, and this is a regression. Leave it out.");
  }
  Problem problem{all, std::nullopt, task, model, arguments.training};
  if (!arguments.validation.empty()) {
    problem.training.validation =
        read_like(columns, arguments.validation, model, arguments).sample(most_validation_rows);
  }
  if (!arguments.test.empty()) {
    problem.test = read_like(columns, arguments.test, model, arguments);
  } else if (arguments.folds == 0) {
    problem.training.test_fraction = arguments.test_fraction;
  }
  return problem;
}

void Problem::hold_out(const SplitOptions& options) {
  if (options.test_fraction == 0 && options.folds == 0) {
    return;
  }
  const TableStreamSplit parts = train.split(options);
  train = parts.train;
  test = has_a_whole_row(parts.test, model.targets) ? std::optional(parts.test) : std::nullopt;
}

SplitOptions Problem::split() const {
  const SplitBy& by = training.validation_by;
  const bool stratifies =
      task == Task::classification && by.time.empty() && by.group.empty() && by.strata.empty();
  return {training.test_fraction, training.seed,
          stratifies ? SplitBy{.strata = model.targets[0]} : by};
}

}  // namespace tensorlite::cli
