#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "parsers.h"
#include "support/tables.h"
#include "tables/cells/dates.h"

namespace tensorlite::test {
namespace {

/// With a fixed seed, unless RC_PARAMS gives another.
template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=400", 0);
  return rc::check(property);
}

template <class T>
T below(T limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(0, limit));
}

std::string one_of(const std::vector<std::string>& choices) {
  return choices[below(choices.size())];
}

TEST(Parsers, AcceptTheirSeeds) {
  for (const Parser& parser : parsers()) {
    for (const std::string& seed : parser.seeds) {
      EXPECT_TRUE(parser.accepts(seed)) << parser.name << ": " << seed;
    }
  }
}

TEST(Parsers, AcceptOrRefuseWhateverIsDoneToTheirSeeds) {
  for (const Parser& parser : parsers()) {
    int refusals = 0;
    EXPECT_TRUE(holds([&] {
      std::string bytes = one_of(parser.seeds);
      for (int edits = 1 + below(3); edits > 0; --edits) {
        const std::string fresh = bytes.substr(below(bytes.size() + 1), below(3)) +
                                  std::string(below(2), static_cast<char>(below(256)));
        bytes.replace(below(bytes.size() + 1), below(2) == 0 ? fresh.size() : below(5), fresh);
      }
      refusals += parser.accepts(bytes) ? 0 : 1;
    })) << parser.name;
    EXPECT_GT(refusals, 20) << parser.name;
  }
}

TEST(Parsers, ReadAnyTableInAnyDialect) {
  EXPECT_TRUE(holds([] {
    const std::string delimiter = one_of({",", ";", "\t", "|"});
    const std::string newline = one_of({"\n", "\r\n"});
    const std::string padding = one_of({"", " "});
    const char decimal = delimiter != "," && below(2) == 0 ? ',' : '.';
    Rows expected{{"note", "cost", "day"}};
    std::string text = one_of({"", "\xEF\xBB\xBF", "A title" + newline + newline}) + "note" +
                       delimiter + "cost" + delimiter + "day" + newline;
    for (int rows = 1 + below(30); rows > 0; --rows) {
      const std::string middle = one_of({"", "\"", ",", ";", "\n", "é", " "});
      std::string cost = std::to_string(below(2'000'000) - 1'000'000) + ".25";
      const std::string day = detail::date_text(static_cast<double>(below(4'000'000'000L)));
      const bool lacks_cost = rows > 1 && below(5) == 0;
      expected.push_back({"w" + middle + "w", lacks_cost ? "" : cost, day});
      cost[cost.size() - 3] = decimal;
      for (const std::string& cell : {"\"w" + (middle == "\"" ? "\"\"" : middle) + "w\"",
                                      lacks_cost ? one_of({"", "NA", "?", "null"}) : cost}) {
        text.append(cell).append(delimiter).append(padding);
      }
      text.append(day).append(newline).append(one_of({"", "", newline}));
    }
    RC_LOG() << text;
    RC_ASSERT(cells(parse_csv(text)) == expected);
  }));
}

}  // namespace
}  // namespace tensorlite::test
