// Every way of computing a float32 product gives the bits of one scalar chain. The suite is run
// once for each instruction set, so they all agree.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>

#include "backends/cpu/kernels/multiplier.h"
#include "support/fused_chain.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

namespace cpu = detail::cpu;

struct Sizes {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

float expected_element(const cpu::Product<float>& p, std::int64_t row, std::int64_t column) {
  const auto chain = [&](std::int64_t first, std::int64_t end, float sum) {
    for (std::int64_t term = first; term < end; ++term) {
      sum = multiply_add(*p.a.at(row, term), *p.b.at(term, column), sum);
    }
    return sum;
  };
  const float bias = p.bias.data != nullptr ? p.bias.data[column] : 0;
  const float old = p.accumulate ? *p.c.at(row, column) : 0;
  const float sum =
      p.sums_rows || p.k > 4096 ? sum_in_runs(p.k, chain, bias, old) : chain(0, p.k, bias + old);
  const bool closed = p.relu ? sum < 0 : p.gate.data != nullptr && *p.gate.at(row, column) <= 0;
  return closed ? 0 : sum + 0.0F;
}

/// Draws the layouts, the zeros and what surrounds the sum. Checks some elements of every row and
/// column, and that nothing beside c or beyond the scratch memory changes.
void expect_chains(std::mt19937& random, Sizes size, int layout) {
  const std::int64_t m = size.m;
  const std::int64_t n = size.n;
  const std::int64_t k = size.k;
  const auto coin = [&] { return random() % 2 == 0; };
  const int zeros = std::array{0, 60, 97}[random() % 3];
  const std::vector<float> a = draw_floats(random, m * k, zeros);
  const std::vector<float> b = draw_floats(random, k * n);
  const std::vector<float> bias = draw_floats(random, n);
  const std::vector<float> gate = draw_floats(random, m * n);
  std::vector<float> old = draw_floats(random, m * (n + 1));
  std::vector<float> c = old;
  cpu::Product<float> p{m, n, k, {a.data(), k}, {b.data(), n}, {c.data(), n + 1}};
  p.a = layout % 2 == 1 ? cpu::Matrix<const float>{a.data(), 1, m} : p.a;
  p.b = layout >= 2 ? cpu::Matrix<const float>{b.data(), 1, k} : p.b;
  p.bias.data = coin() ? bias.data() : nullptr;
  p.relu = random() % 4 == 0;
  p.gate = {!p.relu && coin() ? gate.data() : nullptr, n};
  p.accumulate = coin();
  p.sums_rows = coin();
  const detail::Block packed(cpu::packed_size<float>(n, k) * 4);
  if (coin()) {
    p.packed = cpu::pack(p.b, n, k, reinterpret_cast<float*>(packed.data()));
  }

  const cpu::Multiplier<float> multiply(m, n, k);
  constexpr std::int64_t guard = 4096;
  const detail::Block block((multiply.scratch() + guard) * 4);
  auto* const scratch = reinterpret_cast<float*>(block.data());
  std::fill_n(scratch, multiply.scratch(), std::nanf(""));
  std::fill_n(scratch + multiply.scratch(), guard, 7.0F);
  multiply(p, scratch);

  SCOPED_TRACE(testing::Message() << m << 'x' << n << 'x' << k << ", layout " << layout << ", "
                                  << zeros << "% zeros");
  ASSERT_EQ(std::count(scratch + multiply.scratch(), scratch + multiply.scratch() + guard, 7.0F),
            guard);
  p.c.data = old.data();
  const std::int64_t step = m * n * k > 1'000'000 ? 37 : 1;
  for (std::int64_t row = 0; row < m; ++row) {
    ASSERT_EQ(c[row * (n + 1) + n], old[row * (n + 1) + n]);
    for (std::int64_t column = row % std::min(step, n); column < n; column += step) {
      ASSERT_EQ(bits_of(c[row * (n + 1) + column]), bits_of(expected_element(p, row, column)))
          << "row " << row << ", column " << column;
    }
  }
}

TEST(ProductBits, AreOneChainInEveryTile) {
  std::mt19937 random(5);
  for (int turn = 0; turn < 600; ++turn) {
    const auto side = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
    const Sizes size{side(turn % 3 == 0 ? 5 : 40), side(turn % 5 == 0 ? 5 : 200), side(90) - 1};
    ASSERT_NO_FATAL_FAILURE(expect_chains(random, size, static_cast<int>(random() % 4)));
  }
}

TEST(ProductBits, AreOneChainAcrossBlocks) {
  std::mt19937 random(6);
  for (const Sizes size :
       {Sizes{1, 1024, 700}, Sizes{9, 1040, 530}, Sizes{700, 1, 1100}, Sizes{130, 3, 600},
        Sizes{110, 600, 1030}, Sizes{1100, 260, 520}, Sizes{20, 130, 4096}, Sizes{17, 100, 4097},
        Sizes{1, 1, 60'000}, Sizes{18, 70, 17'000}, Sizes{390, 2, 8200}, Sizes{2, 530, 8200}}) {
    for (const int layout : {0, 1, 2, 3}) {
      ASSERT_NO_FATAL_FAILURE(expect_chains(random, size, layout));
    }
  }
}

TEST(ProductBits, FollowTheTreeOfTheirRows) {
  std::mt19937 random(7);
  const auto pick = [&](std::initializer_list<std::int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  for (int turn = 0; turn < 300; ++turn) {
    const std::int64_t m = pick({1, 3, 7, 20, 64, 300});
    const std::int64_t n = pick({1, 2, 9, 40, 100, 130});
    const std::int64_t each = pick({1, 1, 1, 3, 9, 70, 600});
    const detail::RowTree tree{1 + static_cast<std::int64_t>(random() % (2400 / each)),
                               pick({1, 2, 32, 64})};
    const std::int64_t k = tree.rows * each;
    const std::vector<float> a = draw_floats(random, k * m, static_cast<int>(pick({0, 60, 97})));
    const std::vector<float> b = draw_floats(random, k * n);
    std::vector<float> c(m * n, std::nanf(""));
    const cpu::Multiplier<float> multiply(m, n, k, tree);
    const detail::Block scratch(multiply.scratch() * 4);
    multiply({.m = m,
              .n = n,
              .k = k,
              .a = {a.data(), 1, m},
              .b = {b.data(), n},
              .c = {c.data(), n},
              .sums_rows = true},
             reinterpret_cast<float*>(scratch.data()));
    for (int sample = 0; sample < 12; ++sample) {
      const auto row = static_cast<std::int64_t>(random() % m);
      const auto column = static_cast<std::int64_t>(random() % n);
      const auto chain = [&](std::int64_t first, std::int64_t end, float sum) {
        for (std::int64_t term = first; term < end; ++term) {
          sum = multiply_add(a[term * m + row], b[term * n + column], sum);
        }
        return sum;
      };
      const float expected =
          sum_by_tree(0, tree.rows, tree.block_rows, [&](std::int64_t first, std::int64_t rows) {
            return sum_in_runs(rows * each, chain, 0, 0, first * each);
          });
      ASSERT_EQ(bits_of(c[row * n + column]), bits_of(expected + 0.0F))
          << m << 'x' << n << ", " << tree.rows << " rows of " << each << " in blocks of "
          << tree.block_rows;
    }
  }
}

TEST(ProductBits, DoNotShowThatZerosWereSkipped) {
  constexpr std::int64_t side = 256;
  const Tensor weight = ones({side, side});
  const Tensor bias = full({side}, -0.0);
  for (const std::int64_t rows : {std::int64_t{1}, side}) {  // Too few to skip in, and enough.
    const Tensor result = linear(zeros({rows, side}), weight, bias);
    EXPECT_EQ(bits_of(result[0][0].item<float>()), 0U);
  }
}

TEST(ProductBits, OfARowDoNotDependOnOtherRowsOrThreads) {
  manual_seed(1);
  const Tensor x = relu(randn({203, 700}));
  const Tensor weight = randn({300, 700});
  const Tensor bias = randn({300});
  const Tensor whole = linear(x, weight, bias);
  for (const int threads : {1, 2, 3}) {
    const ThreadLimit limit(threads);
    for (const std::int64_t rows : {1, 2, 5, 16, 203}) {
      EXPECT_THAT(linear(x.slice(0, 0, rows), weight, bias), IsExactly(whole.slice(0, 0, rows)));
    }
  }
}

TEST(ProductBits, StayAccurateOverMillionsOfTerms) {
  constexpr std::int64_t count = 15'000'000;
  const double sum = matmul(full({1}, 0.7).expand({count}), ones({1}).expand({count})).item();
  EXPECT_NEAR(sum, 0.7 * count, 1e-5 * count);
}

}  // namespace
}  // namespace tensorlite::test
