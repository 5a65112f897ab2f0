#include "tables/estimator/recipe.h"

#include <tensorlite/optim/schedules.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/split.h"

namespace tensorlite::detail {
namespace {

/// Further folds are trained while the floating-point operations stay within this.
constexpr double work_budget = 3.5e11;
constexpr std::int64_t validations = 20;
/// Up to this many rows the schedule is capped; beyond, it grows and the weight decay shrinks.
constexpr double ordinary_rows = 50'000;
/// The weights' moving average looks back over one of this many parts of the schedule.
constexpr double averaging_spans = 14;

/// AdamW's settings. Most bins carry only noise, so their gates move fast and decay hard.
struct Tuning {
  double rate;
  double decay;
  double gate_rate;
  double gate_decay;
};
constexpr Tuning with_bins{.rate = 0.004, .decay = 0.2, .gate_rate = 0.12, .gate_decay = 0.3};
constexpr Tuning without_bins{.rate = 0.01, .decay = 0.15, .gate_rate = 0.04, .gate_decay = 0.03};

std::int64_t default_batch_size(std::int64_t rows) {
  return rows > 2'000'000 ? 1024
         : rows > 200'000 ? 512
         : rows > 10'000  ? 256
         : rows > 2500    ? 128
                          : 64;
}

std::int64_t default_steps(std::int64_t rows, std::int64_t batch_size) {
  const auto count = static_cast<double>(rows);
  const double most_examples = 2800 * 256 * std::pow(std::max(1.0, count / ordinary_rows), 0.75);
  const double examples = std::min(60 * count, most_examples);
  // A smaller batch than usual takes more steps, but within reason.
  const auto batch = static_cast<double>(std::max(batch_size, default_batch_size(rows) / 4));
  return std::llround(std::max(400.0, examples / batch));
}

optim::Algorithm make_algorithm(const std::string& name, std::optional<double> rate,
                                double usual_rate, double decay) {
  if (name == "adamw") {
    return optim::AdamW{
        .learning_rate = rate.value_or(usual_rate), .beta2 = 0.95, .weight_decay = decay};
  }
  if (name == "adam") {
    return optim::Adam{.learning_rate = rate.value_or(0.004), .beta2 = 0.95};
  }
  if (name == "sgd") {
    return optim::SGD{.learning_rate = rate.value_or(0.01), .momentum = 0.9};
  }
  if (name == "adagrad") {
    return optim::Adagrad{.learning_rate = rate.value_or(0.03)};
  }
  return optim::RMSProp{.learning_rate = rate.value_or(0.001)};
}

}  // namespace

Recipe::Recipe(const TrainingSet& set, const TrainOptions& options)
    : set_(set),
      options_(options),
      batch_size_(
          std::min(options.batch_size.value_or(default_batch_size(set.rows())), set.rows())) {
  if (has_fixed_length()) {
    const std::int64_t per_epoch = (set.rows() + batch_size_ - 1) / batch_size_;
    steps_ = options.steps.value_or(std::min(options.epochs.value_or(1), INT64_MAX / per_epoch) *
                                    per_epoch);
    return;
  }
  if (set.rows() < 2 && set.validation_rows == 0) {
    fail("train: one row is too few to hold any out. Add rows, or give epochs or steps.");
  }
  const Encoder& encoder = set.model.encoder;
  const bool only_bins = !encoder.slots().empty() && encoder.slots()[0].kind == Slot::Kind::bins;
  kinds_ = encoder.width(true) > encoder.width(false) && !only_bins ? 2 : 1;
  cut_folds();
  steps_ = default_steps(set.rows(), batch_size_);
  for (std::int64_t kind = 0; kind < kinds_; ++kind) {
    fold_cost_ +=
        set.model.make_network(has_bins(kind)).step_cost(batch_size_) * static_cast<double>(steps_);
  }
}

bool Recipe::goes_on(std::int64_t networks, double work) const {
  const std::int64_t folds = networks / kinds_;
  return networks % kinds_ != 0 ||
         (folds < most_folds_ && work + work / static_cast<double>(folds) <= work_budget);
}

double Recipe::fraction(double networks, double work) const {
  const double by_count = networks / static_cast<double>(kinds_ * most_folds_);
  return has_fixed_length()
             ? by_count
             : std::min(1.0, std::max(by_count, work / std::max(work_budget, fold_cost_)));
}

bool Recipe::validates_after(std::int64_t step) const {
  return (!has_fixed_length() || set_.validation_rows > 0) &&
         step * validations / steps_ > (step - 1) * validations / steps_;
}

void Recipe::cut_folds() {
  constexpr std::int64_t usual_folds = 5;
  const std::int64_t rows = set_.own_rows();
  order_ = all_rows(rows);
  shuffle_rows(order_, mix(options_.seed, hash_text("folds")));
  most_folds_ = usual_folds;
  if (set_.validation_rows > 0) {
    return;
  }
  // Rows with equal keys stay together, and the highest keys are held out first.
  const std::vector<double>& keys = set_.split_keys;
  if (!keys.empty()) {
    std::ranges::stable_sort(order_, std::greater(), [&](std::int64_t row) { return keys[row]; });
  }
  const std::int64_t pieces = rows > 5000 ? 10 : std::min(usual_folds, rows);
  const std::int64_t span = std::min(rows, pieces * most_validation_rows);
  const bool is_by_time = !options_.validation_by.time.empty();
  cuts_ = {0};
  while (std::ssize(cuts_) <= (is_by_time ? 1 : usual_folds) && cuts_.back() < rows) {
    std::int64_t cut = std::max(span * std::ssize(cuts_) / pieces, cuts_.back() + 1);
    while (!keys.empty() && cut < rows && keys[order_[cut]] == keys[order_[cut - 1]]) {
      ++cut;
    }
    if (cuts_.size() == 1 && cut == rows) {  // Most rows have the lowest key.
      cut = std::ranges::count_if(keys, [&](double key) { return key > keys[order_.back()]; });
      if (cut == 0) {
        fail(
            "train: all the training rows have the same {}, so none can be held out. Add rows, or "
            "give epochs or steps.",
            shown(split_column(options_.validation_by)));
      }
    }
    cuts_.push_back(cut);
  }
  most_folds_ = is_by_time ? usual_folds : std::ssize(cuts_) - 1;
}

Fold Recipe::fold(std::int64_t index) const {
  if (has_fixed_length() || set_.validation_rows > 0) {
    Fold fold{has_fixed_length() ? all_rows(set_.own_rows()) : order_,
              std::vector<std::int64_t>(set_.validation_rows)};
    std::iota(fold.validation.begin(), fold.validation.end(), set_.own_rows());
    return fold;
  }
  index %= std::ssize(cuts_) - 1;
  Fold fold{order_, {order_.begin() + cuts_[index], order_.begin() + cuts_[index + 1]}};
  fold.training.erase(fold.training.begin() + cuts_[index],
                      fold.training.begin() + cuts_[index + 1]);
  if (!set_.split_keys.empty()) {
    shuffle_rows(fold.training, key(index));  // A linear fit takes the first as a sample.
  }
  return fold;
}

std::uint64_t Recipe::key(std::int64_t network) const {
  return mix(mix(options_.seed, hash_text("networks")), network);
}

Network Recipe::new_network(std::int64_t network) const {
  Network model = set_.model.make_network(has_bins(network));
  // Gates work through decoupled weight decay, which only AdamW has.
  model.initialise(key(network), options_.optimizer == "adamw");
  return model;
}

TrainerOptions Recipe::trainer_options(const Network& model, std::int64_t network) const {
  const Tuning& tuning = model.with_bins() ? with_bins : without_bins;
  const double restraint = std::min(1.0, ordinary_rows / static_cast<double>(set_.rows()));
  TrainerOptions result{
      .optimizer = make_algorithm(options_.optimizer, options_.learning_rate, tuning.rate,
                                  restraint * tuning.decay),
      .strategy = options_.strategy,
      .schedule = optim::CosineSchedule{.total_steps = steps_, .warmup_steps = steps_ / 20},
      .seed = static_cast<std::int64_t>(key(network) >> 1U)};
  if (!model.gates().empty()) {
    // The gates follow a lower rate that the caller gives, but would not bear a higher one.
    const double slowing = std::min(1.0, options_.learning_rate.value_or(1) / tuning.rate);
    result.groups = {{.parameters = model.biases(), .weight_decay = 0},
                     {.parameters = model.gates(),
                      .learning_rate = slowing * tuning.gate_rate,
                      .weight_decay = restraint * tuning.gate_decay}};
  }
  if (!has_fixed_length()) {
    result.average_decay = 1 - averaging_spans / static_cast<double>(steps_);
  }
  return result;
}

}  // namespace tensorlite::detail
