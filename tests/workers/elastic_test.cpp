// Jobs that go on without a worker, and take it in again.

#include <gmock/gmock.h>

#include "cli/launching.h"
#include "support/tables.h"
#include "train/estimator_support.h"

namespace tensorlite::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Elastic : public Launching {
 protected:
  Outcome launch(const std::string& flags, const std::string& words) {
    return run("launch --grace 1 " + flags + " -- " + program_path("elastic_job") + ' ' + words);
  }
  std::string alone(const std::string& kind) {
    return Command(folder.path(), kind, "true", "elastic_job").wait().out;
  }
  /// Returns what the job said.
  std::string expect_unbroken(const std::string& flags, const std::string& kind,
                              const std::string& faults) {
    const Outcome outcome = launch(flags, kind + ' ' + faults);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, alone(kind)) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("restarting the job")));
    return outcome.err;
  }
};

TEST_F(Elastic, GoesOnFromItsLastStepDownToOneWorker) {
  EXPECT_THAT(expect_unbroken("--workers 3 --min-workers 1", "sliced", "1:13:9 2:25:9"),
              HasSubstr("with 1 of its 3"));
}

TEST_F(Elastic, TakesInAWorkerThatReturns) {
  for (const char* kind : {"small", "sliced", "accumulated"}) {
    EXPECT_THAT(expect_unbroken("--workers 3 --min-workers 2 --max-restarts 1", kind, "1:9:9"),
                AllOf(HasSubstr("[worker 1] took the last step"), HasSubstr("has caught up")));
  }
}

TEST_F(Elastic, GoesOnWithoutAStoppedWorkerAndEnds) {
  EXPECT_THAT(expect_unbroken("--workers 3 --min-workers 2", "sliced", "2:5:19"),
              HasSubstr("with 2 of its 3"));
}

TEST_F(Elastic, StartsAgainWithoutAStoppedChief) {
  const Outcome outcome = launch("--workers 2 --min-workers 1 --max-restarts 2", "small 0:5:19");
  EXPECT_THAT(outcome.err, HasSubstr("the others have given up on it"));
  EXPECT_EQ(outcome.out, alone("small"));
}

TEST_F(Elastic, EndsThoughAWorkerStartsAfterTheChiefHasFinished) {
  folder.write("houses.csv", csv_text(houses(100)));
  script("[ $me = worker1 ] && await done\n" + program_path("tensorlite") +
         " train houses.csv --target price --steps 5 --peer-timeout 0.5 && echo >done");
  for (const std::string job : {"--ps 1", "--min-workers 1"}) {
    const Outcome outcome = run("launch --workers 2 " + job + " -- sh job", "rm -f done");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
}

TEST_F(Elastic, RefusesAReturnedWorkerWhoseTeacherMissedItsTraining) {
  EXPECT_THAT(expect_unbroken("--workers 2 --min-workers 1 --max-restarts 1", "taught", "1:2:9"),
              HasSubstr("what the loss reads"));
}

TEST_F(Elastic, WithCompressionLosesOnlyTheResiduals) {
  const Outcome outcome = launch("--workers 3 --min-workers 2 --max-restarts 1", "powersgd 2:9:9");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("[worker 2] took the last step"));
  EXPECT_LT(std::stod(outcome.out), 1.3 * std::stod(launch("--workers 3", "powersgd").out));
}

TEST_F(Elastic, StartsAgainAfterLosingBothCopiesOfASlice) {
  const Outcome outcome =
      launch("--workers 4 --min-workers 2 --max-restarts 3", "sliced 1:58:9 2:58:9");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("both workers that kept"), HasSubstr("restarting the job")));
  EXPECT_EQ(outcome.out, alone("sliced"));
}

TEST_F(Elastic, TheDefaultEstimatorSavesTheSameModel) {
  folder.write("houses.csv", csv_text(houses(1500)));
  const std::string train =
      "train houses.csv --target price --ignore dear --hidden 16 --batch-size 256 "
      "--checkpoint-every 20 --model-dir ";
  ASSERT_EQ(run(train + "alone").status, 0);
  script("echo $$ >$me\nexec " + program_path("tensorlite") + ' ' + train + "model");
  Command job(folder.path(), "launch --workers 3 --min-workers 2 --max-restarts 1 -- sh job");
  await("model/checkpoint.ckpt");
  kill(std::stoi(await("worker1")), SIGKILL);
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("with 2 of its 3"), Not(HasSubstr("restarting the job"))));
  EXPECT_TRUE(read_file(folder / "model/model.safetensors") ==
              read_file(folder / "alone/model.safetensors"))
      << outcome.err;
}

}  // namespace
}  // namespace tensorlite::test
