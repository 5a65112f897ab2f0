// Times one training step: forward, backward and Adam in float32. Prints one line of JSON.

#include <sys/resource.h>
#include <tensorlite/tensorlite.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "strategy_flags.h"
#include "timing.h"
#include "workloads.h"

namespace tl = tensorlite;

namespace benchmarks {
namespace {

struct Arguments {
  std::string workload;
  std::string mode = "trainer";
  std::string device = "cpu";
  std::string attention = "fused";
  tl::cli::StrategyFlags strategy;
  double seconds = 2;
  int batches = 8;
  bool profile = false;
};

/// Takes a step on a batch and returns the loss, or one element of the prediction.
using Step = std::function<tl::Tensor(const tl::Batch&)>;

struct Timing {
  double step_seconds;
  std::string strategy = "single";
  std::int64_t replicas = 1;
  std::string cluster{};  ///< Further fields of the JSON.
};

/// The median over rounds, each of which trains on every batch and then waits for the device.
/// `is_over` is told whether this process has timed enough, and decides.
double median_step_seconds(const Workload& workload, const Step& step, const Arguments& arguments,
                           const std::function<bool(bool)>& is_over = std::identity()) {
  std::vector<tl::Batch> batches(arguments.batches);
  std::generate(batches.begin(), batches.end(), workload.random_batch);
  const auto run_round = [&] {
    const Stopwatch round;
    tl::Tensor loss;
    for (const tl::Batch& batch : batches) {
      loss = step(batch);
    }
    static_cast<void>(loss.item());
    return round.seconds() / arguments.batches;
  };

  run_round();
  run_round();
  std::vector<double> samples;
  const Stopwatch total;
  while (!is_over(samples.size() >= 3 && total.seconds() >= arguments.seconds)) {
    samples.push_back(run_round());
  }
  return median(samples);
}

std::string cluster_fields(const tl::ClusterReport& cluster, std::int64_t steps) {
  std::ostringstream fields;
  fields << R"(, "workers": )" << cluster.workers << R"(, "servers": )" << cluster.servers
         << R"(, "compression": ")" << cluster.compression << R"(", "asynchronous": )"
         << std::boolalpha << cluster.asynchronous << R"(, "bytes_sent_per_step": )"
         << cluster.bytes_sent / steps << R"(, "mean_staleness": )" << cluster.mean_staleness;
  return fields.str();
}

/// Whether the kernel holds a product or attention. What is fused with one counts as part of it.
bool is_product(const tl::OpProfile& op) {
  return std::ranges::any_of(
      std::array{"linear", "outer_sum", "bmm", "attention", "conv", "recurrence"},
      [&](const char* name) { return op.name.find(name) != std::string::npos; });
}

void print_profile(tl::Trainer& trainer, const tl::Batch& batch, double step_seconds) {
  // Fixed in a cluster, where every worker has to take the same steps.
  const std::int64_t steps = trainer.report().cluster
                                 ? 5
                                 : std::clamp<std::int64_t>(std::llround(1 / step_seconds), 3, 200);
  const tl::Profiler profiler(steps);
  const Stopwatch all;
  for (std::int64_t step = 0; step < steps; ++step) {
    static_cast<void>(trainer.step(batch).loss.item());
  }
  const double seconds = all.seconds() / static_cast<double>(steps);
  double in_products = 0;
  for (const tl::OpProfile& op : profiler.ops()) {
    in_products += is_product(op) ? op.seconds : 0;
  }
  const double share = in_products / (seconds * static_cast<double>(trainer.report().threads));
  if (trainer.strategy().is_chief()) {
    std::fprintf(stderr, "%s%.1f%% of the step is outside products and attention.\n",
                 profiler.table().c_str(), 100 * (1 - share));
  }
}

Timing time_trainer(const Workload& workload, const tl::Strategy& strategy,
                    const Arguments& arguments) {
  tl::Trainer trainer(workload.model, workload.loss, {.optimizer = adam, .strategy = strategy});
  if (arguments.mode == "predict") {
    const Step predict = [&](const tl::Batch& batch) {
      return trainer.predict(batch[0]).flatten()[0];
    };
    return {median_step_seconds(workload, predict, arguments)};
  }
  const Step step = [&](const tl::Batch& batch) { return trainer.step(batch).loss; };
  // All-reduce needs every worker in every step. Parameter servers let each leave when it likes.
  const bool votes = strategy.name() == "multi-worker";
  const auto is_over = [&](bool has_enough) {
    return votes ? strategy.sum_over_workers({has_enough ? 1.0 : 0.0})[0] > 0 : has_enough;
  };
  Timing timing{median_step_seconds(workload, step, arguments, is_over)};
  const tl::TrainerReport report = trainer.report();
  timing.strategy = report.strategy;
  timing.replicas = report.replicas;
  timing.cluster = report.cluster ? cluster_fields(*report.cluster, trainer.steps()) : "";
  if (arguments.profile) {
    print_profile(trainer, workload.random_batch(), timing.step_seconds);
  }
  return timing;
}

Timing time_eager_loop(const Workload& workload, tl::Device device, std::int64_t threads,
                       const Arguments& arguments) {
  const tl::nn::Sequential model = workload.model.to(device);
  const tl::ThreadLimit limit(threads);
  const tl::Optimizer optimizer(model.parameters(), adam);
  const Step step = [&](const tl::Batch& batch) {
    optimizer.zero_grad();
    tl::Tensor loss = workload.loss(model, batch);
    loss.backward();
    optimizer.step();
    return loss;
  };
  return {median_step_seconds(workload, step, arguments)};
}

/// Where the batches are put beforehand: on the first GPU that is named, or else on the CPU.
tl::Device settle_device(Arguments& arguments) {
  tl::cli::StrategyFlags& flags = arguments.strategy;
  const char* const launched_gpus = std::getenv("TENSORLITE_GPUS");
  if (!flags.devices().empty()) {
    const tl::Device first = flags.devices()[0];
    if (first.kind() == tl::Device::Kind::cpu && arguments.device == "cuda") {
      throw std::invalid_argument("--device cuda and --devices " + to_string(first) + " disagree");
    }
    return first.kind() == tl::Device::Kind::cpu ? tl::Device() : first;
  }
  if (flags.counts_gpus() || (launched_gpus != nullptr && std::string(launched_gpus) > "0")) {
    return "cuda:0";
  }
  if (arguments.device == "cuda") {
    flags.options.devices = {"cuda:0"};
    return "cuda:0";
  }
  return {};
}

double peak_memory_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void run(Arguments& arguments) {
  const tl::Device device = settle_device(arguments);
  const std::int64_t threads = arguments.strategy.options.threads;
  const tl::Strategy strategy = arguments.strategy.make();
  if (arguments.mode == "eager" &&
      (arguments.strategy.name != "auto" || strategy.name() != "auto")) {
    throw std::invalid_argument("a strategy or a cluster needs --mode trainer");
  }
  if (arguments.profile && arguments.mode != "trainer") {
    throw std::invalid_argument("--profile needs --mode trainer");
  }
  if (strategy.is_server()) {
    strategy.serve();
    return;
  }

  if (arguments.workload.empty()) {
    throw CLI::RequiredError("--workload");
  }
  tl::manual_seed(0);
  const Workload workload = make_workload(
      arguments.workload, device, arguments.attention == "ops" ? Attention::ops : Attention::fused);
  const Timing timing = arguments.mode == "eager"
                            ? time_eager_loop(workload, device, threads, arguments)
                            : time_trainer(workload, strategy, arguments);
  if (strategy.is_chief()) {
    std::printf(
        R"({"peer": "tensorlite", "mode": "%s", "version": "%s", "workload": "%s", "device": "%s", )"
        R"("threads": %lld, "us_per_step": %.2f, "examples_per_s": %.0f, "strategy": "%s", )"
        R"("replicas": %lld, "precision": "%s", "peak_memory_mib": %.1f%s})"
        "\n",
        arguments.mode.c_str(), TENSORLITE_VERSION, arguments.workload.c_str(),
        device.kind() == tl::Device::Kind::cpu ? "cpu" : "cuda",
        static_cast<long long>(threads == 0 ? strategy.threads() : threads),
        timing.step_seconds * 1e6, static_cast<double>(workload.rows) / timing.step_seconds,
        timing.strategy.c_str(), static_cast<long long>(timing.replicas),
        arguments.strategy.options.precision.c_str(), peak_memory_mib(), timing.cluster.c_str());
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  benchmarks::Arguments arguments;
  CLI::App app("Times one training step: forward, backward and Adam in float32.");
  app.option_defaults()->always_capture_default();
  app.add_option("--workload", arguments.workload,
                 "A name such as mlp-small, or KIND:WIDTHS:BATCH");
  app.add_option("--device", arguments.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--seconds", arguments.seconds, "How long to measure");
  app.add_option("--batches", arguments.batches,
                 "The steps in a round; at least five rounds are run")
      ->check(CLI::Range(1, 1000));
  app.add_option("--mode", arguments.mode,
                 "Trainer::step, a loop of backward and Optimizer::step, or Trainer::predict")
      ->check(CLI::IsMember({"trainer", "eager", "predict"}));
  app.add_option("--attention", arguments.attention, "A GPT's: one call, or written out in ops")
      ->check(CLI::IsMember({"fused", "ops"}));
  app.add_flag("--profile", arguments.profile, "Also print each kernel's time, to standard error");
  arguments.strategy.options.threads = 1;
  arguments.strategy.add_to(app);
  try {
    arguments.strategy.take_job(argc, argv);
    app.parse(argc, argv);
    benchmarks::run(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::invalid_argument& error) {
    std::cerr << "train_step: " << error.what() << '\n';
    return 2;
  } catch (const tl::Error& error) {
    std::cerr << "train_step: " << error.what() << '\n';
    return 1;
  }
}
