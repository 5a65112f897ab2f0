// Addresses, lists and counts as users write them.

#include <arpa/inet.h>
#include <tensorlite/strategy/launchers.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <locale>
#include <set>

#include "core/fail.h"
#include "strategy/job/sources.h"

namespace tensorlite::detail {
namespace {

constexpr int last_port = 65535;

std::string_view trimmed(std::string_view words) {
  words.remove_prefix(std::min(words.find_first_not_of(" \t"), words.size()));
  return words.substr(0, words.find_last_not_of(" \t") + 1);
}

/// The shortest spelling of an IPv6 address, with its zone kept.
std::optional<std::string> canonical_ipv6(const std::string& host) {
  const std::size_t zone = std::min(host.find('%'), host.size());
  in6_addr bits{};
  if (inet_pton(AF_INET6, host.substr(0, zone).c_str(), &bits) != 1) {
    return std::nullopt;
  }
  std::array<char, INET6_ADDRSTRLEN> spelling{};
  return inet_ntop(AF_INET6, &bits, spelling.data(), spelling.size()) + host.substr(zone);
}

bool is_host_name(std::string_view host) {
  return !host.empty() && std::ranges::all_of(host, [](char c) {
    return std::isalnum(c, std::locale::classic()) || c == '.' || c == '-' || c == '_';
  });
}

std::string canonical(const Address& address) {
  std::string host = canonical_ipv6(address.host).value_or(address.host);
  std::ranges::transform(host, host.begin(),
                         [](char c) { return std::tolower(c, std::locale::classic()); });
  return to_string({host == "localhost" ? "127.0.0.1" : host, address.port});
}

std::string joined(const std::vector<Address>& addresses) {
  std::string list;
  for (const Address& address : addresses) {
    list += text("{}{}", list.empty() ? "" : ",", to_string(address));
  }
  return list;
}

}  // namespace

std::string to_string(const Address& address) {
  return address.host.find(':') == std::string::npos ? text("{}:{}", address.host, address.port)
                                                     : text("[{}]:{}", address.host, address.port);
}

bool is_loopback(const std::string& host) {
  in_addr bits{};
  return host == "localhost" || canonical_ipv6(host) == "::1" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &bits) == 1);
}

Address parse_address(std::string_view source, std::string_view written) {
  const std::size_t colon = written.rfind(':');
  std::string host(written.substr(0, colon));
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) {
    host = host.substr(1, host.size() - 2);
  }
  if (colon == std::string_view::npos ||
      !(has_brackets ? canonical_ipv6(host).has_value() : is_host_name(host))) {
    fail("{}: '{}' is not an address. Write host:port, or [address]:port for IPv6.", source,
         written);
  }
  const std::int64_t port = parse_count(text("{}: the port of '{}'", source, written),
                                        written.substr(colon + 1), 1, last_port);
  return {host, static_cast<int>(port)};
}

std::string with_port(const std::string& address, int default_port) {
  const bool lacks_port = address.find(':') == std::string::npos || address.ends_with(']');
  return to_string(parse_address("--chief", canonical_ipv6(address)
                                                ? to_string({address, default_port})
                                            : lacks_port ? text("{}:{}", address, default_port)
                                                         : address));
}

std::int64_t parse_count(std::string_view name, std::string_view written, std::int64_t least,
                         std::int64_t most) {
  std::int64_t count = 0;
  const char* const end = written.data() + written.size();
  const auto parsed = std::from_chars(written.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end || count < least || count > most) {
    fail("{} is '{}'. Give a whole number from {} to {}.", name, written, least, most);
  }
  return count;
}

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start <= list.size() && !trimmed(list).empty();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    items.emplace_back(trimmed(list.substr(start, end - start)));
    start = end + 1;
  }
  return items;
}

bool is_same_socket(const Address& a, const Address& b) { return canonical(a) == canonical(b); }

void check_distinct(const Job& job) {
  std::vector<Address> servers = job.servers;
  std::vector<Address> workers = job.workers;
  std::set<std::string> taken;
  std::vector<Address*> repeats;
  for (std::vector<Address>* list : {&servers, &workers}) {
    for (Address& address : *list) {
      if (!taken.insert(canonical(address)).second) {
        repeats.push_back(&address);
      }
    }
  }
  if (repeats.empty()) {
    return;
  }
  const std::string repeated = to_string(*repeats[0]);
  for (Address* address : repeats) {
    for (int tries = 0; tries < last_port && !taken.insert(canonical(*address)).second; ++tries) {
      address->port = address->port == last_port ? 1024 : address->port + 1;
    }
  }
  fail(
      "{}: {} is given to more than one process, but each needs a port of its own. "
      "These would do: {}--worker_hosts={}",
      job.source, repeated, servers.empty() ? "" : "--ps_hosts=" + joined(servers) + ' ',
      joined(workers));
}

}  // namespace tensorlite::detail
