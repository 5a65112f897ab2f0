#pragma once

#include "compiler/backend.h"

namespace tensorlite::detail::cpu {

[[nodiscard]] std::unique_ptr<Engine> make_engine(const EngineOptions& options);

}  // namespace tensorlite::detail::cpu
