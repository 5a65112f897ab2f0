// State is matched by name, and that of version 1, which went by position, is migrated.

#include <tensorlite/tensorlite.h>

#include "fit/golden/job.h"
#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

/// Two heads of one shape, which share a bias and may be listed in either order.
struct Heads : nn::Module<Heads> {
  explicit Heads(bool swaps) : is_swapped(swaps) { share.bias = price.bias; }
  void members(nn::Members& members) {
    members.module(is_swapped ? "share" : "price", is_swapped ? share : price);
    members.module(is_swapped ? "price" : "share", is_swapped ? price : share);
  }

  bool is_swapped;
  nn::Linear price{4, 1};
  nn::Linear share{4, 1};
};

Tensor loss_of(const Heads& net, const Batch& batch) {
  return mse_loss(net.price(batch[0]), batch[1] * 1000) +
         mse_loss(net.share(batch[0]), batch[1] * 0.01);
}

class StateNames : public ::testing::Test {
 protected:
  const Batch batch{sin(arange(64).reshape({16, 4})), cos(arange(16).reshape({16, 1}))};
};

TEST_F(StateNames, ATrainerResumesWithItsMembersInAnotherOrder) {
  const TrainerOptions options{.average_decay = 0.9, .accumulate_steps = 2};
  const auto advance = [&](Trainer& trainer) {
    for (int step = 0; step < 5; ++step) {
      trainer.step(batch);
    }
    return trainer.state_dict();
  };
  Trainer unbroken(Heads(false), loss_of, options);
  Trainer resumed(Heads(true), loss_of, options);
  resumed.load_state_dict(advance(unbroken));
  EXPECT_THAT(advance(resumed), IsExactly(advance(unbroken)));
}

TEST_F(StateNames, SoDoesAnOptimizerOfAModulesParameters) {
  const auto advance = [&](const Heads& model, const Optimizer& optimizer) {
    for (int step = 0; step < 5; ++step) {
      optimizer.zero_grad();
      loss_of(model, batch).backward();
      optimizer.step();
    }
    return model.state_dict();
  };
  const Heads first(false);
  const Heads second(true);
  const Optimizer unbroken(first.parameters(), optim::Adam{});
  const Optimizer resumed(second.parameters(), optim::Adam{});
  second.load_state_dict(advance(first, unbroken));
  resumed.load_state_dict(unbroken.state_dict());
  EXPECT_THAT(advance(second, resumed), IsExactly(advance(first, unbroken)));
}

TEST_F(StateNames, TwoValuesForATiedTensorOrANewerVersionAreRefused) {
  Trainer trainer(Heads(false), loss_of);
  const StateDict before = trainer.state_dict();
  for (const char* name : {"trainer.version", "optimizer.version", "model.share.bias"}) {
    StateDict state = before;
    state[name] = state[name] + 1;
    EXPECT_ERROR(trainer.load_state_dict(state),
                 name[0] == 'm' ? "'price.bias' and 'share.bias'" : "Upgrade tensorlite");
  }
  EXPECT_THAT(trainer.state_dict(), IsExactly(before));
}

TEST(Version1, ResumesToWhatTheReleaseThatWroteItDid) {
  const std::filesystem::path folder = source_path("tests/fit/golden");
  const StateDict expected = load_safetensors(folder / "window-at-step-9.safetensors").tensors;
  for (const char* name : {"window-v1.safetensors", "window-sharded-v1.safetensors"}) {
    Trainer migrated = golden::trainer_for(OneDeviceStrategy(), 3);
    load_checkpoint(folder / name, migrated);
    const StateDict state = migrated.state_dict();
    EXPECT_THAT(state.at("optimizer.state.second.weight.exp_avg"),
                IsExactly(load_checkpoint(folder / name).tensors.at("optimizer.1.exp_avg")));
    Trainer saved_again = golden::trainer_for(OneDeviceStrategy(), 3);
    saved_again.load_state_dict(state);
    for (Trainer* trainer : {&migrated, &saved_again}) {
      const StateDict actual = golden::train_until(*trainer, 9);
      for (const auto& entry : expected) {
        EXPECT_THAT(actual.at(entry.first), IsCloseTo(entry.second, 1e-4, 1e-5)) << entry.first;
      }
    }
  }
}

TEST(Version2, StillLoadsAndIsWhatIsSaved) {
  const std::filesystem::path path = source_path("tests/fit/golden/window-v2.safetensors");
  Trainer trainer = golden::trainer_for(OneDeviceStrategy(), 3);
  load_checkpoint(path, trainer);
  EXPECT_THAT(trainer.state_dict(), IsExactly(load_checkpoint(path).tensors));
}

}  // namespace
}  // namespace tensorlite::test
