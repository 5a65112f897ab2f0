#pragma once

#include <tensorlite/core/device.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite {

namespace detail {
class StrategyImpl;
}

/// The processes of a job, and which of them this one is.
struct Cluster {
  /// Each as "host:port", or "[address]:port" for IPv6. Worker 0 is the chief.
  std::vector<std::string> workers{};
  std::vector<std::string> servers{};
  std::string job = "worker";  ///< Or "ps", for a parameter server.
  std::int64_t task = 0;       ///< A position in `workers`, or in `servers`.
  /// How many GPUs a worker drives, from cuda:0, if `devices` names none. A server takes none.
  std::int64_t gpus = 0;
};

struct StrategyOptions {
  /// One replica for each, honoured even beyond the cores present. Empty: the strategy chooses.
  /// A GPU may be named several times.
  std::vector<Device> devices{};
  /// The most CPU threads to use. 0: as many as the affinity mask and the cgroup quota allow.
  std::int64_t threads = 0;
  /// "float32", or one of two that are faster and less exact. With "tf32", GPUs round the operands
  /// of products. With "bfloat16", large products and convolutions take and give that dtype, on the
  /// CPU too. Weights, sums and the optimizer stay float32.
  std::string precision = "float32";
  /// The most that this process's tensors and buffers may take of each GPU. 0: no limit.
  std::int64_t gpu_memory_bytes = 0;

  // The rest is for the cluster strategies.

  /// Default: what `tensorlite launch` or TF_CONFIG says; and, for a cluster strategy that is
  /// asked for by name, what torchrun, mpirun or srun say.
  std::optional<Cluster> cluster{};
  /// How gradients travel: "none", or the smaller and less exact "bfloat16" or "powersgd".
  std::string compression = "none";
  std::int64_t compression_rank = 4;  ///< PowerSGD's. A higher one sends more and loses less.
  /// A peer that is dead, stopped or cut off for this long is lost. One that is busy never is.
  double peer_timeout_seconds = 30;
  /// How long to wait for the other processes to start.
  double start_timeout_seconds = 600;
  /// Told whom this process is waiting for, and of peers that come and go. It may be called on
  /// another thread, and until the process ends.
  std::function<void(const std::string& message)> on_message{};
  /// With parameter servers: each worker computes whole batches, and waits for no other.
  bool asynchronous = false;
  /// A secret that all processes of the job share. Default: the variable TENSORLITE_TOKEN.
  std::string token{};
  /// PEM files for TLS: the certificate and key of a chief or a server, and the authority by which
  /// the others check it. Default: TENSORLITE_TLS_CERTIFICATE, _KEY and _AUTHORITY.
  std::string tls_certificate{};
  std::string tls_key{};
  std::string tls_authority{};
  /// Lets the job reach beyond loopback without a token.
  bool insecure = false;
  /// A multi-worker job on CPUs goes on while this many workers are left, and takes in those that
  /// return. Default: what `tensorlite launch --min-workers` says, or else all of them.
  std::int64_t min_workers = 0;
};

/// What a process has seen of its job.
struct ClusterReport {
  std::int64_t workers = 1;
  std::int64_t servers = 0;
  std::string compression = "none";
  bool asynchronous = false;
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_received = 0;
  /// The updates by other workers between this one's reading the weights and its own update.
  double mean_staleness = 0;
  std::int64_t max_staleness = 0;
  std::vector<double> seconds_waited{};  ///< For each worker, and then for each server.
};

/// Says who computes which rows of a batch and how their gradients meet. On CPUs, all
/// synchronous strategies give the same bits. A handle: a copy shares.
class Strategy {
 public:
  /// "auto": one thread, threads inside ops or replicas, whichever it finds the fastest by
  /// the clock. Under `tensorlite launch` or TF_CONFIG, the cluster's strategy. The
  /// estimators and Trainer::choose_hardware also try the GPUs.
  Strategy();
  Strategy(const Strategy&) = default;
  Strategy& operator=(const Strategy&) & = default;

  /// As `make_strategy` takes it.
  [[nodiscard]] std::string name() const;
  /// The most CPU threads that it uses.
  [[nodiscard]] std::int64_t threads() const;
  /// Whether this process is the one that should print results and save models.
  [[nodiscard]] bool is_chief() const;
  /// Whether this process only holds weights for others, and should call `serve`.
  [[nodiscard]] bool is_server() const;
  /// Returns when the job ends. Throws Error unless `is_server()`.
  void serve() const;
  /// This process's number among the workers, and how many the job was started with.
  [[nodiscard]] std::int64_t worker_index() const;
  [[nodiscard]] std::int64_t worker_count() const;
  /// The sums of `values` over the workers, which all call it with as many, between the same steps.
  /// Throws Error while one of them is lost.
  [[nodiscard]] std::vector<double> sum_over_workers(std::vector<double> values) const;

 protected:
  explicit Strategy(std::shared_ptr<const detail::StrategyImpl> impl);

 private:
  friend class detail::StrategyImpl;
  std::shared_ptr<const detail::StrategyImpl> impl_;
};

/// "single": one replica, with threads inside the ops that are large enough.
class OneDeviceStrategy : public Strategy {
 public:
  OneDeviceStrategy() : OneDeviceStrategy(StrategyOptions{}) {}
  explicit OneDeviceStrategy(const StrategyOptions& options);
};

/// "mirrored": each replica computes some of the rows. CPU cores then each sum and update a slice
/// of the one copy of the weights; GPUs each keep a copy. Without `devices`, it uses CPU cores, and
/// no more of them than the batch can feed.
class MirroredStrategy : public Strategy {
 public:
  MirroredStrategy() : MirroredStrategy(StrategyOptions{}) {}
  explicit MirroredStrategy(const StrategyOptions& options);
};

/// "multi-worker": processes that each compute some of the rows, mirrored inside, and each update a
/// slice of the weights. Every worker runs the same program.
///
/// A process joins its job when it first needs the others, and once, however many cluster
/// strategies it makes. Their constructors throw Error if no job is described, or a wrong one.
class MultiWorkerStrategy : public Strategy {
 public:
  MultiWorkerStrategy() : MultiWorkerStrategy(StrategyOptions{}) {}
  explicit MultiWorkerStrategy(const StrategyOptions& options);
};

/// "parameter-server": servers keep the weights and run the optimizer, for workers that may come
/// and go. A process for which `is_server()` calls `serve()` instead of training.
class ParameterServerStrategy : public Strategy {
 public:
  ParameterServerStrategy() : ParameterServerStrategy(StrategyOptions{}) {}
  explicit ParameterServerStrategy(const StrategyOptions& options);
};

/// The strategy called `name`. Throws Error for an unknown name or one that this build lacks.
[[nodiscard]] Strategy make_strategy(std::string_view name, const StrategyOptions& options = {});

/// Removes --job_name, --task_id (or --task_index), --ps_hosts, --worker_hosts and --gpus, as
/// `--a=b` or `--a b` and up to a `--`, from a program's arguments. Throws Error for a value that
/// is missing or malformed.
///
///     const Strategy strategy = make_strategy("auto", take_job_flags(argc, argv));
[[nodiscard]] StrategyOptions take_job_flags(int& argc, char** argv);

}  // namespace tensorlite
