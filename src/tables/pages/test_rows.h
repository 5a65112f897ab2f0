#pragma once

#include <tensorlite/train/estimator.h>

#include <span>
#include <vector>

#include "tables/estimator/examples.h"

namespace tensorlite::detail::page {

/// The positions of at most `most` of `rows` rows, in order and spread over all of them.
[[nodiscard]] std::vector<std::int64_t> spread_rows(std::int64_t rows, std::int64_t most);
[[nodiscard]] Table sample_of(const Table& table, std::int64_t most);

/// The test rows that the pictures are drawn from: a sample of those that have a target.
struct TestRows : Examples {
  TestRows(const Estimator& model, const Table& test);

  /// "the 240 test rows", or "a sample of 100 test rows" if `count` is not all of them.
  [[nodiscard]] std::string words(std::int64_t count) const;

  std::int64_t in_all = 0;
};

/// The model as the kind that it is, which an Estimator that was copied has lost.
template <class Model>
[[nodiscard]] Model as_kind(const Estimator& model) {
  Model result({.target = model.summary().targets[0]});
  static_cast<Estimator&>(result) = model;
  return result;
}

/// The position among a regressor's outputs of the one that best stands for a target.
[[nodiscard]] std::int64_t central_output(const ModelSummary& model, std::size_t target);

/// Calls `visit(row, outputs)` for each row, with its outputs or its probabilities.
void each_prediction(const Estimator& model, const Table& table,
                     const std::function<void(std::int64_t, std::span<const double>)>& visit);

/// The positions of the `most` classes that have the most rows, in their usual order.
[[nodiscard]] std::vector<std::int64_t> commonest_classes(const Examples& examples,
                                                          std::int64_t classes, std::int64_t most);

}  // namespace tensorlite::detail::page
