#pragma once

#include <tensorlite/core/tensor.h>
#include <tensorlite/nn/parameters.h>
#include <tensorlite/optim/algorithms.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace tensorlite {

namespace detail {
class OptimizerState;
}

namespace optim {

/// The factor on the learning rate, given how many steps came before. See `schedules.h`. A Trainer
/// that accumulates counts its own steps, as `fit` does, and asks for the first of each update's.
using Schedule = std::function<double(std::int64_t step)>;

/// Settings for some of an optimizer's parameters, in place of the algorithm's own.
struct ParameterGroup {
  std::vector<Tensor> parameters{};
  std::optional<double> learning_rate{};
  std::optional<double> weight_decay{};
};

}  // namespace optim

struct OptimizerOptions {
  optim::Schedule schedule{};
  /// Scales the gradients down when their joint Euclidean norm is above this.
  std::optional<double> clip_norm{};
  /// Limits each gradient element to this size, after `clip_norm`.
  std::optional<double> clip_value{};
  std::vector<optim::ParameterGroup> groups{};
  /// Keeps a moving average of the weights with this decay, such as 0.995. It is corrected for
  /// its start as Adam's moments are, so it holds nothing of the initial weights.
  std::optional<double> average_decay{};
};

/// Updates float32 or float64 leaves from their `grad()`, in one pass. A handle: a copy shares.
class Optimizer {
 public:
  /// A parameter listed twice is updated once. Throws Error for a setting out of range.
  ///
  /// The state of a module's `parameters()` is saved under their names. Those of a plain list have
  /// none, and go by their positions.
  Optimizer(const nn::Parameters& parameters, const optim::Algorithm& algorithm,
            const OptimizerOptions& options = {});
  Optimizer(const std::vector<Tensor>& parameters, const optim::Algorithm& algorithm,
            const OptimizerOptions& options = {});
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) & = default;

  /// Clears every parameter's gradient. Calls of `backward` in between add up.
  void zero_grad() const;
  /// Updates the parameters that have a gradient and are not frozen; the rest, and their state,
  /// stay as they are. Throws Error, changing nothing, if a gradient is not finite or a parameter
  /// has never had `set_requires_grad`.
  void step() const;

  /// The updates made so far.
  [[nodiscard]] std::int64_t steps() const;
  /// The rate of the next update, schedule included, for parameters outside any group.
  [[nodiscard]] double learning_rate() const;
  /// Replaces the algorithm's rate. The schedule still applies, and groups with a rate of their own
  /// change by the same factor.
  void set_learning_rate(double rate) const;
  /// A copy of the moving average of `parameter`. Throws Error without `average_decay`.
  [[nodiscard]] Tensor average(const Tensor& parameter) const;

  /// A copy of the counters, moments and averages.
  [[nodiscard]] StateDict state_dict() const;
  /// Throws Error, naming the difference and changing nothing, unless `state` fits.
  void load_state_dict(const StateDict& state) const;

 private:
  friend class detail::OptimizerState;
  std::shared_ptr<detail::OptimizerState> state_;
};

}  // namespace tensorlite
