#pragma once

// Ready-made values for optim::Schedule. Each gives the factor on the learning rate after `step`
// steps, and throws Error for a setting out of range.

#include <tensorlite/core/error.h>

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string>

namespace tensorlite {

namespace detail {

/// Rises to 1 over the warm-up, then falls to `final_factor` as `fall` goes from 1 to 0.
template <class Settings, class Fall>
double warm_up_and_fall(const char* name, const Settings& settings, std::int64_t step, Fall fall) {
  const std::int64_t warmup = settings.warmup_steps;
  const std::int64_t total = settings.total_steps;
  if (total < 1 || warmup < 0 || warmup > total) {
    throw Error(std::string(name) + ": total_steps is " + std::to_string(total) +
                " and warmup_steps is " + std::to_string(warmup) +
                ". Give a positive total, and a warm-up from 0 to the total.");
  }
  if (step < warmup) {
    return static_cast<double>(step + 1) / static_cast<double>(warmup);
  }
  if (step >= total) {
    return settings.final_factor;
  }
  const double progress = static_cast<double>(step - warmup) / static_cast<double>(total - warmup);
  return settings.final_factor + (1 - settings.final_factor) * fall(progress);
}

/// How many periods of `period` steps have passed, with their fraction.
inline double periods_passed(const char* name, std::int64_t step, std::int64_t period) {
  if (period < 1) {
    throw Error(std::string(name) + ": step_size is " + std::to_string(period) +
                ". Give a positive number of steps.");
  }
  return static_cast<double>(step) / static_cast<double>(period);
}

}  // namespace detail

namespace optim {

/// Rises in a line to 1 over the warm-up, then falls along half a cosine to `final_factor`, which
/// it reaches at `total_steps` and keeps.
struct CosineSchedule {
  std::int64_t total_steps = 0;  ///< The warm-up included.
  std::int64_t warmup_steps = 0;
  double final_factor = 0;

  double operator()(std::int64_t step) const {
    return detail::warm_up_and_fall("CosineSchedule", *this, step, [](double progress) {
      return (1 + std::cos(std::numbers::pi * progress)) / 2;
    });
  }
};

/// The same, falling in a straight line.
struct LinearSchedule {
  std::int64_t total_steps = 0;  ///< The warm-up included.
  std::int64_t warmup_steps = 0;
  double final_factor = 0;

  double operator()(std::int64_t step) const {
    return detail::warm_up_and_fall("LinearSchedule", *this, step,
                                    [](double progress) { return 1 - progress; });
  }
};

/// PyTorch's OneCycleLR, where the optimizer's rate is the peak and its momentum stays as it is.
/// Along half cosines it rises from 1 / `div_factor` to 1, and falls to `final_div_factor` times
/// less than it began with.
struct OneCycleSchedule {
  std::int64_t total_steps = 0;
  double pct_start = 0.3;  ///< The share of the steps in which it rises.
  double div_factor = 25;
  double final_div_factor = 1e4;

  double operator()(std::int64_t step) const {
    if (total_steps < 1 || !(pct_start >= 0 && pct_start <= 1) || !(div_factor > 0) ||
        !(final_div_factor > 0)) {
      throw Error(
          "OneCycleSchedule: give a positive total_steps, a pct_start from 0 to 1, and positive "
          "factors.");
    }
    const auto last = static_cast<double>(total_steps - 1);
    const double at = std::fmin(static_cast<double>(step), last);
    const double peak = pct_start * static_cast<double>(total_steps) - 1;
    const double low = at < peak ? 1 / div_factor : 1 / div_factor / final_div_factor;
    const double distance = at == peak ? 0 : (at - peak) / (at < peak ? peak : last - peak);
    return low + (1 - low) * (1 + std::cos(std::numbers::pi * distance)) / 2;
  }
};

/// Multiplies the rate by `gamma` once every `step_size` steps.
struct StepSchedule {
  std::int64_t step_size = 0;
  double gamma = 0.1;

  double operator()(std::int64_t step) const {
    return std::pow(gamma, std::floor(detail::periods_passed("StepSchedule", step, step_size)));
  }
};

/// Shrinks the rate smoothly, by a factor of `gamma` over every `step_size` steps.
struct ExponentialSchedule {
  double gamma = 1;
  std::int64_t step_size = 1;

  double operator()(std::int64_t step) const {
    return std::pow(gamma, detail::periods_passed("ExponentialSchedule", step, step_size));
  }
};

}  // namespace optim
}  // namespace tensorlite
