#pragma once

#include <tensorlite/strategy/strategy.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorlite::detail {

struct Address {
  std::string host;  // A name, or a numeric address without brackets.
  int port = 0;
  friend bool operator==(const Address&, const Address&) = default;
};

/// "host:port", or "[host]:port" for IPv6.
[[nodiscard]] std::string to_string(const Address& address);

/// For "localhost" or a numeric address. Other names are not looked up.
[[nodiscard]] bool is_loopback(const std::string& host);

/// A checked description of the job that this process is part of.
struct Job {
  /// Worker 0 is the chief. Some sources name it alone: the others then have an empty host.
  std::vector<Address> workers;
  std::vector<Address> servers{};
  bool is_server = false;
  int task = 0;          // A position in `workers` or `servers`.
  std::string source{};  // For messages: "tensorlite launch", "TF_CONFIG", "Slurm" and so on.
  int restarts = 0;      // How often `tensorlite launch` has started this process again.
  /// Checked, with `token` and `devices` filled in. A server has no devices.
  StrategyOptions options{};
  bool is_of_launchers = false;  // The workers stand for the nodes of `tensorlite launch`.

  [[nodiscard]] const char* role() const { return is_of_launchers ? "node" : "worker"; }
  /// Whether it goes on when a worker is lost.
  [[nodiscard]] bool is_elastic() const {
    return options.min_workers > 0 && options.min_workers < std::ssize(workers);
  }
  /// "worker 1 (host:port)", or "worker 1" if its address is not known.
  [[nodiscard]] std::string worker_name(int index) const;
  [[nodiscard]] std::string server_name(int index) const;
  /// Whether it may listen beyond loopback: it has a token, or was told to do without.
  [[nodiscard]] bool may_be_reached() const { return !options.token.empty() || options.insecure; }
  /// Whether a listed worker is on another host than `host`, by their spelling.
  [[nodiscard]] bool has_worker_beyond(const std::string& host) const;
  /// Passes `message` to `options.on_message`, if there is one. What that throws is dropped.
  void say(const std::string& message) const;
  /// Tells any launcher that this worker has not found its job, which may be over by now.
  void note_unmet() const;
};

enum class JobKind : std::uint8_t { any, multi_worker, parameter_server };

/// The job that `options` or the environment describes, which only for `any` may be none. Throws
/// Error if it is malformed or of another kind, or if sources disagree. It contacts nobody.
[[nodiscard]] std::optional<Job> find_job(JobKind kind, const StrategyOptions& options);

/// Throws Error if `options` ask the strategy `name` for something that only a job has.
void check_works_alone(const StrategyOptions& options, std::string_view name);

}  // namespace tensorlite::detail
