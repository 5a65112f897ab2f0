// One random table, saved in many ways. Each gives the table and its predictions back, or is
// refused with the flag that settles it.

#include <tensorlite/train/row_predictor.h>

#include <iomanip>
#include <numeric>
#include <random>
#include <sstream>

#include "core/fail.h"
#include "estimator_support.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using detail::text;
using Texts = std::vector<std::string>;

template <class... Values>
std::string filled(const std::string& pattern, const Values&... values) {
  return detail::formatted(pattern, fmt::make_format_args(values...));
}

class Draws {
 public:
  explicit Draws(int seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int times) { return below(times) == 0; }
  std::string one_of(const Texts& choices) { return choices[below(std::ssize(choices))]; }

 private:
  std::mt19937 random_;
};

/// Amounts are in hundredths, weights in thousandths and shares in tenths of a percent.
struct Sale {
  std::string town{};
  std::string code{};
  std::optional<std::int64_t> amount{};
  std::int64_t count = 0;
  std::int64_t weight = 0;
  std::int64_t share = 0;
  std::array<int, 3> day{};
  int minute = 0;
};

/// How one person's program writes cells. The default is plain.
struct Style {
  std::string delimiter = ",";
  std::string decimal = ".";
  std::string thousands{};
  std::string money = "{}";
  std::string dates = "{0}-{1:02}-{2:02}";
  std::string missing{};
  bool has_brackets = false;
  bool has_percent = false;
  bool has_half_days = false;
  bool quotes_all = false;

  static Style drawn(Draws& draws) {
    Style style{.delimiter = draws.one_of({",", ";", "\t", "|"})};
    style.decimal = style.delimiter == ";" && !draws.one_in(4) ? "," : ".";
    style.thousands = draws.one_of({"", "", " ", "'", style.decimal == "." ? "," : "."});
    style.money = draws.one_of({"{}", "${}", "{} €", "US${}", "EUR {}", "{} kr", "£ {}"});
    style.dates =
        draws.one_of({style.dates, "{2:02}/{1:02}/{0}", "{1}/{2}/{0}", "{2:02}.{1:02}.{0}",
                      "{0}{1:02}{2:02}", "{2} {3} {0}", "{3} {2}, {0}"});
    style.missing = draws.one_of({"", "NA", "#N/A", "null", ".."});
    for (bool* flag :
         {&style.has_brackets, &style.has_percent, &style.has_half_days, &style.quotes_all}) {
      *flag = draws.one_in(3);
    }
    return style;
  }

  /// With the flags that leave nothing to find out.
  [[nodiscard]] CsvOptions settled(CsvOptions options) const {
    options.decimal = decimal;
    options.date_order = dates.starts_with("{1}") ? "mdy" : "dmy";
    return options;
  }

  [[nodiscard]] std::string number(std::int64_t value, int decimals) const {
    std::string digits = text("{:0{}}", value, decimals + 1);
    const std::int64_t whole = std::ssize(digits) - decimals;
    digits.insert(whole, decimals > 0 ? decimal : "");
    for (std::int64_t at = whole - 3; at > 0; at -= 3) {
      digits.insert(at, thousands);
    }
    return digits;
  }

  [[nodiscard]] std::string amount(std::optional<std::int64_t> value) const {
    if (!value) {
      return missing;
    }
    const std::string size = filled(money, number(std::abs(*value), 2));
    return *value >= 0 ? size : has_brackets ? "(" + size + ")" : "-" + size;
  }

  [[nodiscard]] Texts cells(const Sale& sale) const {
    const std::array months = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                               "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    const int hour = sale.minute / 60;
    return {sale.town,
            sale.code,
            amount(sale.amount),
            number(sale.count, 0),
            number(sale.weight, 3),
            has_percent ? number(sale.share, 1) + "%" : number(sale.share, 3),
            filled(dates, sale.day[0], sale.day[1], sale.day[2], months.at(sale.day[1] - 1)),
            has_half_days ? text("{}:{:02} {}", (hour + 11) % 12 + 1, sale.minute % 60,
                                 hour < 12 ? "AM" : "PM")
                          : text("{:02}:{:02}", hour, sale.minute % 60)};
  }
};

/// Some sales, of which the files have some columns.
class Sales {
 public:
  Sales(Draws& draws, int rows) {
    for (int row = 0; row < rows; ++row) {
      Sale& sale = sales_.emplace_back();
      sale.town = draws.one_of({"Köln", "São Paulo", "Leeds, West", "Orléans", "The \"Hub\""});
      sale.code = row == 0 ? "007" : draws.one_of({"007", "042", "110"});
      if (row == 0 || !draws.one_in(8)) {
        sale.amount = draws.below(900'000) - 100'000;
      }
      sale.count = 1 + draws.below(40'000);
      sale.weight = 1000 + draws.below(500'000);
      sale.share = 1 + draws.below(999);
      sale.day = {2019 + draws.below(6), 1 + draws.below(12), 1 + draws.below(28)};
      sale.minute = draws.below(24 * 60);
    }
    for (int column = 0; column < std::ssize(names_); ++column) {
      if (column == 0 || column == 3 || !draws.one_in(3)) {
        columns_.insert(columns_.begin() + draws.below(std::ssize(columns_) + 1), column);
      }
    }
  }

  [[nodiscard]] Texts names() const { return chosen(names_); }
  [[nodiscard]] Texts cells(const Style& style, std::int64_t row) const {
    return chosen(style.cells(sales_[row]));
  }

  [[nodiscard]] static std::string line(const Style& style, const Texts& cells) {
    std::string result;
    for (const std::string& cell : cells) {
      const bool needs_quotes =
          style.quotes_all || cell.find_first_of(style.delimiter + "\"") != std::string::npos;
      std::ostringstream written;
      needs_quotes ? written << std::quoted(cell, '"', '"') : written << cell;
      result += written.str() + (&cell == &cells.back() ? "\n" : style.delimiter);
    }
    return result;
  }

  [[nodiscard]] Texts lines(const Style& style) const {
    Texts all{line(style, names())};
    for (std::int64_t row = 0; row < std::ssize(sales_); ++row) {
      all.push_back(line(style, cells(style, row)));
    }
    return all;
  }

  [[nodiscard]] std::string total(const Style& style, const std::string& label) const {
    Sale sum{.amount = 0};
    for (const Sale& sale : sales_) {
      *sum.amount += sale.amount.value_or(0);
      sum.count += sale.count;
      sum.weight += sale.weight;
    }
    return line(style, chosen({label, "", style.amount(sum.amount), style.number(sum.count, 0),
                               style.number(sum.weight, 3), "", "", ""}));
  }

 private:
  [[nodiscard]] Texts chosen(const Texts& all) const {
    Texts some;
    std::ranges::transform(columns_, std::back_inserter(some), [&](int c) { return all[c]; });
    return some;
  }

  Texts names_{"town", "code", "amount", "count", "weight", "share", "day", "at"};
  std::vector<Sale> sales_;
  std::vector<int> columns_;
};

std::string joined(const Texts& lines) {
  return std::accumulate(lines.begin(), lines.end(), std::string());
}

/// For text whose characters are those of Windows-1252.
std::string encoded(const std::string& utf8, const std::string& encoding) {
  if (encoding.starts_with("UTF-8")) {
    return (encoding == "UTF-8" ? "" : "\uFEFF") + utf8;
  }
  std::string bytes = encoding == "UTF-16 with a mark" ? "\xFF\xFE" : "";
  for (std::size_t at = 0; at < utf8.size(); ++at) {
    const bool is_euro = utf8.substr(at, 3) == "€";
    const bool is_long = !is_euro && (utf8[at] & 0x80) != 0;
    const char latin =
        static_cast<char>(is_long ? utf8[at] << 6 | (utf8[at + 1] & 0x3F) : utf8[at]);
    at += is_euro ? 2 : int{is_long};
    if (encoding.starts_with("UTF-16")) {
      bytes += is_euro ? "\xAC\x20" : std::string{latin, '\0'};
    } else {
      bytes += is_euro ? '\x80' : latin;
    }
  }
  return bytes;
}

std::string with_surroundings(const Sales& sales, const Style& style, Draws& draws) {
  Texts lines = sales.lines(style);
  const auto rows = static_cast<int>(lines.size()) - 1;
  const auto padded = [&](const std::string& first) {
    Texts cells(draws.one_in(2) ? 1 : sales.names().size());
    cells[0] = first;
    return Sales::line(style, cells);
  };
  if (rows > 20 && draws.one_in(2)) {
    const std::array places = {0, rows, draws.below(rows)};
    lines.insert(lines.begin() + 1 + places.at(draws.below(3)),
                 sales.total(style, draws.one_of({"Total", "Summe", "Whole country", ""})));
  }
  if (draws.one_in(3)) {
    lines.push_back(draws.one_of({"", "\n", padded("")}));
    lines.push_back(padded(draws.one_of({"Source: our ledger", "* Figures are provisional"})));
  }
  if (draws.one_in(3)) {
    lines.insert(lines.begin(), {padded("Sales by town"), draws.one_of({"", "\n"})});
  }
  const std::string ending = draws.one_of({"\n", "\r\n", "\r"});
  std::string file;
  for (const char c : joined(lines)) {
    file += c == '\n' ? ending : std::string(1, c);
  }
  return file;
}

/// Nothing if it is refused as ambiguous.
std::optional<Table> unless_ambiguous(const std::string& file, const CsvOptions& options) try {
  return parse_csv(file, options);
} catch (const Error& error) {
  EXPECT_THAT(error.what(), ::testing::ContainsRegex("--decimal|--date-order"));
  return std::nullopt;
}

TEST(Spellings, GiveOneTableOrARefusal) {
  constexpr int rounds = 400;
  int refusals = 0;
  for (int seed = 1100; seed < 1100 + rounds && !HasFailure(); ++seed) {
    Draws draws(seed);
    const Sales sales(draws, 3 + draws.below(seed % 2 == 0 ? 8 : 130));
    const Style style = Style::drawn(draws);
    const std::string file = with_surroundings(sales, style, draws);
    const std::string encoding = draws.one_of(
        {"UTF-8", "UTF-8 with a mark", "UTF-16", "UTF-16 with a mark", "Windows-1252"});
    SCOPED_TRACE(text("seed {}, in {}:\n{}", seed, encoding, file));
    const Texts plain = sales.lines({});
    const Rows expected = cells(parse_csv(joined(plain)));
    ASSERT_EQ(expected.size(), plain.size());
    const std::string bytes = encoded(file, encoding);
    const std::optional<Table> table = unless_ambiguous(bytes, {});
    refusals += table ? 0 : 1;
    EXPECT_EQ(cells(table ? *table : parse_csv(bytes, style.settled({}))), expected);
  }
  EXPECT_GT(refusals, 0);
  EXPECT_LT(refusals, rounds / 10);
}

Numbers predicted(const DNNRegressor& model, const Table& table) {
  return model.predict(table).to_vector<double>();
}

TEST(Spellings, ARowPredictsTheSameAloneAsWithinItsFile) {
  constexpr int rows = 30;
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    Draws draws(seed);
    const Sales sales(draws, rows);
    const Style own = Style::drawn(draws);
    Style other = Style::drawn(draws);
    other.money = own.money;
    SCOPED_TRACE(
        text("seed {}:\n{}{}", seed, joined(sales.lines(own)), joined(sales.lines(other))));
    const std::string file = joined(sales.lines(own));
    std::vector<Column> columns =
        unless_ambiguous(file, {}).value_or(parse_csv(file, own.settled({}))).columns();
    columns.emplace_back("y", column_of(rows, [](int row) { return noise(1, row); }));
    DNNRegressor model({.target = "y", .hidden_units = {8}, .keep = sales.names()});
    model.train(Table(columns), {.steps = 3, .strategy = OneDeviceStrategy()});
    const Numbers expected = predicted(model, Table(columns));
    const CsvOptions options = model.csv_for_predict();
    EXPECT_EQ(predicted(model, parse_csv(file, options)), expected);
    if (const auto table = unless_ambiguous(joined(sales.lines(other)), options)) {
      EXPECT_EQ(predicted(model, *table), expected);
    }
    RowPredictor predictor(model, sales.names());
    const std::string header = sales.lines(own)[0];
    for (int row = 0; row < rows; ++row) {
      const Texts texts = sales.cells(own, row);
      const Table alone = parse_csv(header + Sales::line(own, texts), options);
      EXPECT_NEAR(predicted(model, alone)[0], expected[row], 1e-6) << row;
      EXPECT_NEAR(predictor.predict(std::vector<Cell>(texts.begin(), texts.end()))[0],
                  expected[row], 1e-5)
          << row;
    }
  }
}

}  // namespace
}  // namespace tensorlite::test
