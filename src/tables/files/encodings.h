#pragma once

#include <functional>
#include <string>

#include "io/input.h"

namespace tensorlite::detail {

/// The text as UTF-8. Unless ICU finds it to be UTF-8, UTF-16 or UTF-32 it is in `otherwise`. If
/// that is empty it is in Windows-1252, and `on_default` gets a sample of how that reads.
///
/// Throws Error, starting with `name`, for an unknown encoding or bytes that are not in it.
[[nodiscard]] ByteStream as_utf8(ByteStream encoded, const std::string& otherwise,
                                 const std::string& name,
                                 std::function<void(const std::string& sample)> on_default = {});

}  // namespace tensorlite::detail
