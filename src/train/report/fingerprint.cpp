#include <tensorlite/train/step_report.h>

#include "core/fail.h"
#include "io/hash.h"

namespace tensorlite {

std::string fingerprint(const StateDict& tensors) {
  std::uint64_t hash = 0;
  for (const auto& entry : tensors) {
    hash =
        detail::hash_of(entry.second, detail::hash_of(std::as_bytes(std::span(entry.first)), hash));
  }
  return detail::text("{:016x}", hash);
}

}  // namespace tensorlite
