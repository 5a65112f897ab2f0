#include "core/row_tree.h"

#include <gmock/gmock.h>

#include <deque>
#include <numeric>
#include <random>

#include "backends/cpu/parts.h"
#include "core/exact_sum.h"
#include "support/fused_chain.h"

namespace tensorlite::test {
namespace {

using detail::Cut;
using detail::Part;
using detail::RowRange;

TEST(RowTree, SharesAreWholeSubtreesThatAddUpToTheSameBits) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 2000; ++turn) {
    const Cut cut{{1 + static_cast<std::int64_t>(random() % 700), std::int64_t{1} << random() % 7},
                  1 + static_cast<int>(random() % 20)};
    const std::vector<float> values = draw_floats(random, cut.tree.rows);
    const auto sum_of = [&](RowRange subtree) {
      return sum_by_tree(subtree.first, subtree.count, cut.tree.block_rows,
                         [&](std::int64_t first, std::int64_t rows) {
                           return std::accumulate(&values[first], &values[first] + rows, 0.0F);
                         });
    };
    std::deque<float> sums;
    std::vector<Part> parts;
    for (int process = 0; process < cut.processes; ++process) {
      for (const RowRange subtree : cut.subtrees(process)) {
        parts.push_back(
            {subtree, reinterpret_cast<std::byte*>(&sums.emplace_back(sum_of(subtree)))});
      }
    }
    ASSERT_TRUE(make_a_tree(parts));
    ASSERT_EQ(parts.back().rows.end(), cut.tree.rows);
    float total = 0;
    detail::cpu::add_parts(parts, float32, {0, 1}, reinterpret_cast<std::byte*>(&total));
    ASSERT_EQ(bits_of(total), bits_of(sum_of(cut.tree.all())));
  }
}

TEST(RowTree, GivesEachOfAPowerOfTwoOneSubtreeAndOthersNearlyEqualShares) {
  for (std::int64_t rows = 400; rows < 1100; rows += 7) {
    for (int count = 1; count <= 64; ++count) {
      const Cut cut{{rows, 1}, count};
      for (int process = 0; process < count; ++process) {
        ASSERT_LE(cut.subtrees(process).size(), std::has_single_bit(0U + count) ? 1 : 5);
        ASSERT_LT(cut.share(process).count, 1.4 * static_cast<double>(rows) / count + 1);
      }
    }
  }
}

TEST(RowTree, KnowsPartsThatAreNoTree) {
  EXPECT_TRUE(detail::make_a_tree(std::vector<Part>{{{0, 3}}, {{3, 1}}, {{4, 1}}}));
  EXPECT_FALSE(detail::make_a_tree(std::vector<Part>{{{0, 2}}, {{2, 3}}}));
  EXPECT_FALSE(detail::make_a_tree(std::vector<Part>{{{0, 1}}, {{0, 1}}}));
  EXPECT_FALSE(detail::make_a_tree(std::vector<Part>{{{3, 2}}}));
}

TEST(ExactSum, IsTheSameInAnyOrderAndLosesNoSmallTerm) {
  std::mt19937 random(2);
  std::vector<double> terms(5000, 1);
  terms.push_back(0x1p60);
  for (int exponent = -1000; exponent < -1; exponent += 7) {
    terms.push_back(std::ldexp(1.3, exponent));
  }
  for (int turn = 0; turn < 5; ++turn) {
    std::ranges::shuffle(terms, random);
    std::array<detail::ExactSum, 3> sums;
    for (const double term : terms) {
      sums[random() % 3].add(term);
    }
    (sums[0] += sums[1]) += sums[2];
    EXPECT_EQ(sums[0].value(), 0x1p60 + 5120);  // The nearest double.
    sums[0].add(std::nan(""));
    EXPECT_TRUE(std::isinf(sums[0].value()));
  }
}

}  // namespace
}  // namespace tensorlite::test
