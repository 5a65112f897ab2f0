// Seeded random programs of the kind that fuses: products, elementwise steps and reductions, on
// values that are used many times and in many layouts.

#include <tensorlite/nn/losses.h>

#include <random>

#include "networks/support.h"
#include "replay_settings.h"

namespace tensorlite::test {
namespace {

/// Every value is [rows, steps, width] or broadcasts to that, and stays about 1 in size.
class RowPrograms {
 public:
  RowPrograms(unsigned seed, const Weights& weights, const Batch& batch)
      : random_(seed), weights_(weights), batch_(batch), values_{batch[0] * weights[1]} {}

  Tensor loss() {
    for (int count = 4 + pick(14); count > 0; --count) {
      values_.push_back(pick(2) == 0 ? elementwise() : pick(2) == 0 ? reduced() : moved());
    }
    Tensor total = sum(square(weights_[0])) + sum(square(weights_[1]));
    for (const Tensor& value : {values_.back(), any(), any()}) {
      total = total + mean(sin(value) * batch_[0]) * batch_[0].size(2);
    }
    return total;
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }
  /// Mostly a recent one.
  Tensor any() {
    const auto count = static_cast<int>(values_.size());
    return values_[count - 1 - pick(pick(2) == 0 ? count : std::min(count, 2))];
  }
  Tensor whole() { return any().expand(batch_[0].shape()); }

  Tensor elementwise() {
    const Tensor a = any();
    const Tensor b = any();
    switch (pick(9)) {
      case 0:
        return a * tanh(b);
      case 1:
        return 0.6 * a - 0.6 * b;
      case 2:
        return gelu(a) / (1 + square(b));
      case 3:
        return where(batch_[1], a, b);
      case 4:
        return dropout(a, 0.2);
      case 5:
        return a * weights_[1] + batch_[1];
      case 6:
        return (a.to(float64) * 0.5).to(float32) + cos(b);
      case 7:
        return where(batch_[0] > 0.3, a, 0.5) * sigmoid(weights_[0][0][0]);
      default:
        return relu(linear(whole(), weights_[0], weights_[1]));
    }
  }

  Tensor reduced() {
    const std::vector<Axes> choices{{2}, {2}, {1, 2}, {0, 1}, {0}, {1}, {0, 2}, {0, 1, 2}};
    const Axes& axes = choices[pick(8)];
    const Tensor a = whole();
    switch (pick(6)) {
      case 0:
        return mean(a, axes, true);
      case 1:
        return a - mean(a, axes, true);
      case 2:
        return a * rsqrt(mean(square(a), axes, true) + 0.1);
      case 3:
        return tanh(a - (pick(2) == 0 ? amax(a, axes, true) : amin(a, axes, true)).detach());
      case 4:
        return pick(2) == 0 ? softmax(a) : 0.2 * log_softmax(a);
      default:
        return 0.2 * cross_entropy(a, batch_[2], {.reduction = Reduction::none, .class_axis = -1})
                         .unsqueeze(2);
    }
  }

  Tensor moved() {
    const Tensor a = whole();
    switch (pick(5)) {
      case 0:
        return linear(a, weights_[0].t());
      case 1:
        return tanh(linear(a.transpose(0, 1), weights_[0]) + 1).transpose(0, 1);
      case 2:
        return sin(a.flatten(1) * 2).reshape(a.shape());
      case 3:
        return cat({a.slice(2, 1) * 0.5, sin(a.slice(2, 0, 1))}, 2);
      default:
        return cos(a.transpose(1, 2)).contiguous().transpose(1, 2);
    }
  }

  std::mt19937 random_;
  const Weights& weights_;
  const Batch& batch_;
  std::vector<Tensor> values_;
};

TEST(RandomRowPrograms, GiveWhatTheyGiveOpByOp) {
  const std::vector<Shape> shapes{{5, 1, 3},  {4, 3, 1},  {7, 2, 17},
                                  {1, 5, 16}, {3, 4, 70}, {450, 2, 24}};
  const unsigned count = random_program_count() / 2;
  for (unsigned seed = 0; seed < count; ++seed) {
    // The last shape is cut into tiles.
    const Shape& shape = shapes[seed % 10 == 9 ? 5 : seed % 5];
    SCOPED_TRACE("seed " + std::to_string(seed) + ", " + to_string(shape));
    manual_seed(seed);
    const Weights model({randn({shape[2], shape[2]}) / std::sqrt(shape[2]), randn({shape[2]})});
    const Batch batch{randn(shape), rand({shape[0], shape[1], 1}) < 0.5,
                      randint(0, shape[2], {shape[0], shape[1]})};
    const auto loss = [seed](const Weights& weights, const Batch& rows) {
      return RowPrograms(seed, weights, rows).loss();
    };
    const std::vector<Tensor> expected =
        make_trainer(Mode::eager, model, loss, {.seed = 1}).gradients(batch);
    for (const Setting& setting : replay_settings()) {
      if (!setting.is_eager) {
        SCOPED_TRACE(setting.name);
        expect_all_near(make_trainer(setting, model.clone(), loss, {.seed = 1}).gradients(batch),
                        expected, 2e-4);
      }
    }
  }
}

}  // namespace
}  // namespace tensorlite::test
