#pragma once

#include <string>

#include "system.h"

namespace tensorlite::cli {

struct Endpoint {
  std::string host;
  int port = 0;

  /// From "host", "host:port" or "[address]:port". Throws UsageError.
  [[nodiscard]] static Endpoint parse(const std::string& text, int default_port);
  [[nodiscard]] std::string text() const;
  /// By its spelling alone.
  [[nodiscard]] bool is_loopback() const;
};

/// Keeps `port`, or a free one for 0, from being given away, without listening on it. A process
/// that sets SO_REUSEADDR can still listen there.
[[nodiscard]] Descriptor reserve_port(int port);
/// The numeric address of this end.
[[nodiscard]] Endpoint local_end(int socket);

// While a name does not resolve or nobody answers, these give no descriptor and set `cause`. They
// throw Error if they would have to leave loopback, and `may_leave_host` is false.

/// Throws Error if the port is in use, or the address is another machine's.
[[nodiscard]] Descriptor listen_at(const Endpoint& endpoint, bool may_leave_host,
                                   std::string& cause);
[[nodiscard]] Descriptor connect_to(const Endpoint& endpoint, bool may_leave_host,
                                    std::string& cause);

/// Lines between two launchers. It closes when the other has been out of reach for a minute.
class Link : public LineReader {
 public:
  Link() = default;
  explicit Link(Descriptor socket);
  void send(const std::string& line) const;
};

}  // namespace tensorlite::cli
