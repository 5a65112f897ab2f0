#pragma once

// The sockets over which workers find and watch each other. None of them blocks or raises SIGPIPE.

#include <chrono>
#include <string>
#include <vector>

#include "io/files.h"
#include "strategy/cluster/quiet_thread.h"
#include "strategy/job/job.h"

namespace tensorlite::detail {

/// Ends another thread's `poll`.
class Waker {
 public:
  Waker();
  void wake() const;
  void clear() const;
  [[nodiscard]] int number() const { return event_.get(); }

 private:
  Descriptor event_;
};

/// Its kind, and then its arguments.
using Message = std::vector<std::string>;

/// A connection that carries messages.
class Link {
 public:
  explicit Link(Descriptor socket = Descriptor());

  void send(const Message& message);
  /// Writes what is queued, and returns the messages that have arrived whole.
  [[nodiscard]] std::vector<Message> exchange();
  /// False once the other end has closed, or has sent what is no message.
  [[nodiscard]] bool is_open() const { return is_open_; }

  [[nodiscard]] int number() const { return socket_.get(); }
  [[nodiscard]] short events() const;
  /// This end's numeric address.
  [[nodiscard]] std::string own_host() const;

 private:
  void flush();

  Descriptor socket_;
  bool is_open_;
  std::string received_;
  std::string unsent_;
};

/// These two give nothing, and set `obstacle`, if a later try may work. They throw Error if the job
/// reaches beyond loopback and may not.
///
/// `listen_as_chief` also throws for a port in use or another host's address. A host's name that
/// stands for loopback here is meant for other hosts too, so it listens on every address then, if
/// the job allows. If not, `is_confined` is set.
[[nodiscard]] Descriptor listen_as_chief(const Job& job, std::string& obstacle, bool& is_confined);
[[nodiscard]] Descriptor connect_to_chief(const Job& job, std::string& obstacle);

/// Throws Error unless the job may use `numeric_host`.
void require_allowed(const Job& job, const std::string& numeric_host);

/// For a connection that carries no heartbeat: has the kernel probe the other host several times
/// within `seconds` of silence. That host answers however busy or stopped its process is.
void keep_probing(int socket, double seconds);
/// Whether the other host has answered nothing for `seconds`, though it was asked more than once.
[[nodiscard]] bool is_unanswered(int socket, double seconds);

/// Time as a thread that wakes once in each period has seen it. While its own process is stopped,
/// it could hear nobody, so that time does not count as anybody's silence.
class WakingClock {
 public:
  explicit WakingClock(double timeout_seconds);

  /// Moves on to the present. True once in each period.
  bool advance();
  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] int period_milliseconds() const { return static_cast<int>(period_ * 1000) + 1; }
  /// Short of the timeout, so that there is time to tell the others and to exit.
  [[nodiscard]] double longest_silence() const { return longest_silence_; }

 private:
  double longest_silence_;
  double period_;
  double now_ = 0;
  double next_beat_ = 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace tensorlite::detail
