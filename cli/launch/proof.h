#pragma once

#include <string>

namespace tensorlite::cli {

/// One word that only a holder of `token` can make of `message`, and that does not give the token
/// away. Without a token it is the same for every message.
[[nodiscard]] std::string proof_of(const std::string& token, const std::string& message);
/// Whether `proof` is that word. It takes as long wherever the first difference is.
[[nodiscard]] bool proves(const std::string& proof, const std::string& token,
                          const std::string& message);

}  // namespace tensorlite::cli
