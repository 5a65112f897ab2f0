#pragma once

#include <string>
#include <string_view>

namespace tensorlite::detail {

/// Throws Error, naming the format, if a file's `start` shows that it is not CSV.
void refuse_other_formats(std::string_view start, const std::string& file);

}  // namespace tensorlite::detail
