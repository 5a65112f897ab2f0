#pragma once

// The primitive ops. Everything in <tensorlite/core/ops.h> is one of these or is made of them.
// Each is declared once, in `elementwise.def` or `structured.def`.

#include <cstdint>

namespace tensorlite::detail {

enum class Op : std::uint8_t {
#define TENSORLITE_ELEMENTWISE(name, ...) name,
#include "core/ops/elementwise.def"
#undef TENSORLITE_ELEMENTWISE
#define TENSORLITE_OP(name, ...) name,
#include "core/ops/structured.def"
#undef TENSORLITE_OP
};

}  // namespace tensorlite::detail
