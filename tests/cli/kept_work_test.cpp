// The command keeps what it has trained, and what it was given.

#include <csignal>

#include "command_fixture.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

TEST_F(Cli, ARunThatIsRepeatedLeavesTheFirstOnesWorkAlone) {
  const std::string endless = train_price + "--steps 1000000000 --model-dir M";
  Command first(folder.path(), endless + " --checkpoint-every 997");
  await("M/checkpoint.ckpt");
  EXPECT_THAT(refusal(endless + " --overwrite"), HasSubstr("another run"));
  first.send(SIGUSR1);
  EXPECT_THAT(first.wait().err, HasSubstr("The checkpoint is saved"));
  const std::string checkpoint = read_file(folder / "M/checkpoint.ckpt");
  EXPECT_THAT(refusal(endless), AllOf(HasSubstr("--resume"), HasSubstr("--overwrite")));
  EXPECT_THAT(refusal(endless + " --resume --overwrite", 2), HasSubstr("--overwrite"));
  EXPECT_TRUE(read_file(folder / "M/checkpoint.ckpt") == checkpoint);
  EXPECT_EQ(json(train_price + "--steps 3 --model-dir M --overwrite")["steps"], 3);
}

TEST_F(Cli, NothingIsLostWhenNobodyReads) {
  folder.write("gaps.csv", read_file(folder / "houses.csv") + "1,1,west,,no\n");  // For a warning.
  // 8 is a pipe whose reader has gone.
  const std::string setup = "rm -rf M page trace p && mkfifo p && exec 7<>p 8>p 7<&-";
  for (const std::string streams : {">&8 2>&8", ">&- 2>&- <&-"}) {
    SCOPED_TRACE(streams);
    const std::string flags =
        " gaps.csv --target price --test-fraction 0 --hidden 4 --steps 30 --report page " + streams;
    EXPECT_EQ(
        Command(folder.path(), "train --model-dir M --trace trace" + flags, setup).wait().status,
        1);
    EXPECT_EQ(predictions("houses.csv").size(), 400);
    EXPECT_THAT(read_file(folder / "page"), EndsWith("</html>\n"));
    EXPECT_FALSE(Json::parse(read_file(folder / "trace")).empty());
    Command(folder.path(), "compare --no-sweep --strategy single" + flags, setup).wait();
    EXPECT_THAT(read_file(folder / "page"), EndsWith("</html>\n"));
  }
}

TEST_F(Cli, NoOutputReplacesData) {
  const std::string data = read_file(folder / "houses.csv");
  folder.write("other.csv", data);
  json(train_price + "--steps 1 --model-dir M");
  const std::string endless = train_price + "--steps 1000000000 ";
  for (const std::string& command :
       {std::string("export M --onnx "), endless + "--report ", endless + "--trace ",
        std::string("compare houses.csv --target price --report ")}) {
    EXPECT_THAT(refusal(command + "other.csv"), HasSubstr("left as it is"));
  }
  EXPECT_THAT(refusal("predict M other.csv >>other.csv", 2), HasSubstr("own file"));
  EXPECT_TRUE(read_file(folder / "other.csv") == data);
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(run("export M --onnx exported").status, 0);
  }
}

TEST_F(Cli, PredictChangesOnlyTextThatCouldHarmAndNothingIfExact) {
  json(train_price + "--steps 1 --model-dir M");
  const auto printed = [&](const std::string& id, const std::string& flags) {
    folder.write("new.csv", "size,age,town,id\n1,1,west,\"" + id + "\"\n");
    const Outcome outcome = run("predict M new.csv --id id" + flags);
    const std::string row = outcome.out.substr(outcome.out.find('\n'));
    return std::pair(row.substr(row.find(',') + 1),
                     outcome.err.find("--exact") != std::string::npos);
  };
  for (const std::string id : {"+44 20", "+1 (555) 0100", "-1e-3", "a=b"}) {
    EXPECT_EQ(printed(id, ""), std::pair(id + '\n', false));
  }
  for (const std::string id : {"a\tb", "a\nb"}) {
    EXPECT_EQ(printed(id, ""), std::pair('"' + id + "\"\n", false));
  }
  for (const std::string id : {"=1", "+1+1", "-2+A1", "@x"}) {
    EXPECT_EQ(printed(id, ""), std::pair('\'' + id + '\n', true));
    EXPECT_EQ(printed(id, " --exact"), std::pair(id + '\n', false));
  }
  EXPECT_EQ(printed("a\x1B[2J", "").first, "a?[2J\n");
  EXPECT_EQ(printed("a\x1B[2J", " --exact").first, "a\x1B[2J\n");
}

}  // namespace
}  // namespace tensorlite::test
