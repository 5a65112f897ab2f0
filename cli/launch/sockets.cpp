#include "sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <cstring>
#include <memory>

#include "commands.h"

namespace tensorlite::cli {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const Endpoint& endpoint, std::string& cause) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(),
                                    &hints, &found)) {
    cause = gai_strerror(error);
  }
  return {found, freeaddrinfo};
}

Endpoint endpoint_of(const sockaddr* address, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    fail_system("read a socket's address");
  }
  const std::string name = host.data();
  const bool is_ipv4 = name.starts_with("::ffff:") && name.find('.') != std::string::npos;
  return {is_ipv4 ? name.substr(name.rfind(':') + 1) : name, std::stoi(port.data())};
}

bool is_loopback(const addrinfo& address) {
  return endpoint_of(address.ai_addr, address.ai_addrlen).is_loopback();
}

[[noreturn]] void fail_unprotected(const Endpoint& chief) {
  throw Error("launch: without a token, anybody who can reach " + chief.text() +
              " could join the job. Give every node the same secret as TENSORLITE_TOKEN, or allow "
              "this with --insecure.");
}

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

/// Leaves `errno` set if it gives nothing.
Descriptor bound_to(const addrinfo& address, bool reuses) {
  Descriptor bound(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!bound) {
    return bound;
  }
  set_option(bound.get(), SOL_SOCKET, SO_REUSEADDR, reuses ? 1 : 0);
  if (address.ai_family == AF_INET6) {
    set_option(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  return bind(bound.get(), address.ai_addr, address.ai_addrlen) == 0 ? std::move(bound)
                                                                     : Descriptor();
}

Descriptor bound_to_every_address(int port) {
  std::string cause;
  Descriptor bound = bound_to(*resolve({"::", port}, cause), port != 0);
  return bound || errno == EADDRINUSE ? std::move(bound)
                                      : bound_to(*resolve({"0.0.0.0", port}, cause), port != 0);
}

}  // namespace

Endpoint Endpoint::parse(const std::string& text, int default_port) {
  Endpoint endpoint{text, default_port};
  const std::size_t colon = text.rfind(':');
  bool is_valid = true;
  if (colon != std::string::npos && colon > 0 &&
      (colon == text.find(':') || text[colon - 1] == ']')) {
    endpoint.host = text.substr(0, colon);
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + colon + 1, end, endpoint.port);
    is_valid = parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (endpoint.host.starts_with('[') && endpoint.host.ends_with(']')) {
    endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  }
  if (!is_valid || endpoint.port < 1 || endpoint.port > 65535 || endpoint.host.empty() ||
      text.starts_with(':') != text.starts_with("::") ||
      endpoint.host.find_first_of(" ,/[]") != std::string::npos) {
    throw UsageError("--chief: '" + text +
                     "' is not an address. Write host, host:port, or [address]:port for IPv6.");
  }
  return endpoint;
}

std::string Endpoint::text() const {
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' +
         std::to_string(port);
}

bool Endpoint::is_loopback() const {
  return (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos) ||
         host == "::1" || host == "localhost";
}

Descriptor reserve_port(int port) {
  Descriptor reserved = bound_to_every_address(port);
  if (!reserved) {
    fail_system(port == 0 ? "find a free port" : "use port " + std::to_string(port));
  }
  set_option(reserved.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  return reserved;
}

Endpoint local_end(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  getsockname(socket, address, &length);
  return endpoint_of(address, length);
}

Descriptor listen_at(const Endpoint& endpoint, bool may_leave_host, std::string& cause) {
  const Addresses found = resolve(endpoint, cause);
  if (!found) {
    return {};
  }
  // On Debian a machine's own name is 127.0.1.1 to itself, and something else to the others.
  const bool is_hidden = !endpoint.is_loopback() && is_loopback(*found);
  if (!may_leave_host && (is_hidden || !is_loopback(*found))) {
    fail_unprotected(endpoint);
  }
  Descriptor listener = is_hidden ? bound_to_every_address(endpoint.port) : bound_to(*found, true);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) {
    fail_system("listen at " + endpoint.text() + ", which --chief says is this node");
  }
  return listener;
}

Descriptor connect_to(const Endpoint& endpoint, bool may_leave_host, std::string& cause) {
  const Addresses found = resolve(endpoint, cause);
  for (const addrinfo* address = found.get(); address != nullptr; address = address->ai_next) {
    if (!may_leave_host && !is_loopback(*address)) {
      fail_unprotected(endpoint);
    }
    Descriptor connection(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval patience{2, 0};
    setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(connection.get(), address->ai_addr, address->ai_addrlen) != 0) {
      cause = std::strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
    } else if (local_end(connection.get()).port != endpoint.port) {  // TCP can connect to itself.
      return connection;
    }
  }
  return {};
}

Link::Link(Descriptor socket) : LineReader(std::move(socket)) {
  set_option(descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(descriptor(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPCNT, 11);
  set_option(descriptor(), IPPROTO_TCP, TCP_USER_TIMEOUT, 60'000);
}

void Link::send(const std::string& line) const {
  const std::string whole = line + '\n';
  for (std::string_view rest = whole; !rest.empty() && is_open();) {
    pollfd room{descriptor(), POLLOUT, 0};
    const ssize_t count = poll(&room, 1, 60'000) == 1
                              ? ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL)
                              : -1;
    if (count < 0) {
      shutdown(descriptor(), SHUT_RDWR);  // The next read finds the end.
      return;
    }
    rest.remove_prefix(count);
  }
}

}  // namespace tensorlite::cli
