// The description of a job from each source. No host that is named here is contacted.

#include "strategy/job/job.h"

#include <tensorlite/strategy/peers.h>

#include <sstream>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using detail::JobKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

Words words_of(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

/// While it lives, the environment is just `settings`: NAME=VALUE, between blanks.
class Environment {
 public:
  explicit Environment(const std::string& settings) : settings_(words_of(settings)) {
    for (std::string& setting : settings_) {
      entries_.push_back(setting.data());
    }
    entries_.push_back(nullptr);
    environ = entries_.data();
  }
  ~Environment() { environ = before_; }

 private:
  Words settings_;
  std::vector<char*> entries_;
  char** before_ = environ;
};

StrategyOptions options_of(const std::string& flags, Words* rest = nullptr) {
  Words words = words_of("program " + flags);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  int argc = static_cast<int>(words.size());
  StrategyOptions options = take_job_flags(argc, argv.data());
  EXPECT_EQ(argv[argc], nullptr);
  if (rest != nullptr) {
    rest->assign(argv.begin() + 1, argv.begin() + argc);
  }
  return options;
}

struct Case {
  std::string environment;
  std::string flags;
  std::string expected;
  JobKind kind = JobKind::any;
};

/// "worker 1 | a:1 ? | s:2 | cuda:0", "none", or the error.
std::string outcome(const Case& given) try {
  const Environment environment(given.environment);
  const std::optional<detail::Job> job = detail::find_job(given.kind, options_of(given.flags));
  if (!job) {
    return "none";
  }
  std::string text = (job->is_server ? "ps " : "worker ") + std::to_string(job->task);
  for (const auto& addresses : {job->workers, job->servers}) {
    text += addresses.empty() ? "" : " |";
    for (const detail::Address& address : addresses) {
      text += ' ' + (address.host.empty() ? "?" : to_string(address));
    }
  }
  for (const Device device : job->options.devices) {
    text += ' ' + to_string(device);
  }
  return text;
} catch (const Error& error) {
  return std::string("error: ") + error.what();
}

std::string tf_config(const std::string& jobs, const std::string& type, const std::string& index) {
  return R"(TF_CONFIG={"cluster":{)" + jobs + R"(},"task":{"type":")" + type + R"(","index":)" +
         index + "}}";
}

constexpr JobKind named = JobKind::multi_worker;
const std::string hosts = "--ps_hosts=s:1,s:2 --worker_hosts=a:1,b:1 ";
const std::string all_jobs = R"("chief":["c:1"],"worker":["a:1","b:1"],"ps":["s:1"])";
const std::string two_workers = R"("worker":["a:1","b:1"])";
const std::string launched = "TENSORLITE_WORKER_HOSTS=a:1,b:1 TENSORLITE_TASK_ID=1 ";
const std::string ranks = "RANK=1 WORLD_SIZE=3 ";
const std::string mpi = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 MASTER_PORT=7 ";
const std::string mpich = "PMI_RANK=1 PMI_SIZE=2 MASTER_PORT=7 ";
const std::string torchrun = ranks + "TORCHELASTIC_RUN_ID=none ";
const std::string slurm = "SLURM_PROCID=2 SLURM_NTASKS=3 MASTER_PORT=7 ";

TEST(Job, IsFoundInEverySource) {
  const Case cases[] = {
      {"", "", "none"},
      {"TF_CONFIG={}", "", "none"},
      {tf_config(two_workers + R"(,"ps":null,"evaluator":{"0":"e:1"})", "worker", "1"), "",
       "worker 1 | a:1 b:1"},
      {"", hosts + "--job_name=ps --task_id=1 --gpus=4", "ps 1 | a:1 b:1 | s:1 s:2"},
      {"", hosts + "--job_name worker --task_id 1 --gpus 2",
       "worker 1 | a:1 b:1 | s:1 s:2 cuda:0 cuda:1"},
      {"", "--ps_hosts= --worker_hosts [::1]:5,[fe80::2%eth0]:5",
       "worker 0 | [::1]:5 [fe80::2%eth0]:5"},
      {tf_config(all_jobs, "chief", "0"), "", "worker 0 | c:1 a:1 b:1 | s:1"},
      {tf_config(all_jobs, "worker", "1"), "", "worker 2 | c:1 a:1 b:1 | s:1"},
      {tf_config(all_jobs, "ps", R"("0")"), "", "ps 0 | c:1 a:1 b:1 | s:1"},
      {tf_config(two_workers + R"(,"evaluator":["e:1"])", "worker", "1"), "", "worker 1 | a:1 b:1"},
      {launched + "TENSORLITE_GPUS=1", "", "worker 1 | a:1 b:1 cuda:0"},
      {launched, "--gpus=2", "worker 1 | a:1 b:1 cuda:0 cuda:1"},
      {launched, "--worker_hosts=A:1,b:1 --task_id=1", "worker 1 | A:1 b:1"},
      {launched + ranks + slurm, "", "worker 1 | a:1 b:1", named},
      {ranks + mpi + slurm, "", "none"},
      {ranks, "", "worker 1 | 127.0.0.1:29500 ? ?", named},
      {ranks + mpi + "MASTER_ADDR=fd00::1", "", "worker 1 | [fd00::1]:7 ? ?", named},
      {mpi + slurm + "OMPI_COMM_WORLD_LOCAL_SIZE=2", "", "worker 1 | 127.0.0.1:7 ?", named},
      {mpi + "OMPI_COMM_WORLD_LOCAL_SIZE=1 MASTER_ADDR=m", "", "worker 1 | m:7 ?", named},
      {"", "--worker_hosts=a:1,b:1 --task_index=1", "worker 1 | a:1 b:1"},
      {slurm + "WORLD_SIZE=3 SLURM_NODELIST=n", "", "worker 2 | n:7 ? ?", named},
      {mpich + "MPI_LOCALNRANKS=2", "", "worker 1 | 127.0.0.1:7 ?", named},
      {mpich + "MPI_LOCALNRANKS=1 SLURM_JOB_NODELIST=n[3-4]", "", "worker 1 | n3:7 ?", named},
      {torchrun + "LOCAL_WORLD_SIZE=3 MASTER_ADDR=m TENSORLITE_PORT=8", "",
       "worker 1 | 127.0.0.1:8 ? ?", named},
      {torchrun + "LOCAL_WORLD_SIZE=1 MASTER_ADDR=m MASTER_PORT=7", "", "worker 1 | m:20055 ? ?",
       named},
      {slurm + "SLURM_JOB_NODELIST=n1,n2", "", "worker 2 | n1:7 ? ?", named},
      {slurm + "SLURM_JOB_NODELIST=r[1-2]n[03,07-09]-ib,g1", "", "worker 2 | r1n03-ib:7 ? ?",
       named},
      {slurm + "SLURM_JOB_NODELIST=n[1-9] SLURM_STEP_NODELIST=n[4-5] SLURM_STEP_NUM_TASKS=4", "",
       "worker 2 | n4:7 ? ? ?", named},
  };
  for (const Case& given : cases) {
    EXPECT_EQ(outcome(given), given.expected) << given.environment << ' ' << given.flags;
  }
}

TEST(Job, IsRefusedWithTheCause) {
  const Case cases[] = {
      {"", "--job_name=ps --ps_hosts=a:2222 --worker_hosts=a:2222,A:2222,a:2223",
       "These would do: --ps_hosts=a:2222 --worker_hosts=a:2224,A:2225,a:2223"},
      {"", "--worker_hosts=localhost:5,127.0.0.1:5", "localhost:5,127.0.0.1:6"},
      {"", "--worker_hosts=[::1]:5,[0:0::1]:5", "[::1]:5,[0:0::1]:6"},
      {"", hosts + "--job_name=ps --task_id=2", "task 2 is out of range, as the job 'ps' has 2"},
      {"", hosts + "--job_name=master", "no job 'master'"},
      {"", hosts, "--job_name=ps or"},
      {"", "--job_name=ps", "need --worker_hosts"},
      {"", "--worker_hosts=a:1 --task_id=-1", "--task_id is '-1'"},
      {"", "--worker_hosts=a:1 --task_id", "--task_id has no value"},
      {"", "--worker_hosts --task_id=0", "--worker_hosts has no value"},
      {"", "--gpus=0,1", "--gpus is '0,1'"},
      {"", "--gpus=1 --gpus=2", "both '1' and '2'"},
      {"", "--worker_hosts=a", "'a' is not an address"},
      {"", "--worker_hosts=a:1,", "'' is not an address"},
      {"", "--worker_hosts=::1:5", "[address]:port"},
      {"", "--worker_hosts=grpc://a:1", "is not an address"},
      {"", "--worker_hosts=a:65536", "the port of 'a:65536'"},
      {"TF_CONFIG={", "", "TF_CONFIG: it is not a JSON object"},
      {R"(TF_CONFIG={"cluster":{"worker":["a:1"]},"task":3})", "", "which task"},
      {tf_config(R"("worker":"a:1")", "worker", "0"), "", "'worker' is not a list"},
      {tf_config(R"("workers":["a:1"])", "worker", "0"), "", "the job 'workers'"},
      {tf_config(R"("chief":["a:1","b:1"])", "chief", "0"), "", "more than one chief"},
      {tf_config(R"("ps":["a:1"])", "ps", "0"), "", "no workers"},
      {tf_config(all_jobs, "chief", "1"), "", "there is no chief 1"},
      {tf_config(all_jobs, "worker", "0.5"), "", "index is '0.5'"},
      {tf_config(all_jobs, "evaluator", "0"), "", "an evaluator"},
      {launched + tf_config(two_workers, "worker", "0"), "", "By TF_CONFIG, it is worker 0 (a:1)"},
      {launched, "--worker_hosts=a:1,b:2 --task_id=1", "described twice"},
      {"", "", "nothing describes the job", named},
      {"", hosts + "--job_name=ps", "the job has parameter servers", named},
      {ranks, "", "no servers are named", JobKind::parameter_server},
      {"RANK=3 WORLD_SIZE=3", "", "RANK is '3'. Give a whole number from 0 to 2", named},
      {"RANK=0", "", "WORLD_SIZE is not", named},
      {ranks + "MASTER_PORT=x", "", "MASTER_PORT is 'x'", named},
      {ranks + "MASTER_ADDR=m:7", "", "without a port", named},
      {mpi + "OMPI_COMM_WORLD_LOCAL_SIZE=1", "", "Set MASTER_ADDR", named},
      {slurm + "SLURM_JOB_ID=5 SLURM_JOB_NODELIST=n", "", "Put srun before the command", named},
      {launched + "TENSORLITE_MIN_WORKERS=3", "", "the job has only 2"},
      {slurm + "SLURM_JOB_NODELIST=n[1", "", "the node list 'n[1'", named},
  };
  for (const Case& given : cases) {
    EXPECT_THAT(outcome(given), AllOf(::testing::StartsWith("error: "), HasSubstr(given.expected)));
  }
}

TEST(Job, GetsAPortOfItsOwnFromSlurmAndOpenMpi) {
  for (const std::string job : {"SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_NODELIST=n SLURM_JOB_ID=",
                                "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE="}) {
    const std::string first = outcome({job + "41", "", "", named});
    EXPECT_THAT(first, ::testing::MatchesRegex("worker 0 .*:2[0-9]{4}"));
    EXPECT_NE(first, outcome({job + "42", "", "", named}));
  }
}

TEST(Job, FlagsLeaveTheOtherArguments) {
  Words rest;
  const StrategyOptions options = options_of("a --gpus 2 --gpus_x=1 b -- --task_id=1", &rest);
  EXPECT_THAT(rest, ElementsAre("a", "--gpus_x=1", "b", "--", "--task_id=1"));
  EXPECT_THAT(options.devices, ElementsAre(Device("cuda:0"), Device("cuda:1")));
  EXPECT_FALSE(options.cluster);
}

TEST(Job, OptionsComeBeforeTheEnvironment) {
  const Environment environment(launched + "TENSORLITE_TOKEN=outer TENSORLITE_THREADS=3");
  StrategyOptions options = detail::find_job(JobKind::any, {}).value().options;
  EXPECT_EQ(options.token, "outer");
  EXPECT_EQ(options.threads, 3);
  options = detail::find_job(JobKind::any, {.threads = 1, .token = "own"}).value().options;
  EXPECT_EQ(options.token, "own");
  EXPECT_EQ(options.threads, 1);
  EXPECT_TRUE(make_strategy("single").is_chief());
}

TEST(Job, OptionsThatWouldHaveNoEffectAreRefused) {
  const Environment environment("");
  const Cluster cluster{.workers = {"a:1", "b:1"}};
  EXPECT_ERROR(make_strategy("mirrored", {.cluster = cluster}), "mirrored", "one process");
  EXPECT_ERROR(make_strategy("auto", {.compression = "powersgd"}), "between processes");
  EXPECT_ERROR(make_strategy("auto", {.cluster = cluster, .compression = "zip"}), "'zip'");
  EXPECT_ERROR(make_strategy("auto", {.cluster = cluster, .compression_rank = 0}), "rank is 0");
  EXPECT_ERROR(make_strategy("auto", {.cluster = cluster, .peer_timeout_seconds = NAN}), "timeout");
  EXPECT_ERROR(make_strategy("auto", {.cluster = cluster, .asynchronous = true}), "servers");
  EXPECT_ERROR(make_strategy("auto", {.tls_authority = "ca.pem"}), "TLS");
  EXPECT_ERROR(make_strategy("auto", {.min_workers = 1}), "min_workers");
}

TEST(Job, ARestartResumesOnlyFromItsOwnJobsCheckpoint) {
  const TempDir folder;
  const auto resumes = [&](const std::string& restarts, const std::string& job) {
    const Environment environment("TENSORLITE_RESTARTS=" + restarts +
                                  " TENSORLITE_NOTES=" + (folder / job).string());
    return is_restarted_with(folder / "checkpoint");
  };
  const auto save = [&](const char* contents, int hours) {  // On a disk whose clock is wrong.
    last_write_time(folder.write("checkpoint", contents),
                    std::filesystem::file_time_type::clock::now() + std::chrono::hours(hours));
  };
  EXPECT_FALSE(resumes("0", "first"));
  EXPECT_FALSE(resumes("1", "first"));
  save("of the first job", -5);
  EXPECT_TRUE(resumes("2", "first"));
  save("of an earlier job", 5);
  EXPECT_FALSE(resumes("1", "second"));
  EXPECT_FALSE(resumes("2", "second"));
  save("of the second job", -5);
  EXPECT_TRUE(resumes("3", "second"));
}

}  // namespace
}  // namespace tensorlite::test
