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

std::vector<std::string> addresses(const std::string& job, const Json& list) try {
  return list.get<std::vector<std::string>>();
} catch (const Json::exception&) {
  refuse(text("'{}' is not a list of addresses", job));
}

/// Its type and its index, which may be given as text.
std::pair<std::string, std::int64_t> task_in(const Json& config) try {
  const Json& index = config.at("task").at("index");
  return {config["task"].at("type").get<std::string>(),
          parse_count("TF_CONFIG: the task's index",
                      index.is_number() ? index.dump() : index.get<std::string>(), 0, most_tasks)};
} catch (const Json::exception&) {
  refuse("it does not say which task this process is, by a type and an index");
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
  if (!config["cluster"].is_object()) {
    refuse("'cluster' is not an object");
  }
  const std::string chief = config["cluster"].contains("chief") ? "chief" : "master";
  std::map<std::string, std::vector<std::string>> jobs;
  for (const auto& [name, list] : config["cluster"].items()) {
    // An evaluator takes no part in the training, so the others can do without it.
    if (name != chief && name != "worker" && name != "ps" && name != "evaluator") {
      refuse(text("the job '{}' is none of chief, worker and ps", name));
    }
    jobs[name] = addresses(name, list);
  }
  const auto [type, index] = task_in(config);
  if (type == "evaluator" || jobs[chief].size() > 1) {
    refuse(type == "evaluator" ? "this process is an evaluator, which cannot train"
                               : "it has more than one chief");
  }
  if (index >= std::ssize(jobs[type])) {
    fail("TF_CONFIG: there is no {} {}, as the cluster lists {} of them. Indices start at 0.", type,
         index, jobs[type].size());
  }
  Cluster cluster{.workers = jobs[chief],
                  .servers = jobs["ps"],
                  .job = type == "ps" ? "ps" : "worker",
                  .task = index + (type == "worker" ? std::ssize(jobs[chief]) : 0)};
  std::ranges::copy(jobs["worker"], std::back_inserter(cluster.workers));
  return job_from_cluster(cluster, "TF_CONFIG");
}

}  // namespace tensorlite::detail
