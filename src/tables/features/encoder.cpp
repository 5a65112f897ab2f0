#include "tables/features/encoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/conformed.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"
#include "tables/features/times.h"
#include "tables/table_data.h"

namespace tensorlite::detail {
namespace {

using Kind = Feature::Kind;

/// `convert(text)` for each row, called once for each distinct text.
template <class Convert>
std::vector<std::int64_t> map_texts(const Table& table, const std::string& name, Convert convert) {
  const Column column = as_categorical(table, name);
  std::vector<std::int64_t> values{convert("")};
  std::ranges::transform(column.categories(), std::back_inserter(values), convert);
  return by_code(column, values);
}

template <class Result, class Convert>
std::vector<Result> map_numbers(const Table& table, const std::string& name, Convert convert) {
  const Column column = as_input(table, name);
  std::vector<Result> result(column.size());
  std::ranges::transform(column.numbers(), result.begin(),
                         [&](double x) { return static_cast<Result>(convert(x)); });
  return result;
}

/// How many of the boundaries, of which there are some, are at or below `x`. A search without
/// branches, since no predictor could follow them.
std::int64_t passed(const std::vector<double>& boundaries, double x) {
  const double* first = boundaries.data();
  for (std::size_t count = boundaries.size(); count > 1; count -= count / 2) {
    first += first[count / 2] <= x ? count / 2 : 0;
  }
  return first - boundaries.data() + (*first <= x ? 1 : 0);
}

constexpr std::string_view exposure_problem =
    "is not an exposure. Give every row a number that is 0 or more.";

bool is_exposure(double x) { return x >= 0 && x <= std::numeric_limits<float>::max(); }

void require_exposures(const Table& table, const std::string& name) {
  const Column column = as_numeric(table, name);
  const auto bad = std::ranges::find_if_not(column.numbers(), is_exposure);
  if (bad != column.numbers().end()) {
    fail_at_cell(table, column, bad - column.numbers().begin(), exposure_problem);
  }
}

std::int64_t bucket_of(const Feature& feature, std::uint64_t hash) {
  return static_cast<std::int64_t>(hash % static_cast<std::uint64_t>(feature.buckets));
}

std::int64_t category_of_number(const Feature& feature, double x) {
  if (feature.kind == Kind::bucketized) {
    return std::isnan(x) ? -1 : passed(feature.boundaries, x);
  }
  const double value = feature.kind == Kind::calendar ? calendar_value(x, feature.period) : x;
  const auto found = std::ranges::lower_bound(feature.boundaries, value);
  return found == feature.boundaries.end() || *found != value ? -1
                                                              : found - feature.boundaries.begin();
}

/// For a cell that `read_cell` has left. Its column may be a category too.
double number_in(const Cell& cell, const std::string& column) {
  const std::optional<double> number =
      cell.text().empty() ? cell.number() : parse_number_or_date(cell.text());
  if (!number) {
    fail("Column {}: {} is not a number. Correct or empty it.", shown(column), shown(cell.text()));
  }
  return std::abs(*number) <= largest_number ? *number : NAN;
}

/// Leaves text only in a column of categories. Returns what a date's clock shows.
double read_cell(const CellReader& reader, Cell& cell) {
  const ColumnFormat& format = reader.format();
  CellReader::Value value{cell.number(), 0};
  if (cell.text().empty()) {
    value.number = reader.missing().has(value.number) ? NAN : value.number;
    if (format.unit == "%") {
      value.problem = unit_problem(format, "", value.number);
    }
  } else if (format.kind != ColumnKind::categorical) {
    value = reader.read(cell.text());
  } else if (!reader.missing().has(cell.text())) {
    return NAN;
  }
  if (!value.problem.empty()) {
    fail("Column {}: {} {}", shown(format.name),
         shown(cell.text().empty() ? number_text(cell.number()) : cell.text()), value.problem);
  }
  cell = value.number;
  return format.kind == ColumnKind::date ? reader.clock(value.number, value.offset) : NAN;
}

/// Not counting the one for missing and unlisted values.
std::int64_t category_count(const Feature& feature) {
  switch (feature.kind) {
    case Kind::bucketized:
      return std::ssize(feature.boundaries) + 1;
    case Kind::calendar:
    case Kind::ids:
      return std::ssize(feature.boundaries);
    case Kind::vocabulary:
      return std::ssize(feature.vocabulary);
    default:
      return feature.buckets;
  }
}

double scaled(const FittedFeature& fitted, double x) {
  if (std::isnan(x)) {
    return 0;
  }
  const std::pair<double, double> range = followed_range(fitted);
  return std::clamp((std::clamp(x, range.first, range.second) - fitted.median) / fitted.scale,
                    -largest_scaled, largest_scaled);
}

double bins_passed(const FittedFeature& fitted, double x) {
  const std::vector<double>& edges = fitted.feature.boundaries;
  x = std::clamp(std::isnan(x) ? fitted.median : x, edges.front(), edges.back());
  const std::int64_t bin = std::min(passed(edges, x), std::ssize(edges) - 1) - 1;
  return static_cast<double>(bin) + (x - edges[bin]) / (edges[bin + 1] - edges[bin]);
}

std::vector<float> bin_patterns(const std::vector<double>& means) {
  std::vector<float> patterns;
  for (std::size_t current = 0; current < means.size(); ++current) {
    for (std::size_t bin = 0; bin < means.size(); ++bin) {
      patterns.push_back(static_cast<float>((bin < current ? 1 : 0) - means[bin]));
    }
  }
  return patterns;
}

bool holds_number(const Slot& slot) {
  return slot.is_missing_flag ||
         (slot.kind != Slot::Kind::category && slot.kind != Slot::Kind::embedded);
}

/// For a slot that `holds_number`.
double slot_value(const Slot& slot, const FittedFeature& fitted, double x) {
  if (slot.is_missing_flag) {
    return std::isnan(x) ? 0 : -1;
  }
  if (slot.kind == Slot::Kind::exposure) {
    if (!is_exposure(x)) {
      fail("Column {}: {} {}", shown(fitted.feature.column), shown(number_text(x)),
           exposure_problem);
    }
    return x;
  }
  if (slot.kind == Slot::Kind::lateness) {
    x = std::min(x, followed_range(fitted).second);
    return std::isnan(x) ? 0 : (x - known_time(fitted, x)) / (fitted.maximum - fitted.minimum);
  }
  x = known_time(fitted, fitted.period ? std::min(x, followed_range(fitted).second) : x);
  return slot.kind == Slot::Kind::number ? scaled(fitted, x) : bins_passed(fitted, x);
}

float slot_value(const Slot& slot, std::int64_t category) {
  return static_cast<float>(category < 0 ? slot.other : category);
}

}  // namespace

Encoder::Encoder(std::vector<FittedFeature> features, const std::vector<ColumnFormat>& formats)
    : features_(std::move(features)) {
  Dictionary names;
  for (std::size_t index = 0; index < features_.size(); ++index) {
    lookups_.push_back(
        make_lookup(features_[index].feature, features_[index].joins_accents, names));
    lookups_.back().takes_alike = !features_[index].has_other;
    add_slots(index);
  }
  add_columns(names, formats);
  std::ranges::stable_sort(slots_, {}, &Slot::kind);
  std::int64_t bins = 0;
  for (const Slot& slot : slots_) {
    if (slot.kind != Slot::Kind::embedded) {
      (slot.kind == Slot::Kind::bins ? bins : unbinned_) += slot.width;
    }
  }
  unbinned_ = std::max<std::int64_t>(unbinned_, 1);
  width_ = unbinned_ + bins;
}

Encoder::Lookup Encoder::make_lookup(const Feature& feature, bool joins_accents,
                                     Dictionary& names) {
  Lookup lookup{.vocabulary = Vocabulary(feature.vocabulary), .joins_accents = joins_accents};
  for (const Feature& part : feature.parts) {
    lookup.parts.push_back(make_lookup(part, joins_accents, names));
  }
  if (feature.kind != Kind::crossed) {
    lookup.column = names.add(feature.column);
  }
  return lookup;
}

void Encoder::add_columns(const Dictionary& names, const std::vector<ColumnFormat>& formats) {
  std::vector<bool> is_text(names.size());
  for (const FittedFeature& fitted : features_) {
    each_leaf(fitted.feature, [&](const Feature& leaf) {
      if (const std::int32_t column = names.find(leaf.column); column >= 0 && reads_text(leaf)) {
        is_text[column] = true;
      }
    });
  }
  std::vector<ColumnFormat> own(names.size());
  for (const ColumnFormat& format : formats) {
    if (const std::int32_t column = names.find(format.name); column >= 0) {
      own[column] = format;
    }
  }
  for (std::size_t c = 0; c < own.size(); ++c) {
    ColumnFormat& format = own[c];
    format.name = names.texts()[c];
    if (format.kind == ColumnKind::categorical && !is_text[c]) {
      format.kind = ColumnKind::numeric;
    }
    const ColumnKind kind =
        is_text[c] && format.kind != ColumnKind::date ? ColumnKind::categorical : format.kind;
    columns_.push_back(
        {format.name, kind, CellReader(is_text[c] ? for_categories(format) : format)});
  }
}

std::int64_t Encoder::category(const Feature& feature, const Lookup& lookup,
                               std::string_view text) {
  if (feature.kind == Kind::vocabulary) {
    return lookup.takes_alike ? lookup.vocabulary.find_alike(text) : lookup.vocabulary.find(text);
  }
  Digits digits;
  TextRoom room;
  text = canonical_text(text, digits);
  return bucket_of(feature, mix(hash_text(lookup.joins_accents ? composed(text, room) : text), 0));
}

std::int64_t Encoder::category(const Feature& feature, const Lookup& lookup,
                               std::span<const Cell> row, std::span<const double> clocks) const {
  if (feature.kind == Kind::crossed) {
    std::uint64_t hash = 0;
    for (std::size_t i = 0; i < feature.parts.size(); ++i) {
      hash = mix(hash, category(feature.parts[i], lookup.parts[i], row, clocks));
    }
    return bucket_of(feature, hash);
  }
  const Cell& cell = row[lookup.column];
  const ColumnKind kind = columns_[lookup.column].reader.format().kind;
  if (feature.kind == Kind::calendar && kind == ColumnKind::date) {
    return category_of_number(feature, clocks[lookup.column]);
  }
  if (!reads_text(feature)) {
    return category_of_number(feature, number_in(cell, feature.column));
  }
  if (kind == ColumnKind::date || kind == ColumnKind::time) {
    return category(feature, lookup, text_of(kind, number_in(cell, feature.column)));
  }
  Digits room;
  return category(feature, lookup,
                  cell.text().empty() ? number_text(cell.number(), room) : cell.text());
}

std::vector<std::int64_t> Encoder::categories(const Feature& feature, const Lookup& lookup,
                                              const Table& table) const {
  if (reads_text(feature)) {
    return map_texts(table, feature.column,
                     [&](std::string_view s) { return category(feature, lookup, s); });
  }
  if (feature.kind == Kind::calendar) {
    const std::vector<double> clocks =
        clocks_of(as_input(table, feature.column), columns_[lookup.column].reader);
    std::vector<std::int64_t> result(clocks.size());
    std::ranges::transform(clocks, result.begin(),
                           [&](double x) { return category_of_number(feature, x); });
    return result;
  }
  if (feature.kind != Kind::crossed) {
    return map_numbers<std::int64_t>(table, feature.column,
                                     [&](double x) { return category_of_number(feature, x); });
  }
  std::vector<std::uint64_t> hashes(table.rows());
  for (std::size_t i = 0; i < feature.parts.size(); ++i) {
    std::ranges::transform(hashes, categories(feature.parts[i], lookup.parts[i], table),
                           hashes.begin(), mix);
  }
  std::vector<std::int64_t> result(hashes.size());
  std::ranges::transform(hashes, result.begin(),
                         [&](std::uint64_t hash) { return bucket_of(feature, hash); });
  return result;
}

void Encoder::add_slots(std::size_t index) {
  const FittedFeature& fitted = features_[index];
  const Feature& feature = fitted.feature;
  if (fitted.is_exposure) {
    slots_.push_back({.kind = Slot::Kind::exposure, .width = 0, .feature = index});
  } else if (feature.kind == Kind::free_text) {
    for (std::int64_t score = 0; score < fitted.text->scores; ++score) {
      slots_.push_back({.feature = index, .score = score});
    }
  } else if (feature.kind == Kind::numeric) {
    if (fitted.scale > 0) {
      slots_.push_back({.feature = index});
    }
    if (fitted.period) {
      slots_.push_back({.kind = Slot::Kind::lateness, .width = 0, .feature = index});
    }
    if (fitted.has_other) {
      slots_.push_back({.kind = Slot::Kind::category, .feature = index, .is_missing_flag = true});
    }
  } else if (feature.kind == Kind::piecewise_linear) {
    slots_.push_back({.kind = Slot::Kind::bins,
                      .width = std::ssize(fitted.bin_means),
                      .feature = index,
                      .patterns = bin_patterns(fitted.bin_means)});
  } else {
    // An embedding always has the last row for others. If training had none, it stays zero.
    const bool embedded = feature.embedding_width > 0;
    const bool has_other = embedded || fitted.has_other;
    slots_.push_back({.kind = embedded ? Slot::Kind::embedded : Slot::Kind::category,
                      .width = category_count(feature) + (has_other ? 1 : 0),
                      .embedding_width = feature.embedding_width,
                      .feature = index,
                      .other = has_other ? category_count(feature) : -1});
  }
}

std::vector<float> Encoder::encode_slot(const Table& table, const Slot& slot) const {
  const FittedFeature& fitted = features_[slot.feature];
  if (slot.kind == Slot::Kind::exposure) {
    require_exposures(table, fitted.feature.column);
  }
  if (holds_number(slot)) {
    return map_numbers<float>(table, fitted.feature.column,
                              [&](double x) { return slot_value(slot, fitted, x); });
  }
  std::vector<float> result(table.rows());
  std::ranges::transform(categories(fitted.feature, lookups_[slot.feature], table), result.begin(),
                         [&](std::int64_t each) { return slot_value(slot, each); });
  return result;
}

void Encoder::encode_text(const Table& table, std::size_t first_slot, Scoring scoring,
                          EncodedRows& encoded) const {
  const FittedFeature& fitted = features_[slots_[first_slot].feature];
  const Column column = as_categorical(table, fitted.feature.column);
  std::vector<const float*> scored(column.categories().size());
  for (std::int64_t row = 0; row < encoded.rows; ++row) {
    float* const values = &encoded.values[row * encoded.slots + first_slot];
    if (const std::int32_t code = column.codes()[row]; code >= 0 && scored[code] != nullptr) {
      std::copy_n(scored[code], fitted.text->scores, values);
    } else if (code >= 0) {
      fitted.text->score(column.categories()[code], scoring, values);
      scored[code] = values;
    }
  }
}

void Encoder::set_time(const Slot& lateness, double time, float* values) const {
  for (const Slot& slot : slots_) {
    const FittedFeature& fitted = features_[slot.feature];
    if (fitted.period && column_of(slot.feature) == column_of(lateness.feature)) {
      *values = static_cast<float>(slot_value(slot, fitted, time));
    }
    ++values;
  }
}

void Encoder::encode(std::span<Cell> row, std::span<double> clocks, float* values) const {
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    clocks[c] = read_cell(columns_[c].reader, row[c]);
  }
  for (const Slot& slot : slots_) {
    const FittedFeature& fitted = features_[slot.feature];
    const Lookup& lookup = lookups_[slot.feature];
    if (fitted.text) {
      if (const Cell& cell = row[lookup.column]; slot.score == 0) {
        Digits room;
        fitted.text->score(cell.text().empty() ? number_text(cell.number(), room) : cell.text(),
                           Scoring::of_new_rows, values);
      }
      ++values;
      continue;
    }
    *values++ = holds_number(slot)
                    ? static_cast<float>(slot_value(
                          slot, fitted, number_in(row[lookup.column], fitted.feature.column)))
                    : slot_value(slot, category(fitted.feature, lookup, row, clocks));
  }
}

Table Encoder::inputs(const Table& table) const {
  std::vector<Column> columns;
  columns.reserve(columns_.size());
  for (const InputColumn& column : columns_) {
    columns.push_back(conformed(table, column.reader));
  }
  return TableAccess::make_table(std::move(columns), table.rows(), TableAccess::origin(table));
}

EncodedRows Encoder::encode(const Table& table, Scoring scoring) const {
  const Table read = inputs(table);
  EncodedRows encoded{.rows = table.rows(), .slots = std::ssize(slots_)};
  encoded.values.resize(encoded.rows * encoded.slots);
  for (std::int64_t s = 0; s < encoded.slots; ++s) {
    if (features_[slots_[s].feature].text) {
      if (slots_[s].score == 0) {
        encode_text(read, s, scoring, encoded);
      }
      continue;
    }
    const std::vector<float> column = encode_slot(read, slots_[s]);
    for (std::int64_t row = 0; row < encoded.rows; ++row) {
      encoded.values[row * encoded.slots + s] = column[row];
    }
  }
  return encoded;
}

bool Encoder::could_give(const EncodedRows& encoded) const {
  for (std::size_t index = 0; index < encoded.values.size(); ++index) {
    const Slot& slot = slots_[index % slots_.size()];
    const double value = encoded.values[index];
    const double lowest = slot.kind == Slot::Kind::category ? -1 : 0;
    const auto highest = static_cast<double>(slot.width - (slot.kind == Slot::Kind::bins ? 0 : 1));
    if (!std::isfinite(value) || (slot.kind != Slot::Kind::number && slot.is_input() &&
                                  (value < lowest || value > highest))) {
      return false;
    }
  }
  return true;
}

void Encoder::expand(const EncodedRows& encoded, std::span<const std::int64_t> rows, bool with_bins,
                     float* inputs, std::span<std::int64_t* const> ids) const {
  constexpr std::size_t rows_ahead = 8;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const float* upcoming = encoded.row(rows[std::min(i + rows_ahead, rows.size() - 1)]);
    __builtin_prefetch(upcoming);
    __builtin_prefetch(upcoming + encoded.slots);
    const float* value = encoded.row(rows[i]);
    float* out = inputs + static_cast<std::int64_t>(i) * width(with_bins);
    float* bins = out + unbinned_;
    auto next_ids = ids.begin();
    std::fill(out, bins, 0.0F);
    for (const Slot& slot : slots_) {
      const float x = *value++;
      const auto whole = static_cast<std::int64_t>(x);
      if (slot.kind == Slot::Kind::number) {
        *out++ = softly_clipped(x);
      } else if (slot.kind == Slot::Kind::category) {
        out[std::max<std::int64_t>(whole, 0)] = whole < 0 ? 0 : 1;
        out += slot.width;
      } else if (slot.kind == Slot::Kind::embedded && !ids.empty()) {
        (*next_ids++)[i] = whole;
      } else if (with_bins && slot.kind == Slot::Kind::bins) {
        const std::int64_t bin = std::min(whole, slot.width - 1);
        const float* pattern = slot.patterns.data() + bin * slot.width;
        std::memcpy(bins, pattern, slot.width * sizeof(float));
        bins[bin] = pattern[bin] + (x - static_cast<float>(bin));
        bins += slot.width;
      }
    }
  }
}

}  // namespace tensorlite::detail
