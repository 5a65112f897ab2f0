#pragma once

#include <tensorlite/data/features.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tables/features/survey.h"
#include "tables/features/text_model.h"

namespace tensorlite::detail {

/// A feature with nothing left open: its vocabulary is set, or as `boundaries` its bins' edges or
/// the ids, months, days or hours that training had.
struct FittedFeature {
  Feature feature{};
  double median = 0;
  double scale = 0;  ///< 0 for a number that never varied.
  double minimum = 0;
  double maximum = 0;
  /// Whether training had a missing number or an unlisted category, which then gets an input.
  bool has_other = false;
  std::vector<double> bin_means{};
  /// Whether a text is hashed with its accents joined. The first release hashed it as it was.
  bool joins_accents = true;
  /// For a number that is a time. One beyond the maximum is moved back by whole periods or, if the
  /// period is 0, to the maximum.
  std::optional<double> period{};
  bool is_exposure = false;  ///< For a number that predictions are multiplied by, and no input.
  /// For free text. While a model is being loaded, it has no weights yet.
  std::shared_ptr<const TextModel> text{};
};

/// Throws Error for settings that make no sense.
void check_feature(const Feature& feature);

/// Whether the feature takes its column as text.
[[nodiscard]] inline bool reads_text(const Feature& feature) {
  return feature.kind == Feature::Kind::vocabulary || feature.kind == Feature::Kind::hashed ||
         feature.kind == Feature::Kind::free_text;
}

/// Whether the feature takes its column as a quantity, which has a median and a range.
[[nodiscard]] inline bool is_scaled(const Feature& feature) {
  return feature.kind == Feature::Kind::numeric || feature.kind == Feature::Kind::piecewise_linear;
}

/// Calls `visit` with the feature or, if it is crossed, with each one that it is made of.
template <class Visit>
void each_leaf(const Feature& feature, const Visit& visit) {
  if (feature.kind != Feature::Kind::crossed) {
    visit(feature);
  }
  for (const Feature& part : feature.parts) {
    each_leaf(part, visit);
  }
}

/// The value below which `share` of the numbers lie. There must be some.
[[nodiscard]] double quantile(const std::vector<double>& sorted, double share);

/// The categories, "" for missing among them, that at least `min_count` rows have; at most
/// `limit` of the commonest, in the order of their characters.
[[nodiscard]] std::vector<std::string> common_categories(const Survey::Counts& counts,
                                                         std::int64_t min_count, std::size_t limit);

/// The numbers that at least three rows have, rising.
[[nodiscard]] std::vector<double> common_numbers(std::span<const double> numbers);

/// What `fit_features` needs to know.
[[nodiscard]] Survey::Wanted columns_to_fit(const std::vector<Feature>& features);
/// Leaves out the features that never varied, so that they can have no effect later.
[[nodiscard]] std::vector<FittedFeature> fit_features(const Survey& survey, const Signal& signal,
                                                      const std::vector<Feature>& features);

}  // namespace tensorlite::detail
