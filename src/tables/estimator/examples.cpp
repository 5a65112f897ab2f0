#include "tables/estimator/examples.h"

#include <cmath>
#include <map>
#include <numeric>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/local_numbers.h"
#include "tables/cells/unicode.h"
#include "tables/files/reading.h"

namespace tensorlite::detail {
namespace {

constexpr double no_target = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t most_classes = 10'000;

/// The one number that a label such as "0,5" or "50%" means, or NaN.
double value_of_label(std::string_view label) {
  const NumberMeanings number(label);
  const bool is_sure = number.any() != nullptr && number.doubtful_mark() == 0 &&
                       (number.any()->unit.empty() || number.any()->unit == "%");
  return is_sure ? number.any()->value : NAN;
}

/// The position of the one class that is the same number with other marks, or -1.
std::int32_t class_by_value(const std::vector<std::string>& classes, std::string_view label) {
  constexpr std::size_t most_compared = 100;
  const double value = classes.size() <= most_compared ? value_of_label(label) : NAN;
  if (std::isnan(value) || label.size() > exact_digits ||
      std::ranges::count(classes, value, value_of_label) != 1) {
    return -1;
  }
  return static_cast<std::int32_t>(std::ranges::find(classes, value, value_of_label) -
                                   classes.begin());
}

/// Gives each class, which is a number, the first of the `labels` that spells it.
void keep_spelling(std::vector<std::string>& classes, const std::vector<std::string>& labels,
                   const std::string& source) {
  std::map<double, std::string> spellings;
  for (const std::string& label : labels) {
    const double number = parse_number(label).value_or(0);
    const std::string& first = spellings.emplace(number, label).first->second;
    // "1" and "1.0" are one class, but "1.1" and "1.10" may be two.
    if (first != label && number != std::floor(number)) {
      fail(
          "{}: the classes {} and {} are the same number. Write them alike, or keep them apart "
          "(--categorical).",
          source, shown(first), shown(label));
    }
  }
  for (std::string& name : classes) {
    const auto found = spellings.find(parse_number(name).value_or(0));
    name = found == spellings.end() ? name : found->second;
  }
}

}  // namespace

std::vector<std::int64_t> all_rows(std::int64_t count) {
  std::vector<std::int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

std::vector<std::string> target_columns(const DNNOptions& options) {
  std::vector<std::string> names = options.targets;
  for (const std::string& name : {options.weight_column, options.exposure_column}) {
    if (!name.empty() && std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  }
  return names;
}

double power_of(const DNNOptions& options) {
  return options.loss == RegressionLoss::poisson   ? 1
         : options.loss == RegressionLoss::tweedie ? options.tweedie_power
                                                   : 0;
}

Examples as_rates(Examples examples, const DNNOptions& options) {
  if (options.exposure_column.empty()) {
    return examples;
  }
  const Column exposures = as_numeric(examples.table, options.exposure_column);
  const std::size_t width = options.targets.size();
  examples.weights.resize(exposures.size(), 1);
  for (std::size_t row = 0; row < examples.weights.size(); ++row) {
    const double exposure = exposures.numbers()[row];
    examples.weights[row] *= std::pow(exposure, 2 - power_of(options));
    for (std::size_t t = 0; t < width; ++t) {
      examples.targets[row * width + t] /= exposure;
    }
  }
  return examples;
}

ExampleSelector::ExampleSelector(const DNNOptions& options, const std::vector<std::string>& classes)
    : options_(options),
      classes_(classes),
      vocabulary_(classes),
      facts_{.targets = std::vector<Moments>(classes.empty() ? options.targets.size() : 0),
             .class_weights = std::vector<double>(classes.size())} {}

std::vector<double> ExampleSelector::class_positions(const Table& part) {
  const Column column = as_labels(part, options_.targets[0]);
  std::vector<std::string>& unknown = facts_.unknown_classes;
  std::vector<double> positions{no_target};
  for (const std::string& name : column.categories()) {
    std::int32_t position = vocabulary_.find_alike(name);
    position = position < 0 ? class_by_value(classes_, name) : position;
    positions.push_back(position < 0 && is_missing(name) ? no_target : position);
    if (positions.back() < 0 && std::ssize(unknown) < most_classes &&
        std::ranges::find(unknown, name) == unknown.end()) {
      unknown.push_back(name);
    } else if (position >= 0 && respelled_.empty() && vocabulary_.find(name) < 0) {
      respelled_ = text("{} is taken as the class {}", shown(name), shown(classes_[position]));
    }
  }
  return by_code(column, positions);
}

std::vector<double> ExampleSelector::numeric_targets(const Table& part) const {
  const std::size_t width = options_.targets.size();
  std::vector<double> targets(part.rows() * width);
  for (std::size_t t = 0; t < width; ++t) {
    const Column column = as_finite(part, options_.targets[t]);
    std::size_t at = t;
    for (const double y : column.numbers()) {
      if (y < 0 && power_of(options_) > 0) {
        fail_at_cell(part, column, static_cast<std::int64_t>(at / width),
                     "is negative, which a count or an amount cannot be. Correct it, or choose "
                     "another loss.");
      }
      targets[std::exchange(at, at + width)] = y;
    }
  }
  return targets;
}

/// A row without exposure can have no target but 0, and so says nothing.
void ExampleSelector::drop_unexposed(const Table& part, std::vector<double>& weights,
                                     const std::vector<double>& targets) const {
  const std::size_t width = options_.targets.size();
  const Column exposures = as_finite(part, options_.exposure_column);
  for (std::size_t at = 0; at < targets.size(); ++at) {
    const auto row = static_cast<std::int64_t>(at / width);
    const double exposure = exposures.numbers()[row];
    if (exposure == 0 && targets[at] == 0) {
      weights[row] = 0;
    } else if (!std::isnan(targets[at]) && (std::isnan(exposure) || exposure <= 0)) {
      fail_at_cell(part, exposures, row,
                   "is not an exposure. Give a number above 0, or 0 with a target of 0.");
    }
  }
}

void ExampleSelector::count(std::span<const double> targets, double weight) {
  ++facts_.examples;
  facts_.weight += weight;
  for (std::size_t t = 0; t < facts_.targets.size(); ++t) {
    facts_.targets[t].add(targets[t], weight);
  }
  if (!classes_.empty() && targets[0] >= 0) {
    facts_.class_weights[static_cast<std::size_t>(targets[0])] += weight;
  }
}

Examples ExampleSelector::select(const Table& part) {
  source_ = source_name(part);
  const std::size_t width = options_.targets.size();
  const std::vector<double> targets =
      classes_.empty() ? numeric_targets(part) : class_positions(part);
  const bool is_weighted = !options_.weight_column.empty();
  std::vector<double> weights(part.rows(), 1);
  if (is_weighted) {
    const Column column = as_finite(part, options_.weight_column);
    weights.assign(column.numbers().begin(), column.numbers().end());
  }
  if (!options_.exposure_column.empty()) {
    drop_unexposed(part, weights, targets);
  }
  Examples examples;
  std::vector<std::int64_t> kept;
  for (std::int64_t row = 0, rows = part.rows(); row < rows; ++row) {
    const std::span<const double> own = std::span(targets).subspan(row * width, width);
    const double weight = weights[row];
    const bool has_targets = std::ranges::none_of(own, [](double y) { return std::isnan(y); });
    without_target_ += has_targets ? 0 : 1;
    if (has_targets && (std::isnan(weight) || weight < 0)) {
      fail_at_cell(part, part.column(options_.weight_column), row,
                   "is not a weight. Give every row a number that is 0 or more.");
    }
    facts_.is_example.push_back(has_targets && weight > 0);
    if (has_targets && weight > 0) {
      kept.push_back(row);
      count(own, weight);
      examples.targets.insert(examples.targets.end(), own.begin(), own.end());
      examples.weights.insert(examples.weights.end(), is_weighted ? 1 : 0, weight);
    }
  }
  examples.table = std::ssize(kept) == part.rows() ? part : part.take(kept);
  return examples;
}

void ExampleSelector::conclude(const WarningCallback& warn) const {
  const bool has_several = options_.targets.size() > 1;
  if (facts_.examples == 0) {
    fail("{}: none of its {} rows has a value for {} {}{}. Give rows that have.", source_,
         facts_.is_example.size(), has_several ? "each of the targets" : "the target",
         shown(options_.targets), options_.weight_column.empty() ? "" : " and a weight above 0");
  }
  if (!warn) {
    return;
  }
  if (without_target_ > 0) {
    warn(text("{}: skipped {} {} that {} {}.", source_, without_target_,
              without_target_ == 1 ? "row" : "rows",
              has_several ? "lacked one of the targets" : "had no target",
              shown(options_.targets)));
  }
  if (!respelled_.empty()) {
    warn(text("{}: {}.", source_, respelled_));
  }
  if (!facts_.unknown_classes.empty()) {
    warn(text("{}: training lacked the class {}, whose rows count as wrong.", source_,
              shown(facts_.unknown_classes)));
  }
}

std::vector<std::string> find_classes(const EachPart& parts, std::int64_t rows,
                                      const std::string& target, const WarningCallback& warn) {
  bool is_numeric = false;
  std::string source;
  Dictionary seen;
  std::shared_ptr<const Reading> reading;
  parts([&](const Table& part) {
    source = source_name(part);
    const ColumnData& data = TableAccess::data(part.column(target));
    is_numeric = data.kind == ColumnKind::numeric && !data.written;
    reading = TableAccess::reading(part.column(target));
    const Column column = as_labels(is_numeric ? Table{as_finite(part, target)} : part, target);
    for (const std::string& name : column.categories()) {
      seen.add(name);
    }
    if (seen.size() > most_classes || (seen.size() > 100 && seen.size() * 3 > rows * 2)) {
      fail(
          "{}: the target {} has {} values or more in {} rows, too many to be classes. Choose "
          "another target or, for numbers, a regression.",
          source, shown(target), seen.size(), rows);
    }
  });
  std::vector<std::string> classes = std::move(seen).release();
  if (classes.size() < 2) {
    fail("{}: the target {} has {}, and a classifier needs two. Add rows of another class.", source,
         shown(target), classes.empty() ? "no value" : "only " + shown(classes));
  }
  if (is_numeric) {
    std::ranges::sort(classes, {}, parse_number);
    keep_spelling(classes, reading ? reading->labels : std::vector<std::string>(), source);
  } else {
    sort_texts(classes);
  }
  const auto odd = std::ranges::find_if(classes, is_missing);
  if (odd != classes.end() && warn) {
    warn(text("{}: {} is taken as a class of {}. If it means missing, empty those cells.", source,
              shown(*odd), shown(target)));
  }
  return classes;
}

}  // namespace tensorlite::detail
