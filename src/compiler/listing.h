#pragma once

#include <string>
#include <string_view>

#include "compiler/program.h"

namespace tensorlite::detail {

/// The live nodes, one to a line; or the instructions, once the program has them.
[[nodiscard]] std::string listing(const Program& program);

/// Appends the listing, under the name of the pass that has just run, to the file that
/// TENSORLITE_PROGRAMS names, if it names one.
void list_if_asked(std::string_view pass, const Program& program);

}  // namespace tensorlite::detail
