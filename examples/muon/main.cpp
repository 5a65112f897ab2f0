// Trains one network with AdamW and then with an optimizer of our own, under any strategy.
//   muon [STRATEGY]

#include <tensorlite/tensorlite.h>

#include <iostream>

#include "muon.h"

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

double loss_after_training(const tl::optim::Algorithm& optimizer, const tl::Strategy& strategy) {
  constexpr std::int64_t steps = 300;
  tl::manual_seed(1);
  const tl::Tensor x = tl::randn({8192, 16});
  const tl::Tensor y = tl::sum(tl::sin(tl::matmul(x, tl::randn({16, 8}) / 3)), 1, true);
  const nn::Sequential model{nn::Linear(16, 64), nn::GELU(), nn::Linear(64, 64), nn::GELU(),
                             nn::Linear(64, 1)};
  tl::Trainer trainer(
      model, [](const auto& net, const tl::Batch& b) { return tl::mse_loss(net(b[0]), b[1]); },
      {.optimizer = optimizer,
       .strategy = strategy,
       .schedule = tl::optim::OneCycleSchedule{.total_steps = steps}});
  tl::fit(trainer, tl::Dataset::from_tensors({x, y}).shuffle().batch(256), {.steps = steps});
  return trainer.evaluate({x, y}).item();
}

}  // namespace

int main(int argc, char** argv) try {
  const tl::Strategy strategy = tl::make_strategy(argc > 1 ? argv[1] : "single");
  if (strategy.is_server()) {
    strategy.serve();
    return 0;
  }
  const double adam = loss_after_training(tl::optim::AdamW{.learning_rate = 0.02}, strategy);
  const double muon = loss_after_training(examples::muon(0.02, 0.01), strategy);
  if (strategy.is_chief()) {
    std::cout << "AdamW's loss " << adam << "\nMuon's loss " << muon << '\n';
  }
} catch (const tl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
