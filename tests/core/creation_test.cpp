#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;

TEST(Creation, FillsEveryDtypeAndShape) {
  for (const DType dtype : {float32, float64, bfloat16, int32, int64, boolean, uint8}) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{67}, Shape{2, 1, 3, 1, 2, 2}}) {
      const Tensor filled = full(shape, 3, dtype);
      EXPECT_EQ(filled.shape(), shape);
      EXPECT_EQ(filled.dtype(), dtype);
      EXPECT_THAT(filled.to_vector<double>(), Each(dtype == boolean ? 1 : 3));
      EXPECT_THAT(zeros(shape, dtype).to_vector<double>(), Each(0));
      EXPECT_THAT(ones(shape, dtype).to_vector<double>(), Each(1));
      EXPECT_EQ(empty(shape, dtype).shape(), shape);
    }
    EXPECT_THAT(eye(3, dtype), IsExactly(tensor({1, 0, 0, 0, 1, 0, 0, 0, 1}, {3, 3}).to(dtype)));
  }
  EXPECT_EQ(eye(0).shape(), (Shape{0, 0}));
}

TEST(Creation, RefusesImpossibleShapes) {
  EXPECT_ERROR(zeros({2, -3}), "-3");
  EXPECT_THROW(static_cast<void>(zeros({1LL << 40, 1LL << 40})), Error);
  EXPECT_ERROR(tensor({1, 2, 3}, {2, 2}), "3", "[2, 2]");
}

TEST(Creation, TypesLiteralsAsPyTorchDoes) {
  EXPECT_EQ(tensor({1.5, 2.0}).dtype(), float32);
  EXPECT_EQ(tensor({1, 2}).dtype(), int64);
  EXPECT_EQ(tensor({true}).dtype(), boolean);
  EXPECT_EQ(tensor(std::vector<double>{1}).dtype(), float64);
  EXPECT_EQ(tensor(std::vector<std::int32_t>(6), {-1, 2}).shape(), (Shape{3, 2}));
}

TEST(Creation, CountsRanges) {
  EXPECT_THAT(arange(4), IsExactly(tensor({0, 1, 2, 3})));
  EXPECT_THAT(arange(5, -1, -2), IsExactly(tensor({5, 3, 1})));
  EXPECT_THAT(arange(1, 2.1, 0.5), IsExactly(tensor({1.0, 1.5, 2.0})));
  EXPECT_THAT(arange(0, 2, 1, float64), IsExactly(tensor(std::vector<double>{0, 1})));
  EXPECT_EQ(arange(3, 3).shape(), Shape{0});
  constexpr std::int64_t large = (1LL << 60) + 1;
  EXPECT_THAT(arange(large, large + 2).to_vector<std::int64_t>(), ElementsAre(large, large + 1));
  EXPECT_ERROR(arange(0, 3, 0), "arange");
  EXPECT_THAT(linspace(-1, 1, 5), IsExactly(tensor({-1.0, -0.5, 0.0, 0.5, 1.0})));
  EXPECT_THAT(linspace(2, 9, 1), IsExactly(tensor({2.0})));
  EXPECT_EQ(linspace(0.1, 0.7, 38, float64)[-1].item(), 0.7);
}

TEST(FromBlob, SharesTheCallersMemory) {
  std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const Tensor view = from_blob(values, {2, 3});
  EXPECT_EQ(view.data<const float>(), values.data());
  values[4] = 50;
  EXPECT_EQ(sum(view).item(), 66);
  view[0] *= 2;
  EXPECT_THAT(values, ElementsAre(2, 4, 6, 4, 50, 6));
  EXPECT_ERROR(from_blob(values, {4, 2}), "6", "[4, 2]");
}

TEST(FromBlob, TakesStridesThatStayInside) {
  std::array<std::int32_t, 6> values = {1, 2, 3, 4, 5, 6};
  const std::span<std::int32_t> span = values;
  EXPECT_THAT(from_blob(span, {2, 2}, {1, 4}).to_vector<std::int32_t>(), ElementsAre(1, 5, 2, 6));
  EXPECT_ERROR(from_blob(span, {2, 2}, {2, 4}), "from_blob");
  EXPECT_ERROR(from_blob(span, {2}, {-1}), "from_blob");
  EXPECT_ERROR(from_blob(span, {2, 2}, {1}), "from_blob");
}

TEST(FromBlob, NeedsNoAlignmentAndTouchesNothingOutside) {
  std::vector<float> values(39, 1);
  const Tensor inner = from_blob(std::span(values).subspan(1, 37), {37});
  inner += exp(inner - 1);
  EXPECT_EQ(sum(inner).item(), 74);
  EXPECT_EQ(values.front() + values.back(), 2);
}

/// Kolmogorov's distance between the samples and a distribution, times the root of their count.
/// True samples are above 2 once in a thousand seeds.
double distance(const Tensor& samples, double (*cumulative)(double)) {
  std::vector<double> values = samples.to_vector<double>();
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  double largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    largest = std::max(largest, std::abs(cumulative(values[i]) - static_cast<double>(i) / count));
  }
  return largest * std::sqrt(count);
}

TEST(Random, FollowsItsDistributions) {
  manual_seed(1);
  for (const DType dtype : {float32, float64}) {
    EXPECT_LT(distance(rand({20001}, dtype), [](double x) { return x; }), 2);
    EXPECT_LT(distance(randn({20001}, dtype), [](double x) { return std::erfc(-x / M_SQRT2) / 2; }),
              2);
    const Tensor x = randn({20001}, dtype);
    EXPECT_NEAR(mean(x.slice(0, 1) * x.slice(0, 0, -1)).item(), 0, 0.03);
    EXPECT_NEAR(mean(x * randn_like(x)).item(), 0, 0.03);
    EXPECT_EQ(rand_like(x).dtype(), dtype);
  }
  EXPECT_LT(amax(rand({20001}, bfloat16)).item(), 1);
  EXPECT_EQ(randn({0, 2}).shape(), (Shape{0, 2}));
  EXPECT_ERROR(rand({2}, int64), "rand", "int64");
}

TEST(Random, DrawsIntegersEvenly) {
  manual_seed(2);
  for (const DType dtype : {int32, int64}) {
    const Tensor drawn = randint(-2, 3, {10000}, dtype);
    EXPECT_EQ(drawn.dtype(), dtype);
    EXPECT_THAT(sum(one_hot(drawn + 2, 5), 0), IsCloseTo(full({5}, 2000), 0.08));
  }
  EXPECT_GT(amax(randint(0, 1LL << 50, {100})).item(), 1e14);
  EXPECT_ERROR(randint(3, 3, {1}), "randint", "3");
}

TEST(Random, PermutesEvenly) {
  manual_seed(3);
  Tensor places = zeros({4, 4}, int64);
  for (int draw = 0; draw < 2000; ++draw) {
    places = places + one_hot(randperm(4), 4);
  }
  EXPECT_THAT(places, IsCloseTo(full({4, 4}, 500), 0.16));
  EXPECT_THAT(sum(one_hot(randperm(301), 301), 0), IsExactly(ones({301}, int64)));
  EXPECT_EQ(randperm(0).shape(), Shape{0});
}

TEST(Random, DependsOnSeedDrawAndIndexAlone) {
  const auto draw = [](std::uint64_t seed, const Shape& shape, int threads) {
    const ThreadLimit limit(threads);
    manual_seed(seed);
    return randn(shape).flatten();
  };
  const Tensor first = draw(5, {300001}, 1);
  EXPECT_THAT(randn({300001}), Not(IsCloseTo(first)));
  EXPECT_THAT(draw(5, {300001}, 0), IsExactly(first));
  EXPECT_THAT(draw(5, {7, 11}, 1), IsExactly(first.slice(0, 0, 77)));
  EXPECT_THAT(draw(6, {300001}, 1), Not(IsCloseTo(first)));
}

TEST(Random, GivesEachThreadNumbersOfItsOwnThatRepeatUnderASeed) {
  const auto draw_in_three = [](std::uint64_t seed) {
    manual_seed(seed);
    std::vector<Tensor> drawn(3);
    std::thread([&] { drawn[1] = rand({9}); }).join();
    std::thread([&] { drawn[2] = rand({9}); }).join();
    drawn[0] = rand({9});
    return stack(drawn);
  };
  const Tensor first = draw_in_three(0);
  const Tensor other = draw_in_three(1);
  EXPECT_THAT(draw_in_three(0), IsExactly(first));
  for (int thread = 0; thread < 3; ++thread) {
    EXPECT_THAT(first[thread], Not(IsCloseTo(first[(thread + 1) % 3])));
    EXPECT_THAT(first[thread], Not(IsCloseTo(other[thread])));
  }
  manual_seed(0);
  EXPECT_THAT(rand({9}), IsExactly(first[0]));
}

TEST(Random, DropoutZeroesAndScales) {
  manual_seed(4);
  for (const DType dtype : {float32, float64, bfloat16}) {
    const Tensor x = full({101, 199}, 3, dtype).set_requires_grad();
    const Tensor y = dropout(x.t(), 0.25);
    EXPECT_EQ(y.dtype(), dtype);
    EXPECT_TRUE(all(logical_or(y == 0, abs(y - 4) < 0.02)).item<bool>());
    EXPECT_NEAR(mean((y == 0).to(float64)).item(), 0.25, 0.012);
    sum(y).backward();
    EXPECT_THAT(x.grad().t(), IsCloseTo(y / 3, 0.01));
    EXPECT_THAT(dropout(x, 0), IsExactly(x));
    EXPECT_THAT(dropout(x, 0.5, false), IsExactly(x));
    EXPECT_THAT(dropout(x, 1), IsCloseTo(zeros_like(x)));
  }
  EXPECT_ERROR(dropout(ones({2}), 1.5), "dropout", "1.5");
}

TEST(Shorthands, MeanWhatTheyDoInPyTorch) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  EXPECT_THAT(x, IsExactly(arange(1.0, 5.0).reshape({2, 2})));
  EXPECT_THAT(max(x), IsExactly(tensor(4.0)));
  EXPECT_THAT(min(x), IsExactly(ones({})));
  EXPECT_THAT((x > 1) & ~(x > 3), IsExactly(tensor({{false, true}, {true, false}})));
  EXPECT_THAT((x < 2) | (x > 3), IsExactly(tensor({{true, false}, {false, true}})));
  EXPECT_ERROR(x & x, "&", "float32[2, 2]");
  EXPECT_ERROR((tensor({{1, 2}, {3}})), "int64[2]", "int64[1]");
  std::vector<float> memory{1, 2, 3, 4};
  EXPECT_THAT(from_blob(memory.data(), {2, 2}), IsExactly(x));
}

}  // namespace
}  // namespace tensorlite::test
