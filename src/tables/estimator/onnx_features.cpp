#include "tables/estimator/onnx_features.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/onnx_categories.h"
#include "tables/estimator/onnx_dates.h"
#include "tables/estimator/onnx_text.h"
#include "tables/table_data.h"

namespace tensorlite::detail::onnx {
namespace {

using Kind = Feature::Kind;

/// Why ONNX cannot express a feature of this kind, or null.
const char* obstacle(Kind kind) {
  switch (kind) {
    case Kind::hashed:
      return "is hashed";
    case Kind::crossed:
      return "is crossed with another";
    case Kind::free_text:
      return "is free text";
    case Kind::ids:
    case Kind::numeric:
    case Kind::piecewise_linear:
    case Kind::bucketized:
    case Kind::vocabulary:
    case Kind::calendar:
      break;
  }
  return nullptr;
}

void require_expressible(const Encoder& encoder) {
  if (encoder.columns().empty()) {
    fail("export_onnx: no column varied in training, so the model has no input. Train another.");
  }
  for (const FittedFeature& fitted : encoder.features()) {
    if (const char* const reason = obstacle(fitted.feature.kind)) {
      each_leaf(fitted.feature, [&](const Feature& leaf) {
        fail(
            "export_onnx: the column {} {}, which ONNX cannot express. Train without it "
            "(--ignore), or with it as a plain number or category.",
            shown(leaf.column), reason);
      });
    }
  }
}

/// NaN for each number that `predict` takes as missing.
Value with_missing(const Value& x, const NamedMissing& missing) {
  Value is_missing = op("Abs", {x}) > largest_number;
  for (const double number : missing.numbers()) {
    is_missing = is_missing | equals(x, number);
  }
  return where(is_missing, NAN, x);
}

/// As `unit_problem` does, it refuses 30 for 30%.
Value as_shares(const Value& x, const ColumnFormat& format) {
  const double largest = std::max(std::abs(format.minimum), std::abs(format.maximum));
  if (format.unit != "%" || largest == 0) {
    return x;
  }
  return unless(op("Abs", {x}) > 2 * largest,
                text("Column {}: a number is far too large for a share. Give 4% as 0.04.",
                     shown(format.name)),
                x);
}

Value numbers_in_texts(const Value& padded, const CellReader& reader) {
  const Value texts = without_padding(padded);
  const Value is_missing = is_named_missing(texts, reader.missing()) | is_usual_missing(texts);
  const Value x = plain_numbers(texts);
  return unless(is_nan(x) & !is_missing,
                text("Column {}: a cell is not a plain number. Correct or empty it.",
                     shown(reader.format().name)),
                where(is_missing | (op("Abs", {x}) > largest_number), NAN, x));
}

Value scaled(const Value& x, const FittedFeature& fitted) {
  const std::pair<double, double> range = followed_range(fitted);
  return clipped((clipped(x, range.first, range.second) - fitted.median) / fitted.scale,
                 -largest_scaled, largest_scaled);
}

/// As `known_time` does.
Value known_times(const Value& x, const FittedFeature& fitted) {
  const double period = fitted.period.value_or(0);
  if (period == 0) {
    return onnx::apply("Min", x, fitted.maximum);
  }
  const Value back = op("Ceil", {(x - fitted.maximum) / period}) * period;
  return where(x > fitted.maximum, clipped(x - back, fitted.minimum, fitted.maximum), x);
}

Value bins(const Value& x, const FittedFeature& fitted) {
  std::vector<double> starts = fitted.feature.boundaries;
  std::vector<double> widths(starts.size() - 1);
  std::transform(starts.begin() + 1, starts.end(), starts.begin(), widths.begin(), std::minus());
  starts.pop_back();
  return clipped((as_column(x) - list(x, starts)) / list(x, widths), 0, 1) -
         list(x, fitted.bin_means);
}

Value one_hot(const Value& positions, std::int64_t width) {
  std::vector<double> all(width);
  std::iota(all.begin(), all.end(), 0);
  return cast(equals(as_column(positions), list(positions, all)), Type::float64);
}

}  // namespace

Features::Features(Graph& graph, const Encoder& encoder, const std::vector<ColumnFormat>& formats) {
  require_expressible(encoder);
  std::set<std::string> as_numbers;
  for (const FittedFeature& fitted : encoder.features()) {
    if (!reads_text(fitted.feature)) {
      as_numbers.insert(fitted.feature.column);
    }
  }
  std::set<std::string> held_numbers;
  for (const ColumnFormat& format : formats) {
    if (format.kind == ColumnKind::numeric) {
      held_numbers.insert(format.name);
    }
  }
  const auto type_of = [&](const InputColumn& column) {
    const bool is_numeric =
        column.reader.format().kind == ColumnKind::numeric ||
        (as_numbers.contains(column.name) && held_numbers.contains(column.name));
    return is_numeric ? Type::float64 : Type::string;
  };
  Values inputs;
  for (const InputColumn& column : encoder.columns()) {
    inputs.push_back(graph.add_input(column.name, type_of(column)));
  }
  for (std::size_t c = 0; c < inputs.size(); ++c) {
    const InputColumn& column = encoder.columns()[c];
    columns_[column.name] =
        read(inputs[c], column, type_of(column), as_numbers.contains(column.name));
  }
  for (const Slot& slot : encoder.slots()) {
    add_slot(slot, encoder.features()[slot.feature]);
  }
}

Features::Cells Features::read(const Value& input, const InputColumn& column, Type type,
                               bool needs_numbers) {
  const CellReader& reader = column.reader;
  const ColumnKind kind = reader.format().kind;
  if (kind == ColumnKind::date) {
    const Dates dates = read_dates(input, reader);
    return {.reader = &reader, .numbers = dates.seconds, .clocks = dates.clocks};
  }
  Cells cells{.reader = &reader};
  if (type == Type::float64) {
    cells.numbers = as_shares(with_missing(input, reader.missing()), reader.format());
  } else if (kind == ColumnKind::time) {
    cells.numbers = read_times(input, reader);
  } else {
    cells.texts = input;
    cells.numbers = needs_numbers ? numbers_in_texts(input, reader) : Value();
  }
  cells.clocks = cells.numbers;
  return cells;
}

Value Features::positions(const FittedFeature& fitted) const {
  const Feature& feature = fitted.feature;
  const Cells& cells = columns_.at(feature.column);
  if (feature.kind == Kind::bucketized) {
    return where(is_nan(cells.numbers), -1, passed(cells.numbers, feature.boundaries));
  }
  if (feature.kind == Kind::calendar || feature.kind == Kind::ids) {
    std::map<double, std::int64_t> seen;
    for (const double value : feature.boundaries) {
      seen.emplace(value, std::ssize(seen));
    }
    return looked_up(feature.kind == Kind::ids ? cells.numbers + 0
                                               : calendar_values(cells.clocks, feature.period),
                     seen, -1);
  }
  return cells.texts.graph != nullptr
             ? positions_of_texts(cells.texts, fitted, cells.reader->missing())
             : positions_of_numbers(cells.numbers, fitted, cells.reader->format().kind);
}

void Features::add_slot(const Slot& slot, const FittedFeature& fitted) {
  const Value& x = numbers(fitted.feature.column);
  Value value;
  Value inputs;
  if (slot.kind == Slot::Kind::exposure) {
    value = unless(
        !(x >= 0),
        text("Column {}: a cell is not an exposure. Give every row a number that is 0 or more.",
             shown(fitted.feature.column)),
        x);
  } else if (slot.kind != Slot::Kind::category && slot.kind != Slot::Kind::embedded) {
    Value given = where(is_nan(x), fitted.median, x);
    given = fitted.period ? onnx::apply("Min", given, followed_range(fitted).second) : given;
    const Value known = fitted.period ? known_times(given, fitted) : given;
    if (slot.kind == Slot::Kind::number) {
      value = scaled(known, fitted);
      inputs = as_column(value / op("Sqrt", {value * value / 9 + 1}));
    } else if (slot.kind == Slot::Kind::bins) {
      inputs = bins(known, fitted);
      value =
          row_sums(inputs) + std::accumulate(fitted.bin_means.begin(), fitted.bin_means.end(), 0.0);
    } else {
      value = (given - known) / (fitted.maximum - fitted.minimum);
    }
  } else {
    value = slot.is_missing_flag ? where(is_nan(x), 0, -1) : positions(fitted);
    value = slot.other < 0 ? value : where(value < 0, slot.other, value);
    inputs = slot.kind == Slot::Kind::embedded ? Value() : one_hot(value, slot.width);
  }
  slots_.push_back(value);
  expanded_.push_back(inputs);
}

}  // namespace tensorlite::detail::onnx
