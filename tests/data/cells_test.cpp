// What a column's cells mean.

#include "support/files.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

Column read_column(const Texts& texts, const CsvOptions& options = {}) {
  std::string text = "x;other\n";
  for (const std::string& cell : texts) {
    text += cell + ";a\n";
  }
  return parse_csv(text, options).column("x");
}

Texts texts_of(const Column& column) {
  Texts texts;
  for (std::int64_t row = 0; row < column.size(); ++row) {
    texts.push_back(column.text(row));
  }
  return texts;
}

void expect_read_as(const Texts& written, ColumnKind kind, const Texts& expected) {
  const Column column = read_column(written);
  EXPECT_EQ(column.kind(), kind) << written[0];
  EXPECT_EQ(texts_of(column), expected) << written[0];
}

TEST(Cells, MoneyInAnyCurrencyIsANumber) {
  for (const Texts& written : std::vector<Texts>{
           {"$1,234.50", "-$7.00", "$0.00"},
           {"US$1,234.50", "(US$7.00)", " US$ -  "},
           {"$ 1,234.50", "$ (7.00)", "$ -"},
           {"1.234,50 €", "-7,00 €", "- €"},
           {"€ 1.234,50", "€ 7,-", "€ 0,-"},
           {"1\u202F234,50\u00A0€", "\u22127,00\u00A0€", "0,00\u00A0€"},
           {"R$ 1.234,50", "-R$ 7,00", "R$ 0,00"},
           {"1 234,50 zł", "-7,00 zł", "0,00 zł"},
           {"1 234,50 kr", "7,00- kr", "0 kr"},
           {"CHF 1’234.50", "CHF-7.00", "CHF 0.00"},
           {"USD 1234.5", "USD -7", "$0"},
           {"1234.50 EUR", "-7.00 EUR", "0.00 EUR"},
           {"Rs. 1,234.50", "Rs. -7.00", "Rs. 0.00"},
           {"₹1,234.50", "-₹7", "₹0"},
           {"R1 234.50", "-R7.00", "R0.00"},
           {"1 234,50 руб.", "-7,00 руб.", "0,00 руб."},
           {"Fr. 1'234.50", "Fr. -7.–", "Fr. 0.–"},
           {"N$1234.5", "-N$7", "N$0"},
           {"1234.5元", "-7元", "0元"},
           {"1,234.5円", "-7円", "0円"},
       }) {
    const bool is_positive = written[1] == "€ 7,-";
    expect_read_as(written, ColumnKind::numeric, {"1234.5", is_positive ? "7" : "-7", "0"});
  }
  expect_read_as({"Rs. 1,234.50/-", "Rs. 70/-"}, ColumnKind::numeric, {"1234.5", "70"});
  expect_read_as({"₹12,34,567", "₹1,00,000.50"}, ColumnKind::numeric, {"1234567", "100000.5"});
}

TEST(Cells, NamesAndCodesKeepTheirSpelling) {
  for (const Texts& written :
       std::vector<Texts>{{"01738", "90210", "00501"},
                          {"01", "007", "10"},
                          {"R2", "R5", "R10"},
                          {"A-", "B-", "O+"},
                          {"1.2.10", "1.3.1", "2.0.0"},
                          {"2011/12", "2010/11", "2009/10"},
                          {"9:00-10:00", "10:00-11:00", "9:00-10:00"},
                          {"36 months", "60 months", "36 months", "60 months"},
                          {"1152921504606846977", "1152921504606846978", "1152921504606846977"}}) {
    expect_read_as(written, ColumnKind::categorical, written);
  }
  expect_read_as({"01738", "n/a"}, ColumnKind::categorical, {"01738", ""});
  EXPECT_THAT(texts_of(read_column({"007", "010"}, {.numeric = {"x"}})), ElementsAre("7", "10"));
}

TEST(Cells, DatesAndMonths) {
  for (const Texts& written : std::vector<Texts>{{"20240131", "20240201"},
                                                 {"31012024", "01022024"},
                                                 {"20240131.0", "20240201.0"},
                                                 {"20,240,131", "20,240,201"},
                                                 {"31-Jan-24", "1-Feb-24"},
                                                 {"January 31st, 2024", "February 1st, 2024"},
                                                 {"Wed, 31 Jan 2024", "Thu, 1 Feb 2024"},
                                                 {"31. Januar 2024", "1. Februar 2024"},
                                                 {"31 janv. 2024", "1er févr. 2024"},
                                                 {"2024年1月31日", "2024年2月1日"}}) {
    expect_read_as(written, ColumnKind::date, {"2024-01-31", "2024-02-01"});
  }
  for (const Texts& written : std::vector<Texts>{{"2024-01", "2024-04"},
                                                 {"01/2024", "04/2024"},
                                                 {"Jan 2024", "April 2024"},
                                                 {"Jan-24", "Apr-24"},
                                                 {"2024M01", "2024M04"},
                                                 {"2024-Q1", "2024-Q2"}}) {
    expect_read_as(written, ColumnKind::date, {"2024-01-01", "2024-04-01"});
  }
  EXPECT_EQ(read_column({"202401", "202402", "202403", "202404", "202405", "202406"}).text(5),
            "2024-06-01");
  expect_read_as({"200001", "201012"}, ColumnKind::numeric, {"200001", "201012"});
  expect_read_as({"20240131", "20245555"}, ColumnKind::numeric, {"20240131", "20245555"});
  EXPECT_EQ(read_column({"45322", "45323.5"}, {.dates = {"x"}}).text(1), "2024-02-01T12:00:00");
}

TEST(Cells, AWeekIsItsMonday) {
  expect_read_as({"2024-W05", "2020W53", "2026-W01"}, ColumnKind::date,
                 {"2024-01-29", "2020-12-28", "2025-12-29"});
}

TEST(Cells, DatesWithPointsAndTheMonthFirstGetAWarning) {
  Texts written;
  for (int day = 10; day <= 31; ++day) {
    written.push_back("01." + std::to_string(day) + ".2024");
  }
  std::string warnings;
  EXPECT_EQ(read_column(written, {.on_warning = into(warnings)}).kind(), ColumnKind::categorical);
  EXPECT_THAT(warnings, HasSubstr("'01.13.2024'"));
}

TEST(Cells, ZonesByOffsetOrByName) {
  for (const char* written :
       {"2024-07-01T12:00:00Z", "2024-07-01 14:00+02:00", "2024-07-01 14:00:00 CEST",
        "2024-07-01 8:00 AM EDT", "2024-07-01 13:00 Europe/London", "2024-07-01 12:00 UTC",
        "2024-07-01T14:00+02:00[Europe/Paris]", "Mon Jul 01 05:00:00 PDT 2024", "20240701120000"}) {
    expect_read_as({written}, ColumnKind::date, {"2024-07-01T12:00:00"});
  }
}

TEST(Cells, TimesOfDay) {
  for (const Texts& written : std::vector<Texts>{{"08:05:00", "16:45:00"},
                                                 {"8:05", "16:45"},
                                                 {"8:05 AM", "4:45 p.m."},
                                                 {"8h05", "16h45"},
                                                 {"8 h 05", "16 h 45"},
                                                 {"8:05 Uhr", "16.45 Uhr"},
                                                 {"8.05am", "4.45 pm"},
                                                 {"08:05 hrs", "16:45 h"}}) {
    expect_read_as(written, ColumnKind::time, {"08:05:00", "16:45:00"});
  }
  EXPECT_EQ(read_column({"12:00 AM", "12:00 PM"}).numbers()[1], 43'200);
  expect_read_as({"8.30 h", "7.25 h"}, ColumnKind::numeric, {"8.3", "7.25"});
  expect_read_as({"8.30", "7.25"}, ColumnKind::numeric, {"8.3", "7.25"});
  expect_read_as({"31.1.2024 8.05", "01/31/2024 16h45"}, ColumnKind::date,
                 {"2024-01-31T08:05:00", "2024-01-31T16:45:00"});
  EXPECT_ERROR(read_column({"8:05", "9:10", "9:15", "noon"}), "line 5", "'noon'");
}

TEST(Cells, SignsOfMissing) {
  EXPECT_EQ(read_column({"1", "..", ":", "…", "#NV", "2"}).missing(), 4);
  EXPECT_EQ(read_column({"-999", "-999.0", "-9.99e2", "2.5"}, {.missing = {"-999"}}).missing(), 3);
  EXPECT_EQ(read_column({"-999,00", "2,5"}, {.missing = {"-999.0"}}).missing(), 1);
}

TEST(Cells, AColumnsOwnEvidenceComesFirst) {
  const Table table = parse_csv(
      "a;b;c;d\n1,5;1.843;13/01/2024;01/13/2024\n"
      "2,250;0.5;01/02/2024;01/02/2024\n");
  EXPECT_THAT(cells(table)[1], ElementsAre("1.5", "1.843", "2024-01-13", "2024-01-13"));
  EXPECT_THAT(cells(table)[2], ElementsAre("2.25", "0.5", "2024-02-01", "2024-01-02"));
}

TEST(Cells, PointsThatLookLikeThousandsAreNotTakenAsDecimalOnes) {
  EXPECT_ERROR(parse_csv("a,b\n950,x\n12.500,y\n1.234,z\n"), "line 3", "--decimal");
  EXPECT_THAT(numbers(parse_csv("a,b\n€950,x\n€12.500,y\n"), "a"), ElementsAre(950, 12'500));
  EXPECT_THAT(numbers(parse_csv("a,b\n9.000,x\n12.500,y\n"), "a"), ElementsAre(9, 12.5));
  EXPECT_THAT(numbers(parse_csv("a,b\n9,x\n12.125,y\n"), "a"), ElementsAre(9, 12.125));
}

TEST(Cells, EachFileHasItsOwnDecimalMark) {
  const TempDir folder;
  const Table table = read_table({folder.write("1.csv", "a,b\n1.5,x\n1.250,y\n"),
                                  folder.write("2.csv", "a;b\n2,5;x\n1.250;y\n")});
  EXPECT_THAT(numbers(table, "a"), ElementsAre(1.5, 1.25, 2.5, 1250));
}

TEST(Cells, AccentsMatchInEitherFormAndAreKeptAsWritten) {
  EXPECT_THAT(read_column({"Zu\u0308rich", "Zürich"}).categories(), ElementsAre("Zürich"));
  EXPECT_THAT(read_column({"Zu\u0308rich", "Bern"}).categories(),
              ElementsAre("Zu\u0308rich", "Bern"));
  EXPECT_TRUE(parse_csv("anne\u0301e,b\n1,2\n", {.categorical = {"ANNÉE"}}).has_column("ANNÉE"));
}

TEST(Encodings, OnlyUnicodeIsDetected) {
  std::string warnings;
  const std::string cyrillic = "a,b\n\xCC\xEE\xF1\xEA\xE2\xE0,1\n";
  EXPECT_EQ(parse_csv(cyrillic, {.on_warning = into(warnings)}).column("a").text(0), "Ìîñêâà");
  EXPECT_THAT(warnings, HasSubstr("--encoding"));
  EXPECT_EQ(parse_csv(cyrillic, {.encoding = "cp1251"}).column("a").text(0), "Москва");
  EXPECT_EQ(parse_csv("a,b\nМосква,1\n", {.encoding = "cp1251"}).column("a").text(0), "Москва");
  EXPECT_EQ(parse_csv("a,b\n\x93\x8C\x8B\x9E,1\n", {.encoding = "shift_jis"}).column("a").text(0),
            "東京");
}

TEST(Encodings, AreToldWhereAsciiEnds) {
  std::string text = "a,b\n";
  while (text.size() < 300'000) {
    text += "plain,1\n";
  }
  for (const char* last : {"Köln,2\n", "K\xF6ln,2\n"}) {
    EXPECT_THAT(parse_csv(text + last).column("a").categories(), ElementsAre("plain", "Köln"));
  }
  EXPECT_ERROR(parse_csv("ä," + text.substr(2) + "K\xF6ln,2\n"), "mixes encodings");
}

TEST(OtherFormats, AreRefusedByName) {
  EXPECT_ERROR(parse_csv(std::string("ARROW1\0\0\xFF\xFF", 10)), "Feather");
  EXPECT_ERROR(parse_csv("{\"a\": 1, \"b\": \"x\"}\n{\"a\": 2, \"b\": \"y\"}\n"), "JSON lines");
  EXPECT_ERROR(parse_csv("<!DOCTYPE html>\n<html>"), "web page");
}

}  // namespace
}  // namespace tensorlite::test
