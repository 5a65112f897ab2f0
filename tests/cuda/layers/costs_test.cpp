// What a steady step of each kind of layer asks of the GPU, by the stand-in's counters.

#include "cuda/layers/support.h"
#include "cuda/standin/standin.h"

namespace tensorlite::test {
namespace {

/// The counters of the last of several steps, which never waits and reads nothing back.
template <class Model, class Loss>
standin::Counters steady_step(const Model& model, Loss loss, const std::function<Batch()>& draw) {
  Trainer trainer(model, loss, {.strategy = on_gpus(1)});
  for (int step = 0; step < 4; ++step) {
    trainer.step(draw());
  }
  standin::finish();
  const Batch batch = draw();
  const standin::Counters before = standin::counters();
  trainer.step(batch);
  const standin::Counters used = standin::counters() - before;
  EXPECT_EQ(trainer.report().programs_built, 1);
  EXPECT_EQ(used.bytes_to_host, 0);
  EXPECT_EQ(used.synchronisations, 0);
  EXPECT_EQ(used.allocations, 0);
  return used;
}

void expect_one_graph(const standin::Counters& used) {
  EXPECT_EQ(used.graph_launches, 1);
  EXPECT_EQ(used.kernel_launches, 0);
}

TEST(LayerCosts, ImagesAreOneGraph) {
  const nn::Sequential model{nn::Conv2d(1, 4, 3), nn::ReLU(),       nn::MaxPool2d(2),
                             nn::Conv2d(4, 4, 2), nn::BatchNorm(4), nn::AvgPool2d(2)};
  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    return sum(square(net(batch[0])));
  };
  expect_one_graph(steady_step(model, loss, [] { return Batch{randn({3, 1, 8, 8})}; }));
}

enum class Lengths : std::uint8_t { none, given, computed };

standin::Counters speech_step(Lengths kind, std::int64_t steps) {
  const auto loss = [kind](const nn::LSTM& lstm, const Batch& batch) {
    const Tensor lengths = kind == Lengths::none    ? Tensor()
                           : kind == Lengths::given ? batch[2]
                                                    : nn::Conv1d(1, 1, 1).output_lengths(batch[2]);
    return ctc_loss(log_softmax(lstm(batch[0], lengths).output), batch[1], lengths);
  };
  return steady_step(nn::LSTM(3, 4, {.layers = 2}), loss, [steps] {
    return Batch{randn({3, steps, 3}), randint(1, 4, {3, 2}), randint(3, steps + 1, {3})};
  });
}

TEST(LayerCosts, SequencesAreOneGraphWhereverTheirLengthsComeFrom) {
  for (const Lengths kind : {Lengths::none, Lengths::given, Lengths::computed}) {
    expect_one_graph(speech_step(kind, 5));
  }
}

}  // namespace
}  // namespace tensorlite::test
