#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <algorithm>
#include <set>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;
using Rows = std::vector<std::int64_t>;
using Batches = std::vector<Rows>;

Dataset numbers(std::int64_t count) { return Dataset::from_tensors({arange(count)}); }

Batches batches_of(BatchStream stream) {
  Batches batches;
  for (const Batch& batch : stream) {
    batches.push_back(batch[0].to_vector<std::int64_t>());
  }
  return batches;
}

Rows rows_of(BatchStream stream) {
  Rows rows;
  for (const Rows& batch : batches_of(std::move(stream))) {
    rows.insert(rows.end(), batch.begin(), batch.end());
  }
  return rows;
}

Batch noise(const Batch& batch) { return {randint(0, 1 << 20, {batch.rows()})}; }

TEST(Dataset, TakesAnOrderOfYourOwn) {
  const auto turned = [](std::int64_t epoch) -> RowOrder {
    return [epoch](std::int64_t position) { return (position + epoch) % 4; };
  };
  const Dataset data = numbers(8).shard(2, 1).reorder(turned).batch(3);
  EXPECT_EQ(batches_of(data.epoch(0)), (Batches{{1, 3, 5}, {7}}));
  EXPECT_EQ(batches_of(data.epoch(2)), (Batches{{5, 7, 1}, {3}}));
  EXPECT_ERROR(rows_of(numbers(3).reorder(turned).epoch(1)), "has 3 at position 2", "0 to 2");
}

TEST(Dataset, RowsThatAreReadInPartsAreShuffledWithinABuffer) {
  const auto load = [](const Rows& rows) { return Batch{tensor(rows)}; };
  const Dataset data =
      Dataset::from_function(30, load, {.part_starts = {0, 10, 20, 30}, .buffer_rows = 10});
  for (const Rows& batch : batches_of(data.shuffle(1).batch(10).epoch(0))) {
    EXPECT_EQ(std::ranges::max(batch) - std::ranges::min(batch), 9);
    EXPECT_FALSE(std::ranges::is_sorted(batch));
  }
  EXPECT_ERROR(Dataset::from_function(30, load, {.part_starts = {0, 10}}), "part_starts", "30");
}

TEST(Dataset, BatchesRowsInOrder) {
  EXPECT_EQ(batches_of(numbers(5).batch(2).epoch(0)), (Batches{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(batches_of(numbers(5).batch(2, {.drop_last = true}).epoch(3)),
            (Batches{{0, 1}, {2, 3}}));
  EXPECT_EQ(batches_of(numbers(2).epoch(0)), (Batches{{0}, {1}}));
  EXPECT_EQ(batches_of(numbers(2).batch(INT64_MAX).epoch(0)), (Batches{{0, 1}}));
  EXPECT_EQ(batches_of(numbers(0).shuffle().batch(4).epoch(0)), Batches{});
  EXPECT_EQ(batches_of(numbers(3).batch(2).stream({.skip = 1, .batches = 3})),
            (Batches{{2}, {0, 1}, {2}}));
}

TEST(Dataset, KeepsTheRowsOfItsTensorsTogetherAndGivesCopies) {
  const Tensor x = randn({3, 10}).t();
  const Tensor before = x.clone();
  for (const Batch& batch : Dataset::from_tensors({arange(10), x}).shuffle().batch(4).epoch(0)) {
    EXPECT_THAT(batch[1], IsExactly(index_select(before, 0, batch[0])));
    batch[1].zero_();
  }
  EXPECT_THAT(x, IsExactly(before));
}

TEST(Dataset, ReadsATable) {
  const Table table{{"a", std::vector{1.0, 2.0, 3.0}},
                    {"b", std::vector{4.0, 5.0, 6.0}},
                    {"town", std::vector<std::string>{"x", "y", "x"}}};
  const Batch batch =
      *Dataset::from_table(table, {{"b", "a"}, {"town"}, {"a"}}, table).batch(2).epoch(0).next();
  EXPECT_THAT(batch[0], IsExactly(tensor({4.0, 1.0, 5.0, 2.0}, {2, 2})));
  EXPECT_THAT(batch[1], IsExactly(tensor({0, 1})));
  EXPECT_THAT(batch[2], IsExactly(tensor({1.0, 2.0}, {2, 1})));
  EXPECT_ERROR(Dataset::from_table(table, {{"twon"}}), "twon", "town");
  EXPECT_ERROR(Dataset::from_table(table, {{"a", "town"}}), "town");
}

TEST(Dataset, NumbersEveryTablesTextsAsTheVocabularyDoes) {
  const Table train{{"town", std::vector<std::string>{"x", "y", "z"}}};
  const Table test{{"town", std::vector<std::string>{"z", "new", "", "x"}}};
  EXPECT_THAT(rows_of(Dataset::from_table(test, {{"town"}}, train).epoch(0)),
              ElementsAre(2, 3, 3, 0));
  EXPECT_ERROR(Dataset::from_table(test, {{"town"}}), "town", "training table");
}

TEST(Dataset, StacksExamples) {
  const auto square = [](std::int64_t i) { return Batch{full({2}, i * i), full({}, i, int64)}; };
  const Batch batch = *Dataset::from_examples(4, square).batch(2).stream({.skip = 1}).next();
  EXPECT_THAT(batch[0], IsExactly(tensor({4.0, 4.0, 9.0, 9.0}, {2, 2})));
  EXPECT_THAT(batch[1], IsExactly(tensor({2, 3})));

  const auto ragged = [](std::int64_t i) { return Batch{zeros({i + 1})}; };
  EXPECT_ERROR(Dataset::from_examples(4, ragged).batch(2).epoch(0).next(), "row 1", "float32[2]",
               "row 0", "float32[1]");
}

TEST(Dataset, ShufflesBySeedAndEpoch) {
  const Dataset data = numbers(100).shuffle(1).batch(7);
  EXPECT_THAT(rows_of(data.epoch(0)), UnorderedElementsAreArray(rows_of(numbers(100).epoch(0))));
  EXPECT_EQ(rows_of(data.epoch(0)), rows_of(numbers(100).shuffle(1).epoch(0)));
  EXPECT_NE(rows_of(data.epoch(0)), rows_of(data.epoch(1)));
  EXPECT_NE(rows_of(data.epoch(1)), rows_of(numbers(100).shuffle(2).epoch(0)));

  const auto drawn = [](std::uint64_t seed) {
    manual_seed(seed);
    return rows_of(numbers(100).shuffle().epoch(0));
  };
  EXPECT_EQ(drawn(1), drawn(1));
  EXPECT_NE(drawn(1), drawn(2));
}

TEST(Dataset, ShufflesEvenly) {
  std::map<Rows, int> counts;
  for (const Rows& order : batches_of(numbers(3).shuffle(0).batch(3).stream({.batches = 3000}))) {
    ++counts[order];
  }
  ASSERT_EQ(counts.size(), 6);
  for (const auto& entry : counts) {
    EXPECT_NEAR(entry.second, 500, 80);
  }
}

TEST(Dataset, ShardsCoverEveryRowOnceAndLoadNoOthers) {
  Rows loaded;
  const Dataset data = Dataset::from_function(10, [&](const Rows& rows) {
    loaded.insert(loaded.end(), rows.begin(), rows.end());
    return Batch{tensor(rows)};
  });
  for (const std::int64_t count : {1, 3, 12}) {
    loaded.clear();
    Rows seen;
    for (std::int64_t index = 0; index < count; ++index) {
      const Rows rows = rows_of(data.shuffle(5).shard(count, index).batch(2).epoch(1));
      seen.insert(seen.end(), rows.begin(), rows.end());
    }
    EXPECT_EQ(loaded, seen);
    EXPECT_THAT(seen, UnorderedElementsAreArray(rows_of(numbers(10).epoch(0))));
  }
}

TEST(Dataset, ReordersInTheOrderWritten) {
  EXPECT_THAT(rows_of(numbers(12).shard(2, 1).shard(3, 1).epoch(0)), ElementsAre(3, 9));
  EXPECT_THAT(rows_of(numbers(9).shard(3, 2).shuffle().epoch(0)),
              UnorderedElementsAreArray({2, 5, 8}));
  EXPECT_EQ(batches_of(numbers(7).batch(2).shard(2, 1).epoch(0)), (Batches{{2, 3}, {6}}));

  const Batches in_order = batches_of(numbers(41).batch(2).epoch(0));
  const Batches shuffled = batches_of(numbers(41).batch(2).shuffle(1).epoch(0));
  EXPECT_THAT(shuffled, UnorderedElementsAreArray(in_order));
  EXPECT_NE(shuffled, in_order);
}

TEST(Dataset, MapsInOrderWithGradientsOff) {
  const Dataset data = numbers(3)
                           .map([](const Batch& batch) { return Batch{batch[0] + 1}; })
                           .batch(2)
                           .map([](const Batch& batch) {
                             EXPECT_FALSE(is_grad_enabled());
                             return Batch{batch[0] * 10};
                           });
  EXPECT_EQ(batches_of(data.epoch(0)), (Batches{{10, 20}, {30}}));
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Dataset, DrawsNewNumbersForEachBatchAndLeavesTheCallersGeneratorAlone) {
  const Dataset data = numbers(8).map(noise);
  manual_seed(3);
  std::set<Rows> distinct;
  for (const std::int64_t index : {0, 1}) {
    const Batches batches = batches_of(data.shard(2, index).batch(2).stream({.batches = 4}));
    distinct.insert(batches.begin(), batches.end());
  }
  EXPECT_EQ(distinct.size(), 8);
  const Tensor after = rand({4});
  manual_seed(3);
  EXPECT_THAT(after, IsExactly(rand({4})));
}

TEST(Dataset, NamesBadArguments) {
  EXPECT_ERROR(Dataset::from_tensors({}), "from_tensors", "no tensors");
  EXPECT_ERROR(Dataset::from_tensors({ones({3}), ones({4, 2})}), "float32[4, 2]", "3 rows");
  EXPECT_ERROR(Dataset::from_tensors({ones({})}), "float32[]", "axis 0");
  EXPECT_ERROR(Dataset::from_tensors({Tensor()}), "undefined");
  EXPECT_ERROR(Dataset::from_function(3, nullptr), "function is empty");
  EXPECT_ERROR(Dataset::from_examples(-1, [](std::int64_t) { return Batch{}; }), "-1");
  EXPECT_ERROR(numbers(3).batch(0), "size is 0");
  EXPECT_ERROR(numbers(3).batch(2).batch(2), "already");
  EXPECT_ERROR(numbers(3).shard(2, 2), "shard 2 of 2");
  EXPECT_ERROR(numbers(3).prefetch({.depth = 0}), "depth is 0");
  EXPECT_ERROR(numbers(3).epoch(-1), "epoch -1");
  EXPECT_ERROR(numbers(3).stream({.skip = -1}), "skip");
  EXPECT_ERROR(numbers(3).batch(4, {.drop_last = true}).stream(), "no batches", "drop_last");
  const auto drop_a_row = [](const Batch& batch) { return Batch{batch[0].slice(0, 1)}; };
  EXPECT_ERROR(numbers(3).batch(3).map(drop_a_row).epoch(0).next(), "map", "int64[2]", "3 rows");
}

TEST(Position, RestoresTheOrderAndTheRandomNumbers) {
  const auto make = [] {
    return numbers(10).shuffle(1).batch(4).map(noise).stream({.batches = 9});
  };
  BatchStream first = make();
  for (int i = 0; i < 4; ++i) {
    ASSERT_TRUE(first.next());
  }
  BatchStream second = make();
  second.seek(first.position());
  EXPECT_EQ(second.epoch(), 1);
  const Batches rest = batches_of(std::move(first));
  EXPECT_EQ(rest.size(), 5);
  EXPECT_EQ(batches_of(std::move(second)), rest);
}

TEST(Position, OfVersion1KeepsItsMeaning) {
  const std::string saved = "1 4 0 10 rows, shuffle(7), batch(4)";
  BatchStream stream = numbers(10).shuffle(7).batch(4).stream();
  stream.seek(saved);
  EXPECT_EQ(stream.position(), saved);
  EXPECT_EQ(stream.next().value()[0].to_vector<std::int64_t>(), (Rows{8, 4, 6, 9}));
}

TEST(Position, IsRefusedByAnotherDataset) {
  const std::string position = numbers(10).shuffle(1).batch(4).stream({.skip = 2}).position();
  BatchStream stream = numbers(10).shuffle(1).batch(5).stream();
  const std::string start = stream.position();
  EXPECT_ERROR(stream.seek(position), "batch(4)", "batch(5)");
  EXPECT_ERROR(stream.seek("2 0 0"), "version 2", "newer");
  EXPECT_ERROR(stream.seek("junk"), "not a position");
  EXPECT_EQ(stream.position(), start);
}

}  // namespace
}  // namespace tensorlite::test
