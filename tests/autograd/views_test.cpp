// Changes in place through views and masks, and blocks that are computed again.

#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include "core/tensor_impl.h"
#include "support/matchers.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

using View = Tensor (*)(const Tensor&);

const View views[] = {
    [](const Tensor& x) { return x[1]; },
    [](const Tensor& x) { return x.select(1, 2).slice(1, 1, 5, 3); },
    [](const Tensor& x) {
      return x.slice(1, 1, 4, 2).permute({2, 0, 1});
    },
    [](const Tensor& x) {
      return x.flatten().slice(0, 3, 15).reshape({3, 4}).slice(1, 1, 3);
    },
    [](const Tensor& x) {
      return x.flatten().slice(0, 51).reshape({3, 3}).slice(1, 1);
    },
    [](const Tensor& x) { return x[2][3][4]; },
};

TEST(Assignment, ThroughAViewHasTheValuesAndGradientsOfOneByIndex) {
  for (const View view : views) {
    const Tensor x = randn({3, 4, 5}, float64).set_requires_grad();
    const Tensor places = view(arange(60).reshape({3, 4, 5}));
    const Tensor source = randn(places.shape(), float64).set_requires_grad();
    const Tensor y = (2 * x).flatten().reshape(x.shape());  // What made its memory is gone.
    const Tensor other = y.transpose(0, 2).expand({2, 5, 4, 3});
    view(y) *= source;
    const Tensor expected =
        scatter(2 * x.flatten(), 0, places.flatten(), (view(2 * x) * source).flatten())
            .reshape(x.shape());
    ASSERT_THAT(y, IsCloseTo(expected));
    EXPECT_THAT(other[1].transpose(0, 2), IsCloseTo(expected));
    const std::vector<Tensor> found = grad(sum(sin(other[1])), {x, source});
    const std::vector<Tensor> wanted = grad(sum(sin(expected)), {x, source});
    EXPECT_THAT(found[0], IsCloseTo(wanted[0]));
    EXPECT_THAT(found[1], IsCloseTo(wanted[1]));
  }
}

TEST(Assignment, FillsATensorStepByStepInOneProgram) {
  const Weights model({tensor({0.5})});
  Trainer trainer(model, [](const Weights& w, const Batch& batch) {
    const Tensor out = zeros({batch.rows(), 3});
    const Tensor old = out.detach();
    out.select(1, 0).copy_(batch[0]);
    for (int step = 1; step < 3; ++step) {
      out.select(1, step).copy_(out.select(1, step - 1) * w[0]);
    }
    out.masked_fill_(out > 3, 0);
    EXPECT_FALSE(old.requires_grad());
    return sum(out);
  });
  // 2 + 2w + 2ww, and 0 + 4w + 4ww.
  EXPECT_THAT(trainer.gradients({tensor({2.0, 4.0})})[0], IsCloseTo(tensor({12.0})));
  EXPECT_THAT(trainer.report().notes, testing::IsEmpty());
}

TEST(Assignment, ToAMaskTakesItsValuesInTurn) {
  const Tensor values = tensor({7.0, 8.0}).set_requires_grad();
  const Tensor x = ones({2, 2});
  x.masked_scatter_(tensor({{false, true}, {true, false}}), values);
  EXPECT_THAT(x, IsCloseTo(tensor({{1.0, 7.0}, {8.0, 1.0}})));
  EXPECT_THAT(grad(sum(square(x)), {values})[0], IsCloseTo(tensor({14.0, 16.0})));
  EXPECT_ERROR(masked_scatter(x, x > 0, values), "out of range");
}

TEST(Assignment, IsRefusedWhereGradientsCouldNotFollow) {
  const Tensor leaf = ones({4}).set_requires_grad();
  EXPECT_ERROR(leaf.slice(0, 0, 2).zero_(), "leaf");
  const std::vector<Tensor> halves = split(leaf * 2, 2);
  EXPECT_ERROR(halves[0] *= 3, "a tensor that is gone", "clone()");
  EXPECT_THAT(halves[0], IsCloseTo(tensor({2.0, 2.0})));
}

TEST(Recompute, KeepsNoValueOfTheBlockAndGivesTheSameBits) {
  const nn::Sequential block{nn::Linear(6, 6), nn::BatchNorm(6), nn::GELU(), nn::Dropout(0.3),
                             nn::Linear(6, 6)};
  const Tensor x = randn({9, 6}).set_requires_grad();
  const auto gradients = [&](bool again) {
    manual_seed(3);
    detail::Ref<detail::Storage> inner;
    const auto watched = [&](const Tensor& input) {
      const Tensor hidden = tanh(block(input));
      inner = detail::impl(hidden).storage;
      return block(hidden);
    };
    const Tensor y = again ? recompute(watched, x) : watched(x);
    EXPECT_EQ(inner->is_unique(), again);
    return grad(sum(square(y)), {x, block.parameters()[0]});
  };
  const std::vector<Tensor> plain = gradients(false);
  const std::vector<Tensor> again = gradients(true);
  EXPECT_THAT(again[0], IsExactly(plain[0]));
  EXPECT_THAT(again[1], IsExactly(plain[1]));
  EXPECT_EQ(block.at<nn::BatchNorm>(1).num_batches_tracked.item(), 4);
}

TEST(Recompute, RefusesAnInputThatHasSinceBeenChanged) {
  const Tensor x = ones({3});
  const Tensor w = ones({3}).set_requires_grad();
  const Tensor y = recompute([&](const Tensor& v) { return sum(exp(v) * w); }, x);
  x.zero_();
  EXPECT_ERROR(y.backward(), "recompute", "changed in place");
}

}  // namespace
}  // namespace tensorlite::test
