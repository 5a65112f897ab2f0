#pragma once

// Keeps compiled kernels from one process to the next. It is only a cache: an entry that is
// missing, damaged or cannot be written costs a compilation, and is no error.

#include <optional>
#include <string>
#include <string_view>

namespace tensorlite::detail::cuda {

/// Sixteen hexadecimal digits.
[[nodiscard]] std::string digest_of(std::string_view bytes);

/// `source` has to say all that the code depends on. Any thread or process may call these.
[[nodiscard]] std::optional<std::string> find_cached_code(const std::string& source);
void cache_code(const std::string& source, const std::string& image);

/// Removes the oldest entries, if there are too many.
void prune_kernel_cache();

}  // namespace tensorlite::detail::cuda
