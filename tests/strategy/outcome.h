#pragma once

// What the files of the conformance suite share.

#include <tensorlite/train/trainer.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace tensorlite::test {

/// SGD, since Adam would hide a gradient that is a multiple of the right one.
constexpr optim::SGD scenario_optimizer{
    .learning_rate = 0.03, .momentum = 0.5, .weight_decay = 0.01};

using NamedParameters = std::vector<std::pair<std::string, Tensor>>;

/// What `run_scenario` returns, from training on `draw(step)` for each step.
[[nodiscard]] StateDict train_to_outcome(Trainer& trainer, const NamedParameters& parameters,
                                         const std::function<Batch(std::int64_t step)>& draw);

/// One with a model of its own.
struct ModelScenario {
  std::string name;
  std::function<StateDict(const Strategy&)> run;
};
/// The models and losses of examples/speech and examples/images, at a small width.
[[nodiscard]] std::vector<ModelScenario> example_scenarios();
/// Other families of networks, and every other way in which a sum over rows is taken.
[[nodiscard]] std::vector<ModelScenario> network_scenarios();

}  // namespace tensorlite::test
