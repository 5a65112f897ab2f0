#include "tables/features/feature_choice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"
#include "tables/features/column_roles.h"
#include "tables/features/feature_fit.h"

namespace tensorlite::detail {
namespace {

using Period = Feature::Period;

constexpr std::int64_t one_hot_limit = 64;
constexpr std::int64_t embedding_width = 16;

bool has_three_values(std::span<const double> numbers) {
  std::vector<double> seen;
  return std::ranges::any_of(numbers, [&](double x) {
    if (!std::isnan(x) && std::ranges::find(seen, x) == seen.end()) {
      seen.push_back(x);
    }
    return seen.size() == 3;
  });
}

bool lists(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// Few categories get an input each. Of many, the rare ones share one and the rest are embedded.
std::optional<Feature> infer_categories(const std::string& name, const Survey& survey, bool kept) {
  const Survey::Counts& counts = survey.counts(name);
  const std::int64_t distinct = counts.texts.size() - (counts.texts.find("") < 0 ? 0 : 1);
  const bool few = !counts.lacks_rare_ones && distinct <= one_hot_limit &&
                   (distinct <= 12 || survey.rows() >= 2 * distinct);
  std::vector<std::string> values = common_categories(counts, few || kept ? 1 : 3, 100'000);
  if (values.empty()) {
    return std::nullopt;
  }
  const std::int64_t width = std::ssize(values) > one_hot_limit + 1 ? embedding_width : 0;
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

Feature infer_ids(const Column& column) {
  const bool are_many = std::ssize(common_numbers(column.numbers())) > one_hot_limit;
  return feature::embedding(feature::ids(column.name()), are_many ? embedding_width : 0);
}

}  // namespace

Survey::Wanted columns_to_infer_from(const Table& table, const std::vector<std::string>& excluded,
                                     const DNNOptions& options, bool finds_text) {
  const std::set<std::string> left_out(excluded.begin(), excluded.end());
  Survey::Wanted wanted;
  for (const Column& column : table.columns()) {
    const std::string& name = column.name();
    if (left_out.contains(name)) {
      continue;
    }
    if (lists(options.categorical, name)) {
      wanted.texts.push_back(name);
    } else if (lists(options.text, name) || (finds_text && is_free_text(column))) {
      wanted.free_texts.push_back(name);
    } else {
      (column.kind() == ColumnKind::categorical ? wanted.texts : wanted.numbers).push_back(name);
    }
  }
  return wanted;
}

std::vector<Feature> infer_features(const Survey& survey, const Survey::Wanted& wanted,
                                    const DNNOptions& options, const Signal* signal,
                                    const WarningCallback& warn) {
  std::set<std::string> names(wanted.numbers.begin(), wanted.numbers.end());
  const std::set<std::string> categories(wanted.texts.begin(), wanted.texts.end());
  names.insert(wanted.texts.begin(), wanted.texts.end());
  names.insert(wanted.free_texts.begin(), wanted.free_texts.end());
  std::vector<Feature> features;
  std::vector<std::string> binned;
  for (const Column& column : survey.sample().columns()) {
    const std::string& name = column.name();
    if (!names.contains(name)) {
      continue;
    }
    const bool is_kept = lists(options.keep, name);
    const std::size_t before = features.size();
    if (lists(wanted.free_texts, name)) {
      features.push_back(feature::free_text(name));
    } else if (categories.contains(name)) {
      if (std::optional<Feature> feature = infer_categories(name, survey, is_kept)) {
        features.push_back(std::move(*feature));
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
      } else if (column.kind() == ColumnKind::numeric && signal != nullptr &&
                 has_ids(column, *signal)) {
        features.push_back(infer_ids(column));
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
