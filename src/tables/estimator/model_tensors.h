#pragma once

// The tensors of a model's folder. docs/formats.md lists them.

#include <string>

#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

/// All that training has learnt.
[[nodiscard]] StateDict weights_of(const FittedModel& model);
/// Those and the typical cells.
[[nodiscard]] StateDict tensors_of(const FittedModel& model);
/// Gives them to a model that has been read from its description. Throws Error, naming `source`,
/// unless they fit.
void adopt_tensors(FittedModel& model, const StateDict& tensors, const std::string& source);

}  // namespace tensorlite::detail
