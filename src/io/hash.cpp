#include "io/hash.h"

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorlite::detail {

std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

std::uint64_t hash_of(const Tensor& tensor, std::uint64_t seed) {
  const PlainOps plain;
  const std::string kind = describe(tensor);
  const Tensor values = tensor.detach().to(Device()).contiguous();
  return hash_of(bytes_to_read(values), hash_of(std::as_bytes(std::span(kind)), seed));
}

}  // namespace tensorlite::detail
