#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tensorlite {

/// How a table's cells become a model's inputs. Make one with the functions in `feature`.
/// What it leaves open is fitted on the training rows and saved with the model.
struct Feature {
  enum class Kind : std::uint8_t {
    numeric,
    piecewise_linear,
    bucketized,
    vocabulary,
    hashed,
    crossed,
    calendar,
    ids,
    free_text
  };
  enum class Period : std::uint8_t { month, day_of_month, weekday, hour };

  Kind kind = Kind::numeric;
  std::string column{};
  std::int64_t buckets = 0;
  std::vector<double> boundaries{};
  std::vector<std::string> vocabulary{};
  std::vector<Feature> parts{};
  std::int64_t embedding_width = 0;  ///< 0: one input for each category.
  Period period = Period::month;
};

namespace feature {

/// The number less its median, over its interquartile range, softly clipped. A missing one
/// becomes the median, and sets a flag if training had any.
[[nodiscard]] inline Feature numeric(std::string column) {
  return {.kind = Feature::Kind::numeric, .column = std::move(column)};
}

/// How far the number has come through each of at most `bins` quantile bins. It lets a network
/// follow a column's fine detail, and is best used beside `numeric`.
[[nodiscard]] inline Feature piecewise_linear(std::string column, std::int64_t bins = 48) {
  return {.kind = Feature::Kind::piecewise_linear, .column = std::move(column), .buckets = bins};
}

/// A category for each range between rising `boundaries`, which belong to the range above them,
/// and one for missing.
[[nodiscard]] inline Feature bucketized(std::string column, std::vector<double> boundaries) {
  return {.kind = Feature::Kind::bucketized,
          .column = std::move(column),
          .boundaries = std::move(boundaries)};
}

/// A category for each of `values`, by default those of the training rows, and one for all others.
[[nodiscard]] inline Feature vocabulary(std::string column, std::vector<std::string> values = {}) {
  return {.kind = Feature::Kind::vocabulary,
          .column = std::move(column),
          .vocabulary = std::move(values)};
}

/// One of `buckets` categories, by a hash of the cell that is the same on every machine.
[[nodiscard]] inline Feature hashed(std::string column, std::int64_t buckets) {
  return {.kind = Feature::Kind::hashed, .column = std::move(column), .buckets = buckets};
}

/// A category for each month, day or hour that a column of dates has in training, by its own
/// clock. `numeric` and `piecewise_linear` give such a column's trend.
[[nodiscard]] inline Feature calendar(std::string column, Feature::Period period) {
  return {.kind = Feature::Kind::calendar, .column = std::move(column), .period = period};
}

/// A category for each number that at least three training rows have, and one for all others. It
/// suits numbers that name things, such as shops, and may be used beside `numeric`.
[[nodiscard]] inline Feature ids(std::string column) {
  return {.kind = Feature::Kind::ids, .column = std::move(column)};
}

/// What a linear model makes of the target from the cell's words, pairs of words and runs of
/// characters. They are hashed, so the model holds no text.
[[nodiscard]] inline Feature free_text(std::string column) {
  return {.kind = Feature::Kind::free_text, .column = std::move(column)};
}

/// One of `buckets` categories for each combination of `parts`, which must all give categories.
[[nodiscard]] inline Feature crossed(std::vector<Feature> parts, std::int64_t buckets) {
  return {.kind = Feature::Kind::crossed, .buckets = buckets, .parts = std::move(parts)};
}

/// `width` learnt numbers for each category of a feature that gives categories.
[[nodiscard]] inline Feature embedding(Feature categories, std::int64_t width) {
  categories.embedding_width = width;
  return categories;
}

}  // namespace feature
}  // namespace tensorlite
