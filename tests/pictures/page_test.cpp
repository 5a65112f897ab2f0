#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <set>

#include "support/files.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

const std::string hostile = "<script>\"'&\x1b";  // A table refuses what is not UTF-8.
const std::string as_text = R"(&#60;script&#62;&#34;&#39;&#38;\x1b)";

/// Requires known elements that nest, and nothing that could be fetched or is not plain text.
void expect_sound(const std::string& html) {
  const std::set<std::string> known{
      "html", "head", "title", "style", "body",    "h1",     "h2",         "h3",    "p",  "div",
      "b",    "i",    "span",  "code",  "section", "figure", "figcaption", "table", "tr", "th",
      "td",   "svg",  "g",     "path",  "text",    "circle", "polyline",   "rect"};
  std::vector<std::string> open;
  for (std::size_t at = html.find("<html"); at != std::string::npos; at = html.find('<', at + 1)) {
    const std::string tag = html.substr(at + 1, html.find('>', at) - at - 1);
    const std::string name = tag.substr(0, tag.find(' '));
    EXPECT_EQ(std::count(tag.begin(), tag.end(), '"') % 2, 0) << tag;
    if (name[0] == '/') {
      ASSERT_EQ("/" + open.at(open.size() - 1), name);
      open.pop_back();
    } else if (name != "meta" && name != "br") {
      ASSERT_TRUE(known.contains(name)) << tag;
      open.insert(open.end(), tag.back() == '/' ? 0 : 1, name);
    }
  }
  EXPECT_TRUE(open.empty());
  for (const char* unwanted :
       {"href", "src=", "url(", "://", "\x1b", "\xFF", "nan,", "nan\"", "inf,"}) {
    EXPECT_EQ(html.find(unwanted), std::string::npos) << unwanted;
  }
  EXPECT_LT(html.size(), 150'000);
}

template <class... Arguments>
std::string page_of(const Arguments&... arguments) {
  const TempDir folder;
  save_report(folder / "page.html", arguments...);
  std::string html = read_file(folder / "page.html");
  expect_sound(html);
  return html;
}

/// The text of the first table after `heading`, with "|" after each cell and a line for each row.
std::string cells(const std::string& html, const std::string& heading) {
  std::string text;
  for (std::size_t at = html.find("<table", html.find(heading));
       html.compare(at, 7, "</table") != 0;) {
    const std::size_t end = html.find('>', at) + 1;
    const std::string tag = html.substr(at, end - at);
    at = html.find('<', end);
    text += (tag == "</td>" || tag == "</th>" ? "|" : "") + html.substr(end, at - end);
  }
  return text;
}

TEST(Page, NamesTheScoreByWhichItRanksTheColumns) {
  for (const auto& [loss, score] : {std::pair(RegressionLoss::mse, "the RMSE rises"),
                                    {RegressionLoss::quantile, "the pinball loss rises"},
                                    {RegressionLoss::poisson, "the deviance rises"},
                                    {RegressionLoss::tweedie, "the deviance rises"}}) {
    DNNRegressor model({.target = "price", .loss = loss});
    const Table test = houses(20);  // None of these has a negative price.
    const TrainResult run = model.train(test, {.steps = 5});
    EXPECT_THAT(page_of(model, run, ReportOptions{&test}), HasSubstr(score));
  }
}

TEST(Page, OfARegressorHasItsScoresAndSentencesAndStaysSmall) {
  const auto rows = [](int count) {
    const Table table = houses(count);
    const std::span<const double> size = table.column("size").numbers();
    const std::vector<double> x(size.begin(), size.end());
    return Table{{"x", x}, {hostile, x}};
  };
  DNNRegressor model({.target = hostile, .hidden_units = {4}});
  const Profiler profiler;
  TrainResult result = model.train(rows(100), {.steps = 5000});
  result.time = {.input = 0.125, .compute = 0.875};
  result.advice = {{"input", "Wait < less."}};
  result.notes = {hostile + "\xFF note"};
  const Table test = rows(50'000);
  EXPECT_THAT(
      page_of(model, result, ReportOptions{&test, &profiler}),
      AllOf(HasSubstr("<h1>Predicting " + as_text), HasSubstr("actual " + as_text),
            HasSubstr(as_text + "\\xff note"), HasSubstr("Wait &#60; less."),
            HasSubstr("input 12.5%"), HasSubstr("A sample of 1,500 rows"), HasSubstr("linear+relu"),
            HasSubstr(detail::page::number(model.evaluate(test).rmse, 4) + " <span>\u00b1"),
            HasSubstr("gives no intervals")));
  const Table one = rows(1);
  EXPECT_THAT(page_of(model, TrainResult(), ReportOptions{&one}), HasSubstr("took no steps"));
  EXPECT_THAT(page_of(model, result), Not(HasSubstr("Predicted against")));
  EXPECT_THAT([&] { page_of(DNNRegressor({.target = "x"}), result); },
              ThrowsMessage<Error>(HasSubstr("not trained")));
}

using Texts = std::vector<std::string>;

/// The number in a table's line that starts with `name`, in the cell `index` after that.
double number_in(const std::string& table, const std::string& name, int index) {
  std::size_t at = table.find('\n' + name + '|');
  for (int skipped = 0; skipped <= index; ++skipped) {
    at = table.find('|', at) + 1;
  }
  EXPECT_THAT(table, HasSubstr('\n' + name + '|'));
  return std::stod(table.substr(at));
}

/// y = 100 + 20 if the town is not Leeds + 10 a year + noise.
Table sales(int rows, int seed) {
  Texts towns;
  std::vector<double> days;
  std::vector<double> y;
  for (int row = 0; row < rows; ++row) {
    const double years = row % 97 / 48.0;
    towns.push_back(row % 2 == 0 ? "Leeds" : hostile);
    days.push_back(1'672'531'200 + years * 365 * 86'400);
    y.push_back(100 + row % 2 * 20 + 10 * years + noise(seed, row));
  }
  return Table{{"town", towns}, Column::of_dates("day", days), {"y", y}};
}

TEST(Page, LeadsWithTheScoreAndShowsWhatTheModelHasLearnt) {
  DNNRegressor model({.target = "y",
                      .features = {feature::vocabulary("town"), feature::numeric("day")},
                      .hidden_units = {4}});
  const TrainResult result = model.train(sales(200, 1));
  const Table test = sales(400, 2);
  const std::string html =
      page_of(Estimator(model), result, ReportOptions{.test = &test, .warnings = {hostile}});
  std::size_t at = 0;
  for (const std::string& next :
       Texts{"</b>RMSE", "<h2>Warnings", as_text, "<h2>Which columns", "<h2>What the leading",
             ">2024-01<", "<h2>Intervals", "<h2>Predicted", "examples a second"}) {
    at = html.find(next, at);
    ASSERT_NE(at, std::string::npos) << next;
  }
  const RegressionMetrics metrics = model.evaluate(test);
  EXPECT_THAT(html, HasSubstr(detail::page::number(metrics.errors.rmse, 2) + "</span></b>RMSE"));
  EXPECT_NEAR(number_in(cells(html, "<h1>"), "RMSE", 2), metrics.constant.rmse, 0.01);
  EXPECT_NEAR(number_in(cells(html, "<h2>Which"), "town", 1), model.importance(test)[0].increase,
              0.1);
  const std::string effects = cells(html, "<h2>What the leading");
  EXPECT_NEAR(number_in(effects, "Leeds", 1), 110, 1.5);
  EXPECT_NEAR(number_in(effects, as_text, 1), 130, 1.5);
  const Interval interval = model.predict_interval(test, 0.8);
  const Tensor y = test.to_tensor({"y"}, float64).squeeze(1);
  EXPECT_NEAR(number_in(cells(html, "<h2>Intervals"), "80%", 0),
              100 * mean(((interval.lower <= y) & (y <= interval.upper)).to(float64)).item(), 0.06);
}

TEST(Page, ShowsOnlyAFewTextsOfAColumnThatHardlyRepeats) {
  Texts notes;
  Texts classes;
  for (int row = 0; row < 300; ++row) {
    notes.push_back(hostile + std::to_string(row) + std::string(2000, 'x'));
    classes.push_back(hostile + std::to_string(row % 3));
  }
  const Table table{{"note", notes}, {"y", classes}};
  DNNClassifier model(
      {.target = "y", .features = {feature::vocabulary("note")}, .hidden_units = {8}});
  const TrainResult result = model.train(table, {.steps = 100});
  const std::string html = page_of(model, result, ReportOptions{&table});
  EXPECT_THAT(html, HasSubstr("hardly repeat"));
  const std::string text = cells(html, "<h2>What the leading");
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 12);
  EXPECT_LT(text.size(), 1500);
}

TEST(Page, OfAClassifierCountsEachRowUnderItsClasses) {
  Texts signs;
  Texts classes;
  for (int row = 0; row < 60; ++row) {
    signs.emplace_back(row % 2 == 0 ? "a" : "b");
    classes.push_back(row % 2 == 0 ? "A" : hostile);
  }
  DNNClassifier model({.target = "y", .hidden_units = {8}});
  const TrainResult result = model.train({{"x", signs}, {"y", classes}}, {.steps = 300});
  const Table test{{"x", Texts{"a", "a", "a", "b", "b", "a"}},
                   {"y", Texts{"A", "A", "A", "A", hostile, "new"}}};
  const std::string html = page_of(model, result, ReportOptions{&test});
  EXPECT_EQ(cells(html, "Predicted against"), "\n|Predicted|Actual|" + as_text + "|A|Correct|\n" +
                                                  as_text +
                                                  "|1|0|100.0%|\nA|1|3|75.0%|\nothers|0|1|0.0%|\n");
  EXPECT_THAT(html, AllOf(HasSubstr("<b>66.7% <span>"), HasSubstr("probability of A")));
}

TEST(Page, OfManyClassesListsTheCommonest) {
  Texts classes;
  for (int row = 0; row < 1000; ++row) {
    classes.push_back(row % 2 == 0 ? "usual" : "c" + std::to_string(row % 100));
  }
  const Table table{{"x", classes}, {"y", classes}};
  DNNClassifier model({.target = "y", .hidden_units = {8}});
  const TrainResult result = model.train(table, {.steps = 2});
  const std::string text =
      cells(page_of(model, result, ReportOptions{&table}), "Predicted against");
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 15);
  EXPECT_THAT(text, AllOf(HasSubstr("\nusual (12)|"), HasSubstr("|others|Correct")));
}

TEST(Page, OfAComparisonHasEachCandidateAndTheSweep) {
  Comparison comparison{
      .steps = 100,
      .candidates = {{{}, "one core", "--threads 1", "single", 1000, 0.5},
                     {{.time = {.communication = 0.1, .other = 0.9}}, hostile, "", "", 2500, 0.5},
                     {{}, "GPU", "", "", 0, 0, hostile}},
      .best = 1,
      .sweep = {{64, 32, {300, 200, 0}, 0}, {1024, 32, {400, 900, 0}, 1}}};
  EXPECT_THAT(page_of(comparison),
              AllOf(HasSubstr("<b>" + as_text + "</b>is the fastest"), HasSubstr("2,500"),
                    HasSubstr(">communication</td>"), HasSubstr("Did not run: " + as_text),
                    HasSubstr("width:40.0%"), HasSubstr("1.50&#215;"), HasSubstr("2.25&#215;")));

  DNNRegressor model({.target = "price", .hidden_units = {4}});
  const Table table = houses(20);
  const TrainResult result = model.train(table, {.steps = 3});
  const ReportOptions all{.test = &table, .comparison = &comparison};
  EXPECT_THAT(page_of(model, result, all),
              AllOf(HasSubstr("<h2>Loss"), HasSubstr("<h2>Predicted against"),
                    HasSubstr("<h2>Where the time went"), HasSubstr("<h2>Candidates"),
                    HasSubstr("2.25&#215;")));

  comparison.sweep[0].examples_per_s.pop_back();
  EXPECT_THAT([&] { page_of(model, result, all); }, ThrowsMessage<Error>(HasSubstr("not fit")));
  EXPECT_THAT([&] { page_of(comparison); }, ThrowsMessage<Error>(HasSubstr("does not fit")));
}

TEST(Axis, HoldsAnyValuesUnderAFewDistinctLabels) {
  using detail::page::Axis;
  const std::vector<std::vector<double>> cases{
      {0, 0},         {5, 5},   {-3, 1e-9}, {1e-200, 1e200}, {1e-310, 2e-310}, {0.01, 0.2},
      {1e9, 1e9 + 1}, {0, 1e5}, {1, NAN},   {-2, INFINITY},  {-1e299, 1e299},  {99.5, 100.5}};
  for (const std::vector<double>& values : cases) {
    SCOPED_TRACE(::testing::PrintToString(values));
    const Axis axis("", values, true);
    std::set<std::string> labels;
    for (const double tick : axis.ticks) {
      labels.insert(axis.label(tick));
    }
    EXPECT_EQ(labels.size(), axis.ticks.size());
    EXPECT_NEAR(labels.size(), 6, 4);
    EXPECT_NEAR(axis.position(values[0]), 0.5, 0.5);
  }
  EXPECT_THAT(Axis("", std::array{0.0, 100.0}).ticks, ElementsAre(0, 20, 40, 60, 80, 100));
  const Axis times = Axis::of_times("", std::array{0.0, 86'000.0});
  EXPECT_EQ(times.label(times.ticks[1]), "06:00");
  const Axis week = Axis::of_dates("", std::array{0.0, 7 * 86'400.0});
  EXPECT_EQ(week.label(week.ticks[1]), "1970-01-03");
}

}  // namespace
}  // namespace tensorlite::test
