#include "command_fixture.h"

namespace tensorlite::test {
namespace {

using ::testing::HasSubstr;

TEST_F(Cli, PredictionsGoToAFileThatHoldsNothingElse) {
  json(train_price + "--steps 1 --model-dir M");
  const std::string printed = run("predict M houses.csv --id price").out;
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(run("predict M houses.csv --id price --output answers").out, "");
    EXPECT_EQ(read_file(folder / "answers"), printed);
  }
  folder.write("bad.csv", "other\n1\n");
  EXPECT_THAT(refusal("predict M bad.csv --output answers"), HasSubstr("there is no column"));
  EXPECT_EQ(read_file(folder / "answers"), printed);

  folder.write("notes.txt", "mine");
  EXPECT_THAT(refusal("predict M houses.csv --output notes.txt"), HasSubstr("left as it is"));
  EXPECT_THAT(refusal("predict M houses.csv --output ./houses.csv", 2), HasSubstr("own file"));
  EXPECT_THAT(refusal("predict M houses.csv --output M/p.csv", 2), HasSubstr("inside MODEL_DIR"));
  EXPECT_THAT(refusal("predict M houses.csv --output absent/p.csv"), HasSubstr("absent/p.csv"));
  EXPECT_THAT(refusal("predict M houses.csv --id price,price", 2), HasSubstr("twice"));
}

}  // namespace
}  // namespace tensorlite::test
