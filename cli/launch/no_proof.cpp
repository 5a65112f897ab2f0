#include <tensorlite/core/error.h>

#include "proof.h"

namespace tensorlite::cli {

std::string proof_of(const std::string& token, const std::string& /*message*/) {
  if (!token.empty()) {
    throw Error(
        "launch: this tensorlite was built without the cluster strategies, so it cannot check a "
        "token between nodes. Rebuild with -DTENSORLITE_WITH_CLUSTER=ON.");
  }
  return "none";
}

bool proves(const std::string& proof, const std::string& token, const std::string& message) {
  return proof == proof_of(token, message);
}

}  // namespace tensorlite::cli
