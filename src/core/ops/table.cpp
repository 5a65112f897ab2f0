#include "core/ops/rules.h"

namespace tensorlite::detail {
namespace {

constexpr OpDefinition table[] = {
#define TENSORLITE_ELEMENTWISE(op, operands, shape, numbers, additions, ...) \
  {.name = #op,                                                              \
   .kind = OpKind::elementwise,                                              \
   .infer = shapes::shape,                                                   \
   .rows = rows::broadcast,                                                  \
   .count = (additions) > 0 ? counts::elements : counts::nothing,            \
   .cost = (additions) > 0 ? (additions) : 1},
#include "core/ops/elementwise.def"
#undef TENSORLITE_ELEMENTWISE
#define TENSORLITE_OP(op, ...) {.name = #op, __VA_ARGS__},
#include "core/ops/structured.def"
#undef TENSORLITE_OP
};

}  // namespace

const OpDefinition& definition(Op op) { return table[static_cast<std::size_t>(op)]; }

}  // namespace tensorlite::detail
