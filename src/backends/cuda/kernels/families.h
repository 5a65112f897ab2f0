#pragma once

// The kernels that `make_kernel` chooses from.

#include <utility>

#include "backends/cuda/kernels/grid.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/movement.h"

namespace tensorlite::detail::cuda {

/// One elementwise op, whose output may be one of its inputs.
[[nodiscard]] KernelPtr make_elementwise(Gpu& gpu, Op op, const SmallVector<Layout, 3>& inputs,
                                         const Layout& output);
/// Copies, broadcasts and converts its one input.
[[nodiscard]] KernelPtr make_copy(Gpu& gpu, const Layout& from, const Layout& to);
/// Writes zeros. It has no inputs.
[[nodiscard]] KernelPtr make_zeros(Gpu& gpu, const Layout& layout);

// These take any layouts and dtypes.
[[nodiscard]] KernelPtr make_pointwise(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_join(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_product(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_indexing(const KernelSpec& spec);

// These take contiguous tensors of float32, float64 and int64.
[[nodiscard]] KernelPtr make_reduction(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_cumsum(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_softmax(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_random(const KernelSpec& spec);

/// Where the elements of `shape` lie in the whole batch's draw, by an op's RandomAttributes.
[[nodiscard]] Draw draw_of(const Shape& shape, const Attributes& attributes);

/// A kernel that calls `function(call)`.
template <class Function>
[[nodiscard]] KernelPtr kernel_from(Function function, std::int64_t scratch_bytes = 0) {
  struct Wrapper final : Kernel {
    explicit Wrapper(Function&& body) : function(std::move(body)) {}
    void launch(const Call& call) const override { function(call); }
    Function function;
  };
  KernelPtr kernel = std::make_unique<Wrapper>(std::move(function));
  kernel->scratch_bytes = scratch_bytes;
  return kernel;
}

/// A kernel that calls `launcher` with `plan`, given the call's input and output.
template <class Task>
[[nodiscard]] KernelPtr kernel_for(const Gpu& gpu,
                                   void (*launcher)(const Task&, DType, const Queue&),
                                   const Task& plan, DType dtype) {
  return kernel_from([=, multiprocessors = gpu.multiprocessors](const Call& call) {
    Task task = plan;
    task.input = call.inputs[0];
    task.output = call.output;
    launcher(task, dtype, {call.stream, multiprocessors});
  });
}

}  // namespace tensorlite::detail::cuda
