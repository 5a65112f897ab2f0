// Seeded random programs give the same result replayed, split over replicas, and run op by op.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/losses.h>

#include <cmath>
#include <random>

#include "replay_settings.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
constexpr std::int64_t features = 11;

/// One evaluation of the program of a seed. Its values are all [rows, width].
class Evaluation {
 public:
  /// Takes parameters from `weights` in order, and adds those that are not there yet.
  Evaluation(unsigned seed, Tensors& weights, double host_value, bool with_dropout)
      : random_(seed), weights_(weights), host_value_(host_value), with_dropout_(with_dropout) {}

  Tensor loss(const Batch& batch) {
    values_ = {batch[0]};
    values_.push_back(dense(batch[0]));
    for (std::int64_t left = 2 + pick(12); left > 0; --left) {
      const Tensor x = pick(4) == 0 ? values_[pick(values_.size())] : values_.back();
      values_.push_back(extend(x, batch));
    }
    return finish(values_.back() + sin(mean(values_[1], 1, true)), batch);
  }

 private:
  std::int64_t pick(std::size_t count) { return static_cast<std::int64_t>(random_() % count); }

  Tensor parameter(const Shape& shape) {
    if (next_weight_ == weights_.size()) {
      weights_.push_back(randn(shape) / std::sqrt(static_cast<double>(shape.back())));
    }
    return weights_[next_weight_++];
  }

  Tensor dense(const Tensor& x, std::int64_t width = 0) {
    constexpr std::int64_t widths[] = {1, 2, 3, 7, 8, 16, 17, 32, 50, 67, 130};
    width = width > 0 ? width : widths[pick(std::size(widths))];
    if (pick(4) == 0) {
      return matmul(x, parameter({x.size(1), width})) * 0.5;
    }
    const Tensor weight = parameter({width, x.size(1)});
    return linear(x, weight, pick(4) == 0 ? Tensor() : parameter({width}));
  }

  Tensor activate(const Tensor& x) {
    Tensor (*const functions[])(const Tensor&) = {relu, relu,     relu, tanh, sigmoid, gelu,
                                                  silu, softplus, sin,  neg,  abs,     atan};
    return functions[pick(std::size(functions))](x);
  }

  /// An earlier value that broadcasts against `x`.
  Tensor partner(const Tensor& x) {
    const Tensor other = values_[pick(values_.size())];
    return other.size(1) == x.size(1) ? other : mean(other, 1, true);
  }

  Tensor elementwise(const Tensor& x) {
    const Tensor y = pick(3) == 0 ? parameter({x.size(1)}) : partner(x);
    switch (pick(9)) {
      case 0:
        return x + y;
      case 1:
        return y - x * host_value_;
      case 2:
        return x * tanh(y);
      case 3:
        return x / (1 + square(y));
      case 4:
        return maximum(x, y + 0.25);
      case 5:
        return where(y > 0.1, x, host_value_);
      case 6:
        return x * sigmoid(y).detach();
      case 7:
        return (x.to(float64) * 0.5 + y).to(float32);
      default: {
        Tensor total = x * 0.5;
        total += y;
        return total;
      }
    }
  }

  Tensor rearrange(const Tensor& x, const Batch& batch) {
    switch (pick(6)) {
      case 0:
        return cat({x, partner(x)}, 1);
      case 1:
        return x.slice(1, pick(x.size(1)), x.size(1), 1 + pick(2));
      case 2:
        return (x.t() * host_value_).t();
      case 3:
        return sum(stack({x, tanh(x)}, 1), 1) * 0.5;
      case 4:
        return (x.reshape({-1}) + 0.5).reshape(x.shape());
      default:
        return x + embedding(batch[1], parameter({3, x.size(1)}));
    }
  }

  Tensor reduce(const Tensor& x) {
    switch (pick(8)) {
      case 0:
        return softmax(x);
      case 1:
        return x * rsqrt(mean(square(x), 1, true) + 0.1);
      case 2:
        return x - 0.5 * mean(x, 0);
      case 3:
        return x - 0.5 * amax(x, 1, true);
      case 4:
        return x * cos(mean(x));
      case 5:
        return matmul(softmax(matmul(tanh(x), x.t()) / x.size(1)), x);
      case 6:
        return cumsum(x, 0) / x.size(0);
      default:
        return mean(x).item() > 0.05 ? tanh(x) : x * 0.9;
    }
  }

  Tensor extend(const Tensor& x, const Batch& batch) {
    switch (pick(10)) {
      case 0:
      case 1:
      case 2:
        return activate(dense(x));
      case 3:
        return activate(x);
      case 4:
      case 5:
        return elementwise(x);
      case 6:
        return rearrange(x, batch);
      case 7:
        return reduce(x);
      case 8:
        return dropout(x, 0.25, with_dropout_);
      default:
        return dense(x);
    }
  }

  Tensor finish(const Tensor& x, const Batch& batch) {
    switch (pick(7)) {
      case 0:
        return cross_entropy(dense(x, 3), batch[1]);
      case 1:
        return huber_loss(dense(x, features), batch[0]);
      case 2:
        return binary_cross_entropy_with_logits(dense(x, 1).squeeze(1), batch[1] == 1);
      case 3:
        return sqrt(mean(square(x)) + 1);
      case 4:
        return sum(tanh(x)) / x.numel() + 0.01 * sum(square(weights_[0]));
      default:
        return mse_loss(dense(x, features), batch[0]);
    }
  }

  std::mt19937 random_;
  Tensors& weights_;
  std::size_t next_weight_ = 0;
  double host_value_;
  bool with_dropout_;
  Tensors values_;
};

class RandomProgram {
 public:
  RandomProgram(unsigned seed, bool with_dropout) : seed_(seed), with_dropout_(with_dropout) {
    manual_seed(seed);
    constexpr std::int64_t sizes[] = {5, 16, 33, 64, 77, 200, 300};
    const std::int64_t full = sizes[seed % std::size(sizes)];
    for (const std::int64_t rows : {full, full, full / 2, full}) {
      batches_.push_back({randn({rows, features}), randint(0, 3, {rows})});
    }
    Evaluation(seed, initial_, 1, false).loss(batches_[0]);
  }

  /// Each step's loss, then the final weights. Without a mode, trains by hand.
  [[nodiscard]] Tensor train(const std::optional<Setting>& mode) const {
    const Weights weights = Weights(initial_).clone();
    double host_value = 1;
    const auto loss = [&](Weights model, const Batch& batch) {
      return Evaluation(seed_, model.tensors, host_value, with_dropout_).loss(batch);
    };
    const optim::SGD algorithm{.learning_rate = 0.02, .momentum = 0.5};
    std::optional<Trainer> trainer;
    std::optional<Optimizer> optimizer;
    if (mode) {
      trainer = make_trainer(*mode, weights, loss, {.optimizer = algorithm, .seed = 5});
    } else {
      optimizer.emplace(weights.tensors, algorithm);
    }
    Tensors results;
    for (const Batch& batch : batches_) {
      const Tensor value = trainer ? trainer->step(batch).loss : loss(weights, batch);
      if (optimizer) {
        optimizer->zero_grad();
        value.backward();
        optimizer->step();
      }
      results.push_back(value.detach().flatten());
      host_value -= 0.25;
    }
    for (const Tensor& weight : weights.tensors) {
      results.push_back(weight.detach().flatten());
    }
    return cat(results);
  }

 private:
  unsigned seed_;
  bool with_dropout_;
  Tensors initial_;
  std::vector<Batch> batches_;
};

constexpr unsigned seeds_per_test = 10;
using RandomPrograms = ::testing::TestWithParam<unsigned>;

TEST_P(RandomPrograms, TrainAsAHandWrittenLoopDoes) {
  for (unsigned seed = GetParam(); seed < GetParam() + seeds_per_test; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    // A hand-written loop draws other masks than a trainer, so dropout is compared among trainers.
    const bool with_dropout = seed % 4 == 0;
    const RandomProgram program(seed, with_dropout);
    const Tensor expected =
        program.train(with_dropout ? std::optional(Setting{"eager", true, {"cpu"}}) : std::nullopt);
    for (const Setting& setting : replay_settings()) {
      EXPECT_THAT(program.train(setting), IsCloseTo(expected, 2e-5, 1e-5)) << setting.name;
    }
    if (replay_settings().back().devices[0].kind() == Device::Kind::cpu) {
      Setting mirrored{"mirrored", false, {}};
      for (int replica = 0; replica < std::array{2, 3, 5, 8}[seed / 7 % 4]; ++replica) {
        mirrored.devices.emplace_back(Device::Kind::cpu, replica);
      }
      EXPECT_THAT(program.train(mirrored),
                  IsExactly(program.train(Setting{"one", false, {"cpu"}})));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomPrograms,
                         ::testing::Range(0U, random_program_count(), seeds_per_test));

}  // namespace
}  // namespace tensorlite::test
