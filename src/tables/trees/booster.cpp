#include "tables/trees/booster.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t most_rows = 200'000;
constexpr std::int64_t most_cells = 20'000'000;
constexpr float penalty = 1.5;
constexpr double usual_drawn_share = 0.7;
constexpr double most_drawn = 20'000;
/// A leaf whose rows all agree would otherwise take a step without bound.
constexpr double longest_step = 4;

/// A leaf's number is a byte.
std::int64_t depth_for(std::int64_t rows) {
  const auto bits = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(rows)));
  return rows >= 10'000 ? 7 : std::clamp<std::int64_t>(bits - 4, 2, 6);
}

}  // namespace

Booster::Booster(const TrainingSet& set, const Fold& fold, std::uint64_t key)
    : set_(set),
      key_(key),
      training_(std::min(
          {std::ssize(fold.training), most_rows, 1 + most_cells / (1 + set.held.encoded.slots)})),
      rows_(fold.training.begin(), fold.training.begin() + training_),
      drawn_share_(std::min(usual_drawn_share, most_drawn / static_cast<double>(training_))) {
  rows_.insert(rows_.end(), fold.validation.begin(), fold.validation.end());
  inputs_ = binned_inputs(set, rows_, training_);
  const std::int64_t inputs = std::ssize(inputs_);
  offered_ = std::min(inputs, static_cast<std::int64_t>(std::lround(1 + 3 * std::sqrt(inputs))));
  const FittedTarget& target = set.model.target;
  const bool has_two_classes = target.classes.size() == 2;
  forest_ = {.depth = depth_for(training_), .outputs = has_two_classes ? 1 : target.outputs()};
  std::vector<double> class_weights(target.classes.size(), 0.5);
  for (std::int64_t i = 0; i < training_; ++i) {
    const std::int64_t row = rows_[i];
    weights_.push_back(static_cast<float>(set.held.weight(row)));
    for (std::int64_t k = target.outputs() - forest_.outputs; k < target.outputs(); ++k) {
      const double label = set.label(row, k);
      labels_.push_back(static_cast<float>(!target.is_class()                ? label
                                           : label == static_cast<double>(k) ? 1
                                                                             : 0));
    }
    if (target.is_class()) {
      class_weights[static_cast<std::size_t>(set.label(row, 0))] += weights_.back();
    }
  }
  for (std::int64_t k = target.outputs() - forest_.outputs; k < target.outputs(); ++k) {
    start_.push_back(static_cast<float>(target.is_class()
                                            ? std::log(class_weights[k] / class_weights[0])
                                        : target.power > 0 ? 0
                                                           : set.model.constant[k]));
  }
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    outputs_.insert(outputs_.end(), start_.begin(), start_.end());
  }
}

double Booster::tree_cost() const {
  double bins = 0;
  for (const BinnedInput& input : inputs_) {
    bins += static_cast<double>(input.edges.size() + 4) / static_cast<double>(inputs_.size());
  }
  const double drawn = drawn_share_ * static_cast<double>(training_);
  const auto depth = static_cast<double>(forest_.depth);
  const auto outputs = static_cast<double>(forest_.outputs);
  const double per_output = set_.model.target.is_class() || set_.model.target.power > 0 ? 12 : 5;
  return static_cast<double>(offered_) *
             (drawn * (1 + 0.35 * depth) + 2 * bins * std::exp2(depth)) +
         drawn * (3 * depth + per_output * outputs) +
         static_cast<double>(rows_.size()) * (2 + outputs);
}

void Booster::draw_rows(std::uint64_t key) {
  const auto limit = static_cast<std::uint64_t>(std::ceil(256 * drawn_share_));
  drawn_.resize(training_);
  std::size_t count = 0;
  std::uint64_t bits = 0;
  for (std::int32_t i = 0; i < training_; ++i, bits >>= 8U) {
    bits = i % 8 == 0 ? mix(key, i) : bits;
    drawn_[count] = i;
    count += (bits & 255U) < limit ? 1 : 0;
  }
  drawn_.resize(count);
}

void Booster::differentiate() {
  const std::int64_t outputs = forest_.outputs;
  const std::int64_t count = std::ssize(drawn_);
  derivatives_.resize(outputs * count);
  std::vector<double> values(outputs);
  for (std::int64_t j = 0; j < count; ++j) {
    const std::int64_t i = drawn_[j];
    std::copy_n(&outputs_[i * outputs], outputs, values.begin());
    if (set_.model.target.is_class() && outputs == 1) {
      values[0] = 1 / (1 + std::exp(-values[0]));
    } else if (set_.model.target.is_class()) {
      softmax_in_place(values);
    }
    for (std::int64_t k = 0; k < outputs; ++k) {
      const double label = labels_[i * outputs + k];
      const ErrorLoss::Smooth loss =
          set_.model.target.is_class()
              ? ErrorLoss::Smooth{0, values[k] - label, values[k] * (1 - values[k])}
              : set_.error_loss.smoothed(values[k], label, k);
      derivatives_[k * count + j] = {static_cast<float>(weights_[i] * loss.slope),
                                     static_cast<float>(weights_[i] * loss.curvature)};
    }
  }
}

std::vector<float> Booster::fit_leaves(const std::vector<Question>& questions, double rate) {
  const std::size_t rows = rows_.size();
  leaf_of_.assign(rows, 0);
  std::uint8_t* __restrict const leaf_of = leaf_of_.data();
  for (std::size_t level = 0; level < questions.size(); ++level) {
    const std::uint8_t* const bins = inputs_[questions[level].input].bins.data();
    const std::uint8_t last_below = questions[level].bin;
    const auto bit = static_cast<std::uint8_t>(1U << level);
    for (std::size_t i = 0; i < rows; ++i) {
      leaf_of[i] += bins[i] > last_below ? bit : 0;
    }
  }
  const std::int64_t outputs = forest_.outputs;
  std::vector<Derivatives> sums(outputs << forest_.depth);
  for (std::int64_t k = 0; k < outputs; ++k) {
    const Derivatives* own = derivatives_.data() + k * drawn_.size();
    for (const std::int32_t i : drawn_) {
      Derivatives& sum = sums[leaf_of[i] * outputs + k];
      sum = {sum.slope + own->slope, sum.curvature + own->curvature};
      ++own;
    }
  }
  std::vector<float> leaves(sums.size());
  std::ranges::transform(sums, leaves.begin(), [&](const Derivatives& sum) {
    const double step = -sum.slope / (sum.curvature + penalty);
    const bool is_logarithm = set_.model.target.is_class() || set_.model.target.power > 0;
    return static_cast<float>(
        rate * (is_logarithm ? std::clamp(step, -longest_step, longest_step) : step));
  });
  return leaves;
}

void Booster::add_tree(double rate) {
  const std::int64_t outputs = forest_.outputs;
  const std::uint64_t key = mix(key_, forest_.trees());
  draw_rows(key);
  differentiate();
  std::vector<std::int32_t> offered(offered_);
  const Permutation order(std::ssize(inputs_), key);
  for (std::int64_t j = 0; j < offered_; ++j) {
    offered[j] = static_cast<std::int32_t>(order(j));
  }
  // The outputs take turns to choose the questions, and all get leaves.
  const std::span<const Derivatives> chooser =
      std::span(derivatives_).subspan(forest_.trees() % outputs * drawn_.size(), drawn_.size());
  const std::vector<Question> questions =
      search_.find(inputs_, offered, drawn_, chooser,
                   {.depth = forest_.depth, .penalty = penalty, .noise = 1}, ~key);
  const std::vector<float> leaves = fit_leaves(questions, rate);
  for (std::int64_t k = 0; k < outputs; ++k) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      outputs_[i * outputs + k] += leaves[leaf_of_[i] * outputs + k];
    }
  }
  for (const Question& question : questions) {
    forest_.asked.push_back(question.input);
    forest_.thresholds.push_back(inputs_[question.input].edges[question.bin]);
  }
  forest_.leaves.insert(forest_.leaves.end(), leaves.begin(), leaves.end());
}

void Booster::grow(const Growth& growth) {
  while (forest_.trees() < growth.trees) {
    add_tree(growth.first_rate + growth.rise * static_cast<double>(forest_.trees()));
  }
}

std::vector<double> Booster::outcomes() const {
  const RowSpan rows = RowSpan(rows_).subspan(training_);
  const std::int64_t width = set_.model.target.outputs();
  std::vector<double> answers(rows.size() * width);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    std::copy_n(&outputs_[(training_ + i) * forest_.outputs], forest_.outputs,
                &answers[(i + 1) * width - forest_.outputs]);
  }
  set_.model.target.make_answers(answers, FittedTarget::Reach::training_range);
  return set_.outcomes_of(std::move(answers), rows);
}

Forest Booster::forest() const {
  Forest forest = forest_;
  for (std::int64_t i = 0; i < forest.outputs << forest.depth; ++i) {
    forest.leaves[i] += start_[i % forest.outputs];
  }
  std::vector<std::int32_t> places(inputs_.size(), -1);
  for (std::int32_t& input : forest.asked) {
    if (places[input] < 0) {
      places[input] = static_cast<std::int32_t>(forest.inputs.size());
      forest.inputs.push_back(inputs_[input].input);
    }
    input = places[input];
  }
  return forest;
}

}  // namespace tensorlite::detail
