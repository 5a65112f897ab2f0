#include "tables/features/input_check.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_warnings = 20;

bool is_empty(const Column& column, std::int64_t row) {
  const ColumnData& data = TableAccess::data(column);
  return data.kind == ColumnKind::categorical ? data.codes[row] < 0 : std::isnan(data.numbers[row]);
}

/// By more than the range's width or, as a number in another unit may be, ten times too small.
bool is_far_outside(const FittedFeature& range, double x) {
  const double width = range.maximum - range.minimum;
  return x > range.maximum + width || x < range.minimum - width ||
         (range.minimum * 1000 > range.maximum && range.minimum > 0 && x != 0 &&
          x < range.minimum / 10);
}

}  // namespace

InputCheck::InputCheck(const Encoder& encoder)
    : encoder_(encoder), columns_(encoder.columns().size()) {
  for (std::size_t index = 0; index < encoder.features().size(); ++index) {
    const FittedFeature& fitted = encoder.features()[index];
    const Feature& feature = fitted.feature;
    if (is_scaled(feature)) {
      ColumnFacts& facts = columns_[encoder.column_of(index)];
      facts.range = &fitted;
      facts.had_gaps = fitted.has_other;
    } else if (feature.kind == Feature::Kind::vocabulary) {
      ColumnFacts& facts = columns_[encoder.column_of(index)];
      facts.vocabularies.push_back(index);
      facts.unseen.emplace_back();
      facts.had_gaps = fitted.has_other || std::ranges::count(feature.vocabulary, "") > 0;
    }
  }
}

/// A row with none of its numbers counts too, since it is most likely one of units.
std::vector<bool> InputCheck::empty_rows(const Table& inputs) const {
  std::vector<const Column*> all;
  std::vector<const Column*> numbers;
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    all.push_back(&inputs.columns()[c]);
    if (columns_[c].range != nullptr && !columns_[c].had_gaps) {
      numbers.push_back(all.back());
    }
  }
  std::vector<bool> flags(inputs.rows());
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    const auto lacks_all = [row](const std::vector<const Column*>& some) {
      return some.size() > 1 &&
             std::ranges::all_of(some, [row](const Column* each) { return is_empty(*each, row); });
    };
    flags[row] = lacks_all(all) || lacks_all(numbers);
  }
  return flags;
}

void InputCheck::add(const Table& inputs, const Column& column,
                     const std::vector<bool>& is_empty_row, ColumnFacts& facts) const {
  const std::vector<double>& numbers = TableAccess::data(column).numbers;
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    if (is_empty(column, row)) {
      ++facts.empty;
      if (!is_empty_row[row]) {
        facts.gaps.add(inputs, column, row);
      }
    } else if (!numbers.empty() && std::abs(numbers[row]) > largest_number) {
      facts.too_large.add(inputs, column, row);
    } else if (!numbers.empty() && facts.range != nullptr &&
               is_far_outside(*facts.range, numbers[row])) {
      facts.far_out.add(inputs, column, row);
    }
  }
  for (std::size_t v = 0; v < facts.vocabularies.size(); ++v) {
    const Column texts = as_categorical(inputs, column.name());
    std::vector<char> is_unseen{0};
    for (const std::string& cell : texts.categories()) {
      is_unseen.push_back(!is_missing(cell) && !encoder_.lists(facts.vocabularies[v], cell) ? 1
                                                                                            : 0);
    }
    const std::span<const std::int32_t> codes = texts.codes();
    for (std::int64_t row = 0; row < std::ssize(codes); ++row) {
      if (is_unseen[codes[row] + 1] != 0) {
        facts.unseen[v].add(inputs, texts, row);
      }
    }
  }
}

void InputCheck::add(const Table& part) {
  const Table inputs = encoder_.inputs(part);
  const std::vector<bool> is_empty_row = empty_rows(inputs);
  const auto first = std::find(is_empty_row.begin(), is_empty_row.end(), true);
  if (empty_rows_ == 0 && first != is_empty_row.end()) {
    first_empty_row_ = TableAccess::origin(part).place(first - is_empty_row.begin());
  }
  empty_rows_ += std::count(is_empty_row.begin(), is_empty_row.end(), true);
  source_ = source_name(part);
  rows_ += part.rows();
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    add(inputs, inputs.columns()[c], is_empty_row, columns_[c]);
  }
}

std::vector<std::string> InputCheck::warnings(std::size_t column) const {
  const ColumnFacts& facts = columns_[column];
  const InputColumn& input = encoder_.columns()[column];
  std::vector<std::string> found;
  if (facts.empty == rows_) {
    found.push_back(text("{}: column {} is empty in every row, so the model goes without it.",
                         source_, shown(input.name)));
  } else if (facts.gaps.cells > 0 && !facts.had_gaps) {
    found.push_back(text("{} is empty{}, as no cell of the column was in training.",
                         facts.gaps.place, facts.gaps.and_more()));
  }
  if (facts.too_large.cells > 0) {
    found.push_back(too_large_warning(facts.too_large));
  }
  if (facts.far_out.cells > 0) {
    const ColumnKind kind = input.reader.format().kind;
    found.push_back(
        text("{}: {} is far outside training's range of {} to {}{}. {}he model can only "
             "guess there.",
             facts.far_out.place, facts.far_out.first, text_of(kind, facts.range->minimum),
             text_of(kind, facts.range->maximum), facts.far_out.and_more(),
             kind == ColumnKind::date ? "T" : "Check its unit; t"));
  }
  for (std::size_t v = 0; v < facts.vocabularies.size(); ++v) {
    const FittedFeature& fitted = encoder_.features()[facts.vocabularies[v]];
    // Training's own rare values are unlisted too, so then only a majority is a sign.
    if (facts.unseen[v].cells > rows_ / (fitted.has_other ? 2 : 10)) {
      found.push_back(text(
          "{}: in column {}, {} of {} values, such as {}, are not among those learnt, such as {}. "
          "They count as unknown; check their spelling.",
          source_, shown(input.name), facts.unseen[v].cells, rows_, facts.unseen[v].first,
          shown(fitted.feature.vocabulary.back())));
    }
  }
  return found;
}

void InputCheck::conclude(const WarningCallback& warn) const {
  if (empty_rows_ > 0) {
    warn(text(
        "{}: the row is empty or has none of the model's numbers{}. If it gives units, remove it.",
        first_empty_row_, FoundCells{.cells = empty_rows_}.and_more()));
  }
  std::size_t count = 0;
  for (std::size_t c = 0; c < columns_.size() && rows_ > 0; ++c) {
    for (const std::string& warning : warnings(c)) {
      if (count++ < most_warnings) {
        warn(warning);
      }
    }
  }
  if (count > most_warnings) {
    warn(text("{}: there are {} more such warnings.", source_, count - most_warnings));
  }
}

void warn_of_inputs(const Encoder& encoder, const EachPart& parts, const WarningCallback& warn) {
  if (warn) {
    InputCheck check(encoder);
    parts([&](const Table& part) { check.add(part); });
    check.conclude(warn);
  }
}

}  // namespace tensorlite::detail
