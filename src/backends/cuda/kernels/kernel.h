#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "backends/cuda/fault.h"
#include "backends/cuda/gpu.h"
#include "compiler/precision.h"
#include "compiler/program.h"

namespace tensorlite::detail::cuda {

/// An instruction with its operands' layouts. An operand's address is that of its first element,
/// and lies its layout's offset past a multiple of `device_alignment`.
struct KernelSpec {
  Gpu* gpu = nullptr;
  Op op = Op::copy;
  Attributes attributes;
  SmallVector<Layout, 3> inputs;
  Layout output;
  Precision precision = Precision::float32;
  bool has_relu = false;       // For a product.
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

  [[nodiscard]] std::byte* result(std::size_t number) const {
    return number == 0 ? output : later[number - 1];
  }
};

/// How a kernel leaves a sum that its blocks have not added up: as `count` contiguous arrays.
struct Parts {
  int count = 1;
  std::int64_t spacing = 0;  // In bytes.
};

/// An op prepared for fixed layouts. It is made and launched under the Lock, with its GPU current.
///
/// Making it creates handles and chooses algorithms. Launching only queues work on the call's
/// stream: it never allocates, waits or copies from the host, so it can be captured in a graph.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(const Call& call) const = 0;
  [[nodiscard]] virtual Parts parts_of(std::size_t /*output*/) const { return {}; }

  std::int64_t scratch_bytes = 0;  // Free for use during a launch.
  std::string_view note;           // For the report, if it stands in for a much faster kernel.
};
using KernelPtr = std::unique_ptr<Kernel>;

/// Whether there is a kernel for this call of an op that has a decomposition.
[[nodiscard]] bool has_kernel(const OpCall& call);
/// The kernel for any op but a view, Op::assign, Op::all_sum and Op::host. It takes any layouts,
/// empty ones too.
[[nodiscard]] KernelPtr make_kernel(const KernelSpec& spec);

}  // namespace tensorlite::detail::cuda
