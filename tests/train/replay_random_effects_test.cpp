// Seeded random losses that do more than compute give the same results, and leave the same state
// behind, in a trainer and op by op. A step that fails is as if it had not been tried.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/nn/sequential.h>

#include <cmath>
#include <random>

#include "replay_settings.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
constexpr std::int64_t width = 4;
constexpr optim::SGD sgd{.learning_rate = 0.02, .momentum = 0.5};

nn::Sequential block() {
  return {nn::Linear(width, width), nn::BatchNorm(width, {.epsilon = 0.1}), nn::Dropout(0.25)};
}

struct Student : nn::Module<Student> {
  nn::Sequential first = block();
  nn::Sequential second = block();
  Tensor level = zeros({width});
  double gain = 1;

  void members(nn::Members& members) {
    members.module("first", first);
    members.module("second", second);
    members.buffer("level", level);
  }
};

enum class Fault : std::uint8_t { none, throws, not_finite, bad_index };

/// A model, and all else that the loss of a seed reads and writes.
class World {
 public:
  explicit World(unsigned seed) : seed_(seed) {
    teacher_.train(seed % 2 == 0);
    model.second.train(seed % 3 != 0);
  }

  Tensor loss(const Student& net, const Batch& batch) {
    random_.seed(seed_);
    manual_seed(seed_ + 1000 * step);  // So that a loop by hand draws what a trainer does.
    memory_.assign(width, 1);
    std::fill_n(pointer_, width, 0.5F);
    Tensor x = net.first(batch[0]) * net.gain;
    const std::int64_t count = 2 + pick(6);
    const std::int64_t fault_at = pick(count);
    for (std::int64_t index = 0; index < count; ++index) {
      x = tanh(pick(2) == 0 ? with_modules(net, x, batch) : with_memory(net, x));
      x = index == fault_at ? spoilt(x) : x;
    }
    return mse_loss(net.second(x), batch[1]);
  }

  /// Copies of all that outlives a step.
  [[nodiscard]] StateDict state() const {
    StateDict all = model.state_dict();
    const auto add = [&all](const std::string& prefix, const StateDict& part) {
      for (const auto& entry : part) {
        all[prefix + entry.first] = entry.second;
      }
    };
    add("teacher.", teacher_.state_dict());
    add("critic.", critic_.state_dict());
    add("its optimizer.", critics_optimizer_.state_dict());
    all["queue"] = queue_;
    all["tally"] = tally_;
    all["modes"] = tensor({teacher_.is_training(), model.first.is_training(),
                           model.second.is_training(), critic_.weight.requires_grad()});
    return snapshot(all);
  }

  Student model;
  int step = 0;
  Fault fault = Fault::none;

 private:
  std::int64_t pick(std::int64_t count) { return static_cast<std::int64_t>(random_() % count); }

  [[nodiscard]] Tensor spoilt(const Tensor& x) const {
    if (fault == Fault::throws) {
      throw Error("the loss gave up");
    }
    const Tensor index = arange(width) + (fault == Fault::bad_index ? 1 : 0);
    return index_select(x, 1, index) * (fault == Fault::not_finite ? NAN : 1);
  }

  Tensor with_modules(const Student& net, const Tensor& x, const Batch& batch) {
    switch (pick(8)) {
      case 0:
        return x + no_grad([&] { return teacher_(batch[0]); });
      case 1:
        return teacher_(x);
      case 2:
        teacher_.train(!teacher_.is_training());
        return x + teacher_(x);
      case 3: {
        net.first.eval();
        const Tensor target = net.first(batch[0]).detach();
        net.first.train();
        return x - target;
      }
      case 4: {
        const auto guard = no_grad();
        const Tensor& average = teacher_.at<nn::Linear>(0).bias;
        average.copy_(0.5 * average + 0.5 * net.first.at<nn::Linear>(0).weight[0]);
        return x;
      }
      case 5:
        critic_.set_requires_grad(true);
        critics_optimizer_.zero_grad();
        mean(square(critic_(x.detach()) - 1)).backward();
        critics_optimizer_.step();
        critic_.set_requires_grad(step % 2 == 0);
        return x;
      case 6:
        mean(square(net.second(batch[0]) - batch[0])).backward();
        return x;
      default:
        return x + 0.1 * randn_like(x) + dropout(x, 0.5);
    }
  }

  Tensor with_memory(const Student& net, const Tensor& x) {
    const float number = 0.1F * static_cast<float>(pick(9) + step);
    switch (pick(9)) {
      case 0:
        memory_[pick(width)] = number;
        return x * wrapped_;
      case 1:
        pointer_[pick(width)] = number;
        return x * pointed_to_.slice(0, 0, 1) + pointed_to_;
      case 2: {
        std::vector<float> fleeting(width, number);
        const Tensor product = x * from_blob(fleeting, {width});
        fleeting.assign(width, NAN);
        return x + product;
      }
      case 3:
        net.level.copy_(0.5 * net.level + mean(x.detach(), 0));
        return x + net.level;
      case 4:
        queue_[step % 3].copy_(x.detach()[0]);
        return x + mean(queue_, 0);
      case 5:
        tally_.data<float>()[pick(width)] += number;
        return x - 0.1 * tally_;
      case 6:
        wrapped_.copy_(mean(x.detach(), 0));
        return x + memory_[0];
      case 7: {
        const Tensor before = x + queue_[0];
        return before * swapped_into_queue(x) + before;
      }
      default:
        return scaled_by_own_mean(x);
    }
  }

  /// The kernel reads and changes a tensor that is none of its operands.
  [[nodiscard]] Tensor swapped_into_queue(const Tensor& x) const {
    const HostOp op{.name = "swaps", .kernel = [this](const Tensors& in, const Tensor& out) {
                      out.copy_(queue_[0]);
                      queue_[0].copy_(0.5 * queue_[0] + in[0]);
                    }};
    return op({mean(x.detach(), 0)});
  }

  /// The kernel reads a local variable, and keeps a value for the backward pass and for the loss.
  static Tensor scaled_by_own_mean(const Tensor& x) {
    float offset = 1;
    const auto kept = std::make_shared<float>();
    const HostOp op{.name = "scaled",
                    .kernel =
                        [&offset, kept](const Tensors& in, const Tensor& out) {
                          *kept = offset + mean(in[0]).item<float>();
                          out.copy_(in[0] * *kept);
                        },
                    .backward = [kept](const Tensors&, const Tensor&,
                                       const Tensor& g) { return Tensors{g * *kept}; }};
    const Tensor scaled = op({x});
    offset = -1;
    return scaled + 0.1 * *kept * offset;
  }

  unsigned seed_;
  std::mt19937 random_;
  nn::Sequential teacher_ = block();
  nn::Linear critic_{width, 1};
  Optimizer critics_optimizer_{critic_.parameters(), sgd};
  Tensor queue_ = zeros({3, width});
  Tensor tally_ = zeros({width});
  std::vector<float> memory_ = std::vector<float>(width);
  Tensor wrapped_ = from_blob(memory_, {width});
  Tensor pointed_to_ = zeros({width});
  float* pointer_ = pointed_to_.data<float>();
};

/// The state after five steps, with their losses. Without a setting, it trains by hand and leaves
/// out the tries that fail.
StateDict train(unsigned seed, const std::optional<Setting>& setting) {
  manual_seed(seed);
  World world(seed);
  const Tensor data = randn({5, 2, 9, width});
  const auto loss = [&](const Student& net, const Batch& batch) { return world.loss(net, batch); };
  const Optimizer optimizer(world.model.parameters(), sgd);
  std::optional<Trainer> trainer;
  if (setting) {
    trainer = make_trainer(*setting, world.model, loss, {.optimizer = sgd});
  }
  Tensors losses;
  for (; world.step < 5; ++world.step) {
    const Batch batch{data[world.step][0], data[world.step][1]};
    world.model.gain = 1 + 0.1 * world.step;
    if (!trainer) {
      optimizer.zero_grad();
      losses.push_back(loss(world.model, batch));
      losses.back().backward();
      optimizer.step();
      continue;
    }
    world.fault = static_cast<Fault>((seed + world.step) % 4);
    if (world.fault != Fault::none) {
      const StateDict before = world.state();
      EXPECT_THROW(static_cast<void>(trainer->step(batch).loss.item()), Error);
      EXPECT_THAT(world.state(), IsExactly(before)) << "after a fault in step " << world.step;
      world.fault = Fault::none;
    }
    losses.push_back(trainer->step(batch).loss);
  }
  StateDict state = world.state();
  state["losses"] = stack(losses).detach();
  return state;
}

constexpr unsigned seeds_per_test = 5;
using RandomEffects = ::testing::TestWithParam<unsigned>;

TEST_P(RandomEffects, AreThoseOfAHandWrittenLoop) {
  for (unsigned seed = GetParam(); seed < GetParam() + seeds_per_test; ++seed) {
    const StateDict expected = train(seed, std::nullopt);
    for (const Setting& setting : replay_settings()) {
      SCOPED_TRACE(setting.name + " with seed " + std::to_string(seed));
      const StateDict actual = train(seed, setting);
      ASSERT_EQ(actual.size(), expected.size());
      for (const auto& entry : expected) {
        ASSERT_THAT(actual.at(entry.first), IsCloseTo(entry.second, 1e-4, 2e-5)) << entry.first;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomEffects,
                         ::testing::Range(0U, random_program_count() / 2, seeds_per_test));

}  // namespace
}  // namespace tensorlite::test
