// What people put around and among a table's rows.

#include <numeric>
#include <random>

#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::HasSubstr;

class Surroundings : public ::testing::Test {
 protected:
  static constexpr int count = 300;

  Surroundings() {
    std::mt19937 random(1);
    for (int row = 0; row < count; ++row) {
      staff.push_back(5 + static_cast<int>(random() % 40));
      sales.push_back(100 + static_cast<int>(random() % 900));
    }
  }

  [[nodiscard]] std::string rows(int first, int end) const {
    std::string text;
    for (int row = first; row < end; ++row) {
      text += "Branch " + std::to_string(row) + (row % 2 == 0 ? ",east," : ",west,") +
              std::to_string(staff[row]) + "," + std::to_string(sales[row]) + "\n";
    }
    return text;
  }

  [[nodiscard]] std::string total(const std::string& labels, int first = 0, int end = count) const {
    const auto sum = [&](const std::vector<int>& values) {
      return std::to_string(std::accumulate(values.begin() + first, values.begin() + end, 0));
    };
    return labels + "," + sum(staff) + "," + sum(sales) + "\n";
  }

  void expect_only_the_rows(const std::string& body, const std::string& warning) const {
    std::string warnings;
    const Table table = parse_csv(header + body, {.on_warning = into(warnings)});
    EXPECT_EQ(table.rows(), count);
    EXPECT_TRUE(cells(table) == cells(parse_csv(header + rows(0, count))));
    EXPECT_THAT(warnings, HasSubstr(warning));
  }

  const std::string header = "branch,region,staff,sales\n";
  std::vector<int> staff;
  std::vector<int> sales;
};

TEST_F(Surroundings, ATotalIsSkippedWhereverItStandsAndWhateverItIsCalled) {
  for (const char* labels : {"Total,", "Insgesamt,", "Whole firm,everywhere", ","}) {
    for (const int above : {0, 1, 170, count - 1, count}) {
      SCOPED_TRACE(std::string(labels) + " below " + std::to_string(above));
      expect_only_the_rows(rows(0, above) + total(labels) + rows(above, count),
                           "line " + std::to_string(above + 2) + ": skipped");
    }
  }
}

TEST_F(Surroundings, SoAreTheTotalsOfGroups) {
  for (const char* labels : {"Subtotal,", "Division,all"}) {
    std::string below;
    std::string above;
    for (int first = 0; first < count; first += 20) {
      below += rows(first, first + 20) + total(labels, first, first + 20);
      above += total(labels, first, first + 20) + rows(first, first + 20);
    }
    SCOPED_TRACE(labels);
    expect_only_the_rows(below + total("Firm,all"), "and 15 more");
    expect_only_the_rows(total("Firm,all") + above, "and 15 more");
  }
}

TEST_F(Surroundings, ALabelledLastRowNeedNotAddUp) {
  expect_only_the_rows(rows(0, count) + "Total,,99999,999999\n", "totals");
  expect_only_the_rows(rows(0, count) + total("Total,") + "Average,,25,550\nMax,,44,999\n",
                       "2 more");
}

TEST_F(Surroundings, RowsThatOnlyLookLikeTotalsStay) {
  EXPECT_EQ(parse_csv(header + rows(0, count) + "Total,east,20,500\n").rows(), count + 1);
  EXPECT_EQ(parse_csv(header + rows(0, count) + "Max,,20,500\n").rows(), count + 1);
  EXPECT_EQ(parse_csv(header + rows(0, count) + "Head office,east,7000,90000\n").rows(), count + 1);
  for (const char* text : {"x,y\n1,10\n2,20\n3,30\n4,40\n", "x,y\n1,1\n1,1\n2,2\n4,4\n",
                           "x,y\n0,0\n0,0\n0,0\n0,0\n", "x,y\n1,2\n2,4\n3,6\n6,12\n"}) {
    EXPECT_EQ(parse_csv(text).rows(), 4) << text;
  }
}

TEST_F(Surroundings, RandomRowsAreNoTotals) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const int length = 10 + round;
    std::string text = "a,b,c\n";
    for (int cell = 0; cell < 3 * length; ++cell) {
      const auto heavy = static_cast<int>(1000 / (1 + random() % 1000));
      text += std::to_string(round % 2 == 0 ? heavy : static_cast<int>(random() % 21) - 10);
      text += cell % 3 == 2 ? '\n' : ',';
    }
    ASSERT_EQ(parse_csv(text).rows(), length) << text;
  }
}

TEST_F(Surroundings, TotalsCanBeKept) {
  const std::string text = header + total("Total,") + rows(0, count);
  EXPECT_EQ(parse_csv(text, {.keep_totals = true}).rows(), count + 1);
  EXPECT_EQ(parse_csv(text, {.keep_empty_rows = true}).rows(), count + 1);
}

TEST_F(Surroundings, NotesBelowTheTableAreSkipped) {
  for (const char* notes :
       {"Source: head office\n", "\nProvisional\n", ",,,\nSource: census, 2021,,\n",
        "* estimated,,,\n** revised,,,\n", "______\n\"Since 2005:\n\nnew borders\"\n© The office\n",
        "\n(300 rows affected)\n", "# end\n", "\n300 rows\n", "\nNotes,,,\n1,With tax,,\n",
        "End of report\n", "(300 rows)\n", "EOF\n", "TRAILER,300\n", "Notes\n1,With tax\n",
        "Note: in euros, net, rounded, provisional\n"}) {
    SCOPED_TRACE(notes);
    expect_only_the_rows(rows(0, count) + notes, "skipped as notes");
    expect_only_the_rows(rows(0, count) + total("Total,") + notes, "totals");
  }
}

TEST_F(Surroundings, SoAreNotesThatStandInTheColumnsOfNumbers) {
  for (const char* notes :
       {"Source,The office,\n", ",,\nPublisher,The office,\nUpdated,2024-01-31,\n",
        "\nRecords,3\nMade,2024-01-31\n"}) {
    std::string warnings;
    const Table table =
        parse_csv(std::string("shop,sales,staff\na,17,4\nb,52,9\nc,31,2\nd,44,7\ne,29,3\n") + notes,
                  {.on_warning = into(warnings)});
    EXPECT_EQ(table.rows(), 5) << notes;
    EXPECT_THAT(warnings, HasSubstr("skipped as notes"));
  }
  EXPECT_EQ(parse_csv(header + rows(0, count) + "Source,east,20,500\n").rows(), count + 1);
}

TEST_F(Surroundings, ALineOfDashesBelowTheHeaderIsSkipped) {
  expect_only_the_rows("------,------,-----,-----\n" + rows(0, count) + "\n(300 rows affected)\n",
                       "line 2: skipped this line of dashes");
}

TEST_F(Surroundings, ARowThatIsCutShortIsNoNote) {
  EXPECT_ERROR(parse_csv(header + rows(0, count) + "Branch 300,ea"), "line 302", "2 cells");
  EXPECT_ERROR(parse_csv(header + rows(0, 9) + "Source: x\n" + rows(9, count)), "line 11");
  EXPECT_EQ(parse_csv(header + rows(0, count) + "Branch 300,,,\n").rows(), count + 1);
}

}  // namespace
}  // namespace tensorlite::test
