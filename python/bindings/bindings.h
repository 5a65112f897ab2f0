#pragma once

#include <nanobind/nanobind.h>
#include <tensorlite/data/table.h>

#include "lock.h"

namespace tensorlite::python {

namespace nb = nanobind;

/// Passes warnings to `warn`, from code that runs without the interpreter's lock. The caller keeps
/// `warn` alive.
[[nodiscard]] inline WarningCallback warnings_to(nb::handle warn) {
  return [warn](const std::string& warning) {
    const Locked lock;
    warn(nb::str(warning.data(), warning.size()));
  };
}

void bind_estimators(nb::module_& module);

}  // namespace tensorlite::python
