// The report's rules, on timings like those of the runs that benchmarks/advice.cpp plants.

#include <gmock/gmock.h>
#include <tensorlite/train/comparison.h>

#include "train/report/timings.h"

namespace tensorlite::test {
namespace {

using detail::Timings;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

StepReport explained(const Timings& timings) {
  StepReport report;
  explain(timings, report);
  const TimeShares& time = report.time;
  EXPECT_NEAR(time.input + time.compute + time.communication + time.other, 1, 1e-12);
  return report;
}

std::vector<std::string> causes(const Timings& timings) {
  std::vector<std::string> found;
  for (const Advice& advice : explained(timings).advice) {
    found.push_back(advice.cause);
  }
  return found;
}

Timings healthy() {
  return {.steps = 1000,
          .input = 0.02,
          .compute = 0.9,
          .communication = 0.08,
          .other = 0.25,
          .flops = 1e11,
          .peak_flops = 2e11,
          .program_steps = 1000,
          .program_seconds = 0.98,
          .cores = 2,
          .cpu_replicas = 2};
}

/// Two workers that send 3.1 MB a step, and wait `network` seconds in all.
Timings in_cluster(double network) {
  Timings timings = healthy();
  timings.compute = 8;
  timings.communication = network;
  timings.cluster = {.workers = 2,
                     .bytes_sent = 3.1e9,
                     .bytes_received = 3.1e9,
                     .network_seconds = network,
                     .update_seconds = 0.5,
                     .seconds_late = {0, 0.05},
                     .gradient_elements = 775'000,
                     .powersgd_share = 0.02};
  return timings;
}

TEST(Rules, GiveAHealthyRunSharesAndRatesButNoAdvice) {
  const StepReport report = explained(healthy());
  EXPECT_DOUBLE_EQ(report.time.compute, 0.72);
  EXPECT_DOUBLE_EQ(report.time.other, 0.2);
  EXPECT_EQ(report.time.bound(), "compute");
  EXPECT_THAT(report.advice, IsEmpty());
  EXPECT_EQ(to_string(report),
            "Time: input 2%, compute 72%, communication 6%, other 20%\n"
            "Arithmetic: 100 GFLOP/s, 50% of a float32 peak of 200 (products with zeros count, "
            "though the CPU skips some)\n");
  EXPECT_THAT(causes(in_cluster(1)), IsEmpty());
  EXPECT_EQ(explained({}).time.bound(), "other");
}

TEST(Rules, AdvisePrefetchingOnlyWhereItHidesTheInput) {
  Timings timings = healthy();
  timings.input_kind = InputKind::dataset;
  timings.input = 0.98;
  EXPECT_EQ(explained(timings).advice.at(0).text,
            "50% of each step waits for its batch (980 µs). With a core to spare, "
            "Dataset::prefetch would give about 2.0×.");
  timings.input = 3 * 0.98;
  EXPECT_THAT(explained(timings).advice.at(0).text, AllOf(HasSubstr("once"), HasSubstr("4.0×")));
  timings.input = 0.98;
  timings.input_kind = InputKind::prefetched;
  EXPECT_THAT(explained(timings).advice.at(0).text, HasSubstr("once"));
  timings.input_kind = InputKind::table;
  EXPECT_THAT(causes(timings), IsEmpty());
}

TEST(Rules, CountTheThreadsThatSlowInputLeavesAsleepOrWouldDisplace) {
  // Recorded. With its batches ready, this step took 442 µs.
  Timings timings{.steps = 1000,
                  .input = 1.353,
                  .compute = 0.577,
                  .communication = 0.012,
                  .cores = 2,
                  .cpu_threads = 2};
  EXPECT_NEAR(explained(timings).advice.at(0).gain, 1942.0 / 442, 0.5);
  timings.input = 0.5;
  EXPECT_THAT(explained(timings).advice.at(0).text, HasSubstr("once"));
  timings.cores = 3;
  EXPECT_THAT(explained(timings).advice.at(0).text, HasSubstr("prefetch"));
}

TEST(Rules, SayNothingOfAShortRunOrOfCopyingATinyBatch) {
  EXPECT_THAT(causes({.steps = 7, .input = 9, .compute = 1}), IsEmpty());
  EXPECT_THAT(causes({.steps = 100, .input = 0.09, .compute = 0.01}), IsEmpty());
  EXPECT_THAT(causes({.steps = 1'000'000, .input = 2, .compute = 2}), IsEmpty());
  EXPECT_THAT(causes({.steps = 100, .input = 9, .compute = 1}), ElementsAre("input"));
}

TEST(Rules, NameASlowLinkAndThatOneMachineWouldBeFaster) {
  Timings timings = in_cluster(26.3);
  const std::vector<Advice> advice = explained(timings).advice;
  ASSERT_THAT(causes(timings), ElementsAre("network", "cluster"));
  EXPECT_THAT(advice[0].text, HasSubstr("76% of each step waits for the network (3.1 MB at 118 "
                                        "MB/s). PowerSGD (--compression powersgd) would give"));
  EXPECT_NEAR(advice[0].gain, 3.7, 0.1);
  EXPECT_NEAR(advice[1].gain, 34.32 / 15.52, 1e-9);

  timings.cluster.has_servers = true;  // Their weights come uncompressed.
  EXPECT_LT(explained(timings).advice.at(1).gain, 1.6);
  timings.cluster.compression = "powersgd";
  EXPECT_THAT(causes(timings), ElementsAre("cluster"));
}

TEST(Rules, DoNotAdviseCompressingWhatIsSmall) {
  Timings timings = in_cluster(0.2);
  timings.compute = 0.02;
  timings.cluster.bytes_sent = 1e7;
  timings.cluster.seconds_late = {};
  EXPECT_THAT(causes(timings), ElementsAre("cluster"));
}

TEST(Rules, BlameAStragglerAndNotTheNetwork) {
  Timings timings = in_cluster(8.5);
  timings.cluster.workers = 3;
  timings.cluster.seconds_late = {0, 0, 8.26};
  ASSERT_THAT(causes(timings), ElementsAre("straggler"));
  EXPECT_THAT(explained(timings).advice[0].text,
              AllOf(HasSubstr("worker 2, which is 8.3 ms slower"), HasSubstr("2.0×")));
  timings.cluster.seconds_late = {0, 8.2, 8.26};
  ASSERT_THAT(causes(timings), ElementsAre("straggler"));
  EXPECT_THAT(explained(timings).advice[0].text, HasSubstr("workers 1, 2, which are 8.3 ms"));
}

TEST(Rules, AdviseOneProcessAndNoCompressionOnOneHost) {
  for (const double waited : {3.5, 26.3}) {
    Timings timings = in_cluster(waited);
    timings.cluster.is_on_one_host = true;
    ASSERT_THAT(causes(timings), ElementsAre("cluster"));
    EXPECT_NEAR(explained(timings).advice[0].gain, (8.02 + waited) / 8.02, 1e-9);
  }
}

TEST(Rules, CountTheCoresThatAServerOnTheSameHostTakes) {
  // Recorded. In one process, this step took 6.45 ms.
  const Timings timings{
      .steps = 1000,
      .compute = 8.63,
      .communication = 8.3,
      .seconds_without_core = 3.63,
      .cluster = {
          .workers = 2, .has_servers = true, .network_seconds = 8.3, .is_on_one_host = true}};
  EXPECT_NEAR(explained(timings).advice.at(0).gain, 16.93 / 6.45, 0.2);
}

TEST(Rules, NameMoreReplicasOrThreadsThanCores) {
  Timings timings = healthy();
  timings.cpu_replicas = 16;
  timings.crowding = 2;
  EXPECT_THAT(explained(timings).advice.at(0).text,
              HasSubstr("16 replicas take turns on 2 cores. Naming only 2 would give about 2.0×"));
  timings = healthy();
  timings.seconds_without_core = 0.625;
  ASSERT_THAT(causes(timings), ElementsAre("cores"));
  EXPECT_DOUBLE_EQ(explained(timings).advice[0].gain, 2);
}

TEST(Rules, NameReadsAndStepsThatWereNotReplayed) {
  Timings timings = healthy();
  timings.reading_steps = 1000;
  timings.reading_seconds = 0.01;
  EXPECT_THAT(causes(timings), IsEmpty());
  timings.reading_seconds = 0.33;
  EXPECT_THAT(explained(timings).advice.at(0).text, AllOf(HasSubstr("item()"), HasSubstr("2.0×")));

  timings = healthy();
  timings.planning = 1;
  timings.unreplayed_steps = 1000;
  timings.unreplayed_seconds = 1.98;
  EXPECT_THAT(explained(timings).advice.at(0).text,
              AllOf(HasSubstr("1000 of 1000 steps could not be replayed"), HasSubstr("2.0×")));
  timings.program_steps = 100;
  timings.backward_seconds = 0.024;
  timings.eager_seconds = 0.9;
  EXPECT_NEAR(explained(timings).advice.at(0).gain, 2 / 0.42, 1e-9);
}

TEST(Rules, KeepTheTwoLargestGains) {
  Timings timings = healthy();
  timings.input = 1;
  timings.reading_steps = 1000;
  timings.reading_seconds = 0.2;
  timings.cpu_replicas = 4;
  timings.crowding = 2;
  EXPECT_THAT(causes(timings), ElementsAre("input", "replicas"));
}

TEST(Rules, DoNotCountInputThatAGpuWorkedThrough) {
  Timings timings{.steps = 1000, .input = 0.9, .compute = 0.1, .gpu_seconds = 1};
  EXPECT_DOUBLE_EQ(explained(timings).time.compute, 1);
  EXPECT_THAT(causes(timings), IsEmpty());
  timings.gpu_seconds = 0.25;
  EXPECT_DOUBLE_EQ(explained(timings).time.input, 0.75);
  EXPECT_DOUBLE_EQ(explained(timings).advice.at(0).gain, 4);
}

TEST(Rules, GiveTwoEqualRunsTheReportOfOne) {
  Timings both = in_cluster(26.3);
  both.add(in_cluster(26.3));
  both.add({});
  EXPECT_EQ(both.steps, 2000);
  EXPECT_EQ(to_string(explained(both)), to_string(explained(in_cluster(26.3))));
}

TEST(Comparison, IsTwoTables) {
  const StepReport report{.time = {0.1, 0.3, 0.1, 0.5}, .gflops = 12};
  const Comparison comparison{.steps = 5,
                              .candidates = {{report, "1 core", "--a", "single", 500, 0.25},
                                             {report, "cuda:0", "--b", "single", 2000, 0.25},
                                             {{}, "2 workers", "--c", "", 0, 0, "no port"}},
                              .best = 1,
                              .sweep = {{256, 32, {70, 35, 0}, 0}}};
  EXPECT_EQ(to_string(comparison),
            "           examples/s  relative  loss  GFLOP/s  bottleneck\n"
            "1 core            500      0.25  0.25       12  compute 60%\n"
            "cuda:0           2000      1.00  0.25       12  compute 60%\n"
            "2 workers  failed: no port\n"
            "Fastest over 5 steps: cuda:0 (--b)\n"
            "\nExamples/s at other sizes:\n"
            "width x batch  1 core  cuda:0  fastest\n"
            "   32 x 256        70      35  1 core\n");
}

}  // namespace
}  // namespace tensorlite::test
