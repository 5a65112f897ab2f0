// From a name and options to a strategy.

#include <tensorlite/strategy/serving.h>

#include <algorithm>

#include "core/cores.h"
#include "strategy/strategy_impl.h"
#include "strategy/team.h"

namespace tensorlite {
namespace detail {

// Null in a program that was linked without the cluster library.
[[gnu::weak]] std::shared_ptr<const StrategyImpl> make_multi_worker(const Job& job);
[[gnu::weak]] std::shared_ptr<const StrategyImpl> make_parameter_server(const Job& job);

namespace {

Precision precision_called(const std::string& name) {
  if (name != "float32" && name != "tf32" && name != "bfloat16") {
    fail("Strategy: there is no precision '{}'. Use float32, tf32 or bfloat16.", name);
  }
  return name == "tf32"       ? Precision::tf32
         : name == "bfloat16" ? Precision::bfloat16
                              : Precision::float32;
}

std::shared_ptr<const StrategyImpl> make_alone(const char* name, const StrategyOptions& options) {
  auto strategy = std::make_shared<StrategyImpl>(name, options);
  check_works_alone(options, name);
  return strategy;
}

std::shared_ptr<const StrategyImpl> make_for_job(JobKind kind, const StrategyOptions& options) {
  const std::optional<Job> job = find_job(kind, options);
  if (!job) {
    return make_alone("auto", options);
  }
  const auto make = job->servers.empty() ? make_multi_worker : make_parameter_server;
  if (make == nullptr) {
    fail(
        "{}: this program is part of a job, by {}, but has no cluster strategies. Link "
        "tensorlite::tensorlite from a build with -DTENSORLITE_WITH_CLUSTER=ON, or name the "
        "strategy single or mirrored.",
        job->servers.empty() ? "multi-worker" : "parameter-server", job->source);
  }
  return make(*job);
}

struct AutoStrategy : Strategy {
  explicit AutoStrategy(const StrategyOptions& options)
      : Strategy(make_for_job(JobKind::any, options)) {}
};

}  // namespace

StrategyImpl::StrategyImpl(std::string name, const StrategyOptions& options, std::optional<Job> job)
    : name_(std::move(name)),
      threads_(static_cast<int>(std::min<std::int64_t>(
          options.threads > 0 ? options.threads : available_cores(), available_cores()))),
      named_replicas_(static_cast<int>(options.devices.size())),
      job_(std::move(job)) {
  if (options.threads < 0) {
    fail("Strategy: {} threads is no count. Give 1 or more, or 0 for every core.", options.threads);
  }
  if (options.gpu_memory_bytes < 0) {
    fail("Strategy: gpu_memory_bytes is {}. Give a positive limit, or 0 for none.",
         options.gpu_memory_bytes);
  }
  engine_.precision = precision_called(options.precision);
  engine_.memory_limit = options.gpu_memory_bytes;
  for (const Device device : options.devices) {
    static_cast<void>(backend_for(device));
    if (device.kind() != options.devices[0].kind()) {
      fail(
          "Strategy: {} and {} would wait for each other at every step. Name only CPUs or only "
          "GPUs.",
          options.devices[0], device);
    }
    if (is_gpu(device)) {
      engine_.gpus.push_back(device);
    } else if (std::count(options.devices.begin(), options.devices.end(), device) > 1) {
      fail("Strategy: {} is named twice. Give each replica its own number: cpu:0, cpu:1.", device);
    }
  }
  if (name_ == "single" && named_replicas_ > 1) {
    fail("Strategy: 'single' runs on one device, but {} were named. Name one, or use 'mirrored'.",
         named_replicas_);
  }
}

std::unique_ptr<Team> StrategyImpl::make_team(Training& training) const {
  return make_team_of_one(training);
}

void StrategyImpl::serve(const std::function<bool()>& /*asks_to_stop*/) const {
  fail("serve: this process, under '{}', is no server. Check is_server() first.", name());
}

void serve_until(const Strategy& strategy, const std::function<bool()>& asks_to_stop) {
  StrategyImpl::of(strategy).serve(asks_to_stop);
}

}  // namespace detail

Strategy::Strategy() : Strategy(make_strategy("auto")) {}
Strategy::Strategy(std::shared_ptr<const detail::StrategyImpl> impl) : impl_(std::move(impl)) {}

std::string Strategy::name() const { return impl_->name(); }
std::int64_t Strategy::threads() const { return impl_->threads(); }
bool Strategy::is_chief() const { return !is_server() && worker_index() == 0; }
bool Strategy::is_server() const { return impl_->job() != nullptr && impl_->job()->is_server; }
void Strategy::serve() const {
  impl_->serve([] { return false; });
}
std::int64_t Strategy::worker_index() const {
  return impl_->job() == nullptr || is_server() ? 0 : impl_->job()->task;
}
std::int64_t Strategy::worker_count() const {
  return impl_->job() == nullptr ? 1 : std::ssize(impl_->job()->workers);
}

std::vector<double> Strategy::sum_over_workers(std::vector<double> values) const {
  impl_->sum_over_workers(values);
  return values;
}

OneDeviceStrategy::OneDeviceStrategy(const StrategyOptions& options)
    : Strategy(detail::make_alone("single", options)) {}

MirroredStrategy::MirroredStrategy(const StrategyOptions& options)
    : Strategy(detail::make_alone("mirrored", options)) {}

MultiWorkerStrategy::MultiWorkerStrategy(const StrategyOptions& options)
    : Strategy(detail::make_for_job(detail::JobKind::multi_worker, options)) {}

ParameterServerStrategy::ParameterServerStrategy(const StrategyOptions& options)
    : Strategy(detail::make_for_job(detail::JobKind::parameter_server, options)) {}

Strategy make_strategy(std::string_view name, const StrategyOptions& options) {
  if (name == "auto") {
    return detail::AutoStrategy(options);
  }
  if (name == "single") {
    return OneDeviceStrategy(options);
  }
  if (name == "mirrored") {
    return MirroredStrategy(options);
  }
  if (name == "multi-worker") {
    return MultiWorkerStrategy(options);
  }
  if (name == "parameter-server") {
    return ParameterServerStrategy(options);
  }
  detail::fail(
      "make_strategy: there is no strategy '{}'. Use auto, single, mirrored, multi-worker or "
      "parameter-server.",
      name);
}

}  // namespace tensorlite
