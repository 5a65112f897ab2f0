#pragma once

// From names to the addresses that a job may use. Beyond loopback, that takes a token.

#include "strategy/job/job.h"

namespace tensorlite::detail {

/// As gRPC takes it. Empty, with an `obstacle`, while the name is not known.
[[nodiscard]] std::string target_of(const Job& job, const Address& address, std::string& obstacle);

/// Where the process `name`, which the others call at `address`, is to listen. Throws Error, naming
/// the cause, if it could not.
///
/// A host's name may stand for loopback on that host, as on Debian, or not yet be known or up to
/// date, as in a starting pod. It is then meant for other hosts too, so the result is every
/// address.
[[nodiscard]] Address listening_address(const Job& job, const Address& address,
                                        const std::string& name);

/// This host's numeric address on the way to `host`, or loopback if there is none. Nothing is sent.
[[nodiscard]] std::string own_host_toward(const std::string& host);

}  // namespace tensorlite::detail
