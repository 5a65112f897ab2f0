#pragma once

#include <memory>
#include <span>

#include "backends/cuda/fault.h"
#include "backends/cuda/gpu.h"
#include "compiler/precision.h"
#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// What a product does to its sums before it stores them. A gate is its last input.
enum class Activation : std::uint8_t { none, relu, gate };

/// A row program here is a chain of elementwise steps, or a product and one of these.
[[nodiscard]] inline Activation activation_of(const Instruction& instruction) {
  const RowProgram& rows = instruction.rows;
  return !rows.has_product()                ? Activation::none
         : rows.steps.back().op == Op::relu ? Activation::relu
                                            : Activation::gate;
}

/// An instruction with its operands' layouts. An operand's address is that of its first element,
/// and lies its layout's offset past a multiple of `device_alignment`.
struct KernelSpec {
  Gpu* gpu = nullptr;
  Op op = Op::copy;
  Attributes attributes;
  SmallVector<Layout, 3> inputs;
  Layout output;
  std::span<const RowStep> chain;  // Empty for a lone op.
  Activation activation = Activation::none;
  Precision precision = Precision::float32;
  std::int64_t first_row = 0;  // Of the batch's rows that it is given, for errors that name one.
  SmallVector<Layout, 1> later{};  // The other outputs.
};

/// The addresses of one launch, all on the GPU.
struct Call {
  std::byte* const* inputs = nullptr;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;  // Aligned to `device_alignment`.
  cudaStream_t stream = nullptr;
  Status* status = nullptr;
  /// For an elementwise kernel: it does nothing once `status` has a fault.
  bool unless_faulty = false;
  std::byte* const* later = nullptr;
};

/// An op prepared for fixed layouts. It is made and launched under the Lock, with its GPU current.
///
/// Making it creates handles and chooses algorithms. Launching only queues work on the call's
/// stream: it never allocates, waits or copies from the host, so it can be captured in a graph.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(const Call& call) const = 0;

  std::int64_t scratch_bytes = 0;  // Free for use during a launch.
};
using KernelPtr = std::unique_ptr<Kernel>;

/// Whether there is a kernel for an op that has a decomposition.
[[nodiscard]] bool has_kernel(Op op);
/// The kernel for any op but a view, Op::assign, Op::all_sum and Op::host. It takes any layouts,
/// empty ones too.
[[nodiscard]] KernelPtr make_kernel(const KernelSpec& spec);

}  // namespace tensorlite::detail::cuda
