#include "tables/features/feature_choice.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"
#include "tables/features/feature_fit.h"

namespace tensorlite::detail {
namespace {

using Period = Feature::Period;

bool has_three_values(std::span<const double> numbers) {
  std::vector<double> seen;
  return std::ranges::any_of(numbers, [&](double x) {
    if (!std::isnan(x) && std::ranges::find(seen, x) == seen.end()) {
      seen.push_back(x);
    }
    return seen.size() == 3;
  });
}

/// In lower case: "customerID" and "customer_id" both give "customer" and "id".
std::vector<std::string> words_of(std::string_view name) {
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  std::vector<std::string> words;
  char last = ' ';
  for (const char c : name) {
    if (is_upper(c) || is_lower(c)) {
      if (!is_upper(last) && (!is_lower(last) || is_upper(c))) {
        words.emplace_back();
      }
      words.back() += lowercase({&c, 1});
    }
    last = c;
  }
  return words;
}

template <std::size_t Count>
bool is_among(std::string_view word, const std::array<std::string_view, Count>& words) {
  return std::ranges::find(words, word) != words.end();
}

/// "id", "customer_id" and "customerid", but not "paid".
bool says_identifier(const std::vector<std::string>& words) {
  constexpr std::array<std::string_view, 11> labels = {
      "id", "key", "uid", "uuid", "no", "nr", "index", "idx", "row", "serial", "unnamed"};
  constexpr std::array<std::string_view, 10> other_words = {"aid", "acid", "bid", "grid", "lid",
                                                            "mid", "pid",  "uid", "oid",  "vid"};
  const std::string& last = words.back();
  return is_among(last, labels) || words.front() == "id" ||
         (last.size() > 4 && last.ends_with("id") &&
          std::ranges::none_of(other_words, [&](auto end) { return last.ends_with(end); }));
}

/// Whole numbers that hardly repeat and are named as identifiers are, or that number the rows.
bool is_identifier(const Column& column, const Survey& survey) {
  constexpr std::array<std::string_view, 5> hints = {"number", "num", "code", "sku", "ref"};
  constexpr std::array<std::string_view, 14> measures = {
      "time", "timestamp", "step",   "year", "month", "week",   "day",
      "hour", "minute",    "second", "age",  "epoch", "period", "date"};
  if (column.size() < 20 ||
      !std::ranges::all_of(column.numbers(), [](double x) { return x == std::floor(x); })) {
    return false;
  }
  const Survey::Range& range = survey.range(column.name());
  const auto rows = static_cast<double>(survey.rows());
  if (range.maximum - range.minimum + 1 < 0.9 * rows) {
    return false;
  }
  std::vector<double> sorted(column.numbers().begin(), column.numbers().end());
  std::ranges::sort(sorted);
  const std::int64_t repeats = sorted.end() - std::unique(sorted.begin(), sorted.end());
  const std::vector<std::string> words = words_of(column.name());
  if (!words.empty() && says_identifier(words)) {
    return repeats * 10 <= column.size();
  }
  // pandas writes its index as a first column without a name.
  const bool is_index =
      column.name() == numbered_column(0) && !survey.sample().has_column(numbered_column(1));
  if (is_index || (!words.empty() && is_among(words.back(), hints))) {
    return repeats == 0;
  }
  const bool is_measure =
      column.name().size() == 1 ||
      std::ranges::any_of(words, [&](const std::string& word) { return is_among(word, measures); });
  // Some of the numbers went with the rows that are held out.
  return !is_measure && repeats == 0 && range.maximum - range.minimum < 2 * rows;
}

/// Few categories get an input each. Of many, the rare ones share one and the rest are embedded.
std::optional<Feature> infer_categories(const std::string& name, const Survey& survey, bool kept) {
  constexpr std::int64_t one_hot_limit = 64;
  const Survey::Counts& counts = survey.counts(name);
  const std::int64_t distinct = counts.texts.size() - (counts.texts.find("") < 0 ? 0 : 1);
  const bool few = !counts.lacks_rare_ones && distinct <= one_hot_limit &&
                   (distinct <= 12 || survey.rows() >= 2 * distinct);
  std::vector<std::string> values = common_categories(counts, few || kept ? 1 : 3, 100'000);
  if (values.empty()) {
    return std::nullopt;
  }
  const std::int64_t width = std::ssize(values) > one_hot_limit + 1 ? 16 : 0;
  return feature::embedding(feature::vocabulary(name, std::move(values)), width);
}

void warn_of_long_numbers(const std::string& name, const Survey& survey,
                          const WarningCallback& warn) {
  const Survey::Range& range = survey.range(name);
  if (warn && range.minimum >= 0x1p53 && range.minimum <= range.maximum &&
      range.maximum <= 0x1p64) {
    warn(text(
        "Column {} has whole numbers too long to keep exactly. If they are codes, take them as "
        "categories (--categorical).",
        shown(name)));
  }
}

/// A period is learnt only from dates that span it; short of that it would stand for the trend.
void add_periods(const Column& column, const Survey& survey, std::vector<Feature>& features) {
  const Survey::Range& range = survey.range(column.name());
  const double days = (range.maximum - range.minimum) / seconds_per_day;
  for (const auto& choice :
       {std::pair(Period::month, days >= 360),
        std::pair(Period::day_of_month, days >= 90 && survey.rows() >= 1000),
        std::pair(Period::weekday, days >= 13), std::pair(Period::hour, days >= 1)}) {
    if (choice.second) {
      features.push_back(feature::calendar(column.name(), choice.first));
    }
  }
}

}  // namespace

Survey::Wanted columns_to_infer_from(const Table& table, const std::vector<std::string>& excluded) {
  const std::set<std::string> left_out(excluded.begin(), excluded.end());
  Survey::Wanted wanted;
  for (const Column& column : table.columns()) {
    if (!left_out.contains(column.name())) {
      (column.kind() == ColumnKind::categorical ? wanted.texts : wanted.numbers)
          .push_back(column.name());
    }
  }
  return wanted;
}

std::vector<Feature> infer_features(const Survey& survey, const Survey::Wanted& wanted,
                                    const std::vector<std::string>& kept,
                                    const WarningCallback& warn) {
  std::set<std::string> names(wanted.numbers.begin(), wanted.numbers.end());
  names.insert(wanted.texts.begin(), wanted.texts.end());
  std::vector<Feature> features;
  std::vector<std::string> binned;
  for (const Column& column : survey.sample().columns()) {
    const std::string& name = column.name();
    if (!names.contains(name)) {
      continue;
    }
    const bool is_kept = std::ranges::find(kept, name) != kept.end();
    const std::size_t before = features.size();
    if (column.kind() == ColumnKind::categorical) {
      if (std::optional<Feature> categories = infer_categories(name, survey, is_kept)) {
        features.push_back(std::move(*categories));
      }
    } else if (column.kind() != ColumnKind::numeric || is_kept || names.size() == 1 ||
               !is_identifier(column, survey)) {
      features.push_back(feature::numeric(name));
      warn_of_long_numbers(name, survey, warn);
      if (has_three_values(column.numbers())) {
        binned.push_back(name);
      }
      if (column.kind() == ColumnKind::date) {
        add_periods(column, survey, features);
      }
    }
    if (features.size() == before && warn) {
      warn(text(
          "Column {} is not used: nearly every row has another value, as with an identifier. To "
          "learn from it all the same, keep it (--keep).",
          shown(name)));
    }
  }
  // A bin needs rows to be learnt from, and the first layer's cost grows with the bins in all.
  const std::int64_t bins = std::min(
      {std::int64_t{48}, survey.rows() / 8, 640 / std::max<std::int64_t>(1, std::ssize(binned))});
  for (std::size_t i = 0; i < binned.size() && bins >= 3; ++i) {
    features.push_back(feature::piecewise_linear(binned[i], bins));
  }
  return features;
}

void sort_by_column(std::vector<Feature>& features) {
  TextRoom room;
  std::map<std::string, std::string> keys;
  for (const Feature& feature : features) {
    keys.emplace(feature.column, without_case(feature.column, room));
  }
  std::ranges::stable_sort(features, {}, [&](const Feature& feature) {
    return std::tuple<bool, const std::string&, const std::string&>(
        feature.kind == Feature::Kind::piecewise_linear, keys[feature.column], feature.column);
  });
}

}  // namespace tensorlite::detail
