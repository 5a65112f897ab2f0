#include "optim/rules.h"

#include <cmath>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

using Kind = UpdateRule::Kind;

template <class T>
concept AdamLike = std::same_as<T, optim::Adam> || std::same_as<T, optim::AdamW>;

StateNames names(const optim::SGD& sgd) {
  return {sgd.momentum != 0 ? "momentum_buffer" : nullptr};
}
StateNames names(const optim::Adagrad& adagrad) {
  return {nullptr, "sum", adagrad.initial_accumulator};
}
StateNames names(const optim::RMSProp& rmsprop) {
  return {rmsprop.momentum != 0 ? "momentum_buffer" : nullptr, "square_avg"};
}
StateNames names(const AdamLike auto& /*adam*/) { return {"exp_avg", "exp_avg_sq"}; }

StateNames names(const optim::Custom& /*custom*/) { return {}; }

/// Its directions take the place of the gradients.
void complete(UpdateRule& rule, const optim::Custom& /*custom*/, double /*step*/) {
  rule.weight_factor = 1 - rule.rate * std::exchange(rule.weight_decay, 0);
}

void complete(UpdateRule& rule, const optim::SGD& sgd, double /*step*/) {
  rule.kind = Kind::sgd;
  rule.first_decay = sgd.momentum;
  rule.nesterov = sgd.nesterov;
}

void complete(UpdateRule& rule, const optim::Adagrad& adagrad, double /*step*/) {
  rule.kind = Kind::adaptive;
  rule.second_decay = 1;
  rule.second_gain = 1;
  rule.epsilon = adagrad.epsilon;
}

void complete(UpdateRule& rule, const optim::RMSProp& rmsprop, double /*step*/) {
  rule.kind = Kind::adaptive;
  rule.first_decay = rmsprop.momentum;
  rule.second_decay = rmsprop.alpha;
  rule.second_gain = 1 - rmsprop.alpha;
  rule.epsilon = rmsprop.epsilon;
}

template <AdamLike Settings>
void complete(UpdateRule& rule, const Settings& adam, double step) {
  if constexpr (std::same_as<Settings, optim::AdamW>) {
    rule.weight_factor = 1 - rule.rate * std::exchange(rule.weight_decay, 0);
  }
  rule.kind = Kind::adam;
  rule.rate /= 1 - std::pow(adam.beta1, step);
  rule.first_decay = adam.beta1;
  rule.second_decay = adam.beta2;
  rule.second_gain = 1 - adam.beta2;
  rule.second_scale = 1 / std::sqrt(1 - std::pow(adam.beta2, step));
  rule.epsilon = adam.epsilon;
}

void check_epsilon(double epsilon) {
  if (!(epsilon >= 1e-37) || std::isinf(epsilon)) {
    fail(
        "Optimizer: epsilon is {}, so a zero gradient would give 0 / 0. Use a small positive "
        "number, such as 1e-8.",
        epsilon);
  }
}

void check(const optim::SGD& sgd) {
  check_decay("momentum", sgd.momentum);
  if (sgd.nesterov && sgd.momentum == 0) {
    fail("Optimizer: nesterov is set, but momentum is 0. Give a momentum, such as 0.9.");
  }
}

void check(const optim::Custom& custom) {
  if (!custom.direction) {
    fail("Optimizer: optim::Custom has no `direction`. Give it the function that computes one.");
  }
}

void check(const optim::Adagrad& adagrad) {
  check_epsilon(adagrad.epsilon);
  check_not_negative("initial_accumulator", adagrad.initial_accumulator);
}

void check(const optim::RMSProp& rmsprop) {
  check_epsilon(rmsprop.epsilon);
  check_decay("alpha", rmsprop.alpha);
  check_decay("momentum", rmsprop.momentum);
}

void check(const AdamLike auto& adam) {
  check_epsilon(adam.epsilon);
  check_decay("beta1", adam.beta1);
  check_decay("beta2", adam.beta2);
}

}  // namespace

StateNames state_names(const optim::Algorithm& algorithm) {
  return std::visit([](const auto& settings) { return names(settings); }, algorithm);
}

double base_rate(const optim::Algorithm& algorithm) {
  return std::visit([](const auto& settings) { return settings.learning_rate; }, algorithm);
}

UpdateRule update_rule(const optim::Algorithm& algorithm, std::int64_t step, double rate,
                       std::optional<double> weight_decay) {
  return std::visit(
      [&](const auto& settings) {
        UpdateRule rule;
        rule.rate = rate;
        rule.weight_decay = weight_decay.value_or(settings.weight_decay);
        complete(rule, settings, static_cast<double>(step));
        return rule;
      },
      algorithm);
}

void check_settings(const optim::Algorithm& algorithm) {
  std::visit(
      [](const auto& settings) {
        check_not_negative("learning_rate", settings.learning_rate);
        check_not_negative("weight_decay", settings.weight_decay);
        check(settings);
      },
      algorithm);
}

void check_not_negative(std::string_view name, double value) {
  if (!(value >= 0) || std::isinf(value)) {
    fail("Optimizer: {} is {}. Give a finite number that is not negative.", name, value);
  }
}

void check_decay(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) {
    fail("Optimizer: {} is {}. Give a number from 0 up to, but not including, 1.", name, value);
  }
}

}  // namespace tensorlite::detail
