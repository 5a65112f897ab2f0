#pragma once

// What a column stands for, going by its name and its cells.

#include <tensorlite/data/table.h>

#include "tables/features/signal.h"
#include "tables/features/survey.h"

namespace tensorlite::detail {

/// Whole numbers that hardly repeat and are named as identifiers are, or that number the rows.
[[nodiscard]] bool is_identifier(const Column& column, const Survey& survey);

/// Whole numbers that repeat, and whose neighbours say little about each other's targets.
[[nodiscard]] bool has_ids(const Column& column, const Signal& signal);

/// Dates, or numbers with a name such as "year" or "t".
[[nodiscard]] bool is_time(const Column& column);

}  // namespace tensorlite::detail
