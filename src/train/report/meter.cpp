#include "train/report/meter.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "backends/hardware.h"
#include "core/fail.h"
#include "core/source.h"
#include "strategy/strategy_impl.h"

namespace tensorlite::detail {
namespace {

double in_seconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

/// For how long a thread has been ready to run without a core. 0 where Linux does not tell.
double seconds_without_core(int thread) {
  double running = 0;
  double waiting = 0;
  std::ifstream(text("/proc/self/task/{}/schedstat", thread)) >> running >> waiting;
  return waiting / 1e9;
}

bool is_on_one_host(const Job& job) {
  const std::string& chief = job.workers[0].host;
  // Only its own host can reach a chief on loopback, whether or not the others are named.
  const bool is_loopback = chief.starts_with("127.") || chief == "localhost" || chief == "::1";
  const auto is_there = [&](const Address& address) { return address.host == chief; };
  return (is_loopback && job.servers.empty()) ||
         (std::ranges::all_of(job.workers, is_there) && std::ranges::all_of(job.servers, is_there));
}

/// Fills in what follows from the job's addresses and the shapes of a model's parameters.
void describe_job(const Strategy& strategy, const std::vector<Tensor>& parameters,
                  ClusterTimings& cluster) {
  const Job* const job = StrategyImpl::of(strategy).job();
  if (job == nullptr) {
    return;
  }
  cluster.is_on_one_host = is_on_one_host(*job);
  const std::int64_t rank = StrategyOptions().compression_rank;
  std::int64_t whole = 0;
  std::int64_t factors = 0;
  for (const Tensor& parameter : parameters) {
    const std::int64_t size = parameter.requires_grad() ? parameter.numel() : 0;
    whole += size;
    factors += parameter.dim() < 2 || size == 0
                   ? size
                   : std::min(size, rank * (parameter.size(0) + size / parameter.size(0)));
  }
  cluster.gradient_elements = static_cast<double>(whole);
  cluster.powersgd_share =
      whole > 0 ? static_cast<double>(factors) / static_cast<double>(whole) : 1;
}

std::string fingerprint_if_at_hand(const Training& training) {
  const auto is_elsewhere = [](const auto& entry) {
    return is_gpu(entry.second.device()) || source_of(entry.second) != nullptr;
  };
  try {
    return is_gpu(training.device) || std::ranges::any_of(training.model, is_elsewhere)
               ? ""
               : fingerprint(training.model);
  } catch (const Error&) {  // A worker was lost with its slices. The rest is still worth telling.
    return "";
  }
}

void count(Timings& sums, double seconds, const StepFacts& facts) {
  ++sums.steps;
  sums.planning += facts.planning_seconds;
  sums.communication += facts.summing_seconds;
  sums.compute += seconds - facts.planning_seconds - facts.summing_seconds;
  sums.flops += facts.flops;
  sums.crowding = facts.crowding;
  if (facts.is_unreplayed()) {
    ++sums.unreplayed_steps;
    sums.unreplayed_seconds += seconds;
  }
  if (facts.programs_run > 0) {
    ++sums.program_steps;
    sums.program_seconds += seconds - facts.planning_seconds - facts.backward_seconds;
    sums.backward_seconds += facts.backward_seconds;
  } else if (facts.is_unreplayed()) {
    sums.eager_seconds += seconds;
  }
  if (facts.programs_run > 1) {
    ++sums.reading_steps;
    sums.reading_seconds += facts.backward_seconds;
  }
}

}  // namespace

void Meter::begin_step(const Engine& engine, bool was_paused, const StepOptions& options) {
  began_ = Clock::now();
  const std::optional<double> given = options.input_seconds;
  const double vote = std::exchange(vote_seconds_, 0);
  later_.input_kind = options.input_kind;
  if (first_.steps == 0) {
    first_.input = given.value_or(0);
    return;
  }
  const double gap = in_seconds(began_ - std::exchange(ended_, began_));
  const double waits = engine.seconds_waited();
  const double for_gpus = std::clamp(waits - std::exchange(gpu_waits_at_end_, waits), 0.0, gap);
  const double rest = std::max(gap - for_gpus - vote, 0.0);
  const double input = given ? std::clamp(*given, 0.0, rest) : was_paused ? 0 : rest;
  later_.compute += for_gpus;
  later_.communication += vote;
  later_.cluster.network_seconds += vote;
  later_.input += input;
  later_.other += rest - input;
}

void Meter::end_step(const Engine& engine, const Team& team, const StepFacts& facts) {
  ended_ = Clock::now();
  const double seconds = in_seconds(ended_ - began_);
  gpu_waits_at_end_ = engine.seconds_waited();
  count_rows(facts);
  counts_.programs_built += facts.programs_built;
  counts_.planning_seconds += facts.planning_seconds;
  counts_.communication_seconds += facts.summing_seconds;
  counts_.compute_seconds += seconds - facts.summing_seconds - facts.planning_seconds;
  if (first_.steps > 0) {
    count(later_, seconds, facts);
    runs_ += facts.programs_run;
    return;
  }
  count(first_, seconds, facts);
  team_at_first_ = team.report().value_or(TeamReport());
  thread_ = gettid();
  without_core_at_first_ = seconds_without_core(thread_);
  ended_ = Clock::now();
}

void Meter::count_rows(const StepFacts& facts) {
  const std::span<const std::int64_t> rows =
      facts.eager_rows ? std::span(&*facts.eager_rows, 1) : facts.rows_per_replica;
  if (rows.empty()) {
    return;
  }
  counts_.eager_steps += facts.eager_rows ? 1 : 0;
  counts_.replayed_steps += facts.is_unreplayed() ? 0 : 1;
  counts_.strategy = facts.eager_rows ? "single" : "";
  counts_.replicas = std::ssize(rows);
  counts_.threads = facts.threads;
  std::vector<std::int64_t>& total = counts_.rows_per_replica;
  total.resize(std::max(total.size(), rows.size()));
  std::transform(rows.begin(), rows.end(), total.begin(), total.begin(), std::plus());
}

double Meter::seconds_in_steps() const {
  return later_.input + later_.compute + later_.communication - later_.cluster.network_seconds;
}

Timings Meter::timings(const Engine& engine, const TeamReport* team) const {
  const bool has_later = later_.steps > 0;
  Timings all = has_later ? later_ : first_;
  const DeviceTimes device = engine.times();
  all.peak_flops = device.peak_flops;
  if (has_later) {
    all.other += first_.input + first_.compute + first_.communication + first_.planning;
    all.gpu_seconds = device.run_seconds * runs_;
    // The last steps may have been waited for since.
    all.compute += std::clamp(engine.seconds_waited() - gpu_waits_at_end_, 0.0,
                              std::max(all.gpu_seconds - all.compute, 0.0));
    all.seconds_without_core =
        std::max(seconds_without_core(thread_) - without_core_at_first_, 0.0);
    // The thread may have done anything since the last step.
    const double measured = all.input + all.compute + all.communication + all.planning + all.other;
    all.seconds_without_core *= measured / (measured + in_seconds(Clock::now() - ended_));
  }
  if (team == nullptr) {
    return all;
  }

  const TeamReport none;
  const TeamReport& before = has_later ? team_at_first_ : none;
  const double network =
      std::clamp(team->communication_seconds - before.communication_seconds, 0.0, all.compute);
  all.compute -= network;
  all.communication += network;
  ClusterTimings& cluster = all.cluster;
  cluster.network_seconds += network;
  cluster.update_seconds = team->update_seconds - before.update_seconds;
  cluster.workers = team->cluster.workers;
  cluster.has_servers = team->cluster.servers > 0;
  cluster.compression = team->cluster.compression;
  cluster.bytes_sent = static_cast<double>(team->cluster.bytes_sent - before.cluster.bytes_sent);
  cluster.bytes_received =
      static_cast<double>(team->cluster.bytes_received - before.cluster.bytes_received);
  for (const double late : team->seconds_late) {
    cluster.seconds_late.push_back(late * static_cast<double>(all.steps));
  }
  return all;
}

TrainerReport Meter::report(const Hardware& hardware, const Training& training,
                            const Team& team) const {
  const StrategyImpl& strategy = StrategyImpl::of(hardware.strategy);
  TrainerReport report = counts_;
  report.notes = training.notes;
  if (report.strategy != "single") {  // Which it is only after a step that ran op by op.
    report.replicas = std::max<std::int64_t>(report.replicas, strategy.named_replicas());
    report.strategy = first_.steps == 0                                      ? strategy.name()
                      : report.replicas > 1 || strategy.name() == "mirrored" ? "mirrored"
                                                                             : "single";
  }
  report.rows_per_replica.resize(std::max(report.replicas, std::ssize(report.rows_per_replica)));
  report.devices = hardware.gpus;
  for (int replica = 0; hardware.gpus.empty() && replica < report.replicas; ++replica) {
    report.devices.emplace_back(Device::Kind::cpu, replica);
  }

  std::optional<TeamReport> job = team.report();
  Timings all = timings(*hardware.engine, job ? &*job : nullptr);
  describe_job(hardware.strategy, training.optimizer.parameters(), all.cluster);
  all.cores = strategy.threads();
  if (hardware.gpus.empty()) {
    all.cpu_replicas = report.replicas;
    all.cpu_threads = report.threads;
    all.peak_flops = core_peak_flops() * static_cast<double>(report.threads);
  }
  explain(all, report);
  report.fingerprint = fingerprint_if_at_hand(training);
  report.timings = std::make_shared<const Timings>(std::move(all));
  if (job) {
    report.strategy = strategy.name();
    report.cluster = std::move(job->cluster);
    report.communication_seconds += job->communication_seconds;
    report.compute_seconds = std::max(report.compute_seconds - job->communication_seconds, 0.0);
    if (job->replicas > 0) {
      report.replicas = job->replicas;
      report.rows_per_replica = std::move(job->rows_per_replica);
    }
  }
  return report;
}

}  // namespace tensorlite::detail
