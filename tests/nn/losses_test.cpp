#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/gradcheck.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/losses.h>

#include <cmath>
#include <numeric>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using Values = std::vector<double>;
using Loss = std::function<Tensor(const Tensor& output, Reduction)>;

/// Checks all three reductions, in both precisions, and the derivatives.
void expect_loss(const Loss& loss, const Tensor& output, const Tensor& each, double divisor) {
  const Values values = each.to_vector<double>();
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  for (const DType dtype : {float32, float64}) {
    const Tensor x = output.to(dtype);
    EXPECT_THAT(loss(x, Reduction::none), IsCloseTo(each));
    EXPECT_THAT(loss(x, Reduction::sum), IsCloseTo(full({}, total)));
    EXPECT_THAT(loss(x, Reduction::mean), IsCloseTo(full({}, total / divisor)));
    EXPECT_EQ(loss(x, Reduction::mean).dtype(), dtype);
  }
  const GradcheckResult result =
      gradcheck([&](const std::vector<Tensor>& in) { return loss(in[0], Reduction::mean); },
                {output.to(float64).clone().set_requires_grad()}, {.order = 2});
  EXPECT_TRUE(result.passed) << result.message;
}

TEST(RegressionLosses, FollowTheirFormulas) {
  const Tensor output = tensor({1.0, 2.0, -3.0, 9.0}, {2, 2});
  const Tensor target = tensor({0.5, 3.0, 1.0, 6.0}, {2, 2});
  expect_loss([&](const Tensor& x, Reduction how) { return mse_loss(x, target, {how}); }, output,
              tensor({0.25, 1.0, 16.0, 9.0}, {2, 2}), 4);
  for (const auto loss : {mae_loss, l1_loss}) {
    expect_loss([&](const Tensor& x, Reduction how) { return loss(x, target, {how}); }, output,
                tensor({0.5, 1.0, 4.0, 3.0}, {2, 2}), 4);
  }
  expect_loss(
      [&](const Tensor& x, Reduction how) {
        return huber_loss(x, target, {2, how});
      },
      output, tensor({0.125, 0.5, 6.0, 4.0}, {2, 2}), 4);
}

TEST(Losses, NeverBroadcastATarget) {
  const Tensor output = ones({8, 1});
  const Tensor target = ones({8});
  EXPECT_ERROR(mse_loss(output, target), "mse_loss", "[8, 1]", "[8]");
  EXPECT_ERROR(mae_loss(output, target), "mae_loss", "[8, 1]", "[8]");
  EXPECT_ERROR(l1_loss(target, output), "l1_loss", "[8, 1]", "[8]");
  EXPECT_ERROR(huber_loss(output, target), "huber_loss", "[8, 1]", "[8]");
  EXPECT_ERROR(binary_cross_entropy_with_logits(output, target), "[8, 1]", "[8]");
  EXPECT_ERROR(binary_cross_entropy_with_logits(output, output, {.weight = target}), "[8, 1]",
               "[8]");
  EXPECT_ERROR(cross_entropy(ones({8, 3}), output.to(int64)), "float32[8, 3]", "int64[8, 1]");
  EXPECT_ERROR(nll_loss(ones({8, 3}), target), "nll_loss", "float32[8, 3]", "float32[8]");
}

TEST(Losses, RefuseSettingsOutOfRange) {
  const Tensor logits = ones({2, 3});
  const Tensor target = tensor({0, 2});
  EXPECT_ERROR(huber_loss(logits, logits, {.delta = 0}), "delta");
  EXPECT_ERROR(cross_entropy(logits, target, {.weight = ones({2})}), "[2, 3]", "[2]");
  EXPECT_ERROR(cross_entropy(logits, target, {.label_smoothing = 2}), "label_smoothing");
  EXPECT_ERROR(cross_entropy(logits, logits, {.ignore_index = 1}), "ignore_index");
  EXPECT_ERROR(cross_entropy(logits, tensor({0, 5})), "cross_entropy", "5", "3");
  EXPECT_ERROR(nll_loss(logits, tensor({0, -100})), "nll_loss", ".ignore_index = -100");
}

TEST(Losses, SayHowToPassLogitsWhoseClassesComeLast) {
  EXPECT_ERROR(cross_entropy(ones({2, 5, 7}), zeros({10}, int64)),
               "[2, 5] if the classes come last");
}

TEST(Losses, AreZeroWhereEveryTargetIsIgnored) {
  const Tensor logits = ones({2, 3}).set_requires_grad();
  for (const Tensor& weight : {Tensor(), tensor({1.0, 2.0, 3.0})}) {
    const Tensor loss = cross_entropy(logits, tensor({-100, -100}), {weight, -100, 0.1});
    EXPECT_EQ(loss.item(), 0);
    EXPECT_THAT(grad(loss, {logits})[0], IsCloseTo(zeros({2, 3})));
  }
}

constexpr int classes = 3;
constexpr int ignored = -100;

/// The loss of one row against `wanted` probabilities.
double row_loss(const Values& logits, const Values& wanted, const Values& weight,
                double smoothing) {
  double partition = 0;
  for (const double logit : logits) {
    partition += std::exp(logit);
  }
  double loss = 0;
  for (int c = 0; c < classes; ++c) {
    const double share = wanted[c] * (1 - smoothing) + smoothing / classes;
    loss -= weight[c] * share * (logits[c] - std::log(partition));
  }
  return loss;
}

/// Whether classes are weighted, and the label smoothing.
class CrossEntropy : public ::testing::TestWithParam<std::tuple<bool, double>> {
 protected:
  void expect(const Tensor& target, std::optional<std::int64_t> ignore, const Values& each,
              double divisor) const {
    const auto options = [&](Reduction how) {
      return CrossEntropyOptions{weighted ? tensor(weight) : Tensor(), ignore, smoothing, how};
    };
    expect_loss(
        [&](const Tensor& x, Reduction how) { return cross_entropy(x, target, options(how)); },
        logits, tensor(each), divisor);
    EXPECT_THAT(nll_loss(log_softmax(logits), target, options(Reduction::none)),
                IsCloseTo(tensor(each)));
    EXPECT_THAT(cross_entropy(logits[0], target[0], options(Reduction::sum)),
                IsCloseTo(full({}, each[0])));
    // The rows again, as the positions of one sequence.
    EXPECT_THAT(
        cross_entropy(logits.t().unsqueeze(0), target.t().unsqueeze(0), options(Reduction::none)),
        IsCloseTo(tensor(each, {1, -1})));
  }

  const bool weighted = std::get<0>(GetParam());
  const double smoothing = std::get<1>(GetParam());
  const Values weight = weighted ? Values{0.5, 2, 3} : Values{1, 1, 1};
  const Tensor logits = 2 * sin(arange(4 * classes)).reshape({4, classes});
};

TEST_P(CrossEntropy, TakesClassIndices) {
  for (const int second : {1, ignored}) {
    const std::vector<int> target = {2, second, 0, 2};
    Values each(4);
    double divisor = 0;
    for (int row = 0; row < 4; ++row) {
      if (target[row] != ignored) {
        Values wanted(classes);
        wanted[target[row]] = 1;
        each[row] = row_loss(logits[row].to_vector<double>(), wanted, weight, smoothing);
        divisor += weight[target[row]];
      }
    }
    expect(tensor(target), second == ignored ? std::optional(ignored) : std::nullopt, each,
           divisor);
  }
}

TEST_P(CrossEntropy, TakesProbabilities) {
  const Tensor target = softmax(cos(3 * logits));
  Values each;
  for (int row = 0; row < 4; ++row) {
    each.push_back(row_loss(logits[row].to_vector<double>(), target[row].to_vector<double>(),
                            weight, smoothing));
  }
  expect(target, {}, each, 4);
}

INSTANTIATE_TEST_SUITE_P(Options, CrossEntropy,
                         ::testing::Combine(::testing::Bool(), ::testing::Values(0.0, 0.2)));

TEST(BinaryCrossEntropy, FollowsItsFormula) {
  const Values logits = {-2, 0, 0.5, 3};
  const Values target = {1, 0, 0.25, 1};
  for (const bool weighted : {false, true}) {
    const Values row_weight = weighted ? Values{2, 0.5} : Values{1, 1};
    const Values positive = weighted ? Values{3, 0.25} : Values{1, 1};
    Values each;
    for (int i = 0; i < 4; ++i) {
      const double p = 1 / (1 + std::exp(-logits[i]));
      each.push_back(-row_weight[i / 2] * (positive[i % 2] * target[i] * std::log(p) +
                                           (1 - target[i]) * std::log(1 - p)));
    }
    const auto loss = [&](const Tensor& x, Reduction how) {
      return binary_cross_entropy_with_logits(x, tensor(target, {2, 2}),
                                              {weighted ? tensor(row_weight, {2, 1}) : Tensor(),
                                               weighted ? tensor(positive) : Tensor(), how});
    };
    expect_loss(loss, tensor(logits, {2, 2}), tensor(each, {2, 2}), 4);
  }
}

TEST(Losses, StayFiniteForHugeLogits) {
  const Tensor logits = tensor({1e4, -1e4}, {1, 2}).set_requires_grad();
  const Tensor loss = cross_entropy(logits, tensor({1})) +
                      binary_cross_entropy_with_logits(logits, tensor({false, true}, {1, 2}));
  loss.backward();
  EXPECT_EQ(loss.item(), 3e4);
  EXPECT_THAT(logits.grad(), IsCloseTo(tensor({1.5, -1.5}, {1, 2})));
}

}  // namespace
}  // namespace tensorlite::test
