#pragma once

// What keeps a damaged or outsized `model.json` from being taken for a model.

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tensorlite::detail {

/// Throws Error, naming `file`, unless `json` is valid and within the limits. It builds nothing.
void require_within_limits(const std::string& json, const std::string& file);

/// The text of `description`, with a member that is the checksum of the others.
[[nodiscard]] std::string with_checksum(const nlohmann::json& description);
/// Throws Error, naming `file`, unless the checksum fits. Version 1 had none.
void require_checksum(const nlohmann::json& description, const std::string& file);

}  // namespace tensorlite::detail
