#include "tables/estimator/leaks.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "tables/cells/cells.h"

// With the rows in the order of a column that gives the target away, neighbours have nearly the
// same target. Chatterjee's coefficient measures that for any shape of dependence, with no model.

namespace tensorlite::detail {
namespace {

constexpr std::int64_t least_rows = 100;
constexpr std::int64_t most_rows = 2000;
/// Of the distance between the targets of any two rows, neighbours keep at most this share.
constexpr double suspicious_share = 0.04;

/// How far apart the targets of two rows are: in rank, or by being of different classes.
class Distances {
 public:
  Distances(std::vector<double> targets, bool is_class)
      : ranks_(std::move(targets)), is_class_(is_class) {
    std::map<double, double> counts;
    for (const double y : ranks_) {
      ++counts[y];
    }
    const auto rows = static_cast<double>(ranks_.size());
    double below = 0;
    for (auto& entry : counts) {
      const double count = entry.second;
      usual_ +=
          (is_class ? count * (rows - count) : 2 * count * below * (rows - below)) / rows / rows;
      below += count;
      entry.second = below;
    }
    std::ranges::transform(ranks_, ranks_.begin(), [&](double y) { return counts[y]; });
  }

  /// Whether neighbours in `order` are far closer than rows drawn at random.
  [[nodiscard]] bool are_small_along(const std::vector<std::int64_t>& order) const {
    double sum = 0;
    for (std::size_t i = 1; i < order.size(); ++i) {
      const double distance = std::abs(ranks_[order[i]] - ranks_[order[i - 1]]);
      sum += is_class_ ? std::min(distance, 1.0) : distance;
    }
    return sum < suspicious_share * usual_ * static_cast<double>(order.size() - 1);
  }

 private:
  std::vector<double> ranks_;
  bool is_class_;
  double usual_ = 0;
};

}  // namespace

void warn_of_leaks(const FittedModel& model, const LearningRows& rows,
                   const std::string& time_column, const WarningCallback& warn) {
  const Encoder& encoder = model.encoder;
  if (rows.encoded.rows < least_rows || encoder.columns().size() < 2) {
    return;
  }
  std::vector<std::int64_t> sample = all_rows(std::min(rows.encoded.rows, most_rows));
  std::ranges::transform(sample, sample.begin(), Permutation(rows.encoded.rows, 0));
  const std::vector<std::string>& targets = model.options.targets;
  std::vector<Distances> distances;
  std::vector<double> values(sample.size());
  for (std::size_t t = 0; t < targets.size(); ++t) {
    std::ranges::transform(sample, values.begin(), [&](std::int64_t row) {
      return rows.targets[row * targets.size() + t];
    });
    distances.emplace_back(values, model.target.is_class());
  }
  std::vector<std::vector<std::string>> leaks(targets.size());
  for (std::size_t s = 0; s < encoder.slots().size(); ++s) {
    const Slot& slot = encoder.slots()[s];
    const std::string& column = encoder.features()[slot.feature].feature.column;
    if (slot.kind >= Slot::Kind::bins || column.empty() || column == time_column) {
      continue;
    }
    std::ranges::transform(sample, values.begin(),
                           [&](std::int64_t row) { return rows.encoded.row(row)[s]; });
    std::vector<std::int64_t> order = all_rows(std::ssize(sample));
    std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return values[i]; });
    for (std::size_t t = 0; t < targets.size(); ++t) {
      if (distances[t].are_small_along(order) && std::ranges::count(leaks[t], column) == 0) {
        leaks[t].push_back(column);
      }
    }
  }
  for (std::size_t t = 0; t < targets.size(); ++t) {
    if (!leaks[t].empty()) {
      warn(text(
          "Column {} alone all but gives the target {} away. If it is not known at the time of a "
          "prediction, the scores are too good: leave it out (--ignore).",
          shown(leaks[t]), shown(targets[t])));
    }
  }
}

}  // namespace tensorlite::detail
