#pragma once

#include <span>

#include "core/dispatch.h"

namespace tensorlite::detail {

/// The kernels of one kind of device, for ops that run one at a time.
class OpRunner {
 public:
  /// Whether it has a kernel for this call of an op that has a decomposition.
  [[nodiscard]] virtual bool supports(const OpCall& call) const = 0;
  /// Runs one op on `device`, with the layouts' offsets counted from the storages. The outputs are
  /// pending. A lone one may have values: it may then be strided, and be one of an elementwise op's
  /// inputs.
  virtual void run(Device device, const OpCall& call, std::span<Storage* const> inputs,
                   std::span<Storage* const> outputs, const HostKernelPtr& host) const = 0;

 protected:
  ~OpRunner() = default;
};

/// Defined by the back ends. Throws Error for a device that this build or this machine lacks.
[[nodiscard]] const OpRunner& runner_for(Device device);

}  // namespace tensorlite::detail
