#include "tables/estimator/recipe.h"

#include <tensorlite/optim/schedules.h>

#include <algorithm>
#include <cmath>

#include "data/shuffle.h"
#include "tables/estimator/folds.h"

namespace tensorlite::detail {
namespace {

/// The floating-point operations that a first fit may take, on a table of ordinary size.
constexpr double work_budget = 4e11;
constexpr std::int64_t most_copies = 5;
constexpr double ordinary_examples = 2800 * 256;
/// Up to this many rows the schedule is capped; beyond, it grows and the weight decay shrinks.
constexpr double ordinary_rows = 50'000;
/// The weights' moving average looks back over one of this many parts of the schedule.
constexpr double averaging_spans = 14;

std::int64_t default_batch_size(std::int64_t rows) {
  return rows > 2'000'000 ? 1024
         : rows > 200'000 ? 512
         : rows > 10'000  ? 256
         : rows > 2500    ? 128
                          : 64;
}

std::int64_t batch_size_for(const TrainingSet& set, const TrainOptions& options) {
  return std::min(options.batch_size.value_or(default_batch_size(set.rows())), set.rows());
}

std::int64_t default_steps(std::int64_t rows, std::int64_t batch_size) {
  const auto count = static_cast<double>(rows);
  const double most_examples =
      ordinary_examples * std::pow(std::max(1.0, count / ordinary_rows), 0.75);
  const double examples = std::min(60 * count, most_examples);
  // A smaller batch than usual takes more steps, but within reason.
  const auto batch = static_cast<double>(std::max(batch_size, default_batch_size(rows) / 4));
  return std::llround(std::max(400.0, examples / batch));
}

optim::Algorithm make_algorithm(const std::string& name, std::optional<double> rate) {
  if (name == "adamw") {
    return optim::AdamW{.learning_rate = rate.value_or(Setting().rate), .beta2 = 0.95};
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
    : set_(set), options_(options), batch_size_(batch_size_for(set, options)) {
  if (!has_fixed_length()) {
    steps_ = default_steps(set.rows(), batch_size_);
    seat_within_budget();
    return;
  }
  const std::int64_t per_epoch = (set.rows() + batch_size_ - 1) / batch_size_;
  steps_ = options.steps.value_or(std::min(options.epochs.value_or(1), INT64_MAX / per_epoch) *
                                  per_epoch);
  seats_ = {Seat()};
  if (set.validation_rows > 0) {
    folds_ = cut_folds(set, options, 1);
  }
}

Recipe::Recipe(const TrainingSet& set, const TrainOptions& options, const std::vector<Pick>& picks,
               std::int64_t copies)
    : set_(set),
      options_(options),
      batch_size_(batch_size_for(set, options)),
      steps_(default_steps(set.rows(), batch_size_)),
      last_rounds_(ensemble_settings.size()) {
  const std::int64_t epoch_rounds = std::min(rounds, 1 + rounds_after(set.rows() / batch_size_));
  for (const Pick& pick : picks) {
    last_rounds_[pick.setting] = std::max(pick.round, epoch_rounds);
    // A setting's copies only even out each other's luck, which matters less for a small share.
    const std::int64_t own = std::llround(2.5 * pick.share * static_cast<double>(copies));
    seats_.insert(seats_.end(), std::clamp<std::int64_t>(own, 1, copies), {pick.setting});
  }
}

/// Two settings on two folds come first, then more of each in turn.
void Recipe::seat_within_budget() {
  const double examples = static_cast<double>(steps_ * batch_size_);
  const double budget =
      work_budget * std::max(1.0, examples / ordinary_examples) / static_cast<double>(steps_);
  const auto cost_of = [&](std::int64_t setting) {
    return network_of(setting).step_cost(batch_size_);
  };
  std::int64_t settings = 2;
  std::int64_t copies = 2;
  double cost = cost_of(0) + cost_of(1);
  while (true) {
    const bool has_setting = settings < std::ssize(ensemble_settings) &&
                             (cost + cost_of(settings)) * static_cast<double>(copies) <= budget;
    const bool has_copy = copies < most_copies && cost * static_cast<double>(copies + 1) <= budget;
    if (has_setting && (settings < 2 * copies || !has_copy)) {
      cost += cost_of(settings++);
    } else if (has_copy) {
      ++copies;
    } else {
      break;
    }
  }
  folds_ = cut_folds(set_, options_, copies);
  for (std::int64_t seat = 0; seat < settings * copies; ++seat) {
    seats_.push_back({seat / copies, seat % copies % std::ssize(folds_)});
  }
}

Setting Recipe::setting_of(std::int64_t setting) const {
  return has_fixed_length() ? Setting() : ensemble_settings[setting];
}

std::uint64_t Recipe::key(std::int64_t seat) const {
  return mix(mix(options_.seed, hash_text("networks")), seat);
}

Network Recipe::network_of(std::int64_t setting) const {
  constexpr std::int64_t narrowest = 32;
  const Setting own = setting_of(setting);
  std::vector<std::int64_t> units = set_.model.options.hidden_units;
  for (std::int64_t& width : units) {
    width = std::max<std::int64_t>(std::llround(own.width * static_cast<double>(width)),
                                   std::min(width, narrowest));
  }
  const std::vector<Slot>& slots = set_.model.encoder.slots();
  const bool has_only_bins = !slots.empty() && slots[0].kind == Slot::Kind::bins;
  return set_.model.make_network(own.with_bins || has_only_bins, std::move(units));
}

double Recipe::dropout_of(std::int64_t setting) const {
  const double given = set_.model.options.dropout;
  return given > 0 ? given : setting_of(setting).dropout;
}

TrainerOptions Recipe::trainer_options(const std::vector<Network>& networks) const {
  const double restraint = std::min(1.0, ordinary_rows / static_cast<double>(set_.rows()));
  TrainerOptions result{
      .optimizer = make_algorithm(options_.optimizer, options_.learning_rate),
      .strategy = options_.strategy,
      .schedule = optim::CosineSchedule{.total_steps = steps_, .warmup_steps = steps_ / 20},
      .seed = static_cast<std::int64_t>(key(0) >> 1U)};
  for (std::size_t seat = 0; seat < seats_.size() && has_gates(); ++seat) {
    const Setting own = setting_of(seats_[seat].setting);
    const Network& network = networks[seat];
    const double rate = options_.learning_rate.value_or(own.rate);
    std::vector<Tensor> weights = network.weights();
    weights.insert(weights.end(), network.embeddings().begin(), network.embeddings().end());
    if (network.embedded_weight().defined()) {
      weights.push_back(network.embedded_weight());
    }
    result.groups.push_back({weights, rate, restraint * own.decay});
    result.groups.push_back({network.biases(), rate, 0});
    // The gates follow a lower rate that the caller gives, but would not bear a higher one.
    result.groups.push_back({network.gates(), std::min(1.0, rate / own.rate) * own.gate_rate,
                             restraint * own.gate_decay});
  }
  if (!has_fixed_length()) {
    result.average_decay = 1 - averaging_spans / static_cast<double>(steps_);
  }
  return result;
}

}  // namespace tensorlite::detail
