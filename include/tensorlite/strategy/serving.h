#pragma once

#include <tensorlite/strategy/strategy.h>

#include <functional>

namespace tensorlite::detail {

/// As Strategy::serve. Once `asks_to_stop` says so it also returns, but only when the chief has
/// gone or the peer timeout has passed, as the chief needs its servers for a last checkpoint.
void serve_until(const Strategy& strategy, const std::function<bool()>& asks_to_stop);

}  // namespace tensorlite::detail
