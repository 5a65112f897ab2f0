#include "tables/pages/test_rows.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/random_bits.h"
#include "tables/estimator/fitted_model.h"
#include "tables/pages/html.h"

namespace tensorlite::detail::page {

std::vector<std::int64_t> spread_rows(std::int64_t rows, std::int64_t most) {
  const std::int64_t count = std::min(rows, most);
  std::vector<std::int64_t> positions(count);
  for (std::int64_t index = 0; index < count; ++index) {
    // One from each stretch of the rows, and not at a fixed place, which a period would bias.
    const std::int64_t first = index * rows / count;
    const auto length = static_cast<std::uint64_t>((index + 1) * rows / count - first);
    positions[index] = first + static_cast<std::int64_t>(mix64(index) % length);
  }
  return positions;
}

Table sample_of(const Table& table, std::int64_t most) {
  return table.rows() <= most ? table : table.take(spread_rows(table.rows(), most));
}

TestRows::TestRows(const Estimator& model, const Table& test) {
  constexpr std::int64_t most_rows = 5000;
  const FittedModel& fitted = FittedModel::of(model);
  const auto select = [&](const Table& rows) {
    return ExampleSelector(fitted.options, fitted.target.classes).select(rows);
  };
  const Table all = select(fitted.with_own_names(test, nullptr)).table;
  in_all = all.rows();
  static_cast<Examples&>(*this) = select(sample_of(all, most_rows));
}

std::string TestRows::words(std::int64_t count) const {
  return text("{} {} test {}", count < in_all ? "a sample of" : "the", number(count),
              count == 1 ? "row" : "rows");
}

std::int64_t central_output(const ModelSummary& model, std::size_t target) {
  const std::vector<double>& levels = model.quantiles;
  const auto nearest =
      std::ranges::min_element(levels, {}, [](double level) { return std::abs(level - 0.5); });
  return static_cast<std::int64_t>(target * std::max<std::size_t>(levels.size(), 1)) +
         (nearest - levels.begin());
}

void each_prediction(const Estimator& model, const Table& table,
                     const std::function<void(std::int64_t, std::span<const double>)>& visit) {
  model.predict_in_blocks(table, [&](std::int64_t first, const Tensor& block) {
    const std::vector<double> values = block.to_vector<double>();
    for (std::int64_t row = 0, width = block.size(1); row < block.size(0); ++row) {
      visit(first + row, std::span(values).subspan(row * width, width));
    }
  });
}

std::vector<std::int64_t> commonest_classes(const Examples& examples, std::int64_t classes,
                                            std::int64_t most) {
  std::vector<std::int64_t> rows(classes);
  for (const double target : examples.targets) {
    if (target >= 0) {
      ++rows[static_cast<std::size_t>(target)];
    }
  }
  std::vector<std::int64_t> listed = all_rows(classes);
  std::stable_sort(listed.begin(), listed.end(),
                   [&rows](std::int64_t a, std::int64_t b) { return rows[a] > rows[b]; });
  listed.resize(std::min(classes, most));
  std::sort(listed.begin(), listed.end());
  return listed;
}

}  // namespace tensorlite::detail::page
