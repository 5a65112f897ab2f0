#include "tables/estimator/explanation.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "data/shuffle.h"
#include "tables/estimator/metrics.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t most_sorted_rows = 2048;
/// The mixed rows are predicted whenever they have this many slots in all.
constexpr std::size_t slots_at_once = 1 << 18;

/// The slots that follow from one column, or from the several of a crossed feature.
struct Group {
  std::vector<std::size_t> columns;
  std::vector<std::size_t> slots;

  [[nodiscard]] bool is_before(const float* row, const float* other) const {
    const auto differing =
        std::ranges::find_if(slots, [&](std::size_t slot) { return row[slot] != other[slot]; });
    return differing != slots.end() && row[*differing] < other[*differing];
  }
  void copy(const float* from, float* to) const {
    for (const std::size_t slot : slots) {
      to[slot] = from[slot];
    }
  }
};

std::vector<Group> groups_of(const Encoder& encoder) {
  Dictionary names;
  for (const InputColumn& column : encoder.columns()) {
    names.add(column.name);
  }
  std::map<std::vector<std::size_t>, std::vector<std::size_t>> slots;
  for (std::size_t slot = 0; slot < encoder.slots().size(); ++slot) {
    std::vector<std::size_t> columns;
    each_leaf(encoder.features()[encoder.slots()[slot].feature].feature,
              [&](const Feature& leaf) { columns.push_back(names.find(leaf.column)); });
    slots[columns].push_back(slot);
  }
  std::vector<Group> groups;
  groups.reserve(slots.size());
  for (const auto& entry : slots) {
    groups.push_back({entry.first, entry.second});
  }
  return groups;
}

class Explainer {
 public:
  Explainer(const FittedModel& model, const EncodedRows& rows, std::size_t target)
      : model_(model),
        groups_(groups_of(model.encoder)),
        outputs_(model.target.outputs()),
        columns_(model.encoder.columns().size()),
        target_(target),
        of_typical_(model.predict(model.typical, {0, model.typical.rows})),
        mixed_{.slots = rows.slots},
        because_(rows.rows * columns_) {
    // Every other order is the one before it reversed, which cancels most of the chance in it.
    for (std::int64_t start = 0; start < model.typical.rows; ++start) {
      std::vector<std::int64_t>& order = orders_.emplace_back(all_rows(std::ssize(groups_)));
      shuffle_rows(order, mix(hash_text("explain"), start / 2));
      if (start % 2 == 1) {
        std::ranges::reverse(order);
      }
    }
    for (const RowRange block : model.blocks(rows.rows)) {
      const std::vector<double> answers = model.predict(rows, block);
      for (std::int64_t row = 0; row < block.count; ++row) {
        add_row(rows.row(block.first + row), std::span(answers).subspan(row * outputs_, outputs_));
      }
    }
    credit_changes();
  }

  [[nodiscard]] Explanation result() const {
    Explanation explanation{
        {},
        tensor(base_),
        tensor(because_, {std::ssize(base_), static_cast<std::int64_t>(columns_)})};
    for (const InputColumn& column : model_.encoder.columns()) {
      explanation.columns.push_back(column.name);
    }
    return explanation;
  }

 private:
  /// What made one of the mixed rows.
  struct Change {
    std::size_t row;
    std::int64_t output;
    const Group* group;
    std::optional<double> before;  // For the first change to a typical row.
  };

  /// What is explained, of row `row` in some `answers`.
  [[nodiscard]] double value_of(std::span<const double> answers, std::size_t row,
                                std::int64_t output) const {
    const std::span<const double> own = answers.subspan(row * outputs_, outputs_);
    if (!model_.target.is_class()) {
      return own[output];
    }
    double others = 0;
    for (std::int64_t c = 0; c < outputs_; ++c) {
      others += c != output ? own[c] : 0;
    }
    return std::log(std::max(own[output], least_probability) / std::max(others, least_probability));
  }

  void add_row(const float* slots, std::span<const double> answer) {
    const FittedTarget& target = model_.target;
    const std::int64_t output = !target.is_class() ? target.central(target_)
                                : outputs_ == 2    ? 1
                                                   : target.decide(answer);
    const std::size_t row = base_.size();
    base_.push_back(0);
    for (std::int64_t start = 0; start < model_.typical.rows; ++start) {
      std::vector<float> cells(model_.typical.row(start), model_.typical.row(start + 1));
      std::optional<double> before = value_of(of_typical_, start, output);
      base_[row] += *before / static_cast<double>(model_.typical.rows);
      for (const std::int64_t index : orders_[start]) {
        const Group& group = groups_[index];
        if (group.is_before(slots, cells.data()) || group.is_before(cells.data(), slots)) {
          group.copy(slots, cells.data());
          add_change({row, output, &group, std::exchange(before, std::nullopt)}, cells);
        }
      }
    }
  }

  void add_change(const Change& change, const std::vector<float>& cells) {
    changes_.push_back(change);
    mixed_.values.insert(mixed_.values.end(), cells.begin(), cells.end());
    if (mixed_.values.size() + changes_.size() * outputs_ >= slots_at_once) {
      credit_changes();
    }
  }

  void credit_changes() {
    mixed_.rows = std::ssize(changes_);
    const std::vector<double> answers = model_.predict(mixed_, {0, mixed_.rows});
    for (std::size_t index = 0; index < changes_.size(); ++index) {
      const Change& change = changes_[index];
      const double before = change.before.value_or(last_);
      last_ = value_of(answers, index, change.output);
      const std::vector<std::size_t>& columns = change.group->columns;
      for (const std::size_t column : columns) {
        because_[change.row * columns_ + column] +=
            (last_ - before) / static_cast<double>(model_.typical.rows * std::ssize(columns));
      }
    }
    changes_.clear();
    mixed_.values.clear();
  }

  const FittedModel& model_;
  std::vector<Group> groups_;
  std::int64_t outputs_;
  std::size_t columns_;
  std::size_t target_;
  std::vector<double> of_typical_;                 // Their answers.
  std::vector<std::vector<std::int64_t>> orders_;  // Of the groups, by typical row.
  EncodedRows mixed_;                              // These two are still to be predicted.
  std::vector<Change> changes_;
  double last_ = 0;  // The value after the last change that has been credited.
  std::vector<double> base_;
  std::vector<double> because_;
};

}  // namespace

EncodedRows typical_cells(const Encoder& encoder, const EncodedRows& rows) {
  EncodedRows typical{typical_rows, rows.slots, std::vector<float>(typical_rows * rows.slots)};
  std::vector<std::int64_t> sample = all_rows(std::min(rows.rows, most_sorted_rows));
  std::ranges::transform(sample, sample.begin(), Permutation(rows.rows, hash_text("typical")));
  std::vector<std::int64_t> places = all_rows(typical_rows);
  for (const Group& group : groups_of(encoder)) {
    std::ranges::sort(sample, [&](std::int64_t one, std::int64_t other) {
      return group.is_before(rows.row(one), rows.row(other));
    });
    shuffle_rows(places, group.slots[0]);
    for (std::int64_t share = 0; share < typical_rows; ++share) {
      const std::int64_t middle = (2 * share + 1) * std::ssize(sample) / (2 * typical_rows);
      group.copy(rows.row(sample[middle]), &typical.values[places[share] * rows.slots]);
    }
  }
  return typical;
}

Explanation explain(const FittedModel& model, const EncodedRows& rows, std::size_t target) {
  if (model.typical.rows == 0) {
    fail(
        "explain: the model was saved by an older version, without the typical cells that a row is "
        "set against. Train it again.");
  }
  return Explainer(model, rows, target).result();
}

}  // namespace tensorlite::detail
