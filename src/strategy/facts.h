#pragma once

// What workers compare, to find out whether they are of one run.

#include <string>
#include <string_view>

#include "io/hash.h"

namespace tensorlite::detail {

/// The first line in which two workers' facts, as Peers::require_same takes them, differ.
[[nodiscard]] std::string first_difference(std::string_view chiefs, std::string_view others,
                                           int worker);
/// Throws Error with that, if there is one.
void require_same_facts(std::string_view chiefs, std::string_view others, int worker);

}  // namespace tensorlite::detail
