// Linked into every program that links tensorlite::tensorlite. The local library refers to the
// cluster strategies weakly, so without these references a linker would leave them out.

#include "strategy/strategy_impl.h"

namespace tensorlite::detail {
namespace {

[[gnu::used]] const decltype(&make_multi_worker) strategies[] = {make_multi_worker,
                                                                 make_parameter_server};

}  // namespace
}  // namespace tensorlite::detail
