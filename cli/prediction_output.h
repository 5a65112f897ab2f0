#pragma once

// Where `predict` puts its rows.

#include <tensorlite/data/table.h>

#include <functional>
#include <string>
#include <vector>

#include "commands.h"

namespace tensorlite::cli {

using TakeRows = std::function<void(const Table& rows)>;

/// Throws if the output would replace or extend something that the command reads or should keep.
void check_prediction_output(const Arguments& arguments);

/// Calls `produce` with a function for each part of the output, whose columns get the `names`.
/// There must be a part. A file is replaced only once `produce` has returned.
void write_predictions(const Arguments& arguments, const std::vector<std::string>& names,
                       const std::function<void(const TakeRows&)>& produce);

}  // namespace tensorlite::cli
