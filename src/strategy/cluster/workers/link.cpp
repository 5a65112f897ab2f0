#include "strategy/cluster/workers/link.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "core/fail.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t longest_message = 1 << 20;

std::string reason(int error) { return std::generic_category().message(error); }

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Resolved resolve(const Address& address, int flags, std::string& obstacle) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list)) {
    obstacle = text("cannot resolve '{}': {}", address.host, std::string_view(gai_strerror(error)));
  }
  return {list, freeaddrinfo};
}

std::string numeric(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string_view mapped = "::ffff:";
  const std::string_view written = host.data();
  return std::string(written.substr(written.starts_with(mapped) ? mapped.size() : 0));
}

[[noreturn]] void fail_unprotected(const std::string& host) {
  fail(
      "multi-worker: the job uses {}, which other hosts can reach, and without a token anybody "
      "there could join it. {}",
      host, token_advice);
}

void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

Descriptor open_socket(const addrinfo& address) {
  return Descriptor(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// Returns the error, or 0.
int try_to_listen(const addrinfo& address, Descriptor& listener) {
  Descriptor socket = open_socket(address);
  if (!socket) {
    return errno;
  }
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(socket.get(), address.ai_addr, address.ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    return errno;
  }
  listener = std::move(socket);
  return 0;
}

int try_to_connect(const Descriptor& socket, const addrinfo& address) {
  constexpr int patience_milliseconds = 2000;
  if (!socket ||
      (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)) {
    return errno;
  }
  pollfd watched{socket.get(), POLLOUT, 0};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (poll(&watched, 1, patience_milliseconds) == 1) {
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  return error;
}

}  // namespace

Waker::Waker() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!event_) {
    fail("multi-worker: cannot open a descriptor: {}. Raise the limit on open files.",
         reason(errno));
  }
}

void Waker::wake() const { eventfd_write(number(), 1); }

void Waker::clear() const {
  eventfd_t count = 0;
  eventfd_read(number(), &count);
}

Link::Link(Descriptor socket) : socket_(std::move(socket)), is_open_(socket_) {
  if (is_open_) {
    set_option(number(), IPPROTO_TCP, TCP_NODELAY, 1);
  }
}

void Link::send(const Message& message) {
  std::string fields;
  for (const std::string& field : message) {
    pack_field(fields, field);
  }
  pack_field(unsent_, fields);
  flush();
}

/// A failure is left for reading to find, after what the other end has still said.
void Link::flush() {
  if (is_open_ && !unsent_.empty()) {
    const ssize_t sent = ::send(number(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    unsent_.erase(0, std::max<ssize_t>(sent, 0));
  }
}

std::vector<Message> Link::exchange() {
  flush();
  std::array<char, 1 << 14> block;
  while (is_open_ && received_.size() <= longest_message) {
    const ssize_t size = recv(number(), block.data(), block.size(), 0);
    if (size <= 0) {
      is_open_ = size < 0 && (errno == EAGAIN || errno == EINTR);
      break;
    }
    received_.append(block.data(), size);
  }
  std::vector<Message> messages;
  std::string_view rest = received_;
  while (std::optional<std::string_view> fields = take_field(rest)) {
    Message message;
    while (const std::optional<std::string_view> field = take_field(*fields)) {
      message.emplace_back(*field);
    }
    if (message.empty() || !fields->empty()) {
      is_open_ = false;
      break;
    }
    messages.push_back(std::move(message));
  }
  is_open_ = is_open_ && rest.size() <= longest_message;
  received_.erase(0, received_.size() - rest.size());
  return messages;
}

short Link::events() const { return unsent_.empty() ? POLLIN : POLLIN | POLLOUT; }

std::string Link::own_host() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(number(), reinterpret_cast<sockaddr*>(&address), &size);
  return numeric(reinterpret_cast<sockaddr*>(&address), size);
}

void require_allowed(const Job& job, const std::string& numeric_host) {
  if (!is_loopback(numeric_host) && !job.may_be_reached()) {
    fail_unprotected(numeric_host);
  }
}

Descriptor listen_as_chief(const Job& job, std::string& obstacle, bool& is_confined) {
  const Address& address = job.workers[0];
  Resolved resolved = resolve(address, 0, obstacle);
  if (!resolved) {
    return Descriptor();
  }
  std::string ignored;
  const bool is_name = address.host != "localhost" && !resolve(address, AI_NUMERICHOST, ignored);
  const bool is_hidden = is_name && is_loopback(numeric(resolved->ai_addr, resolved->ai_addrlen));
  is_confined = is_hidden && !job.may_be_reached();
  if (is_confined && job.has_worker_beyond(address.host)) {
    fail_unprotected(address.host);
  }
  Descriptor listener;
  int error = 0;
  if (is_hidden && !is_confined) {
    for (const char* any : {"::", "0.0.0.0"}) {
      resolved = resolve({any, address.port}, AI_NUMERICHOST, ignored);
      error = listener || !resolved ? error : try_to_listen(*resolved, listener);
    }
  } else {
    for (const addrinfo* each = resolved.get(); each != nullptr && !listener && error != EADDRINUSE;
         each = each->ai_next) {
      require_allowed(job, numeric(each->ai_addr, each->ai_addrlen));
      error = try_to_listen(*each, listener);
    }
  }
  if (!listener) {
    fail("multi-worker: the chief cannot listen at {}: {}", to_string(address),
         error == EADDRINUSE ? "the port is in use. End the process that has it, or choose another."
         : error == EADDRNOTAVAIL
             ? "that is no address of this host. Start worker 0 there, or correct it."
             : reason(error) + ". Choose another port.");
  }
  return listener;
}

Descriptor connect_to_chief(const Job& job, std::string& obstacle) {
  const Resolved resolved = resolve(job.workers[0], 0, obstacle);
  if (resolved) {
    require_allowed(job, numeric(resolved->ai_addr, resolved->ai_addrlen));
  }
  for (const addrinfo* each = resolved.get(); each != nullptr; each = each->ai_next) {
    Descriptor socket = open_socket(*each);
    const int error = try_to_connect(socket, *each);
    if (error == 0) {
      return socket;
    }
    obstacle = reason(error);
  }
  return Descriptor();
}

void keep_probing(int socket, double seconds) {
  constexpr int most_probes = 127;  // The kernel's limits.
  constexpr double longest_interval = 32767;
  const auto interval = static_cast<int>(std::clamp(seconds / 10, 1.0, longest_interval));
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, most_probes);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool is_unanswered(int socket, double seconds) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         std::max(info.tcpi_probes, info.tcpi_retransmits) > 1 &&
         std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) > 1000 * seconds;
}

WakingClock::WakingClock(double timeout_seconds)
    : longest_silence_(0.8 * timeout_seconds), period_(std::min(timeout_seconds / 20, 0.5)) {}

bool WakingClock::advance() {
  const auto previous = std::exchange(last_, std::chrono::steady_clock::now());
  now_ += std::min(std::chrono::duration<double>(last_ - previous).count(), 4 * period_);
  if (now_ < next_beat_) {
    return false;
  }
  next_beat_ = now_ + period_;
  return true;
}

}  // namespace tensorlite::detail
