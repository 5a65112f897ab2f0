// Writes that would be lost, and values near the ends of their dtypes.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/convolution.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>

#include <cmath>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

TEST(Results, AreRowMajor) {
  const Tensor x = randn({2, 3, 4, 5});
  for (const Tensor& y : {conv2d(x, randn({4, 3, 2, 2})), conv2d(x, randn({4, 3, 1, 1})),
                          conv1d(x[0], randn({2, 4, 3})), max_pool2d(x, 2), avg_pool2d(x, 2),
                          softmax(x, 1), index_select(x, 2, tensor({3, 0}))}) {
    EXPECT_EQ(std::vector(y.data<const float>(), y.data<const float>() + y.numel()),
              y.to_vector<float>());
    y.flatten().fill_(7);
    EXPECT_THAT(y, IsExactly(full_like(y, 7)));
  }
}

TEST(Writes, ToATemporaryCopyAreRefused) {
  const Tensor x = arange(0.0, 6.0).reshape({2, 3});
  EXPECT_ERROR(masked_select(x, x > 2).fill_(0), "fill_", "masked_select", "lost", "masked_fill");
  EXPECT_ERROR(index_select(x, 1, tensor({0})) += 1, "+=", "index_select");
  EXPECT_ERROR(gather(x, 0, zeros({1, 3}, int64)).zero_(), "zero_", "gather");
  EXPECT_ERROR(embedding(tensor({1}), x) *= 2, "*=", "embedding");
  EXPECT_ERROR(x.t().flatten().copy_(ones({6})), "copy_", "reshape");

  const Tensor named = masked_select(x, x > 2);
  named[0].fill_(9);
  named += 1;
  EXPECT_THAT(named, IsCloseTo(tensor({10, 5, 6})));
  EXPECT_THAT(empty({2}).fill_(3), IsCloseTo(tensor({3, 3})));
}

TEST(Spread, HoldsAtBothEndsOfEachDtype) {
  for (const auto& [dtype, size] : {std::pair(float32, 1e20),
                                    {float32, 8e37},
                                    {float32, 1e-30},
                                    {float64, 1e200},
                                    {float64, 1e-250}}) {
    SCOPED_TRACE(size);
    const Tensor unit =
        tensor({1.0, 2.0, 4.0, -3.0, 0.0, 1.0}).to(float64).reshape({2, 3}).set_requires_grad();
    const Tensor x = (unit.detach() * size).to(dtype).set_requires_grad();
    EXPECT_THAT(stddev(x, 1), IsCloseTo(stddev(unit, 1) * size, 1e-6, 0));
    EXPECT_THAT(norm(x, 0, true), IsCloseTo(norm(unit, 0, true) * size, 1e-6, 0));
    EXPECT_THAT(grad(stddev(x), {x})[0], IsCloseTo(grad(stddev(unit), {unit})[0]));
  }
  const Tensor wide = (tensor({1e19, -1e19}).expand({50, 2})).clone().set_requires_grad();
  EXPECT_THAT(var(wide, {}, false, 0), IsCloseTo(full({}, 1e38)));
  EXPECT_THAT(grad(var(wide, {}, false, 0), {wide})[0], IsCloseTo(wide / 50));
}

TEST(Atan2, HasItsGradientAtBothEnds) {
  const Tensor y = tensor({1e-25, 1e20, 0.0}).set_requires_grad();
  EXPECT_THAT(grad(sum(atan2(y, y.detach())), {y})[0],
              IsCloseTo(tensor({5e24, 5e-21, 0.0}), 1e-6, 0));
}

TEST(Int32, IsComparedWithAndBoundedByAnyNumber) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  const Tensor x = tensor({-5, 7}).to(int32);
  EXPECT_THAT(clamp(x, 0, huge), IsExactly(tensor({0, 7}).to(int32)));
  EXPECT_THAT(maximum(-huge, x), IsExactly(x));
  EXPECT_THAT(minimum(x, full({}, huge, int64)), IsExactly(x));
  EXPECT_TRUE(all((x < huge) & (x > -huge) & (x != huge + 7)).item<bool>());
}

TEST(Integers, RefuseANumberThatTheyCannotHold) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  const Tensor x = tensor({-5, 7}).to(int32);
  EXPECT_ERROR(x + huge, "1099511627776", "int32");
  EXPECT_ERROR(clamp_min(x, huge), "does not fit int32");
  EXPECT_ERROR(where(x > 0, x, huge), "does not fit int32");
  EXPECT_ERROR(x.fill_(huge), "does not fit int32");
  EXPECT_ERROR(full({1}, 1e19, int64), "does not fit int64");
  EXPECT_ERROR(full({1}, NAN, int32), "does not fit int32");
  EXPECT_ERROR(arange(0, huge, huge / 2, int32), "does not fit int32");
  EXPECT_ERROR(randint(0, huge, {1}, int32), "does not fit int32");
}

TEST(LongSums, StayAccurateAlongAnyAxes) {
  constexpr std::int64_t rows = 2'000'000;
  const Tensor x = full({rows * 6}, 0.7);
  EXPECT_THAT(mean(x.reshape({rows, 3, 2}), 0), IsCloseTo(full({3, 2}, 0.7), 1e-6, 0));
  EXPECT_THAT(mean(x.reshape({rows, 3, 2}), {0, 2}), IsCloseTo(full({3}, 0.7), 1e-6, 0));
  EXPECT_THAT(mean(x.reshape({2, rows, 3}), 1), IsCloseTo(full({2, 3}, 0.7), 1e-6, 0));
  EXPECT_THAT(mean(x), IsCloseTo(full({}, 0.7), 1e-6, 0));
}

TEST(TensorWithoutAxes, IsReducedAlongAxisZero) {
  const Tensor x = full({}, 3);
  for (const int axis : {0, -1}) {
    for (const Tensor& y : {sum(x, axis), mean(x, axis, true), prod(x, axis), amax(x, axis),
                            norm(x, axis), logsumexp(x, axis), cumsum(x, axis)}) {
      EXPECT_THAT(y, IsCloseTo(x));
    }
    EXPECT_THAT(argmax(x, axis), IsExactly(zeros({}, int64)));
    EXPECT_THAT(softmax(x, axis), IsExactly(ones({})));
    EXPECT_TRUE(any(x, axis).item<bool>());
  }
  EXPECT_ERROR(sum(x, 1), "sum", "axis");
}

}  // namespace
}  // namespace tensorlite::test
