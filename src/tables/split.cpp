#include "tables/split.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite {
namespace detail {
namespace {

constexpr std::int64_t most_sorted = 1'000'000;
constexpr std::size_t most_numeric_strata = 20;
constexpr std::int32_t most_strata = 100'000;

double share_of(std::uint64_t bits) { return static_cast<double>(bits >> 11U) * 0x1p-53; }

/// Keeps all of some values or, of many, about `most_sorted`.
class Sample {
 public:
  explicit Sample(std::int64_t count) : step_(1 + (count - 1) / most_sorted) {}

  void add(double value) {
    if (mix(0, seen_++) % step_ == 0 && !std::isnan(value)) {
      values_.push_back(value);
    }
  }
  std::vector<double> sorted() && {
    std::ranges::sort(values_);
    return std::move(values_);
  }

 private:
  std::uint64_t step_;
  std::uint64_t seen_ = 0;
  std::vector<double> values_;
};

class Keys {
 public:
  Keys(const EachPart& parts, std::int64_t rows, const SplitBy& by, std::uint64_t seed)
      : parts_(parts), rows_(rows), by_(by), key_(mix(seed, hash_text("split"))) {
    if (split_column(by).empty()) {
      sizes_ = {rows};
    } else if (!by.strata.empty()) {
      find_edges();
      each_stratum([this](std::size_t stratum) {
        sizes_.resize(std::max(sizes_.size(), stratum + 1));
        ++sizes_[stratum];
      });
    }
  }

  /// Whether they are spread evenly from 0 to 1.
  [[nodiscard]] bool are_even() const { return !sizes_.empty(); }

  template <class Visit>
  void each(Visit visit) {
    if (!by_.time.empty()) {
      parts_([&](const Table& part) { each_time(part, visit); });
    } else if (!by_.group.empty()) {
      std::uint64_t row = 0;
      parts_([&](const Table& part) {
        const Column groups = as_categorical(part, by_.group);
        for (const std::int32_t code : groups.codes()) {
          // A row without a group is a group of its own.
          visit(share_of(mix(key_, code < 0 ? ++row : hash_text(groups.categories()[code]))));
        }
      });
    } else {
      std::vector<std::int64_t> seen(sizes_.size());
      each_stratum([&](std::size_t stratum) {
        const std::uint64_t key = mix(key_, stratum);
        const auto rank = static_cast<double>(Permutation(sizes_[stratum], key)(seen[stratum]++));
        visit((rank + 0.5 + 1e-3 * share_of(key)) / static_cast<double>(sizes_[stratum]));
      });
    }
  }

 private:
  template <class Visit>
  void each_time(const Table& part, Visit& visit) const {
    const Column times = as_finite(part, by_.time);
    std::int64_t row = 0;
    for (const double time : times.numbers()) {
      if (std::isnan(time)) {
        fail_at_cell(part, times, row, "is no time to split by. Give every row one.");
      }
      visit(time);
      ++row;
    }
  }

  /// Between the strata of a numeric column.
  void find_edges() {
    Sample sample(rows_);
    parts_([&](const Table& part) {
      if (const Column& column = part.column(by_.strata);
          column.kind() != ColumnKind::categorical) {
        std::ranges::for_each(column.numbers(), [&](double x) { sample.add(x); });
      }
    });
    const std::vector<double> sorted = std::move(sample).sorted();
    std::ranges::unique_copy(sorted, std::back_inserter(edges_));
    if (edges_.size() > most_numeric_strata) {
      edges_.clear();
      for (std::size_t tenth = 1; tenth < 10; ++tenth) {
        edges_.push_back(sorted[sorted.size() * tenth / 10]);
      }
    }
  }

  /// Missing cells are stratum 0.
  template <class Visit>
  void each_stratum(Visit visit) {
    if (by_.strata.empty()) {
      for (std::int64_t row = 0; row < rows_; ++row) {
        visit(0);
      }
      return;
    }
    parts_([&](const Table& part) {
      const Column& column = part.column(by_.strata);
      if (column.kind() != ColumnKind::categorical) {
        for (const double x : column.numbers()) {
          visit(std::isnan(x) ? 0 : 1 + (std::ranges::upper_bound(edges_, x) - edges_.begin()));
        }
        return;
      }
      for (const std::int32_t code : column.codes()) {
        visit(code < 0 ? 0 : 1 + names_.add(column.categories()[code]));
      }
      if (names_.size() > most_strata) {
        fail("{}: the column {} has over {} values, too many to be strata. Choose another.",
             source_name(part), shown(by_.strata), most_strata);
      }
    });
  }

  const EachPart& parts_;
  std::int64_t rows_;
  const SplitBy& by_;
  std::uint64_t key_;
  std::vector<double> edges_;
  Dictionary names_;
  std::vector<std::int64_t> sizes_;
};

/// The key from which on rows are held out: as near to the fraction as leaves some on both sides.
double find_cut(Keys& keys, std::int64_t rows, const SplitBy& by, double fraction) {
  if (fraction == 0 || fraction == 1) {
    return fraction == 0 ? INFINITY : -INFINITY;
  }
  if (keys.are_even() && rows > most_sorted) {
    return 1 - fraction;
  }
  Sample sample(rows);
  keys.each([&](double key) { sample.add(key); });
  const std::vector<double> sorted = std::move(sample).sorted();
  if (sorted.front() == sorted.back()) {
    fail(
        "Table::split: all rows have the same {}, so none can be held out. Split by another "
        "column.",
        shown(split_column(by)));
  }
  const std::int64_t held = std::llround(fraction * static_cast<double>(sorted.size()));
  const auto wanted = sorted.end() - std::clamp<std::int64_t>(held, 1, std::ssize(sorted) - 1);
  const auto equals = std::equal_range(sorted.begin(), sorted.end(), *wanted);
  const bool takes_equals =
      equals.first != sorted.begin() &&
      (equals.second == sorted.end() || wanted - equals.first <= equals.second - wanted);
  return takes_equals ? *wanted : *equals.second;
}

}  // namespace

const std::string& split_column(const SplitBy& by) {
  if (int{!by.time.empty()} + int{!by.group.empty()} + int{!by.strata.empty()} > 1) {
    fail("SplitBy: it names more than one of time, group and strata. Choose one.");
  }
  return !by.time.empty() ? by.time : !by.group.empty() ? by.group : by.strata;
}

std::vector<double> split_keys(const Table& table, const SplitBy& by, std::uint64_t seed) {
  const EachPart parts = as_one_part(table);
  std::vector<double> result;
  Keys(parts, table.rows(), by, seed).each([&](double key) { result.push_back(key); });
  return result;
}

Sides sides_of(const EachPart& parts, std::int64_t rows, const SplitOptions& options) {
  if (std::isnan(options.test_fraction) || options.test_fraction < 0 ||
      options.test_fraction >= 1) {
    fail("Table::split: test_fraction is {}. It must be at least 0 and below 1.",
         options.test_fraction);
  }
  if (options.folds != 0 &&
      (options.folds < 2 || options.fold < 0 || options.fold >= options.folds)) {
    fail("Table::split: there is no fold {} of {}. Give 2 or more folds, and one of them from 0.",
         options.fold, options.folds);
  }
  if ((options.test_fraction == 0 && options.folds == 0) || rows < 2) {
    return {std::vector<bool>(rows, true), std::vector<bool>(rows)};
  }
  const bool is_by_time = !options.by.time.empty();
  const auto share_from = [&](std::int64_t fold) {
    return static_cast<double>(options.folds - fold) /
           static_cast<double>(options.folds + (is_by_time ? 1 : 0));
  };
  Keys keys(parts, rows, options.by, static_cast<std::uint64_t>(options.seed));
  const double start = find_cut(
      keys, rows, options.by, options.folds > 0 ? share_from(options.fold) : options.test_fraction);
  const double end =
      find_cut(keys, rows, options.by, options.folds > 0 ? share_from(options.fold + 1) : 0);
  Sides sides;
  keys.each([&](double key) {
    sides.train.push_back(key < start || (key >= end && !is_by_time));
    sides.test.push_back(key >= start && key < end);
  });
  return sides;
}

}  // namespace detail

TableSplit Table::split(const SplitOptions& options) const {
  const detail::Sides sides = detail::sides_of(detail::as_one_part(*this), rows(), options);
  std::vector<std::int64_t> train;
  std::vector<std::int64_t> test;
  for (std::int64_t row = 0; row < rows(); ++row) {
    if (sides.test[row] || sides.train[row]) {
      (sides.test[row] ? test : train).push_back(row);
    }
  }
  return {std::ssize(train) == rows() ? *this : take(train), take(test)};
}

}  // namespace tensorlite
