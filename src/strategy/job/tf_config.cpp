// TensorFlow's description of a cluster, which Kubeflow and several clouds set.

#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "strategy/job/sources.h"

namespace tensorlite::detail {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse(const std::string& cause) {
  fail(R"(TF_CONFIG: {}. Unset it, or write it as {{"cluster": {{"worker": ["node1:2222", )"
       R"("node2:2222"]}}, "task": {{"type": "worker", "index": 0}}}}.)",
       cause);
}

std::vector<std::string> addresses(const Json& jobs, const std::string& job) {
  std::vector<std::string> list;
  const auto found = jobs.find(job);
  if (found == jobs.end()) {
    return list;
  }
  for (const Json& address : *found) {
    if (!found->is_array() || !address.is_string()) {
      refuse(text("'{}' is not a list of addresses", job));
    }
    list.push_back(address.get<std::string>());
  }
  return list;
}

std::int64_t index_of(const Json& task) {
  const auto index = task.find("index");
  if (index == task.end() || index->is_structured()) {
    refuse("the task has no index");
  }
  return parse_count("TF_CONFIG: the task's index",
                     index->is_string() ? index->get<std::string>() : index->dump(), 0, most_tasks);
}

}  // namespace

std::optional<Job> job_from_tf_config() {
  const Json config = Json::parse(variable("TF_CONFIG").value_or("{}"), nullptr, false);
  if (!config.is_object()) {
    refuse("it is not a JSON object");
  }
  if (!config.contains("cluster") || config["cluster"].empty()) {
    return std::nullopt;
  }
  const Json& jobs = config["cluster"];
  if (!jobs.is_object()) {
    refuse("'cluster' is not an object");
  }
  const std::string chief = jobs.contains("chief") ? "chief" : "master";
  for (const auto& job : jobs.items()) {
    // An evaluator takes no part in the training, so the others can do without it.
    if (job.key() != chief && job.key() != "worker" && job.key() != "ps" &&
        job.key() != "evaluator") {
      refuse(text("the job '{}' is none of chief, worker and ps", job.key()));
    }
  }
  if (!config.contains("task") || !config["task"].contains("type") ||
      !config["task"]["type"].is_string()) {
    refuse("it does not say which task this process is");
  }
  const auto type = config["task"]["type"].get<std::string>();
  const std::int64_t index = index_of(config["task"]);
  if (type == "evaluator") {
    refuse("this process is an evaluator, which cannot train");
  }
  if (const auto count = std::ssize(addresses(jobs, type)); index >= count) {
    fail("TF_CONFIG: there is no {} {}, as the cluster lists {} of them. Indices start at 0.", type,
         index, count);
  }

  Cluster cluster{.workers = addresses(jobs, chief),
                  .servers = addresses(jobs, "ps"),
                  .job = type == "ps" ? "ps" : "worker"};
  if (cluster.workers.size() > 1) {
    refuse("it has more than one chief");
  }
  cluster.task = index + (type == "worker" ? std::ssize(cluster.workers) : 0);
  for (const std::string& address : addresses(jobs, "worker")) {
    cluster.workers.push_back(address);
  }
  return job_from_cluster(cluster, "TF_CONFIG");
}

}  // namespace tensorlite::detail
