#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "core/ops/op.h"
#include "core/tensor_impl.h"

namespace tensorlite::detail {

/// The code of a user's `Op::host`.
struct HostKernel {
  std::string name;
  std::function<void(const std::vector<Tensor>& inputs, const Tensor& output)> run;
};
using HostKernelPtr = std::shared_ptr<const HostKernel>;

/// Runs an op, or records it if this thread is recording, and puts it on the tape if need be.
/// The inputs already have the dtypes that the op computes in.
[[nodiscard]] Tensor apply(Op op, Tensors inputs, const Attributes& attributes = {},
                           const HostKernelPtr& host = {});
/// The same for an op with several results. Only the first is put on the tape.
[[nodiscard]] Results apply_for_all(Op op, Tensors inputs, const Attributes& attributes);
/// The same with the result on `device`, wherever the inputs are.
[[nodiscard]] Tensor apply_on(Device device, Op op, Tensors inputs, const Attributes& attributes);
[[nodiscard]] inline Tensor apply(Op op, std::initializer_list<Tensor> inputs,
                                  const Attributes& attributes = {}) {
  return apply(op, Tensors(inputs.begin(), inputs.size()), attributes);
}

/// Where an op that joins tensors on these two devices runs.
[[nodiscard]] Device computing_device(Device output, Device input);

/// The first element on the host, once nothing recorded still needs the old values. Counts as a
/// change.
[[nodiscard]] std::byte* address_to_write(const TensorImpl& tensor);

/// Defined by the autograd layer: makes the first result remember how it came from `inputs`.
void add_to_tape(Op op, Tensors inputs, const Attributes& attributes, Tensors results);
/// Also defined there: lets the thread's block compute `results` again.
void add_to_block(Op op, Tensors inputs, const Attributes& attributes, Tensors results);

}  // namespace tensorlite::detail
