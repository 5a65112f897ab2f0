// Tables as spreadsheets and people write them.

#include <zlib.h>

#include "support/files.h"
#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

std::string utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const char low = static_cast<char>(unit & 0xFFU);
    const char high = static_cast<char>(unit >> 8U);
    bytes += is_big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

std::string gzip(const std::string& text) {
  const TempDir folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return read_file(folder / "packed");
}

TEST(Dialects, AllGiveTheCleanFilesTable) {
  const std::string clean = "town,cost,day\nKöln,1234.5,2024-01-31\nLyon,,2024-02-01\nOslo,-7,\n";
  const std::u16string wide =
      u"town,cost,day\nKöln,1234.5,2024-01-31\nLyon,,2024-02-01\nOslo,-7,\n";
  const Table expected = parse_csv(clean);
  EXPECT_THAT(numbers(expected, "cost"), ElementsAre(1234.5, IsNan(), -7));
  EXPECT_THAT(numbers(expected, "day"), ElementsAre(1706659200, 1706745600, IsNan()));
  for (const std::string& text : std::vector<std::string>{
           "town;cost;day\nKöln;1234,5;31.01.2024\nLyon;;01.02.2024\nOslo;-7;\n",
           "town;cost;day\nKöln;1.234,50;31/01/2024\nLyon;n/a;01/02/2024\nOslo;-7,00;NA\n",
           "town\tcost\tday\nKöln\t1 234,5\t31 Jan 2024\nLyon\tNULL\t1 Feb 2024\nOslo\t\u22127\t\n",
           "town,cost,day\nKöln,\"$1,234.50\",1/31/2024\nLyon,#N/A,2/1/2024\nOslo,($7.00),\n",
           "town|cost|day\nKöln|1'234.5|2024-01-31T01:00:00+01:00\nLyon|?|2024/2/1\nOslo|-7|-\n",
           "town,cost,day\r\nK\xF6ln,1234.5,2024-01-31\r\nLyon,,2024-02-01\r\nOslo,-7,\r\n",
           "Sales by town\n\n" + clean,
           "Sales by town,,\n,,\n" + clean + ",,\n",
           "# exported\n# from a shop\n" + clean,
           "sep=,\n" + clean,
           clean + "Total,1227.5,\n",
           utf16(u"\uFEFF" + wide, false),
           utf16(u"\uFEFF" + wide, true),
           utf16(wide, false),
           gzip(clean),
           gzip(clean.substr(0, 30)) + gzip(clean.substr(30)),
       }) {
    EXPECT_EQ(cells(parse_csv(text)), cells(expected)) << text;
  }
}

TEST(Dialects, WhatIsAmbiguousNamesTheFlagThatSettlesIt) {
  const char* const dates = "day,y\n01/02/2024,1\n03/04/2024,2\n";
  EXPECT_ERROR(parse_csv(dates), "line 2", "'01/02/2024'", "--date-order");
  EXPECT_EQ(parse_csv(dates, {.date_order = "dmy"}).column("day").text(0), "2024-02-01");
  EXPECT_EQ(parse_csv(dates, {.date_order = "mdy"}).column("day").text(0), "2024-01-02");
  EXPECT_ERROR(parse_csv("day,y\n01.02.2024,1\n03.04.2024 8:05,2\n", {.date_order = "mdy"}),
               "'01.02.2024'", "day first", "slashes");
  const char* const amounts = "a;y\n1,500;1\n2,250;2\n";
  EXPECT_ERROR(parse_csv(amounts), "line 2", "'1,500'", "--decimal");
  EXPECT_THAT(numbers(parse_csv(amounts, {.decimal = ","}), "a"), ElementsAre(1.5, 2.25));
  EXPECT_THAT(numbers(parse_csv(amounts, {.decimal = "."}), "a"), ElementsAre(1500, 2250));
  EXPECT_ERROR(parse_csv("a;y\n1,5;1\n2.5;2\n3.5;3\n"), "line 2", "decimal mark");
  EXPECT_ERROR(parse_csv("a,y\n$5,1\n€6,2\n"), "line 3", "unit");
}

TEST(Dialects, OtherColumnsSettleAPointInThousands) {
  EXPECT_THAT(numbers(parse_csv("a;b\n1.500;0,5\n2.250;1,25\n"), "a"), ElementsAre(1500, 2250));
  EXPECT_THAT(numbers(parse_csv("a;b\n1.500;0.5\n2.250;1.25\n"), "a"), ElementsAre(1.5, 2.25));
}

TEST(Dialects, AFileWithoutAHeaderKeepsItsFirstRow) {
  std::string warnings;
  const Table table =
      parse_csv("1.5,x,7\n2.5,y,8\n", {.on_warning = [&](auto& w) { warnings += w; }});
  EXPECT_EQ(cells(table),
            (Rows{{"column_1", "column_2", "column_3"}, {"1.5", "x", "7"}, {"2.5", "y", "8"}}));
  EXPECT_THAT(warnings, HasSubstr("--header"));
  EXPECT_EQ(cells(parse_csv("1.5,x\n", {.names = {"a", "b"}})), (Rows{{"a", "b"}, {"1.5", "x"}}));
}

TEST(Dialects, GivenNamesGiveWayToAHeaderThatHasThemInAnotherOrder) {
  EXPECT_THAT(numbers(parse_csv("b,a\n1,2\n", {.names = {"a", "b"}}), "a"), ElementsAre(2));
  EXPECT_THAT(numbers(parse_csv("x,b\n1,2\n", {.names = {"a", "b"}}), "a"), ElementsAre(1));
  EXPECT_ERROR(parse_csv("1,2\n3,4.5\n", {.numeric = {"a"}}), "'a'", "--columns");
}

TEST(Dialects, AWideTitleIsFoundByTheNamesOrPointedTo) {
  const char* const text = "Report,Q3,Final\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n";
  EXPECT_ERROR(parse_csv(text), "line 2", "--skip-lines");
  EXPECT_THAT(numbers(parse_csv(text, {.numeric = {"x", "y"}}), "x"), ElementsAre(1, 4, 7));
}

TEST(Dialects, OneWordNeverTurnsNumbersIntoCategoriesHoweverOftenItComes) {
  std::string text = "x,y\n";
  for (int row = 0; row < 100; ++row) {
    text += row % 5 == 0 ? std::to_string(row) + ".5,1\n" : "unknown,1\n";
  }
  EXPECT_ERROR(parse_csv(text), "line 3", "'unknown'", "--missing");
  EXPECT_EQ(parse_csv(text, {.missing = {"unknown"}}).column("x").missing(), 80);
  EXPECT_ERROR(parse_csv("a,y\n5%,1\n0,1\n6,1\n"), "line 4", "lacks the %");
}

TEST(Dialects, OptionsSayWhatTheFileCannot) {
  EXPECT_THAT(numbers(parse_csv("a\n-999\n2\n", {.missing = {"-999"}}), "a"),
              ElementsAre(IsNan(), 2));
  EXPECT_EQ(cells(parse_csv("p,q\na,b\n1,2\n", {.skip_lines = 1})), (Rows{{"a", "b"}, {"1", "2"}}));
  EXPECT_EQ(parse_csv("a,b\n\xC4\xE0,1\n", {.encoding = "CP1251"}).column("a").text(0), "Да");
  EXPECT_ERROR(parse_csv("a\n1\n", {.encoding = "none such"}), "none such");
}

TEST(Dialects, SeveralFilesAreMatchedByName) {
  const TempDir folder;
  const std::string first = folder.write("1.csv", "a,b\n1,x\n");
  const std::string second = folder.write("2.csv.gz", gzip("b;a\ny;2\n"));
  EXPECT_EQ(cells(read_table({first, second})), (Rows{{"a", "b"}, {"1", "x"}, {"2", "y"}}));
  EXPECT_ERROR(read_table({first, folder.write("3.csv", "a,c\n1,x\n")}), "3.csv", "'c'");
  EXPECT_ERROR(read_table({first, folder.write("4.csv", "a,b\n5,x\nno,y\n")}, {.numeric = {"a"}}),
               "4.csv, line 3");
}

TEST(Dialects, ACutGzipFileIsRefused) {
  const std::string packed = gzip("a,b\n1,2\n3,4\n");
  EXPECT_ERROR(parse_csv(packed.substr(0, packed.size() - 5)), "gzip");
}

TEST(Dialects, ReadsTheOriginalAdultFiles) {
  SKIP_WITHOUT_SHARED("data/adult.data.gz");
  Rows expected = cells(read_csv(shared_path("data/adult.csv")));
  Rows actual =
      cells(read_table({shared_path("data/adult.data.gz"), shared_path("data/adult.test.gz")},
                       {.names = expected[0]}));
  ASSERT_EQ(actual.size(), 1 + 32'561 + 16'281);
  for (std::size_t row = 1 + 32'561; row < expected.size(); ++row) {
    expected[row].back() += '.';
  }
  EXPECT_TRUE(actual == expected);
}

TEST(Limits, AreStatedWhenTheyAreMet) {
  const std::string large(17 << 20, 'x');
  EXPECT_EQ(parse_csv("a,b\n1," + large.substr(1 << 20) + "\n").rows(), 1);
  EXPECT_ERROR(parse_csv("a,b\n1," + large + "\n"), "line 2", "16 MiB");
  EXPECT_ERROR(parse_csv("a,b\n1,\"" + large + large), "line 2", "MiB");
  std::string names = "c";
  for (int column = 0; column < 100'000; ++column) {
    names += ",c" + std::to_string(column);
  }
  EXPECT_ERROR(parse_csv(names + "\n"), "100000");
}

}  // namespace
}  // namespace tensorlite::test
