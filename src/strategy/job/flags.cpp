// The classic flags by which each process of a job is started by hand.

#include <algorithm>
#include <array>
#include <map>

#include "core/fail.h"
#include "strategy/job/sources.h"

namespace tensorlite {
namespace {

using detail::fail;
using Values = std::map<std::string_view, std::string_view>;

constexpr std::array<std::string_view, 5> job_flags = {"--job_name", "--task_id", "--ps_hosts",
                                                       "--worker_hosts", "--gpus"};

Cluster cluster_of(Values& values) {
  Cluster cluster{.workers = detail::split_list(values["--worker_hosts"]),
                  .servers = detail::split_list(values["--ps_hosts"])};
  if (cluster.workers.empty()) {
    fail(
        "the job flags need --worker_hosts. Give every process the same list, such as "
        "--worker_hosts=node1:2222,node2:2222.");
  }
  if (values.contains("--job_name")) {
    cluster.job = values["--job_name"];
  } else if (!cluster.servers.empty()) {
    fail("with --ps_hosts, say which this process is: --job_name=ps or --job_name=worker.");
  }
  if (values.contains("--task_id")) {
    cluster.task = detail::parse_count("--task_id", values["--task_id"], 0, detail::most_tasks);
  }
  return cluster;
}

}  // namespace

StrategyOptions take_job_flags(int& argc, char** argv) {
  Values values;
  std::vector<char*> kept;
  bool in_flags = true;
  for (int i = 0; i < argc; ++i) {
    const std::string_view word = argv[i];
    const std::string_view spelt = word.substr(0, word.find('='));
    const std::string_view flag = spelt == "--task_index" ? "--task_id" : spelt;
    in_flags = in_flags && word != "--";
    if (i == 0 || !in_flags || std::count(job_flags.begin(), job_flags.end(), flag) == 0) {
      kept.push_back(argv[i]);
      continue;
    }
    if (spelt == word && (i + 1 == argc || std::string_view(argv[i + 1]).starts_with("--"))) {
      fail("{} has no value. Write {}=VALUE.", flag, flag);
    }
    const std::string_view value = spelt == word ? argv[++i] : word.substr(spelt.size() + 1);
    if (values.emplace(flag, value).first->second != value) {
      fail("{} is given as both '{}' and '{}'. Give it once.", flag, values[flag], value);
    }
  }

  StrategyOptions options;
  int gpus = 0;
  if (const auto given = values.extract("--gpus")) {
    gpus = static_cast<int>(detail::parse_count("--gpus", given.mapped(), 0, detail::most_gpus));
  }
  if (values.empty()) {
    for (int index = 0; index < gpus; ++index) {
      options.devices.emplace_back(Device::Kind::cuda, index);
    }
  } else {
    options.cluster = cluster_of(values);
    options.cluster->gpus = gpus;
  }
  if (std::ssize(kept) < argc) {
    argc = static_cast<int>(kept.size());
    *std::copy(kept.begin(), kept.end(), argv) = nullptr;
  }
  return options;
}

}  // namespace tensorlite
