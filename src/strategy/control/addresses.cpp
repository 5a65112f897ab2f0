#include "strategy/control/addresses.h"

#include <netdb.h>
#include <sys/socket.h>
#include <tensorlite/detail/descriptor.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Resolved resolve(const Address& address, int flags, int& error) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  return {list, freeaddrinfo};
}

std::string numeric(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

/// Its IPv4 addresses if it has any, so that those who call and who listen choose alike.
std::vector<std::string> hosts_of(const std::string& name, int& error) {
  std::array<std::vector<std::string>, 2> hosts;
  const Resolved found = resolve({name, 1}, 0, error);
  for (const addrinfo* each = found.get(); each != nullptr; each = each->ai_next) {
    hosts[each->ai_family == AF_INET ? 0 : 1].push_back(numeric(each->ai_addr, each->ai_addrlen));
  }
  return hosts[hosts[0].empty() ? 1 : 0];
}

/// gRPC would tell only standard error why it cannot listen.
int error_in_listening(const Address& address) {
  int error = 0;
  const Resolved found = resolve(address, AI_NUMERICHOST, error);
  const Descriptor probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  return probe && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                 bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0
             ? 0
             : errno;
}

void require_allowed(const Job& job, const Address& address, bool is_local) {
  if (!is_local && !job.may_be_reached()) {
    fail(
        "without a token, anybody who can reach {} could join the job. Give every process the same "
        "secret as TENSORLITE_TOKEN, or allow this with --insecure.",
        to_string(address));
  }
}

}  // namespace

std::string target_of(const Job& job, const Address& address, std::string& obstacle) {
  int error = 0;
  std::string target;
  for (std::string host : hosts_of(address.host, error)) {
    require_allowed(job, address, is_loopback(host));
    if (const std::size_t zone = host.find('%'); zone != std::string::npos) {
      host.insert(zone + 1, "25");
    }
    target += !target.empty() ? "," : host.find(':') == std::string::npos ? "ipv4:" : "ipv6:";
    target += to_string({host, address.port});
  }
  obstacle = error != 0 ? text("cannot resolve '{}': {}", address.host, gai_strerror(error)) : "";
  return target;
}

Address listening_address(const Job& job, const Address& address, const std::string& name) {
  int error = 0;
  const std::vector<std::string> hosts = hosts_of(address.host, error);
  const bool is_name = address.host != "localhost" && !resolve(address, AI_NUMERICHOST, error);
  const auto own = std::ranges::find_if(hosts, [&](const std::string& host) {
    return !is_name || error_in_listening({host, address.port}) != EADDRNOTAVAIL;
  });
  const bool is_local = own != hosts.end() && is_loopback(*own);
  require_allowed(
      job, address,
      is_local && !(is_name && (job.is_of_launchers || job.has_worker_beyond(address.host))));
  if (own == hosts.end()) {
    job.say(text("'{}' is not, or not yet, a name of this host, so {} listens on all its addresses",
                 address.host, name));
  }
  const bool is_everywhere = own == hosts.end() || (is_name && is_local && job.may_be_reached());
  Address chosen{is_everywhere ? "0.0.0.0" : *own, address.port};  // gRPC takes it for IPv6 too.
  if (error = error_in_listening(chosen); error != 0) {
    fail("{} cannot listen: {}", name,
         error == EADDRINUSE ? "the port is in use. End the process that has it, or choose another."
         : error == EADDRNOTAVAIL
             ? "that is no address of this host. Check its number, or correct the address."
             : std::generic_category().message(error) + ". Choose another port.");
  }
  return chosen;
}

std::string own_host_toward(const std::string& host) {
  int error = 0;
  for (const std::string& each : hosts_of(host, error)) {
    const Resolved found = resolve({each, 1}, AI_NUMERICHOST, error);
    const Descriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    if (connect(probe.get(), found->ai_addr, found->ai_addrlen) == 0 &&
        getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size) == 0) {
      return numeric(reinterpret_cast<sockaddr*>(&own), size);
    }
  }
  return "127.0.0.1";
}

}  // namespace tensorlite::detail
