// One checked description of the job, from whichever sources are present.

#include <sys/stat.h>
#include <tensorlite/strategy/launchers.h>
#include <tensorlite/strategy/peers.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "core/fail.h"
#include "strategy/job/sources.h"

namespace tensorlite::detail {
namespace {

/// The default of a variable that `tensorlite launch` sets is 0.
std::int64_t count_in(const char* name, std::int64_t most) {
  return parse_count(name, variable(name).value_or("0"), 0, most);
}

std::string place_of(const Job& job) {
  return text("{} of {} workers and {} servers, with the chief at {}",
              job.is_server ? job.server_name(job.task) : job.worker_name(job.task),
              job.workers.size(), job.servers.size(), to_string(job.workers[0]));
}

void check_agree(const Job& a, const Job& b) {
  if (a.is_server != b.is_server || a.task != b.task ||
      !std::ranges::equal(a.workers, b.workers, is_same_socket) ||
      !std::ranges::equal(a.servers, b.servers, is_same_socket)) {
    fail(
        "the job is described twice, and differently. By {}, this process is {}. By {}, it is {}. "
        "Use only one of the two.",
        a.source, place_of(a), b.source, place_of(b));
  }
}

std::optional<Job> described_job(JobKind kind, const StrategyOptions& options) {
  std::optional<Job> job;
  if (options.cluster) {
    job = job_from_cluster(*options.cluster, "the cluster description");
  }
  for (const std::optional<Job>& other : {job_from_launch(), job_from_tf_config()}) {
    if (job && other) {
      check_agree(*job, *other);
    } else if (other) {
      job = other;
    }
  }
  // An MPI program that trains one model per rank must not be joined into one job.
  return job || kind == JobKind::any ? job : job_from_ranks();
}

void check_kind(JobKind kind, const std::optional<Job>& job) {
  if (kind == JobKind::multi_worker && !job) {
    fail(
        "multi-worker: nothing describes the job. Start the program with `tensorlite launch "
        "--workers N -- COMMAND`, torchrun, mpirun or srun, or give it TF_CONFIG or the job "
        "flags.");
  }
  if (kind == JobKind::multi_worker && !job->servers.empty()) {
    fail(
        "multi-worker: the job has parameter servers, by {}. Leave them out, or use the strategy "
        "parameter-server.",
        job->source);
  }
  if (kind == JobKind::parameter_server && (!job || job->servers.empty())) {
    fail(
        "parameter-server: no servers are named. Start the program with `tensorlite launch "
        "--workers N --ps M -- COMMAND`, or name them in --ps_hosts or TF_CONFIG.");
  }
}

void check_options(const StrategyOptions& options, bool has_servers) {
  if (options.compression != "none" && options.compression != "bfloat16" &&
      options.compression != "powersgd") {
    fail("Strategy: there is no compression '{}'. Use none, bfloat16 or powersgd.",
         options.compression);
  }
  if (options.compression_rank < 1 || options.compression_rank > 1024) {
    fail("Strategy: the compression rank is {}. Give one from 1 to 1024.",
         options.compression_rank);
  }
  for (const double seconds : {options.peer_timeout_seconds, options.start_timeout_seconds}) {
    if (!(seconds > 0 && seconds <= 1e6)) {
      fail("Strategy: {} s is no timeout. Give more than 0 and at most a million.", seconds);
    }
  }
  if (options.asynchronous && !has_servers) {
    fail("Strategy: asynchronous training needs parameter servers. Add some, or leave it off.");
  }
  if (options.min_workers < 0 || (options.min_workers > 0 && has_servers)) {
    fail("Strategy: min_workers is {}. Give a positive number, and only in a job without servers.",
         options.min_workers);
  }
}

std::string named(const char* role, int index, const Address& address) {
  return text("{} {}{}", role, index, address.host.empty() ? "" : " (" + to_string(address) + ')');
}

}  // namespace

std::string Job::worker_name(int index) const {
  return named(role(), index, index < std::ssize(workers) ? workers[index] : Address());
}

std::string Job::server_name(int index) const { return named("server", index, servers[index]); }

bool Job::has_worker_beyond(const std::string& host) const {
  return std::ranges::any_of(workers, [&](const Address& worker) {
    return !worker.host.empty() && worker.host != host && !is_loopback(worker.host);
  });
}

void Job::note_unmet() const {
  if (const std::optional<std::string> notes = variable("TENSORLITE_NOTES")) {
    std::ofstream(*notes, std::ios::app) << text("unmet {}.", task) << '\0';
  }
}

void Job::say(const std::string& message) const {
  try {
    if (options.on_message) {
      options.on_message(message);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): it may be on a thread that has no caller.
  }
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

Job job_from_cluster(const Cluster& cluster, const std::string& source) {
  Job job;
  job.source = source;
  for (const std::string& address : cluster.workers) {
    job.workers.push_back(parse_address(source, address));
  }
  for (const std::string& address : cluster.servers) {
    job.servers.push_back(parse_address(source, address));
  }
  if (job.workers.empty()) {
    fail("{}: the job has no workers. List at least one.", source);
  }
  check_distinct(job);
  if (cluster.job != "worker" && cluster.job != "ps") {
    fail("{}: there is no job '{}'. Use worker or ps.", source, cluster.job);
  }
  job.is_server = cluster.job == "ps";
  const auto count = std::ssize(job.is_server ? job.servers : job.workers);
  if (cluster.task < 0 || cluster.task >= count) {
    fail("{}: task {} is out of range, as the job '{}' has {} {}. Tasks are numbered from 0.",
         source, cluster.task, cluster.job, count, count == 1 ? "host" : "hosts");
  }
  job.task = static_cast<int>(cluster.task);
  if (cluster.gpus < 0 || cluster.gpus > most_gpus) {
    fail("{}: {} is no count of GPUs. Give 0 to {}.", source, cluster.gpus, most_gpus);
  }
  for (int index = 0; index < cluster.gpus; ++index) {
    job.options.devices.emplace_back(Device::Kind::cuda, index);
  }
  return job;
}

std::optional<Job> job_from_launch() {
  const auto workers = variable("TENSORLITE_WORKER_HOSTS");
  if (!workers) {
    return std::nullopt;
  }
  Job job = job_from_cluster({.workers = split_list(*workers),
                              .servers = split_list(variable("TENSORLITE_PS_HOSTS").value_or("")),
                              .job = variable("TENSORLITE_JOB_NAME").value_or("worker"),
                              .task = count_in("TENSORLITE_TASK_ID", most_tasks),
                              .gpus = count_in("TENSORLITE_GPUS", most_gpus)},
                             "tensorlite launch");
  job.restarts = static_cast<int>(count_in("TENSORLITE_RESTARTS", INT32_MAX));
  job.options.min_workers = count_in("TENSORLITE_MIN_WORKERS", most_tasks);
  job.options.threads = count_in("TENSORLITE_THREADS", INT32_MAX);
  return job;
}

std::optional<Job> find_job(JobKind kind, const StrategyOptions& options) {
  std::optional<Job> job = described_job(kind, options);
  check_kind(kind, job);
  if (!job) {
    return job;
  }
  check_options(options, !job->servers.empty());
  const StrategyOptions allotted = std::exchange(job->options, options);
  job->options.threads = options.threads == 0 ? allotted.threads : options.threads;
  if (job->is_server) {
    job->options.devices.clear();
  } else if (options.devices.empty()) {
    job->options.devices = allotted.devices;
  }
  job->options.min_workers = options.min_workers == 0 ? allotted.min_workers : options.min_workers;
  if (job->options.min_workers > std::ssize(job->workers)) {
    fail("Strategy: min_workers is {}, and the job has only {}. Lower it.",
         job->options.min_workers, job->workers.size());
  }
  for (const auto& [own, name] : security_variables) {
    job->options.*own = (options.*own).empty() ? variable(name).value_or("") : options.*own;
  }
  job->options.insecure =
      options.insecure || (job_from_launch() && count_in("TENSORLITE_INSECURE", 1) == 1);
  return job;
}

void check_works_alone(const StrategyOptions& options, std::string_view name) {
  if (options.cluster) {
    fail(
        "Strategy: '{}' works in one process, but a job was described to it. Use auto, "
        "multi-worker or parameter-server.",
        name);
  }
  check_options(options, false);
  if (options.compression != "none" || options.min_workers > 0 ||
      !(options.tls_certificate + options.tls_key + options.tls_authority).empty()) {
    fail(
        "Strategy: compression, min_workers and TLS are for the traffic between processes, and "
        "'{}' runs in one here.",
        name);
  }
}

}  // namespace tensorlite::detail

namespace tensorlite {

/// The launcher keeps a file in memory, in which the job's first process to look at a checkpoint
/// notes what it found. Clocks would not do: a shared disk has its own.
bool is_restarted_with(const std::filesystem::path& checkpoint) {
  const std::optional<std::string> notes = detail::variable("TENSORLITE_NOTES");
  if (!notes || checkpoint.empty()) {
    return false;
  }
  struct stat file {};
  const bool exists = stat(checkpoint.c_str(), &file) == 0;
  const std::string path = std::filesystem::absolute(checkpoint).string() + '\t';
  const std::string now = detail::text("{}{} {} {} {}", path, file.st_ino, file.st_size,
                                       file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  std::ifstream noted(*notes);
  for (std::string first; std::getline(noted, first, '\0');) {
    if (first.starts_with(path)) {
      return exists && first != now && detail::count_in("TENSORLITE_RESTARTS", INT32_MAX) > 0;
    }
  }
  std::ofstream(*notes, std::ios::app) << now << '\0';
  return false;
}

}  // namespace tensorlite
