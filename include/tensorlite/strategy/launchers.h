#pragma once

// How the launchers of a job's nodes talk, over the service that its workers and servers use.

#include <tensorlite/strategy/strategy.h>

#include <array>
#include <utility>

namespace tensorlite::detail {

/// The settings that protect a job, and the environment variables that may give them.
inline constexpr std::array security_variables{
    std::pair(&StrategyOptions::token, "TENSORLITE_TOKEN"),
    std::pair(&StrategyOptions::tls_certificate, "TENSORLITE_TLS_CERTIFICATE"),
    std::pair(&StrategyOptions::tls_key, "TENSORLITE_TLS_KEY"),
    std::pair(&StrategyOptions::tls_authority, "TENSORLITE_TLS_AUTHORITY")};

/// What one launcher tells all. Processes are numbered over the job, the workers first.
struct Word {
  enum class Kind : std::uint8_t {
    seat,     ///< The node `subject` has a process at the address `text`, a worker if `value` is 1.
    seated,   ///< That was the node's last. `text` tells this launcher from an earlier one.
    lost,     ///< The node's launcher is gone.
    exited,   ///< The process `subject` has ended with the status `value`, or minus its signal.
    stopped,  ///< It is suspended or, if `value` is 1, has not found the job.
    interrupted,  ///< The user has sent the signal `value`.
    // The rest are node 0's orders.
    start,  ///< For the time that follows `value` restarts, with `left` more allowed.
    signal,
    close_result,  ///< What a later chief prints is not the result.
    say,
    end,
  };
  Kind kind = Kind::say;
  int subject = 0;
  int value = 0;
  int left = 0;
  std::string text{};
};

class Launchers {
 public:
  /// Waits for all `nodes` at `chief`, calling `meanwhile`, which may throw. Of `options` it takes
  /// the token, TLS, the timeouts and `on_message`. Only the cluster library has it.
  [[nodiscard]] static std::unique_ptr<Launchers> meet(const std::string& chief, int node,
                                                       int nodes, const StrategyOptions& options,
                                                       const std::function<void()>& meanwhile);
  virtual ~Launchers() = default;

  virtual void tell(const Word& word) = 0;
  /// Those that have come, its own too, in the order that all have them. Throws Error once there
  /// are none and node 0 is lost.
  [[nodiscard]] virtual std::vector<Word> take() = 0;
  /// It can be read when there is something to take.
  [[nodiscard]] virtual int descriptor() const = 0;
  /// The numeric address by which the other nodes reach this one.
  [[nodiscard]] virtual std::string own_host() const = 0;
};

/// "host:port" for that, a host alone or an IPv6 address. Throws Error for anything else.
[[nodiscard]] std::string with_port(const std::string& address, int default_port);

}  // namespace tensorlite::detail
