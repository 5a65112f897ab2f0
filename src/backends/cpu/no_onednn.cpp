// What a build without oneDNN's headers has in its place.

#include "backends/cpu/onednn.h"
#include "backends/hardware.h"

namespace tensorlite::detail {

std::string bfloat16_obstacle() {
  return "this build has no oneDNN for bfloat16 units (install libdnnl-dev, and rebuild)";
}

std::unique_ptr<cpu::NarrowProduct> cpu::make_narrow_product(const Layout& /*a*/,
                                                             const Layout& /*b*/,
                                                             const Layout& /*c*/,
                                                             bool /*has_bias*/) {
  return nullptr;
}

}  // namespace tensorlite::detail
