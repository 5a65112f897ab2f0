#include "strategy/server/listening_address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/fail.h"
#include "io/files.h"

namespace tensorlite::detail::ps {
namespace {

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Resolved resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list)) {
    fail("serve: cannot find the host of {}: {}. Give its address.", to_string(address),
         gai_strerror(error));
  }
  return {list, freeaddrinfo};
}

std::string numeric_host(const addrinfo& entry) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(entry.ai_addr, entry.ai_addrlen, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return host.data();
}

/// gRPC would tell only standard error why it cannot listen.
int error_in_listening(const addrinfo& entry) {
  const Descriptor probe(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  return probe.get() >= 0 &&
                 setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
                 bind(probe.get(), entry.ai_addr, entry.ai_addrlen) == 0
             ? 0
             : errno;
}

/// Stock Debian gives a machine's own name the address 127.0.1.1, where no other could reach it.
bool is_hidden_by_own_name(const Job& job, const std::string& host) {
  const Address& own = job.servers[job.task];
  return is_loopback(host) && !is_loopback(own.host) && job.has_worker_beyond(own.host);
}

}  // namespace

std::string listening_address(const Job& job) {
  Address address = job.servers[job.task];
  Resolved found = resolve(address);
  if (is_hidden_by_own_name(job, numeric_host(*found))) {
    found = resolve({"0.0.0.0", address.port});
  }
  const addrinfo* chosen = found.get();
  for (const addrinfo* entry = found.get(); entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET && chosen->ai_family != AF_INET) {
      chosen = entry;
    }
  }
  address.host = numeric_host(*chosen);
  if (!is_loopback(address.host) && !job.may_be_reached()) {
    fail("serve: {} would take weights and updates from anybody who can reach {}. {}",
         job.server_name(job.task), to_string(address), token_advice);
  }
  if (const int error = error_in_listening(*chosen); error != 0) {
    fail("serve: {} cannot listen: {}", job.server_name(job.task),
         error == EADDRINUSE ? "the port is in use. Stop what has it, or choose another."
         : error == EADDRNOTAVAIL
             ? "that is not this machine's address. Check the task number."
             : std::generic_category().message(error) + ". Choose another port.");
  }
  return to_string(address);
}

}  // namespace tensorlite::detail::ps
