#include "tables/estimator/training_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/conformed.h"
#include "tables/estimator/explanation.h"
#include "tables/estimator/leaks.h"
#include "tables/estimator/metrics.h"
#include "tables/features/feature_choice.h"
#include "tables/features/input_check.h"
#include "tables/features/times.h"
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
  for (const auto* names : {&what.keep, &what.text, &what.categorical}) {
    for (const std::string& name : *names) {
      static_cast<void>(table.column(name));
    }
  }
  for (const std::string& name : {what.weight_column, what.exposure_column, by.group}) {
    if (!name.empty()) {
      excluded.push_back(name);
    }
  }
  return excluded;
}

/// With the options' names for those of its columns that are spelt otherwise.
TrainingRows prepared(const TrainingRows& rows, const DNNOptions& what, const SplitBy& by,
                      const WarningCallback& warn, bool is_first_version) {
  if (const auto* stream = std::get_if<TableStream>(&rows);
      stream != nullptr && !stream->fits_in_memory()) {
    return is_first_version ? StreamData::of(*stream).in_first_version() : *stream;
  }
  const Survey::Wanted read = columns_to_fit(what.features);
  std::vector<std::string> names{what.weight_column, what.exposure_column, split_column(by)};
  for (const auto* more : {&what.targets, &what.ignore, &what.keep, &what.text, &what.categorical,
                           &read.numbers, &read.texts, &read.free_texts}) {
    names.insert(names.end(), more->begin(), more->end());
  }
  const auto* const whole = std::get_if<Table>(&rows);
  const Table table =
      with_names(whole != nullptr ? *whole : std::get<TableStream>(rows).load(), names, warn);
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

/// Its column need not vary, since it is no input.
FittedFeature exposure_feature(const Table& sample, const std::string& name) {
  const ColumnFormat format = as_numeric(sample, name).format();
  return {.feature = feature::numeric(name),
          .minimum = 0,
          .maximum = format.maximum,
          .is_exposure = true};
}

template <class T>
void append_rows(std::vector<T>& into, const std::vector<T>& from, std::int64_t rows,
                 RowRange some) {
  const std::int64_t width = std::ssize(from) / rows;
  into.insert(into.end(), from.begin() + some.first * width,
              from.begin() + (some.first + some.count) * width);
}

}  // namespace

std::int64_t affordable_rows(const TableStream& stream, std::int64_t most) {
  const StreamData& data = StreamData::of(stream);
  return std::clamp<std::int64_t>(data.rows_in(data.cache->memory_bytes() / 4), 1000, most);
}

std::vector<std::int64_t> validation_rows_of(const std::vector<Fold>& folds) {
  std::vector<std::int64_t> rows;
  for (const Fold& fold : folds) {
    rows.insert(rows.end(), fold.validation.begin(), fold.validation.end());
  }
  return rows;
}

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

SplitBy split_by(Task task, const DNNOptions& what, const TrainOptions& options,
                 std::int64_t version) {
  const bool stratifies =
      task == Task::classification && version >= 3 && split_column(options.validation_by).empty();
  return stratifies ? SplitBy{.strata = what.targets[0]} : options.validation_by;
}

TrainingSet::TrainingSet(const TrainingRows& given, Task task, const DNNOptions& what,
                         const TrainOptions& options, std::int64_t version, Use use)
    : model{.options = what, .target = {task, what}},
      validation(use == Use::first_fit ? options.validation : std::nullopt),
      seed_(options.seed) {
  const WarningCallback warn = use == Use::first_fit ? options.on_warning : nullptr;
  const SplitBy by = split_by(task, what, options, version);
  const TrainingRows rows = prepared(given, what, by, warn, version == 1);
  if (task == Task::classification) {
    const auto* whole = std::get_if<Table>(&rows);
    model.target.classes = find_classes(
        whole != nullptr ? as_one_part(*whole)
                         : StreamData::of(std::get<TableStream>(rows)).parts(what.targets),
        std::visit([](const auto& each) { return each.rows(); }, rows), what.targets[0], warn);
    model.target.set_threshold(what.threshold);
  }
  const bool holds_out = use == Use::first_fit && !validation && !options.epochs && !options.steps;
  // A stream's folds are cut from its sample, which has no whole group or span of time.
  const bool splits_stream = holds_out && (!by.time.empty() || !by.group.empty() || version < 3);
  ExampleSelector selector(model.options, model.target.classes);
  Examples examples =
      as_rates(select(rows,
                      splits_stream ? std::optional(SplitOptions{.seed = options.seed, .by = by})
                                    : std::nullopt,
                      warn, selector),
               what);
  table = examples.table;
  model.target.scales = fit_scales(examples, selector.facts(), what);
  model.constant = fit_constant(model.target, examples, selector.facts());
  error_loss = ErrorLoss(what, model.target);
  fit_weights(examples, selector.facts());
  fit_encoder(examples, by, warn, version);
  model.formats = formats_of(model, table);
  model.encoding = TableAccess::origin(table).encoding();
  if (holds_out && !validation && !split_column(by).empty()) {
    split_keys = detail::split_keys(table, by, options.seed);
  }
  held = learning_rows(std::move(examples), Scoring::of_training_rows);
  model.typical = typical_cells(model.encoder, held.encoded);
  if (warn) {
    give_warnings(options.validation_by.time, warn);
  }
  if (validation) {
    validation = model.with_own_names(*validation, warn);
    add_validation(has_held_out_ ? nullptr : warn);
  }
}

void TrainingSet::give_warnings(const std::string& time_column, const WarningCallback& warn) const {
  if (std::ranges::none_of(model.encoder.slots(), &Slot::is_input)) {
    warn("No column varies in the training rows, so every prediction will be the same.");
    return;
  }
  for (std::size_t t = 0; t < model.target.scales.size(); ++t) {
    if (model.target.scales[t].scale == 0) {
      warn(text("The target {} has one value in all the training rows.",
                shown(model.options.targets[t])));
    }
  }
  warn_of_leaks(model, held, time_column, warn);
}

Examples TrainingSet::select(const TrainingRows& rows,
                             const std::optional<SplitOptions>& holding_out,
                             const WarningCallback& warn, ExampleSelector& selector) {
  if (const auto* whole = std::get_if<Table>(&rows)) {
    Examples examples = selector.select(*whole);
    selector.conclude(warn);
    return examples;
  }
  const StreamData& all = StreamData::of(std::get<TableStream>(rows));
  all.parts(target_columns(model.options))([&](const Table& part) { selector.select(part); });
  selector.conclude(warn);
  TableStream training = all.where(selector.facts().is_example, true);
  if (holding_out && training.rows() > 1) {
    const std::int64_t most = affordable_rows(training, most_validation_rows);
    SplitOptions options = *holding_out;
    options.test_fraction =
        std::min(0.1, static_cast<double>(most) / static_cast<double>(training.rows()));
    const TableStreamSplit parts = training.split(options);
    training = parts.train;
    validation = parts.test.sample(most, seed_);
    has_held_out_ = true;
  }
  stream = training;
  const std::vector<bool> is_held =
      StreamData::of(training).drawn(affordable_rows(training, 200'000), seed_);
  for (std::int64_t row = 0; row < training.rows(); ++row) {
    if (is_held[row]) {
      stream_rows.push_back(row);
    }
  }
  return ExampleSelector(model.options, model.target.classes)
      .select(StreamData::of(training).where(is_held, true).load());
}

void TrainingSet::fit_encoder(const Examples& examples, const SplitBy& by,
                              const WarningCallback& warn, std::int64_t version) {
  const DNNOptions& what = model.options;
  const Table& sample = examples.table;
  const Signal signal(sample.rows(), examples.targets, examples.weights,
                      std::ssize(model.target.classes));
  const Survey::Wanted wanted =
      what.features.empty()
          ? columns_to_infer_from(sample, not_features(sample, what, by), what, version >= 3)
          : columns_to_fit(what.features);
  const StreamData* const data = stream ? &StreamData::of(*stream) : nullptr;
  const Survey survey(
      sample, data != nullptr ? data->parts() : as_one_part(sample), wanted,
      data != nullptr
          ? std::max<std::int64_t>(data->cache->memory_bytes() / bytes_per_category, 100'000)
          : INT64_MAX);
  std::vector<Feature> features =
      what.features.empty()
          ? infer_features(survey, wanted, what, version >= 3 ? &signal : nullptr, warn)
          : what.features;
  if (features.empty() && what.exposure_column.empty()) {
    fail("{}: there is no column to learn {} from. Add one, or ignore fewer.", source_name(sample),
         shown(what.targets));
  }
  if (what.features.empty() && version > 1) {
    sort_by_column(features);
  }
  for (const std::string& name : std::set(wanted.numbers.begin(), wanted.numbers.end())) {
    if (warn && survey.range(name).too_large.cells > 0) {
      warn(too_large_warning(survey.range(name).too_large));
    }
  }
  std::vector<FittedFeature> fitted = fit_features(survey, signal, features);
  for (FittedFeature& each : fitted) {
    each.joins_accents = version > 1;
  }
  if (version >= 3 && !model.target.is_class()) {
    mark_times(fitted, sample, by.time);
  }
  if (!what.exposure_column.empty()) {
    fitted.push_back(exposure_feature(sample, what.exposure_column));
  }
  std::vector<ColumnFormat> formats(sample.columns().size());
  std::ranges::transform(sample.columns(), formats.begin(), &Column::format);
  model.encoder = Encoder(std::move(fitted), formats);
}

void TrainingSet::fit_weights(const Examples& sample, const ExampleFacts& facts) {
  const DNNOptions& what = model.options;
  const std::vector<std::string>& classes = model.target.classes;
  std::vector<double>& class_weights = model.target.class_weights;
  mean_weight_ = what.exposure_column.empty()
                     ? facts.weight / static_cast<double>(facts.examples)
                     : std::accumulate(sample.weights.begin(), sample.weights.end(), 0.0) /
                           static_cast<double>(sample.weights.size());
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

void TrainingSet::add_validation(const WarningCallback& warn) {
  const Table& given = validation.value();
  ExampleSelector selector(model.options, model.target.classes);
  const LearningRows rows =
      learning_rows(as_rates(selector.select(given), model.options), Scoring::of_new_rows);
  selector.conclude(warn);
  warn_of_inputs(model.encoder, as_one_part(given), warn);
  for (std::int64_t row = 0; row < rows.encoded.rows; ++row) {
    // No model could get a class that training lacked, so its rows decide nothing.
    if (!model.target.is_class() || rows.targets[row] >= 0) {
      held.append(rows, {row, 1});
      ++validation_rows;
    }
  }
  if (validation_rows == 0) {
    fail("{}: no validation row has one of the classes {}. Check their spelling.",
         source_name(given), shown(model.target.classes));
  }
}

Signal TrainingSet::signal() const {
  const std::size_t width = model.options.targets.size();
  return {own_rows(), std::span(held.targets).first(own_rows() * width),
          std::span(held.weights).first(held.weights.empty() ? 0 : own_rows()),
          std::ssize(model.target.classes)};
}

std::int64_t TrainingSet::buffer_rows() const {
  const std::int64_t row_bytes = 4 * held.encoded.slots + 8 * std::ssize(model.options.targets) + 8;
  return stream ? StreamData::of(*stream).buffer_rows(row_bytes) : 0;
}

LearningRows TrainingSet::learning_rows(const Table& part) const {
  return learning_rows(
      as_rates(ExampleSelector(model.options, model.target.classes).select(part), model.options),
      Scoring::of_training_rows);
}

LearningRows TrainingSet::learning_rows(Examples examples, Scoring scoring) const {
  LearningRows rows{model.encoder.encode(examples.table, scoring), std::move(examples.targets),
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
                                           : error_loss.of(x, label(some[i], k), k));
      weight += held.weight(some[i]);
    }
  }
  return total / weight;
}

}  // namespace tensorlite::detail
