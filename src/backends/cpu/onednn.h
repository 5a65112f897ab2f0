#pragma once

// Products of bfloat16 on a processor's own units for them. oneDNN is loaded when they are first
// asked for, so nothing else needs it.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/layout.h"

namespace tensorlite::detail::cpu {

/// c = a b + bias, on the calling thread. Threads may share it.
class NarrowProduct {
 public:
  virtual ~NarrowProduct() = default;
  /// `bias` is null if it was made without one.
  virtual void run(const std::byte* a, const std::byte* b, const std::byte* bias, std::byte* c,
                   std::byte* scratch) const = 0;

  std::int64_t scratch_bytes = 0;
};

/// For matrices: a and b of bfloat16, and c of that or float32. Null if oneDNN does not take their
/// strides, or if there is a `bfloat16_obstacle`.
[[nodiscard]] std::unique_ptr<NarrowProduct> make_narrow_product(const Layout& a, const Layout& b,
                                                                 const Layout& c, bool has_bias);

}  // namespace tensorlite::detail::cpu
