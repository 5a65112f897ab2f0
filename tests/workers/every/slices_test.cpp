// Workers that each update a slice of the weights, and keep that slice of the optimizer's state.

#include "optim/optimizer_state.h"
#include "workers/every/job.h"

namespace tensorlite::test {
namespace {

constexpr std::int64_t width = 600;

Trainer adam_trainer(const nn::Sequential& model, const Strategy& strategy) {
  return {model,
          squared_error,
          {.strategy = strategy, .clip_norm = 0.5, .average_decay = 0.9, .seed = 1}};
}

Trainer trained(const Strategy& strategy, int steps) {
  Trainer trainer = adam_trainer(perceptron(width), strategy);
  for (int step = 0; step < steps; ++step) {
    trainer.step(examples(300));
  }
  return trainer;
}

TEST(OnCpus, EachWorkerHoldsItsShareOfAdamsState) {
  const Trainer trainer = trained(workers(), 2);
  detail::OptimizerState& optimizer = detail::OptimizerState::of(trainer.optimizer());
  double held = 0;
  double weights = 0;
  for (std::size_t index = 0; index < optimizer.parameters().size(); ++index) {
    weights += static_cast<double>(optimizer.parameters()[index].numel());
    for (const Tensor* array : optimizer.kept_of(index)) {
      held += static_cast<double>(detail::impl(*array).storage->bytes()) / sizeof(float);
    }
  }
  EXPECT_NEAR(held / (3 * weights), 1 / static_cast<double>(workers().worker_count()), 0.02);
}

TEST(OnCpus, OneWorkerAloneFetchesTheWholeState) {
  const Trainer expected = trained(one_thread(), 2);
  Trainer trainer = trained(workers(), 1);
  const StateDict earlier = trainer.state_dict();
  trainer.step(examples(300));
  if (is_last_worker()) {
    EXPECT_THAT(trainer.state_dict(), IsExactly(expected.state_dict()));
    EXPECT_THAT(trainer.averaged_weights(), IsExactly(expected.averaged_weights()));
  }
  // The others have gone on to load another state by the time that they answer.
  trainer.load_state_dict(earlier);
  trainer.step(examples(300));
  EXPECT_THAT(trainer.state_dict(), IsExactly(expected.state_dict()));
  EXPECT_EQ(trainer.report().fingerprint, expected.report().fingerprint);
}

TEST(OnCpus, AnOptimizerThatOutlivesItsTrainerStillHasAllItsState) {
  const auto finish_by_hand = [](const Strategy& strategy) {
    const nn::Sequential model = perceptron(width);
    std::optional<Trainer> trainer = adam_trainer(model, strategy);
    trainer->step(examples(300));
    const Optimizer optimizer = trainer->optimizer();
    trainer.reset();
    squared_error(model, examples(50)).backward();
    optimizer.step();
    StateDict state = optimizer.state_dict();
    state.merge(model.state_dict());
    return state;
  };
  EXPECT_THAT(finish_by_hand(workers()), IsExactly(finish_by_hand(one_thread())));
}

TEST(OnCpus, APointerToTheWeightsSeesAllOfThemWhenTheStepReturns) {
  const auto read_after_step = [](const Strategy& strategy) {
    const nn::Sequential model = perceptron(width);
    const Tensor weight = model.parameters()[2];
    const auto* const values = weight.data<const float>();
    Trainer trainer = adam_trainer(model, strategy);
    trainer.step(examples(300));
    return std::vector<float>(values, values + weight.numel());
  };
  EXPECT_TRUE(read_after_step(workers()) == read_after_step(one_thread()));
}

TEST(OnCpus, AGradientThatIsNotFiniteInOneSliceChangesNoWorker) {
  const nn::Sequential model = perceptron(width);
  double spoil = 1;
  const auto loss = [&](const nn::Sequential& net, const Batch& batch) {
    return squared_error(net, batch) + sqrt(net.parameters()[2][0][0] * 0 + spoil);
  };
  Trainer trainer(model, loss, {.strategy = workers()});
  trainer.step(examples(300));
  const StateDict before = trainer.state_dict();
  spoil = 0;
  EXPECT_THROW(trainer.step(examples(300)), Error);
  EXPECT_THAT(trainer.state_dict(), IsExactly(before));
  spoil = 1;
  trainer.step(examples(300));
  EXPECT_TRUE(is_same_everywhere(trainer.state_dict()));
}

}  // namespace
}  // namespace tensorlite::test
