#pragma once

#include <string>

#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

/// What `model.json` holds: a model without its weights, and the checksum of those.
struct ModelDescription {
  FittedModel model{};
  std::string weights_checksum{};
};

[[nodiscard]] std::string write_description(const FittedModel& model, const std::string& checksum);
/// Throws Error, naming `file`, for text that is damaged or of a newer format.
[[nodiscard]] ModelDescription parse_description(const std::string& json, const std::string& file);

}  // namespace tensorlite::detail
