#include <malloc.h>
#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/autograd/gradcheck.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <cmath>
#include <thread>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Tensors = std::vector<Tensor>;

Tensor reals(const std::vector<double>& values) { return tensor(values); }
Tensor leaf(const std::vector<double>& values) { return tensor(values).set_requires_grad(); }

TEST(Backward, AddsUpOverPathsAndCalls) {
  const Tensor x = leaf({1, 2});
  EXPECT_FALSE(x.grad().defined());
  const Tensor shared = 3 * x;
  EXPECT_FALSE(shared.is_leaf());
  sum(shared * shared + shared + x).backward();
  EXPECT_THAT(x.grad(), IsExactly(reals({22, 40})));
  (x * 2).backward(reals({1, -1}));
  EXPECT_THAT(x.grad(), IsExactly(reals({24, 38})));
  EXPECT_FALSE(x.grad().requires_grad());
  x.set_grad({});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, GivesEachLeafAGradientOfItsOwn) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor start = reals({1, 1});
  (a + b).backward(start);
  a.grad() *= 5;
  sum(a).backward();
  EXPECT_THAT(a.grad(), IsExactly(reals({6, 6})));
  EXPECT_THAT(b.grad(), IsExactly(reals({1, 1})));
  EXPECT_THAT(start, IsExactly(reals({1, 1})));
}

TEST(Backward, GivesGradientsTheirLeafsDtype) {
  const Tensor narrow = ones({2}, bfloat16).set_requires_grad();
  const Tensor single = ones({}).set_requires_grad();
  sum(narrow * reals({2, 3}) * single.to(float64)).backward();
  EXPECT_THAT(narrow.grad(), IsExactly(reals({2, 3}).to(bfloat16)));
  EXPECT_THAT(single.grad(), IsExactly(full({}, 5)));
}

TEST(Backward, FreesTheTapeUnlessAsked) {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward({.retain_graph = true});
  y.backward();
  EXPECT_EQ(x.grad().item(), 12);
  EXPECT_ERROR(y.backward(), "retain_graph");
}

TEST(Backward, RefusesWhatHasNoGradient) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR((x * 2).backward(), "backward", "[2]");
  EXPECT_ERROR((x * 2).backward(reals({1, 2, 3})), "[2]", "[3]");
  EXPECT_ERROR(ones({1}).backward(), "backward");
  EXPECT_ERROR(arange(2).set_requires_grad(), "int64");
  EXPECT_ERROR((x * 2).set_requires_grad(false), "detach");
  EXPECT_ERROR(x.set_grad(reals({1})), "[2]", "[1]");
}

TEST(Backward, KeepsPyTorchsConventionsAtKinks) {
  const auto slope = [](const std::vector<double>& at, Tensor (*function)(const Tensor&)) {
    const Tensor x = leaf(at);
    return grad(sum(function(x)), {x})[0];
  };
  EXPECT_THAT(slope({0}, relu), IsCloseTo(reals({0})));
  EXPECT_THAT(slope({0}, abs), IsCloseTo(reals({0})));
  EXPECT_THAT(slope({0, 0}, [](const Tensor& x) { return norm(x); }), IsCloseTo(reals({0, 0})));
  EXPECT_THAT(slope({2, 1, 2}, [](const Tensor& x) { return amax(x); }),
              IsCloseTo(reals({0.5, 0, 0.5})));
  EXPECT_THAT(slope({1}, [](const Tensor& x) { return maximum(x, 1); }), IsCloseTo(reals({0.5})));
  EXPECT_THAT(slope({0, 1}, [](const Tensor& x) { return clamp(x, 0, 1); }),
              IsCloseTo(reals({1, 1})));
  EXPECT_THAT(slope({2, 0, 3}, [](const Tensor& x) { return prod(x); }),
              IsCloseTo(reals({0, 6, 0})));
  EXPECT_THAT(slope({0, 0, 3}, [](const Tensor& x) { return prod(x); }),
              IsCloseTo(reals({0, 0, 0})));
  EXPECT_THAT(slope({0, -2}, [](const Tensor& x) { return pow(x, 2); }), IsCloseTo(reals({0, -4})));
  EXPECT_THAT(slope({0}, [](const Tensor& x) { return pow(x, 0); }), IsCloseTo(reals({0})));
  EXPECT_THAT(slope({2}, [](const Tensor& x) { return pow(0, x); }), IsCloseTo(reals({0})));
  EXPECT_THAT(slope({2, 2}, [](const Tensor& x) { return stddev(x); }), IsCloseTo(reals({0, 0})));
  for (const auto function : {softplus, silu, gelu}) {
    EXPECT_THAT(slope({-1000, 1000}, function), IsCloseTo(reals({0, 1})));
  }
  EXPECT_THAT(slope({-1000, 1000}, [](const Tensor& x) { return elu(x); }),
              IsCloseTo(reals({0, 1})));
  EXPECT_THAT(slope({-HUGE_VAL, 1000}, [](const Tensor& x) { return logsumexp(x); }),
              IsCloseTo(reals({0, 1})));
}

TEST(Grad, ReachesInnerTensorsAndChangesNoLeaf) {
  const Tensor x = leaf({2});
  const Tensor unused = leaf({1});
  const Tensor inner = x * 3;
  const Tensor y = inner * inner;
  const Tensors gradients =
      grad(y, {inner, x, unused, x, y}, {.retain_graph = true, .allow_unused = true});
  EXPECT_EQ(gradients[0].item(), 12);
  EXPECT_EQ(gradients[1].item(), 36);
  EXPECT_FALSE(gradients[2].defined());
  EXPECT_EQ(gradients[3].item(), 36);
  EXPECT_EQ(gradients[4].item(), 1);
  EXPECT_FALSE(x.grad().defined());
  EXPECT_ERROR(grad(y, {unused}), "allow_unused");
}

TEST(Grad, DifferentiatesItselfToAnyOrder) {
  const Tensor x = leaf({2});
  Tensor derivative = pow(x, 4);
  for (const double expected : {32, 48, 48, 24}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    EXPECT_DOUBLE_EQ(derivative.item(), expected);
  }
  pow(x, 3).backward({.create_graph = true});
  EXPECT_DOUBLE_EQ(grad(x.grad(), {x})[0].item(), 12);
  x.set_grad({});
}

TEST(GradMode, IsScopedAndPerThread) {
  const Tensor x = leaf({1});
  EXPECT_FALSE(no_grad([&] { return x * 2; }).requires_grad());
  {
    const auto guard = no_grad();
    EXPECT_FALSE((x * 2).requires_grad());
    std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
    const GradMode on(true);
    EXPECT_TRUE((x * 2).requires_grad());
  }
  EXPECT_TRUE(is_grad_enabled());
  (x * (x * 5).detach()).backward();
  EXPECT_EQ(x.grad().item(), 5);
}

TEST(InPlace, IsAnErrorWhenTheTapeNeedsTheOldValues) {
  const std::function<void(const Tensor&)> changes[] = {
      [](const Tensor& t) { t += 1; }, [](const Tensor& t) { t[0].fill_(9); },
      [](const Tensor& t) { t.detach().copy_(reals({7})); },
      [](const Tensor& t) { *t.data<double>() = 9; }};
  for (const auto& change : changes) {
    const Tensor x = leaf({1, 2});
    const Tensor factor = reals({3, 4});
    const Tensor from_input = sum(x * factor);
    change(factor);
    EXPECT_ERROR(from_input.backward(), "in place");

    const Tensor output = exp(x);
    const Tensor from_output = sum(output);
    no_grad([&] { change(output); });
    EXPECT_ERROR(from_output.backward(), "in place");
  }
}

TEST(InPlace, IsDifferentiatedWhenTheTapeAllowsIt) {
  const auto updates = [](const Tensors& in) {
    Tensor y = in[0] * 2;
    y += in[1];
    y *= in[1];
    y /= 3;
    const Tensor total = zeros({2}, float64);
    total -= y;
    const Tensor overwritten = in[0] + 1;
    overwritten.copy_(in[1][0]);
    return total + overwritten;
  };
  const GradcheckResult result = gradcheck(updates, {leaf({1, 2}), leaf({3, 5})});
  EXPECT_TRUE(result.passed) << result.message;
}

TEST(InPlace, ALeafAndItsViewsNeedNoGrad) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR(x += 1, "no_grad");
  EXPECT_ERROR(x[0].zero_(), "no_grad");
  no_grad([&] { x[0] += 1; });
  EXPECT_THAT(x, IsExactly(reals({2, 2})));
  EXPECT_TRUE(x.is_leaf());
}

TEST(InPlace, ReachesAnEarlierViewAndItsGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor base = x + 0;
  const Tensor view = base[0];
  base *= 3;
  EXPECT_EQ(view.item(), 3);
  EXPECT_THAT(grad(view, {x})[0], IsExactly(reals({3, 0})));
}

TEST(Tape, TakesAMillionOpsWithoutOverflowOrLeak) {
  const Tensor x = leaf({1});
  const auto chain = [&](int length) {
    Tensor y = x;
    for (int i = 0; i < length; ++i) {
      y = i % 2 == 0 ? y * x : relu(y);  // One saves its inputs and the other its output.
    }
    return y;
  };
  chain(1000000).backward();
  EXPECT_EQ(x.grad().item(), 500001);
  static_cast<void>(chain(1000000));
  const std::size_t before = mallinfo2().uordblks;
  static_cast<void>(chain(1000000));
  EXPECT_LT(mallinfo2().uordblks, before + 1000000);
}

/// The cube, with `factor` in its derivative where 3 belongs.
CustomOp cube(double factor) {
  return {.name = "cube",
          .forward = [](const Tensors& in) { return in[0] * in[0] * in[0]; },
          .backward =
              [=](const Tensors& in, const Tensor&, const Tensor& incoming) {
                return Tensors{incoming * factor * square(in[0])};
              }};
}

TEST(CustomOp, UsesItsOwnGradient) {
  const Tensor x = leaf({2});
  cube(10)({x}).backward();
  EXPECT_EQ(x.grad().item(), 40);
  EXPECT_TRUE(gradcheck(cube(3), {leaf({1, -2})}, {.order = 2}).passed);
  EXPECT_TRUE(gradcheck(CustomOp{.name = "plain", .forward = cube(3).forward}, {x}).passed);
}

TEST(CustomOp, MayReturnItsInputAndSkipAGradient) {
  const CustomOp reverse{.name = "reverse",
                         .forward = [](const Tensors& in) { return in[0]; },
                         .backward =
                             [](const Tensors&, const Tensor&, const Tensor& incoming) {
                               return Tensors{-incoming, {}};
                             }};
  const Tensor x = leaf({2});
  const Tensor other = leaf({2});
  (reverse({x, other}) * 3 + x + other).backward();
  EXPECT_TRUE(x.is_leaf());
  EXPECT_EQ(x.grad().item(), -2);
  EXPECT_EQ(other.grad().item(), 1);
}

TEST(CustomOp, IsNamedWhenItsGradientsDoNotFit) {
  CustomOp op = cube(3);
  op.backward = [](const Tensors&, const Tensor&, const Tensor&) { return Tensors{}; };
  EXPECT_ERROR(op({leaf({1})}).backward(), "cube");
  op.backward = [](const Tensors&, const Tensor&, const Tensor&) {
    return Tensors{reals({1, 2, 3})};
  };
  EXPECT_ERROR(sum(op({leaf({1, 2})})).backward(), "cube", "[3]", "[2]");
  EXPECT_ERROR(CustomOp{.name = "hollow"}({leaf({1})}), "hollow");
}

HostOp row_totals() {
  return {.name = "row_totals",
          .shape =
              [](const std::vector<TensorSpec>& in) {
                if (in[0].shape.size() != 2) {
                  throw Error("row_totals: needs a matrix.");
                }
                return TensorSpec{{in[0].shape[0]}, float64};
              },
          .kernel =
              [](const Tensors& in, const Tensor& out) {
                std::fill_n(out.data<double>(), out.numel(), 0);
                for (std::int64_t i = 0; i < in[0].numel(); ++i) {
                  out.data<double>()[i / in[0].size(1)] += in[0].data<const double>()[i];
                }
              },
          .backward =
              [](const Tensors& in, const Tensor&, const Tensor& incoming) {
                return Tensors{incoming.unsqueeze(1).expand(in[0].shape())};
              }};
}

TEST(HostOp, SeesContiguousInputsAndIsDifferentiated) {
  const Tensor x = reals({1, 2, 3, 4, 5, 6}).reshape({2, 3}).t().set_requires_grad();
  EXPECT_THAT(row_totals()({x}), IsExactly(reals({5, 7, 9})));
  EXPECT_TRUE(gradcheck(row_totals(), {x}, {.order = 2}).passed);
  const Tensor outlives_its_op = sum(row_totals()({x}));
  outlives_its_op.backward();
  EXPECT_THAT(x.grad(), IsCloseTo(ones({3, 2})));
}

TEST(HostOp, ReportsItsFailures) {
  HostOp op = row_totals();
  EXPECT_ERROR(op({reals({1})}), "needs a matrix");
  op.backward = {};
  EXPECT_ERROR(op({leaf({1}).reshape({1, 1})}).backward(), "row_totals");
  op.kernel = [](const Tensors&, const Tensor&) { throw std::out_of_range("the caller's own"); };
  EXPECT_THROW(op({ones({1, 1})}), std::out_of_range);
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Gradcheck, NamesAWrongDerivativeAndRestoresTheInputs) {
  const Tensor x = leaf({0, 2});
  const GradcheckResult result = gradcheck(cube(2), {x});
  EXPECT_FALSE(result);
  EXPECT_THAT(result.message, AllOf(HasSubstr("input 0 at [1]"), HasSubstr("8 by autograd"),
                                    HasSubstr("12 by finite differences")));
  EXPECT_THAT(x, IsExactly(reals({0, 2})));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_FALSE(gradcheck([](const Tensors& in) { return in[0].detach(); }, {x}));
  EXPECT_FALSE(gradcheck(cube(std::nan("")), {x}));
}

TEST(Gradcheck, FindsAGradientThatCannotBeDifferentiated) {
  CustomOp op = cube(3);
  op.backward = [](const Tensors& in, const Tensor&, const Tensor& incoming) {
    return Tensors{incoming * 3 * square(in[0].detach())};
  };
  EXPECT_TRUE(gradcheck(op, {leaf({2})}));
  EXPECT_THAT(gradcheck(op, {leaf({2})}, {.order = 2}).message,
              HasSubstr("the gradient for input 0"));
}

TEST(Gradcheck, RefusesWhatItCannotCheck) {
  EXPECT_ERROR(gradcheck(cube(3), {ones({2}).set_requires_grad()}), "float32[2]", "float64");
  EXPECT_ERROR(gradcheck(cube(3), {reals({1})}), "set_requires_grad");
  EXPECT_ERROR(gradcheck(cube(3), {leaf({1}).expand({2})}), "clone");
  EXPECT_ERROR(gradcheck(cube(3), {leaf({1})}, {.order = 3}), "order");
}

}  // namespace
}  // namespace tensorlite::test
