#include "tables/features/survey.h"

#include <algorithm>
#include <cmath>

namespace tensorlite::detail {
namespace {

void add_to(Survey::Counts& counts, std::string_view text, std::int64_t rows) {
  if (rows > 0) {
    const std::int32_t code = counts.texts.add(text);
    counts.rows.resize(counts.texts.size());
    counts.rows[code] += rows;
  }
}

void add_to(Survey::Counts& counts, const Column& column) {
  add_to(counts, "", column.missing());
  const std::vector<std::int64_t> rows = category_counts(column);
  for (std::size_t code = 0; code < rows.size(); ++code) {
    add_to(counts, column.categories()[code], rows[code]);
  }
}

void add_to(Survey::Range& range, const Table& part, const Column& column) {
  const std::span<const double> numbers = column.numbers();
  for (std::int64_t row = 0; row < std::ssize(numbers); ++row) {
    const double x = numbers[row];
    if (std::abs(x) <= largest_number) {
      range.minimum = std::min(range.minimum, x);
      range.maximum = std::max(range.maximum, x);
      continue;
    }
    range.has_missing = true;
    if (!std::isnan(x)) {
      range.too_large.add(part, column, row);
    }
  }
}

Survey::Counts commoner_half(const Survey::Counts& counts) {
  std::vector<std::int64_t> rows = counts.rows;
  const auto middle = rows.begin() + std::ssize(rows) / 2;
  std::ranges::nth_element(rows, middle);
  Survey::Counts kept{.lacks_rare_ones = true};
  for (std::size_t code = 0; code < rows.size(); ++code) {
    add_to(kept, counts.texts.texts()[code], counts.rows[code] > *middle ? counts.rows[code] : 0);
  }
  return kept;
}

}  // namespace

Survey::Survey(const Table& sample, const EachPart& parts, const Wanted& wanted,
               std::int64_t most_texts)
    : sample_(sample) {
  for (const std::string& name : wanted.numbers) {
    ranges_.try_emplace(name);
  }
  for (const std::string& name : wanted.texts) {
    counts_.try_emplace(name);
  }
  parts([&](const Table& part) {
    rows_ += part.rows();
    for (auto& entry : ranges_) {
      add_to(entry.second, part, as_numeric(part, entry.first));
    }
    for (auto& entry : counts_) {
      add_to(entry.second, as_categorical(part, entry.first));
    }
    keep_within(most_texts);
  });
}

void Survey::keep_within(std::int64_t most_texts) {
  while (true) {
    std::int64_t texts = 0;
    Counts* largest = nullptr;
    for (auto& entry : counts_) {
      texts += entry.second.texts.size();
      if (largest == nullptr || entry.second.texts.size() > largest->texts.size()) {
        largest = &entry.second;
      }
    }
    if (texts <= most_texts || largest == nullptr) {
      return;
    }
    *largest = commoner_half(*largest);
  }
}

}  // namespace tensorlite::detail
