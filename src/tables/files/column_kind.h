#pragma once

// What kind a column is, by its census.

#include <optional>
#include <string>

#include "tables/files/census.h"

namespace tensorlite::detail {

[[nodiscard]] ColumnKind kind_of(const RawColumn& column, const Sorts& sorts);

/// Whether its numbers are codes, whose spelling matters: "007", or too long for a double.
[[nodiscard]] bool has_codes(const Sorts& sorts);

/// Throws Error at a cell that is not of that kind, or that has the wrong unit.
void refuse_strays(const RawColumn& column, const Sorts& sorts, ColumnKind kind);

/// What may not be meant in a column of categories, as the end of a sentence about it.
[[nodiscard]] std::optional<std::string> doubt_about_categories(const Sorts& sorts);

/// Throws Error if there is such a cell. `problem` ends a sentence that starts with the first.
void refuse_any(const Tally& tally, std::string_view problem);

inline constexpr std::string_view keep_as_text = "name the column as categorical (--categorical)";

}  // namespace tensorlite::detail
