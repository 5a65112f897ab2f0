#include <tensorlite/tensorlite.h>

#include <array>

#include "images/model.h"
#include "speech/model.h"
#include "strategy/outcome.h"

namespace tensorlite::test {
namespace {

/// Uneven over 2, 3, 5 and 8 replicas, and at times too few for all of them.
std::int64_t rows_at(std::int64_t step) { return std::array{19, 5, 11, 3}[step % 4]; }

StateDict run_speech(const Strategy& strategy) {
  constexpr std::int64_t bands = 6;
  constexpr std::int64_t classes = 5;
  manual_seed(1);
  const examples::speech::Recogniser model(bands, classes, 4);
  Trainer trainer(model, examples::speech::loss,
                  {.optimizer = scenario_optimizer, .strategy = strategy, .clip_norm = 1});
  return train_to_outcome(trainer, model.named_parameters(), [](std::int64_t step) -> Batch {
    const std::int64_t rows = rows_at(step);
    const std::int64_t frames = step % 3 == 0 ? 15 : 10;
    return {randn({rows, frames, bands}), randint(1, classes, {rows, 3}),
            randint(9, frames + 1, {rows}), randint(0, 4, {rows})};
  });
}

StateDict run_images(const Strategy& strategy) {
  constexpr std::int64_t classes = 4;
  manual_seed(1);
  const nn::Sequential model = examples::images::make_model(classes, 2);
  Trainer trainer(model, examples::images::loss,
                  {.optimizer = scenario_optimizer, .strategy = strategy});
  const auto draw = [](std::int64_t step) -> Batch {
    return {randn({rows_at(step), 1, 12, 12}), randint(0, classes, {rows_at(step)})};
  };
  return train_to_outcome(trainer, model.named_parameters(), draw);
}

}  // namespace

std::vector<ModelScenario> example_scenarios() {
  return {{"speech_example", run_speech}, {"images_example", run_images}};
}

}  // namespace tensorlite::test
