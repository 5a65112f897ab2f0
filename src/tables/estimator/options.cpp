#include "tables/estimator/options.h"

#include <tensorlite/detail/paths.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/fail.h"
#include "io/limits.h"
#include "tables/cells/cells.h"
#include "tables/features/feature_fit.h"

namespace tensorlite::detail {
namespace {

void require_positive(std::string_view name, std::optional<std::int64_t> value) {
  constexpr std::int64_t most = 1'000'000'000'000;
  if (value && (*value < 1 || *value > most)) {
    fail("train: {} is {}. Give a number from 1 to {}.", name, *value, most);
  }
}

void check_targets(const DNNOptions& options) {
  Dictionary targets;
  for (const std::string& name : options.targets) {
    if (name.empty() || name == options.weight_column || targets.find(name) >= 0) {
      fail("DNNOptions: the target is {}. Name the column to predict.",
           name.empty()                    ? "not set"
           : name == options.weight_column ? "also the weight column"
                                           : "named twice");
    }
    targets.add(name);
  }
  for (const Feature& feature : options.features) {
    check_feature(feature);
    each_leaf(feature, [&](const Feature& leaf) {
      if (targets.find(leaf.column) >= 0) {
        fail("DNNOptions: the target {} is also a feature. Remove the feature.",
             shown(leaf.column));
      }
    });
  }
}

void check_exposure(const DNNOptions& options) {
  if (std::isnan(options.tweedie_power) || options.tweedie_power <= 1 ||
      options.tweedie_power >= 2) {
    fail("DNNOptions: tweedie_power is {}. Give a number between 1 and 2.", options.tweedie_power);
  }
  const std::string& name = options.exposure_column;
  if (!name.empty() && options.loss != RegressionLoss::poisson &&
      options.loss != RegressionLoss::tweedie) {
    fail("DNNOptions: an exposure needs the poisson or the tweedie loss. Choose one.");
  }
  if (!name.empty() && std::ranges::count(options.targets, name) > 0) {
    fail("DNNOptions: the target {} is also the exposure. Name another column.", shown(name));
  }
}

void check_text(const DNNOptions& options) {
  for (const std::string& name : options.text) {
    if (std::ranges::count(options.categorical, name) + std::ranges::count(options.ignore, name) +
            std::ranges::count(options.targets, name) >
        0) {
      fail(
          "DNNOptions: {} is named as free text, and also as a target, as categorical or to be "
          "ignored. Choose one.",
          shown(name));
    }
  }
  if (!options.features.empty() && !(options.text.empty() && options.categorical.empty())) {
    fail(
        "DNNOptions: with features of your own, text and categorical would have no effect. Use "
        "feature::free_text or feature::vocabulary.");
  }
}

void check_regression(const DNNOptions& options) {
  if (options.balance_classes || !options.class_weights.empty()) {
    fail("DNNOptions: a regressor has no classes to weigh. Use a column of weights instead.");
  }
  if (options.threshold) {
    fail("DNNOptions: a regressor has no classes to put a threshold between. Leave it unset.");
  }
  const std::vector<double>& levels = options.quantiles;
  if (levels.empty() || !std::ranges::all_of(levels, [](double q) { return q > 0 && q < 1; }) ||
      std::ranges::adjacent_find(levels, std::greater_equal()) != levels.end()) {
    fail("DNNOptions: give one or more quantiles between 0 and 1, each above the last.");
  }
  const double delta = options.huber_delta.value_or(1);
  if (!std::isfinite(delta) || delta <= 0) {
    fail("DNNOptions: huber_delta is {}. Give a number above 0, in the target's units.", delta);
  }
  if ((options.huber_delta && options.loss != RegressionLoss::huber) ||
      (levels != DNNOptions().quantiles && options.loss != RegressionLoss::quantile) ||
      (options.tweedie_power != DNNOptions().tweedie_power &&
       options.loss != RegressionLoss::tweedie)) {
    fail(
        "DNNOptions: the loss is {}, so huber_delta, quantiles or tweedie_power would have no "
        "effect. Set loss.",
        loss_names.at(static_cast<std::size_t>(options.loss)));
  }
}

void check_classification(const DNNOptions& options) {
  if (options.targets.size() > 1) {
    fail("DNNOptions: a classifier has one target, not {}. Train a model for each.",
         options.targets.size());
  }
  if (options.loss != RegressionLoss::mse || options.huber_delta) {
    fail("DNNOptions: a classifier minimises the log loss. Leave the loss unset.");
  }
  if (options.balance_classes && !options.class_weights.empty()) {
    fail("DNNOptions: both class_weights and balance_classes are set. Give one.");
  }
  if (const double threshold = options.threshold.value_or(0.5);
      std::isnan(threshold) || threshold <= 0 || threshold >= 1) {
    fail("DNNOptions: the threshold is {}. Give a probability between 0 and 1.", threshold);
  }
  for (const auto& entry : options.class_weights) {
    if (!std::isfinite(entry.second) || entry.second <= 0) {
      fail("DNNOptions: the class {} has the weight {}. Give a number above 0.", shown(entry.first),
           entry.second);
    }
  }
}

}  // namespace

void check_hidden_units(const std::vector<std::int64_t>& hidden_units) {
  if (std::ssize(hidden_units) > most_hidden_layers) {
    fail("DNNOptions: there are {} hidden layers. Give at most {}.", hidden_units.size(),
         most_hidden_layers);
  }
  for (const std::int64_t units : hidden_units) {
    if (units < 1 || units > 1 << 16) {
      fail("DNNOptions: a hidden layer has {} units. Give each from 1 to 65536.", units);
    }
  }
}

DNNOptions checked(Task task, DNNOptions options) {
  if (options.targets.empty()) {
    options.targets = {std::exchange(options.target, "")};
  } else if (!options.target.empty()) {
    fail("DNNOptions: both target and targets are set. Give one.");
  }
  check_targets(options);
  check_exposure(options);
  check_text(options);
  check_hidden_units(options.hidden_units);
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout >= 1) {
    fail("DNNOptions: dropout is {}. It must be at least 0 and below 1.", options.dropout);
  }
  task == Task::regression ? check_regression(options) : check_classification(options);
  return options;
}

void check_options(const TrainOptions& options) {
  if (options.epochs && options.steps) {
    fail("train: both epochs and steps are set. Give one, or neither to let the run choose.");
  }
  require_positive("epochs", options.epochs);
  require_positive("steps", options.steps);
  require_positive("batch_size", options.batch_size);
  const double rate = options.learning_rate.value_or(1);
  if (!std::isfinite(rate) || rate <= 0) {
    fail("train: learning_rate is {}. Give a number above 0, such as 0.004.", rate);
  }
  if (options.checkpoint_every < 0) {
    fail("train: checkpoint_every is {}. Give a number of steps.", options.checkpoint_every);
  }
  if (options.resume && options.overwrite) {
    fail("train: both resume and overwrite are set. Give one.");
  }
  if ((options.checkpoint_every > 0 || options.resume) && options.model_dir.empty()) {
    fail("train: checkpoints need a folder. Set model_dir.");
  }
  if (is_within(options.tensorboard, options.model_dir)) {
    fail("train: TensorBoard's folder is inside {}, which may hold only the model. Put it beside.",
         options.model_dir);
  }
  constexpr std::array<std::string_view, 5> optimizers = {"adamw", "adam", "sgd", "adagrad",
                                                          "rmsprop"};
  if (std::ranges::find(optimizers, options.optimizer) == optimizers.end()) {
    fail("train: there is no optimizer {}. Choose adamw, adam, sgd, adagrad or rmsprop.",
         shown(options.optimizer));
  }
}

}  // namespace tensorlite::detail
