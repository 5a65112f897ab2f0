#include <tensorlite/core/device.h>

#include "cli/launching.h"

namespace tensorlite::test {
namespace {

class Workers : public Launching {
 protected:
  void expect_passing(const std::string& job, const std::string& filter,
                      const std::string& program = "every_worker") {
    const Outcome outcome = run("launch " + job + " -- " PROGRAMS "/" + program +
                                    " --gtest_brief=1 --gtest_filter='" + filter + "'",
                                "export CUDA_VISIBLE_DEVICES=0,1,2,3");
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex("PASSED  . [1-9]"));
  }
};

TEST_F(Workers, TwoPassEveryTest) { expect_passing("--workers 2", "*"); }
TEST_F(Workers, ThreePassEveryTest) { expect_passing("--workers 3", "*"); }
TEST_F(Workers, FourConform) { expect_passing("--workers 4", "Conformance.Holds:*HoldsItsShare*"); }
TEST_F(Workers, OneIsAJobToo) {
  expect_passing("--workers 1", "OnCpus.Buckets*:*/Compression.Keeps*");
}

TEST_F(Workers, WithAvx2AndAvx512ShareAJob) {
  if (devices()[0].instruction_set != "avx512") {
    GTEST_SKIP() << "needs AVX-512";
  }
  script("[ $me = worker0 ] || export TENSORLITE_ISA=avx2\nexec " PROGRAMS
         "/every_worker --gtest_filter=Conformance.Holds");
  const Outcome outcome = run("launch --workers 2 -- sh job");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(Workers, WithAndWithoutFusedMultiplicationAreRefused) {
  if (!devices()[0].instruction_set.starts_with("avx")) {
    GTEST_SKIP() << "this machine's instruction sets all round alike";
  }
  script("[ $me = worker0 ] || export TENSORLITE_ISA=scalar\nexec " PROGRAMS
         "/every_worker --gtest_filter=Conformance.Holds");
  EXPECT_THAT(run("launch --workers 2 -- sh job").out,
              ::testing::ContainsRegex("TENSORLITE_ISA.* or scalar on worker 1"));
}

#ifdef WITH_STANDIN
TEST_F(Workers, TwoOfTwoGpusEachConformAndCompressOnTheStandIn) {
  expect_passing("--workers 2 --gpus 2",
                 "Conformance.Holds:*/Compression.Keeps*:*/Compression.Resumes*:Loading.AWorker*",
                 "every_worker_standin");
}

TEST_F(Workers, AGpuThatIsGivenToTwoIsRefused) {
  const Outcome outcome = run("launch --workers 2 --gpus 2 -- " PROGRAMS
                              "/every_worker_standin --gtest_filter=Conformance.Holds",
                              "export CUDA_VISIBLE_DEVICES=0,1,2,1");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("were both given GPU-02"));
}
#endif

}  // namespace
}  // namespace tensorlite::test
