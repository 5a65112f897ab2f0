// Checks the choices of "auto" and the advice of the step report against the clock.
//
//   advice auto [WORKLOAD...]                 auto beside each fixed choice of cores
//   advice planted [WORKLOAD...]              bottlenecks in one process
//   advice process [WORKLOAD...]              jobs on this machine beside one process
//   tensorlite launch --workers 2 -- advice straggler [WORKLOAD...]
//   advice network|cluster [WORKLOAD...] JOB_FLAGS   on two hosts of scripts/testnet, with
//                                                    the same TENSORLITE_TOKEN
//
// The exit status is 1 if auto is over 5% behind, or a gain is over 30% off its promise.

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>
#include <sstream>
#include <thread>

#include "timing.h"
#include "workloads.h"

namespace tl = tensorlite;

namespace benchmarks {
namespace {

using Loss = decltype(Workload::loss);

void spin(double seconds) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
  }
}

tl::Strategy replicas(std::int64_t count) {
  tl::StrategyOptions options;
  for (int index = 0; index < count; ++index) {
    options.devices.emplace_back(tl::Device::Kind::cpu, index);
  }
  return tl::MirroredStrategy(options);
}

/// The ways take turns, so that a change in the machine's speed meets them all.
bool check_auto(const std::string& name) {
  constexpr int rounds = 15;
  const Workload workload = make_workload(name, {});
  const tl::Batch batch = workload.random_batch();
  std::vector<tl::Trainer> trainers;
  for (const tl::Strategy& strategy :
       std::vector<tl::Strategy>{{},
                                 tl::OneDeviceStrategy({.threads = 1}),
                                 tl::OneDeviceStrategy(),
                                 replicas(tl::Strategy().threads())}) {
    // The weights stay as they are, since the zeros that they lead to decide the speed.
    trainers.emplace_back(
        workload.model, workload.loss,
        tl::TrainerOptions{.optimizer = tl::optim::Adam{.learning_rate = 0}, .strategy = strategy});
  }
  std::vector<std::vector<double>> times(trainers.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t way = 0; way < trainers.size(); ++way) {
      step_seconds(trainers[way], batch, 0.002);
      times[way].push_back(1e6 * step_seconds(trainers[way], batch, 0.015));
    }
  }
  double behind = 0;
  for (std::size_t way = 1; way < times.size(); ++way) {
    std::vector<double> ratios(rounds);
    std::ranges::transform(times[0], times[way], ratios.begin(), std::divides());
    behind = std::max(behind, median(ratios));
  }
  const tl::TrainerReport report = trainers[0].report();
  std::printf("%-24s auto %9.1f (%-8s x%d)  1 core %9.1f  in ops %9.1f  mirrored %9.1f µs  %.3f\n",
              name.c_str(), median(times[0]), report.strategy.c_str(),
              static_cast<int>(report.threads), median(times[1]), median(times[2]),
              median(times[3]), behind);
  return behind <= 1.05;
}

/// One way to train.
struct Setup {
  tl::Strategy strategy{};
  Loss loss{};                                     // Default: the workload's.
  std::function<tl::Batch(std::int64_t)> batch{};  // By step. Default: a few that are ready.
  std::optional<tl::Dataset> data{};               // Or this, through `fit`.
};

struct Result {
  double seconds = 0;  // Of a step.
  std::vector<tl::Advice> advice{};
};

/// Trains afresh at each call.
using Way = std::function<Result()>;

class Bench {
 public:
  Bench(const std::string& name, const tl::Strategy& job) : name_(name), job_(job) {
    tl::manual_seed(0);
    workload = make_workload(name, {});
    batch = workload.random_batch();
    tl::Trainer trainer(workload.model.clone(), workload.loss, {.strategy = one_core});
    step_seconds(trainer, batch, 0);
    usual = mean_over_workers(step_seconds(trainer, batch, 0.05));
  }

  /// Its runs are long enough to get advice.
  [[nodiscard]] Way way(const Setup& setup) const {
    return [this, setup, steps = std::int64_t{10}]() mutable {
      while (true) {
        Result result = run(setup, steps);
        if (result.seconds * static_cast<double>(steps) >= 0.22) {
          return result;
        }
        steps = std::llround(0.28 / result.seconds);
      }
    };
  }

  /// Whether `slow` is blamed on `cause`, and `mended` is as much faster as was promised. They take
  /// turns. Where there is no advice, the promise is a gain of 1.
  [[nodiscard]] bool check(const std::string& cause, const Way& slow, const Way& mended) const {
    constexpr int pairs = 5;
    std::vector<double> promises;
    std::vector<double> gains;
    std::string words = "-";
    for (int pair = 0; pair < pairs; ++pair) {
      const Result planted = slow();
      const auto advice = std::ranges::find(planted.advice, cause, &tl::Advice::cause);
      const bool is_named = advice != planted.advice.end();
      promises.push_back(is_named ? advice->gain : 1);
      gains.push_back(planted.seconds / mended().seconds);
      words = is_named ? advice->text : words;
    }
    const double promised = median(promises);
    const double gain = median(gains);
    const bool is_bound = promised > 1 && words.find("at least") != std::string::npos;
    const bool holds = is_bound ? gain >= promised : std::abs(gain / promised - 1) <= 0.3;
    if (job_.is_chief()) {
      std::printf("%-22s %-9s promised %5.2f  got %5.2f (%.2f to %.2f) %s %s\n", name_.c_str(),
                  cause.c_str(), promised, gain, std::ranges::min(gains), std::ranges::max(gains),
                  holds ? "" : "MISS", words.c_str());
    }
    return holds || !job_.is_chief();
  }

  [[nodiscard]] bool check(const std::string& cause, const Setup& slow, const Setup& mended) const {
    return check(cause, way(slow), way(mended));
  }

  const tl::Strategy one_core = tl::OneDeviceStrategy({.threads = 1});
  Workload workload;
  tl::Batch batch;
  double usual = 0;  // A step's seconds on one core.

 private:
  [[nodiscard]] double mean_over_workers(double number) const {
    return job_.sum_over_workers({number})[0] / static_cast<double>(job_.worker_count());
  }

  [[nodiscard]] Result run(const Setup& setup, std::int64_t steps) const {
    tl::Trainer trainer(
        workload.model, setup.loss ? setup.loss : workload.loss,
        {.optimizer = tl::optim::Adam{.learning_rate = 0}, .strategy = setup.strategy});
    trainer.step(batch);
    const Stopwatch watch;
    if (setup.data) {
      tl::fit(trainer, *setup.data, {.steps = steps + 1});
    }
    for (std::int64_t step = 0; step < steps && !setup.data; ++step) {
      trainer.step(setup.batch ? setup.batch(step) : batch);
    }
    const double seconds = watch.seconds() / static_cast<double>(steps);
    Result result{.advice = trainer.report().advice};
    result.seconds = mean_over_workers(seconds);
    return result;
  }

  std::string name_;
  tl::Strategy job_;
};

bool check_inputs(const Bench& bench) {
  const auto slow_batch = [&](std::int64_t) { return spin(2 * bench.usual), bench.batch; };
  const tl::Dataset ready =
      tl::Dataset::from_tensors({bench.batch[0], bench.batch[1]}).batch(bench.workload.rows);
  const tl::Dataset data =
      ready.map([&](const tl::Batch& batch) { return spin(0.6 * bench.usual), batch; });
  bool all_hold = bench.check("input", {.batch = slow_batch}, Setup());
  for (const tl::Strategy& strategy :
       std::vector<tl::Strategy>{bench.one_core, tl::OneDeviceStrategy(), {}}) {
    const Way slow = bench.way({.strategy = strategy, .data = data});
    const Way prefetched = bench.way({.strategy = strategy, .data = data.prefetch()});
    const Way prepared = bench.way({.strategy = strategy, .data = ready});
    bool prefetches = false;  // As the latest slow run advised.
    const Way advised = [&] {
      Result result = slow();
      prefetches =
          !result.advice.empty() && result.advice[0].text.find("prefetch") != std::string::npos;
      return result;
    };
    const Way followed = [&] { return prefetches ? prefetched() : prepared(); };
    all_hold = bench.check("input", advised, followed) && all_hold;
  }
  return all_hold;
}

bool check_cores(const Bench& bench) {
  const std::int64_t cores = tl::Strategy().threads();
  const bool named = bench.check("replicas", Setup{replicas(8 * cores)}, Setup{replicas(cores)});
  const Way among_rivals = [cores, way = bench.way({bench.one_core})] {
    std::vector<std::jthread> rivals(2 * cores - 1);
    for (std::jthread& rival : rivals) {
      rival = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
    return way();
  };
  return bench.check("cores", among_rivals, bench.way({bench.one_core})) && named;
}

bool check_planted(const Bench& bench) {
  const Result healthy = bench.way({})();
  for (const tl::Advice& advice : healthy.advice) {
    std::printf("MISS: a healthy run was told: %s\n", advice.text.c_str());
  }
  const Loss reading = [&](const tl::nn::Sequential& model, const tl::Batch& batch) {
    const tl::Tensor loss = bench.workload.loss(model, batch);
    return std::isfinite(loss.item()) ? loss : loss * 0;
  };
  // An input's shape is new in each step, and the work stays the same.
  const Loss with_extra = [&](const tl::nn::Sequential& model, const tl::Batch& batch) {
    return bench.workload.loss(model, batch) +
           (batch.size() > 2 ? tl::mean(batch[2]) : tl::zeros({}));
  };
  const tl::Tensor wide = tl::zeros({bench.workload.rows, 101});
  const auto ragged = [&](std::int64_t step) {
    return tl::Batch{bench.batch[0], bench.batch[1], wide.slice(1, 0, 1 + step % 101)};
  };
  const auto padded = [&](std::int64_t) { return ragged(50); };
  return std::ranges::all_of(
      std::array{healthy.advice.empty(), check_inputs(bench), check_cores(bench),
                 bench.check("reads", {.loss = reading}, Setup()),
                 bench.check("replay", {.loss = with_extra, .batch = ragged},
                             Setup{.loss = with_extra, .batch = padded})},
      std::identity());
}

/// The chief's part of `run_as_job`: one line, of a step's seconds and any advice to leave the job.
void print_run(const Bench& bench, const tl::Strategy& job) {
  const Result result = bench.way({job})();
  const auto advice = std::ranges::find(result.advice, "cluster", &tl::Advice::cause);
  if (job.is_chief()) {
    const tl::Advice told = advice == result.advice.end() ? tl::Advice{"", "-", 1} : *advice;
    std::printf("result: %.9f %f %s\n", result.seconds, told.gain, told.text.c_str());
  }
}

/// Runs this program again, under the `tensorlite` beside it.
Result run_as_job(const std::string& launch_flags, const std::string& workload) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const std::string command = "'" + (self.parent_path() / "tensorlite").string() + "' launch " +
                              launch_flags + " -- '" + self.string() + "' run " + workload +
                              " 2>&1";
  FILE* const job = popen(command.c_str(), "r");
  Result result{.advice = {{.cause = "cluster"}}};
  std::array<char, 500> line{};
  while (job != nullptr && std::fgets(line.data(), line.size(), job) != nullptr) {
    std::istringstream words(line.data());
    for (std::string word; words >> word;) {
      if (word == "result:") {
        words >> result.seconds >> result.advice[0].gain >> std::ws;
        std::getline(words, result.advice[0].text);
      }
    }
  }
  if (job == nullptr || pclose(job) != 0 || result.seconds <= 0) {
    throw std::runtime_error("this gave no result: " + command);
  }
  return result;
}

bool check_process(const Bench& bench, const std::string& workload) {
  bool all_hold = true;
  for (const char* flags : {"--workers 2", "--workers 2 --ps 1"}) {
    const Way job = [&] { return run_as_job(flags, workload); };
    all_hold = bench.check("cluster", job, bench.way({})) && all_hold;
  }
  return all_hold;
}

bool check_job(const std::string& cause, const Bench& bench, const tl::Strategy& job,
               tl::StrategyOptions options) {
  if (cause == "straggler") {
    const Loss slow = [&](const tl::nn::Sequential& model, const tl::Batch& batch) {
      spin(job.worker_index() == 1 ? 2 * bench.usual + 1e-4 : 0);
      return bench.workload.loss(model, batch);
    };
    return bench.check(cause, Setup{job, slow}, Setup{job});
  }
  options.compression = "powersgd";
  return bench.check(
      cause, Setup{job},
      Setup{cause == "network" ? tl::make_strategy("auto", options) : bench.one_core});
}

const std::map<std::string, std::vector<std::string>> usual_workloads{
    {"auto",
     {"mlp:4-8-1:8", "mlp:16-32-1:32", "mlp:300-40-10:33", "mlp:20-100-50-3:77", "mlp-small",
      "mlp:700-900-5:7", "mlp:314-128-128-1:256", "mlp:784-512-10:64", "mlp-medium", "mlp-wide",
      "cnn", "lstm-ctc"}},
    {"planted", {"mlp-small", "mlp:314-128-128-1:256", "mlp-medium"}},
    {"process", {"mlp-small", "mlp:314-128-128-1:256", "mlp-medium"}},
    {"run", {}},
    {"straggler", {"mlp:314-128-128-1:256", "mlp-medium"}},
    {"cluster", {"mlp:314-128-128-1:256"}},
    {"network", {"mlp:314-128-128-1:256", "mlp-medium"}}};

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) try {
  using namespace benchmarks;
  const tl::StrategyOptions options = tl::take_job_flags(argc, argv);
  const std::string check = argc > 1 ? argv[1] : "";
  const tl::Strategy job = tl::make_strategy("auto", options);
  const bool is_alone = check == "auto" || check == "planted" || check == "process";
  if (!usual_workloads.contains(check) || is_alone != (job.name() == "auto")) {
    std::fputs("usage: advice auto|planted|process, or in a job straggler|cluster|network\n",
               stderr);
    return 2;
  }
  if (job.is_server()) {
    job.serve();
    return 0;
  }
  bool all_hold = true;
  for (const std::string& name :
       argc > 2 ? std::vector<std::string>(argv + 2, argv + argc) : usual_workloads.at(check)) {
    if (check == "auto") {
      all_hold = check_auto(name) && all_hold;
    } else if (const Bench bench(name, job); check == "run") {
      print_run(bench, job);
    } else {
      const bool holds = check == "planted"   ? check_planted(bench)
                         : check == "process" ? check_process(bench, name)
                                              : check_job(check, bench, job, options);
      all_hold = holds && all_hold;
    }
    std::fflush(stdout);
  }
  return all_hold ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "advice: %s\n", error.what());
  return 1;
}
