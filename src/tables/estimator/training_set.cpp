#include "tables/estimator/training_set.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/conformed.h"
#include "tables/estimator/explanation.h"
#include "tables/estimator/leaks.h"
#include "tables/estimator/metrics.h"
#include "tables/features/feature_choice.h"
#include "tables/features/input_check.h"
#include "tables/split.h"
#include "tables/stream_data.h"

namespace tensorlite::detail {
namespace {

/// What a category costs while a stream's are counted.
constexpr std::int64_t bytes_per_category = 128;

std::vector<std::string> not_features(const Table& table, const DNNOptions& what,
                                      const SplitBy& by) {
  std::vector<std::string> excluded = what.targets;
  for (const std::string& name : what.ignore) {
    excluded.push_back(table.column(name).name());
  }
  for (const std::string& name : what.keep) {
    static_cast<void>(table.column(name));
  }
  for (const std::string& name : {what.weight_column, by.group}) {
    if (!name.empty()) {
      excluded.push_back(name);
    }
  }
  return excluded;
}

/// With the options' names for those of its columns that are spelt otherwise.
TrainingRows prepared(const TrainingRows& rows, const DNNOptions& what, const TrainOptions& options,
                      bool is_first_version) {
  if (const auto* stream = std::get_if<TableStream>(&rows)) {
    return is_first_version ? StreamData::of(*stream).in_first_version() : *stream;
  }
  const Survey::Wanted read = columns_to_fit(what.features);
  std::vector<std::string> names{what.weight_column, split_column(options.validation_by)};
  for (const auto* more : {&what.targets, &what.ignore, &what.keep, &read.numbers, &read.texts}) {
    names.insert(names.end(), more->begin(), more->end());
  }
  const Table table = with_names(std::get<Table>(rows), names, options.on_warning);
  return is_first_version ? as_first_version(table) : table;
}

/// Of the columns that the model reads. Inferred features leave them in the table's order.
std::vector<ColumnFormat> formats_of(const FittedModel& model, const Table& table) {
  std::vector<ColumnFormat> formats;
  for (const InputColumn& column : model.encoder.columns()) {
    formats.push_back(column.reader.format());
  }
  if (model.options.features.empty()) {
    std::ranges::sort(formats, {},
                      [&](const ColumnFormat& each) { return &table.column(each.name); });
  }
  std::vector<std::string> others = model.options.targets;
  others.push_back(model.options.weight_column);
  for (const std::string& name : others) {
    if (name.empty() || std::ranges::count(formats, name, &ColumnFormat::name) > 0) {
      continue;
    }
    ColumnFormat format = table.column(name).format();
    if (model.target.is_class() && name == others[0]) {
      format = TableAccess::data(table.column(name)).written
                   ? ColumnFormat{.name = name,
                                  .kind = ColumnKind::categorical,
                                  .missing = format.missing}
                   : for_categories(format);
    } else if (format.kind == ColumnKind::categorical) {
      format.kind = ColumnKind::numeric;
    }
    formats.push_back(std::move(format));
  }
  return formats;
}

/// How many of a stream's rows to hold as a Table: a quarter of its memory, within reason.
std::int64_t affordable_rows(const TableStream& stream, std::int64_t most) {
  const StreamData& data = StreamData::of(stream);
  return std::clamp<std::int64_t>(data.rows_in(data.cache->memory_bytes() / 4), 1000, most);
}

template <class T>
void append_rows(std::vector<T>& into, const std::vector<T>& from, std::int64_t rows,
                 RowRange some) {
  const std::int64_t width = std::ssize(from) / rows;
  into.insert(into.end(), from.begin() + some.first * width,
              from.begin() + (some.first + some.count) * width);
}

}  // namespace

void LearningRows::append(const LearningRows& other, RowRange some) {
  encoded.slots = other.encoded.slots;
  encoded.rows += some.count;
  append_rows(encoded.values, other.encoded.values, other.encoded.rows, some);
  append_rows(targets, other.targets, other.encoded.rows, some);
  append_rows(weights, other.weights, other.encoded.rows, some);
}

void LearningRows::clear() {
  encoded.rows = 0;
  encoded.values.clear();
  targets.clear();
  weights.clear();
}

TrainingSet::TrainingSet(const TrainingRows& given, Task task, const DNNOptions& what,
                         const TrainOptions& options, bool is_first_version)
    : model{.options = what, .target = {task, what}} {
  const WarningCallback& warn = options.on_warning;
  const TrainingRows table = prepared(given, what, options, is_first_version);
  if (task == Task::classification) {
    const auto* whole = std::get_if<Table>(&table);
    model.target.classes = find_classes(
        whole != nullptr ? as_one_part(*whole)
                         : StreamData::of(std::get<TableStream>(table)).parts(what.targets),
        std::visit([](const auto& each) { return each.rows(); }, table), what.targets[0], warn);
    model.target.set_threshold(what.threshold);
  }
  ExampleSelector selector(model.options, model.target.classes);
  std::optional<Table> validation = options.validation;
  Examples examples = select(table, options, selector, validation);
  model.target.scales = fit_scales(examples, selector.facts(), what.loss);
  model.constant = fit_constant(model.target, examples, selector.facts());
  error_loss = ErrorLoss(what, model.target);
  fit_weights(selector.facts());
  fit_encoder(examples.table, options, is_first_version);
  model.formats = formats_of(model, examples.table);
  model.encoding = TableAccess::origin(examples.table).encoding();
  if (!validation && !options.epochs && !options.steps &&
      !split_column(options.validation_by).empty()) {
    split_keys = detail::split_keys(examples.table, options.validation_by, options.seed);
  }
  held = learning_rows(std::move(examples));
  model.typical = typical_cells(model.encoder, held.encoded);
  if (warn && model.encoder.slots().empty()) {
    warn("No column varies in the training rows, so every prediction will be the same.");
  } else if (warn) {
    for (std::size_t t = 0; t < model.target.scales.size(); ++t) {
      if (model.target.scales[t].scale == 0) {
        warn(text("The target {} has one value in all the training rows.", shown(what.targets[t])));
      }
    }
    warn_of_leaks(model, held, warn);
  }
  if (validation) {
    add_validation(model.with_own_names(*validation, warn), options.validation ? warn : nullptr);
  }
}

Examples TrainingSet::select(const TrainingRows& table, const TrainOptions& options,
                             ExampleSelector& selector, std::optional<Table>& validation) {
  if (const auto* whole = std::get_if<Table>(&table)) {
    Examples examples = selector.select(*whole);
    selector.conclude(options.on_warning);
    return examples;
  }
  const StreamData& all = StreamData::of(std::get<TableStream>(table));
  std::vector<std::string> needed = model.options.targets;
  if (!model.options.weight_column.empty()) {
    needed.push_back(model.options.weight_column);
  }
  all.parts(needed)([&](const Table& part) { selector.select(part); });
  selector.conclude(options.on_warning);
  TableStream training = all.where(selector.facts().is_example, true);
  if (!validation && !options.epochs && !options.steps && training.rows() > 1) {
    const std::int64_t most = affordable_rows(training, most_validation_rows);
    const double share = static_cast<double>(most) / static_cast<double>(training.rows());
    const TableStreamSplit parts = training.split(
        {.test_fraction = std::min(0.1, share), .seed = options.seed, .by = options.validation_by});
    training = parts.train;
    validation = parts.test.sample(most, options.seed);
  }
  stream = training;
  return ExampleSelector(model.options, model.target.classes)
      .select(training.sample(affordable_rows(training, 200'000), options.seed));
}

void TrainingSet::fit_encoder(const Table& sample, const TrainOptions& options,
                              bool is_first_version) {
  const DNNOptions& what = model.options;
  const Survey::Wanted wanted =
      what.features.empty()
          ? columns_to_infer_from(sample, not_features(sample, what, options.validation_by))
          : columns_to_fit(what.features);
  const StreamData* const data = stream ? &StreamData::of(*stream) : nullptr;
  const Survey survey(
      sample, data != nullptr ? data->parts() : as_one_part(sample), wanted,
      data != nullptr
          ? std::max<std::int64_t>(data->cache->memory_bytes() / bytes_per_category, 100'000)
          : INT64_MAX);
  std::vector<Feature> features =
      what.features.empty() ? infer_features(survey, wanted, what.keep, options.on_warning)
                            : what.features;
  if (features.empty()) {
    fail("{}: there is no column to learn {} from. Add one, or ignore fewer.", source_name(sample),
         shown(what.targets));
  }
  if (what.features.empty() && !is_first_version) {
    sort_by_column(features);
  }
  for (const std::string& name : std::set(wanted.numbers.begin(), wanted.numbers.end())) {
    if (options.on_warning && survey.range(name).too_large.cells > 0) {
      options.on_warning(too_large_warning(survey.range(name).too_large));
    }
  }
  std::vector<FittedFeature> fitted = fit_features(survey, features);
  for (FittedFeature& each : fitted) {
    each.joins_accents = !is_first_version;
  }
  std::vector<ColumnFormat> formats(sample.columns().size());
  std::ranges::transform(sample.columns(), formats.begin(), &Column::format);
  model.encoder = Encoder(std::move(fitted), formats);
}

void TrainingSet::fit_weights(const ExampleFacts& facts) {
  const DNNOptions& what = model.options;
  const std::vector<std::string>& classes = model.target.classes;
  std::vector<double>& class_weights = model.target.class_weights;
  mean_weight_ = facts.weight / static_cast<double>(facts.examples);
  if (!what.balance_classes && what.class_weights.empty()) {
    return;
  }
  class_weights.assign(classes.size(), 1);
  const Vocabulary vocabulary(classes);
  for (const auto& entry : what.class_weights) {
    const std::int32_t position = vocabulary.find(entry.first);
    if (position < 0) {
      fail("train: there is no class {} to weigh. The classes are {}.", shown(entry.first),
           shown(classes));
    }
    class_weights[position] = entry.second;
  }
  mean_weight_ = 0;
  for (std::size_t c = 0; c < classes.size(); ++c) {
    if (what.balance_classes && facts.class_weights[c] > 0) {
      class_weights[c] = facts.weight / facts.class_weights[c];
    }
    mean_weight_ += class_weights[c] * facts.class_weights[c] / static_cast<double>(facts.examples);
  }
}

void TrainingSet::add_validation(const Table& table, const WarningCallback& warn) {
  ExampleSelector selector(model.options, model.target.classes);
  const LearningRows rows = learning_rows(selector.select(table));
  selector.conclude(warn);
  warn_of_inputs(model.encoder, as_one_part(table), warn);
  for (std::int64_t row = 0; row < rows.encoded.rows; ++row) {
    // No model could get a class that training lacked, so its rows decide nothing.
    if (!model.target.is_class() || rows.targets[row] >= 0) {
      held.append(rows, {row, 1});
      ++validation_rows;
    }
  }
  if (validation_rows == 0) {
    fail("{}: no validation row has one of the classes {}. Check their spelling.",
         source_name(table), shown(model.target.classes));
  }
}

std::int64_t TrainingSet::buffer_rows() const {
  const std::int64_t row_bytes = 4 * held.encoded.slots + 8 * std::ssize(model.options.targets) + 8;
  return stream ? StreamData::of(*stream).buffer_rows(row_bytes) : 0;
}

LearningRows TrainingSet::learning_rows(const Table& part) const {
  return learning_rows(ExampleSelector(model.options, model.target.classes).select(part));
}

LearningRows TrainingSet::learning_rows(Examples examples) const {
  LearningRows rows{model.encoder.encode(examples.table), std::move(examples.targets),
                    std::move(examples.weights)};
  const std::vector<double>& class_weights = model.target.class_weights;
  if (!class_weights.empty()) {
    rows.weights.resize(rows.encoded.rows, 1);
  }
  for (std::size_t row = 0; row < rows.weights.size(); ++row) {
    if (!class_weights.empty() && rows.targets[row] >= 0) {
      rows.weights[row] *= class_weights[static_cast<std::size_t>(rows.targets[row])];
    }
    rows.weights[row] /= mean_weight_;
  }
  return rows;
}

std::vector<double> TrainingSet::outcomes_of(std::vector<double> answers, RowSpan some) const {
  const std::int64_t outputs = model.target.outputs();
  for (std::size_t i = 0; i < some.size(); ++i) {
    if (model.target.is_class()) {
      answers[i] = answers[i * outputs + static_cast<std::size_t>(label(some[i], 0))];
      continue;
    }
    for (std::int64_t k = 0; k < outputs; ++k) {
      answers[i * outputs + k] -= label(some[i], k);
    }
  }
  answers.resize(model.target.is_class() ? some.size() : answers.size());
  return answers;
}

double TrainingSet::loss(std::span<const double> row_outcomes, RowSpan some) const {
  const std::int64_t width = model.target.is_class() ? 1 : model.target.outputs();
  double total = 0;
  double weight = 0;
  for (std::size_t i = 0; i < some.size(); ++i) {
    for (std::int64_t k = 0; k < width; ++k) {
      const double x = row_outcomes[i * width + k];
      total += held.weight(some[i]) * (model.target.is_class()
                                           ? -std::log(std::max(x, least_probability))
                                           : error_loss.of(x, k));
      weight += held.weight(some[i]);
    }
  }
  return total / weight;
}

}  // namespace tensorlite::detail
