#include "tables/features/feature_fit.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/cells/conformed.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

using Kind = Feature::Kind;

constexpr std::int64_t most_categories = (1 << 24) - 2;  // Encoded rows hold codes as floats.
constexpr std::int64_t most_bins = 1024;
constexpr std::int64_t most_one_hot = 1 << 16;
constexpr std::size_t quantile_sample = 200'000;

/// What a numeric column's statistics are taken from: its extremes and, at most, a large sample.
std::vector<double> sorted_sample(std::span<const double> numbers, const Survey::Range& range) {
  std::vector<double> sample;
  std::ranges::copy_if(numbers, std::back_inserter(sample),
                       [](double x) { return !std::isnan(x); });
  if (sample.size() > quantile_sample) {
    for (std::size_t i = 0; i < quantile_sample; ++i) {
      std::swap(sample[i], sample[i + mix(0, i) % (sample.size() - i)]);
    }
    sample.resize(quantile_sample);
  }
  std::ranges::sort(sample);
  if (range.minimum <= range.maximum && (sample.empty() || sample.front() > range.minimum)) {
    sample.insert(sample.begin(), range.minimum);
  }
  if (!sample.empty() && sample.back() < range.maximum) {
    sample.push_back(range.maximum);
  }
  return sample;
}

double spread(const std::vector<double>& sorted) {
  const double interquartile = quantile(sorted, 0.75) - quantile(sorted, 0.25);
  if (interquartile > 0 || sorted.front() == sorted.back()) {
    return interquartile;
  }
  const auto count = static_cast<double>(sorted.size());
  const double mean = std::accumulate(sorted.begin(), sorted.end(), 0.0) / count;
  double squares = 0;
  for (const double x : sorted) {
    squares += (x - mean) * (x - mean);
  }
  return std::sqrt(squares / count);
}

/// Quantiles in which no one value counts for more than one bin, so that a column that is mostly
/// zeros keeps its bins for the other values.
std::vector<double> bin_edges(const std::vector<double>& sorted, std::int64_t bins) {
  std::vector<double> values;
  std::vector<double> counts;
  for (const double x : sorted) {
    if (values.empty() || x != values.back()) {
      values.push_back(x);
      counts.push_back(0);
    }
    ++counts.back();
  }
  if (std::ssize(values) <= bins + 1) {
    return values;
  }
  double per_bin = static_cast<double>(sorted.size()) / static_cast<double>(bins);
  for (int round = 0; round < 30; ++round) {
    double total = 0;
    for (const double count : counts) {
      total += std::min(count, per_bin);
    }
    per_bin = total / static_cast<double>(bins);
  }
  std::vector<double> edges{values.front()};
  double passed = 0;
  for (std::size_t i = 1; i + 1 < values.size() && std::ssize(edges) < bins; ++i) {
    passed += std::min(counts[i], per_bin);
    if (passed >= per_bin * static_cast<double>(edges.size())) {
      edges.push_back(values[i]);
    }
  }
  edges.push_back(values.back());
  return edges;
}

std::vector<double> bin_means(const std::vector<double>& sorted, const std::vector<double>& edges) {
  std::vector<double> means;
  auto at = sorted.begin();
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    double sum = 0;
    for (; *at < edges[bin + 1]; ++at) {
      sum += (*at - edges[bin]) / (edges[bin + 1] - edges[bin]);
    }
    means.push_back((sum + static_cast<double>(sorted.end() - at)) /
                    static_cast<double>(sorted.size()));
  }
  return means;
}

void fit_number(const Survey& survey, const std::vector<double>& sorted, FittedFeature& fitted) {
  if (sorted.empty()) {
    return;
  }
  fitted.has_other = survey.range(fitted.feature.column).has_missing;
  fitted.median = quantile(sorted, 0.5);
  fitted.scale = spread(sorted);
  fitted.minimum = sorted.front();
  fitted.maximum = sorted.back();
  if (fitted.feature.kind == Kind::piecewise_linear) {
    fitted.feature.boundaries = bin_edges(sorted, fitted.feature.buckets);
    fitted.bin_means = bin_means(sorted, fitted.feature.boundaries);
  }
}

void fit_vocabulary(const Survey::Counts& counts, FittedFeature& fitted) {
  fitted.has_other = counts.lacks_rare_ones;
  if (fitted.feature.vocabulary.empty()) {
    if (counts.texts.size() > most_categories) {
      fail("Column {} has {} categories, and a vocabulary holds at most {}. Use feature::hashed.",
           shown(fitted.feature.column), counts.texts.size(), most_categories);
    }
    fitted.feature.vocabulary = common_categories(counts, 1, most_categories);
    return;
  }
  Digits digits;
  TextRoom room;
  Dictionary listed;
  const auto meaning = [&](const std::string& value) {
    return composed(canonical_text(value, digits), room);
  };
  for (const std::string& value : fitted.feature.vocabulary) {
    listed.add(meaning(value));
  }
  fitted.has_other |= std::ranges::any_of(counts.texts.texts(), [&](const std::string& value) {
    return listed.find(meaning(value)) < 0;
  });
}

void fit_calendar(const std::vector<double>& clocks, Feature& feature) {
  std::set<double> seen;
  for (const double seconds : clocks) {
    if (const double value = calendar_value(seconds, feature.period); !std::isnan(value)) {
      seen.insert(value);
    }
  }
  feature.boundaries.assign(seen.begin(), seen.end());
}

class Fitter {
 public:
  Fitter(const Survey& survey, const Signal& signal) : survey_(survey), signal_(signal) {}

  FittedFeature fit(const Feature& feature) {
    FittedFeature fitted{.feature = feature};
    if (feature.kind == Kind::vocabulary) {
      fit_vocabulary(survey_.counts(feature.column), fitted);
    } else if (feature.kind == Kind::crossed) {
      for (Feature& part : fitted.feature.parts) {
        part = fit(part).feature;
      }
    } else if (feature.kind == Kind::hashed) {
      const Survey::Counts& counts = survey_.counts(feature.column);
      fitted.scale = counts.texts.size() > 1 || counts.lacks_rare_ones ? 1 : 0;
    } else if (feature.kind == Kind::calendar) {
      fit_calendar(clocks(feature.column), fitted.feature);
    } else if (feature.kind == Kind::ids) {
      fitted.feature.boundaries =
          common_numbers(as_input(survey_.sample(), feature.column).numbers());
      fitted.has_other = true;
    } else if (feature.kind == Kind::free_text) {
      fitted.text = std::make_shared<const TextModel>(
          fit_text_model(as_categorical(survey_.sample(), feature.column), signal_));
    } else {
      fit_number(survey_, sorted(feature.column), fitted);
    }
    check_feature(fitted.feature);
    return fitted;
  }

 private:
  const std::vector<double>& sorted(const std::string& name) {
    std::vector<double>& sample = samples_[name];
    if (sample.empty()) {
      const Column column = as_input(survey_.sample(), name);
      sample = sorted_sample(column.numbers(), survey_.range(name));
    }
    return sample;
  }

  std::vector<double> clocks(const std::string& name) {
    const Column& column = survey_.sample().column(name);
    const CellReader reader(column.format());
    return reader.format().time_zone.empty() ? sorted(name) : clocks_of(column, reader);
  }

  const Survey& survey_;
  const Signal& signal_;
  std::map<std::string, std::vector<double>> samples_;  // Most columns have two features.
};

bool varied(const FittedFeature& fitted) {
  switch (fitted.feature.kind) {
    case Kind::numeric:
    case Kind::bucketized:
      return fitted.scale > 0 || fitted.has_other;
    case Kind::vocabulary:
      return fitted.feature.vocabulary.size() > 1 || fitted.has_other;
    case Kind::calendar:
      return fitted.feature.boundaries.size() > 1;
    case Kind::ids:
      return !fitted.feature.boundaries.empty();
    case Kind::crossed:
    case Kind::free_text:
      return true;
    default:
      return fitted.scale > 0;
  }
}

bool is_categorical(const Feature& feature) {
  return !is_scaled(feature) && feature.kind != Kind::free_text;
}

void check_crossed(const Feature& feature) {
  if (feature.parts.size() < 2 || !std::ranges::all_of(feature.parts, is_categorical)) {
    fail("crossed: it needs two or more parts, each a feature that gives categories.");
  }
  std::ranges::for_each(feature.parts, [](const Feature& part) {
    check_feature(feature::embedding(part, 1));  // A part has no inputs of its own to limit.
  });
}

}  // namespace

void check_feature(const Feature& feature) {
  const std::string name = feature.kind == Kind::crossed
                               ? "A crossed feature"
                               : "The feature of " + shown(feature.column);
  const std::int64_t most = feature.kind == Kind::piecewise_linear ? most_bins : most_categories;
  const bool is_hashed = feature.kind == Kind::hashed || feature.kind == Kind::crossed;
  if ((is_hashed || feature.kind == Kind::piecewise_linear) &&
      (feature.buckets < 1 || feature.buckets > most)) {
    fail("{} has {} buckets. Give from 1 to {}.", name, feature.buckets, most);
  }
  const std::vector<double>& edges = feature.boundaries;
  if ((feature.kind == Kind::bucketized && edges.empty()) ||
      !std::ranges::all_of(edges, [](double x) { return std::isfinite(x); }) ||
      std::ranges::adjacent_find(edges, std::greater_equal()) != edges.end()) {
    fail("{} needs one or more finite boundaries, each above the last.", name);
  }
  Dictionary values;
  for (const std::string& value : feature.vocabulary) {
    if (values.find(value) >= 0 || !is_utf8(value)) {
      fail("{} lists {}, which is repeated or is not UTF-8. Remove it.", name, shown(value));
    }
    values.add(value);
  }
  if (feature.embedding_width < 0 || feature.embedding_width > 4096 ||
      (feature.embedding_width > 0 && !is_categorical(feature))) {
    fail("{} cannot be embedded at width {}. Embed categories only, at a width from 1 to 4096.",
         name, feature.embedding_width);
  }
  const std::int64_t categories = std::max<std::int64_t>(
      {feature.buckets, values.size(), feature.kind == Kind::ids ? std::ssize(edges) : 0});
  if (feature.embedding_width == 0 && categories > most_one_hot) {
    fail("{} has {} categories, too many for an input each. Wrap it in feature::embedding.", name,
         categories);
  }
  if (feature.kind == Kind::crossed) {
    check_crossed(feature);
  }
}

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - static_cast<double>(below));
}

std::vector<std::string> common_categories(const Survey::Counts& counts, std::int64_t min_count,
                                           std::size_t limit) {
  std::vector<std::pair<std::int64_t, std::string_view>> ranked;
  for (std::size_t code = 0; code < counts.rows.size(); ++code) {
    if (counts.rows[code] >= min_count) {
      ranked.emplace_back(-counts.rows[code], counts.texts.texts()[code]);
    }
  }
  if (ranked.size() > limit) {
    std::ranges::sort(ranked);
    ranked.resize(limit);
  }
  std::vector<std::string> values(ranked.size());
  std::ranges::transform(ranked, values.begin(), [](const auto& entry) { return entry.second; });
  sort_texts(values);
  return values;
}

std::vector<double> common_numbers(std::span<const double> numbers) {
  constexpr std::size_t least_rows = 3;
  std::vector<double> sorted;
  std::ranges::copy_if(numbers, std::back_inserter(sorted),
                       [](double x) { return std::isfinite(x); });
  std::ranges::sort(sorted);
  std::vector<double> common;
  for (std::size_t i = 0; i + least_rows <= sorted.size(); ++i) {
    if (sorted[i] == sorted[i + least_rows - 1] && (common.empty() || common.back() != sorted[i])) {
      common.push_back(sorted[i]);
    }
  }
  return common;
}

Survey::Wanted columns_to_fit(const std::vector<Feature>& features) {
  Survey::Wanted wanted;
  for (const Feature& feature : features) {
    each_leaf(feature, [&](const Feature& leaf) {
      (leaf.kind == Kind::free_text ? wanted.free_texts
       : reads_text(leaf)           ? wanted.texts
                                    : wanted.numbers)
          .push_back(leaf.column);
    });
  }
  return wanted;
}

std::vector<FittedFeature> fit_features(const Survey& survey, const Signal& signal,
                                        const std::vector<Feature>& features) {
  Fitter fitter(survey, signal);
  std::vector<FittedFeature> result;
  for (const Feature& feature : features) {
    FittedFeature fitted = fitter.fit(feature);
    if (varied(fitted)) {
      result.push_back(std::move(fitted));
    }
  }
  return result;
}

}  // namespace tensorlite::detail
