#pragma once

#include "optim/gradients.h"
#include "strategy/server/protocol.h"

namespace tensorlite::detail::ps {

/// Throws Error unless `part` fits the rows that `server` has.
void check(const Part& part, const Stripe& stripe, int server);

/// One server's share of a parameter's gradient, of [its rows, their width], from the `parts` of
/// all workers in their order. Throws Error unless those are all rows, or make up a tree.
[[nodiscard]] Gradient add_up(std::span<const Part* const> parts, const Stripe& stripe, int server);

}  // namespace tensorlite::detail::ps
