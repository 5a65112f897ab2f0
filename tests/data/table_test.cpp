#include <tensorlite/core/creation.h>
#include <tensorlite/data/csv.h>

#include <numeric>
#include <set>

#include "support/matchers.h"
#include "tables/features/encoder.h"
#include "tables/features/feature_choice.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Texts = std::vector<std::string>;
using Floats = std::vector<float>;

std::vector<double> counting(int count) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

detail::Survey survey_of(const Table& table, const detail::Survey::Wanted& wanted) {
  return {table, detail::as_one_part(table), wanted, INT64_MAX};
}

/// For features that are not fitted to a target.
const detail::Signal no_target(1, {}, {}, 0);

/// The inputs for the rows of `text`, from features fitted on `training`.
Floats inputs(const std::vector<Feature>& features, const char* training, const char* text) {
  const detail::Encoder encoder(detail::fit_features(
      survey_of(parse_csv(training), detail::columns_to_fit(features)), no_target, features));
  const detail::EncodedRows encoded = encoder.encode(parse_csv(text, {.keep_empty_rows = true}));
  std::vector<std::int64_t> rows(encoded.rows);
  std::iota(rows.begin(), rows.end(), 0);
  Floats result(encoded.rows * encoder.width(true), NAN);
  encoder.expand(encoded, rows, true, result.data(), {});
  return result;
}

TEST(Table, HoldsTheCallersVectors) {
  const Table table{{"n", std::vector{1, 2, 3}}, {"town", Texts{"b", "", "b"}}};
  EXPECT_EQ(table.rows(), 3);
  EXPECT_EQ(table.column("n").numbers()[2], 3);
  EXPECT_THAT(table.column("town").categories(), ElementsAre("b"));
  EXPECT_EQ(table.column("town").missing(), 1);
  EXPECT_THAT(table.take({2, 0}).to_tensor({"n", "n"}),
              IsExactly(tensor({3., 3., 1., 1.}, {2, 2})));
}

TEST(Table, RefusesMisuse) {
  const Table table{{"price", counting(2)}, {"town", Texts{"a", "b"}}};
  EXPECT_ERROR((Table{{"a", counting(2)}, {"b", counting(3)}}), "'b' has 3", "'a' has 2");
  EXPECT_ERROR((Table{{"a", counting(2)}, {"a", counting(2)}}), "'a'", "repeated");
  EXPECT_ERROR(table.column("Prices"), "Did you mean 'price'?");
  EXPECT_ERROR(table.column("zzz"), "'price', 'town'");
  EXPECT_ERROR(table.column("town").numbers(), "'town'", "text");
  EXPECT_ERROR(table.to_tensor({"town"}), "row 0", "'a'");
  EXPECT_ERROR(table.take({2}), "no row 2");
  EXPECT_ERROR(table.split({.test_fraction = 1}), "test_fraction");
}

TEST(Table, SplitIsASeededPartition) {
  const Table table{{"n", counting(1000)}};
  const auto held = [&](std::int64_t seed) {
    return table.split({.seed = seed}).test.to_tensor({"n"}).to_vector<double>();
  };
  const TableSplit parts = table.split({.seed = 1});
  EXPECT_EQ(parts.train.rows(), 800);
  const std::span<const double> kept = parts.train.column("n").numbers();
  std::vector<double> all;
  std::ranges::merge(kept, held(1), std::back_inserter(all));
  EXPECT_EQ(all, counting(1000));
  EXPECT_NE(held(1), held(2));
  EXPECT_EQ(table.split({.test_fraction = 0}).test.rows(), 0);
}

TEST(Table, RowsRememberTheirLines) {
  const Table table = parse_csv("a,b\n\"two\nlines\",1\n\nx,2\ny,3\n");
  EXPECT_ERROR(table.take({2, 1}).take({1}).to_tensor({"a"}), "line 5", "'x'");
}

TEST(Features, NumericScalesClipsAndFlagsMissing) {
  // The median is 3 and the interquartile range 2.
  const Floats got = inputs({feature::numeric("x")}, "x\n1\n2\n3\n4\n5\nNA\n", "x\n3\n11\nNA\n");
  EXPECT_THAT(got, Pointwise(FloatNear(1e-6), Floats{0, 0, 2.4, 0, 0, 1}));
}

TEST(Features, PiecewiseLinearBinsAreCentred) {
  // The edges are 0, 2 and 6, and the bins' means 2/3 and 1/3.
  const Floats got = inputs({feature::piecewise_linear("x")}, "x\n0\n2\n6\n", "x\n1\n5\n99\n");
  const float third = 1.0F / 3;
  EXPECT_THAT(got, Pointwise(FloatNear(1e-6), Floats{0, 0.5F - 2 * third, -third, 0, third,
                                                     0.75F - third, 0, third, 2 * third}));
}

TEST(Features, OneCommonValueTakesOneBin) {
  std::vector<double> values = counting(100);
  values.resize(5000, 0);
  const auto fitted = detail::fit_features(survey_of({{"x", values}}, {.numbers = {"x"}}),
                                           no_target, {feature::piecewise_linear("x", 10)});
  EXPECT_GE(fitted[0].bin_means.size(), 9);
}

TEST(Features, CategoriesAreOneHot) {
  EXPECT_EQ(inputs({feature::bucketized("x", {2})}, "x\n1\n3\nNA\n", "x\n1\n2\nNA\n"),
            (Floats{1, 0, 0, 0, 1, 0, 0, 0, 1}));
  EXPECT_EQ(inputs({feature::vocabulary("c")}, "c\nb\na\n", "c\na\nnew\nb\n"),
            (Floats{1, 0, 0, 0, 0, 1}));
  EXPECT_EQ(inputs({feature::vocabulary("c", {"b"})}, "c\nb\na\n", "c\nb\nnew\n"),
            (Floats{1, 0, 0, 1}));
}

TEST(Features, ACategoryIsTheSameAsTextAndAsANumber) {
  for (const Feature& feature : {feature::vocabulary("c"), feature::hashed("c", 64)}) {
    const char* training = "c\n07\nx\ny\n";
    EXPECT_EQ(inputs({feature}, training, "c\n7.0\n"), [&] {
      Floats all = inputs({feature}, training, training);
      all.resize(all.size() / 3);
      return all;
    }());
  }
}

TEST(Features, CrossedTellsCombinationsApart) {
  const char* text = "a,x\np,0\np,5\nq,0\nq,5\np,1\n";
  const Floats got =
      inputs({feature::crossed({feature::vocabulary("a"), feature::bucketized("x", {3})}, 1000)},
             text, text);
  std::vector<std::int64_t> buckets;
  for (auto row = got.begin(); row != got.end(); row += 1000) {
    buckets.push_back(std::find(row, row + 1000, 1) - row);
  }
  EXPECT_EQ(std::set(buckets.begin(), buckets.end()).size(), 4);
  EXPECT_EQ(buckets[0], buckets[4]);
}

TEST(Features, BadSettingsAreRefused) {
  EXPECT_ERROR(detail::check_feature(feature::bucketized("x", {2, 1})), "'x'", "boundaries");
  EXPECT_ERROR(detail::check_feature(feature::hashed("x", 0)), "0 buckets");
  EXPECT_ERROR(detail::check_feature(feature::hashed("x", 1000000)), "embedding");
  EXPECT_ERROR(detail::check_feature(feature::embedding(feature::numeric("x"), 4)), "embedded");
  EXPECT_ERROR(detail::check_feature(feature::crossed({feature::numeric("x")}, 9)), "parts");
}

TEST(Features, ASurveyWithLittleRoomKeepsTheCommonCategories) {
  const auto parts = [](const auto& visit) {
    for (int part = 0; part < 100; ++part) {
      visit(Table{{"c", Texts{"a", "a", "b", "b", "rare" + std::to_string(part)}}});
    }
  };
  const detail::Survey survey({}, parts, {.texts = {"c"}}, 10);
  EXPECT_LE(survey.counts("c").texts.size(), 10);
  EXPECT_TRUE(survey.counts("c").lacks_rare_ones);
  EXPECT_THAT(detail::common_categories(survey.counts("c"), 200, 9), ElementsAre("a", "b"));
}

TEST(Features, InferenceEmbedsManyCategoriesAndDropsIdentifiers) {
  Texts ids;
  Texts shops;
  for (int i = 0; i < 1000; ++i) {
    ids.push_back("id" + std::to_string(i));
    shops.push_back("shop" + std::to_string(i < 900 ? i % 100 : i));
  }
  Texts warnings;
  const Table table{{"id", ids}, {"shop", shops}, {"y", counting(1000)}};
  const detail::Survey::Wanted wanted = detail::columns_to_infer_from(table, {"y"}, {}, true);
  const std::vector<Feature> features =
      detail::infer_features(survey_of(table, wanted), wanted, {}, nullptr,
                             [&](const std::string& w) { warnings.push_back(w); });
  ASSERT_EQ(features.size(), 1);
  EXPECT_EQ(features[0].vocabulary.size(), 100);
  EXPECT_GT(features[0].embedding_width, 0);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("'id'")));
}

}  // namespace
}  // namespace tensorlite::test
