#pragma once

#include <memory>
#include <span>

#include "compiler/exchange.h"
#include "compiler/program.h"
#include "core/dispatch.h"

namespace tensorlite::detail::cpu {

/// What a product does to its sums before it stores them. A gate is its last input.
enum class Activation : std::uint8_t { none, relu, gate };

/// The number of a kernel's first element in the whole batch's draw.
struct DrawStart {
  std::int64_t origin = 0;
  std::int64_t per_row = 0;

  [[nodiscard]] std::int64_t at(std::int64_t first_row) const {
    return origin + first_row * per_row;
  }
};

/// An instruction with the layouts of the rows that it is given. Their offsets are not used.
struct KernelSpec {
  Op op = Op::copy;
  Attributes attributes;
  SmallVector<Layout, 3> inputs;
  Layout output;
  SmallVector<Layout, 1> later;  // The other outputs.

  /// Null for a lone op. Each input but a product's is broadcast to the shape that it is used in.
  const RowProgram* rows = nullptr;
  std::int64_t rows_size =
      0;  // For these rows, the elements of its matrix and any product's shape.
  Shape product_shape;
  SmallVector<DrawStart, 1> draws;  // For each of its steps that draws.

  Activation activation = Activation::none;
  bool has_packed_weight = false;    // Its calls have one.
  bool uses_bfloat16_units = false;  // If there are any. They do not keep to the order of sums.
  int threads = 1;
  bool tiled = false;  // It is called for several tiles of rows in turn.
  /// It sums over the batch's rows: those of `tree`, which are cut along `row_axes`.
  bool sums_rows = false;
  RowTree tree;
  SmallVector<int, 4> row_axes;  // By input. Also for any other kernel that gets some of the rows.
  int output_axis = no_axis;
  /// The size of `output_axis` in the whole tensor, and for each of the batch's rows.
  std::int64_t whole_size = 0;
  std::int64_t size_per_row = 0;
};

/// The addresses of one call.
struct Call {
  std::byte* const* inputs = nullptr;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
  std::byte* memo = nullptr;
  std::span<const HostKernelPtr> host_kernels;
  std::int64_t first_row = 0;
  bool is_first_tile = true;  // Of those that this kernel gets from one replica.
  std::byte* const* later = nullptr;
  const float* packed_weight = nullptr;  // A linear layer's, as `pack` leaves it.
  Exchange* exchange = nullptr;

  [[nodiscard]] std::byte* result(std::size_t number) const {
    return number == 0 ? output : later[number - 1];
  }
  template <class T>
  [[nodiscard]] const T* input(std::size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T>
  [[nodiscard]] T* output_as() const {
    return reinterpret_cast<T*>(output);
  }
};

/// An op prepared for fixed layouts. It allocates nothing, and threads may share it.
class Kernel : public Pooled {
 public:
  virtual ~Kernel() = default;
  virtual void run(const Call& call) const = 0;

  std::int64_t scratch_bytes = 0;  // Free for use during a call.
  std::int64_t memo_bytes = 0;     // Kept from a replica's first tile to its last.
};
using KernelPtr = std::unique_ptr<Kernel>;

/// Whether there is a kernel for this call of an op that has a decomposition.
[[nodiscard]] bool has_kernel(const OpCall& call);
/// The kernel for a row program, or for any other op that is no view.
[[nodiscard]] KernelPtr make_kernel(const KernelSpec& spec);

/// A kernel that copies, broadcasts and converts.
[[nodiscard]] KernelPtr make_copy(const Layout& from, const Layout& to, int threads);

/// For a sum over rows whose own kernel cannot follow their tree: runs that on a block at a time.
[[nodiscard]] KernelPtr make_by_blocks(const KernelSpec& spec);
[[nodiscard]] bool reduction_follows_tree(const KernelSpec& spec);

/// Null unless it is a product of bfloat16 that the processor and oneDNN can do as it lies.
[[nodiscard]] KernelPtr make_on_bfloat16_units(const KernelSpec& spec);

// These take any layouts and dtypes.
[[nodiscard]] KernelPtr make_row_program(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_join(const KernelSpec& spec);

// These take what `make_kernel` stages for them.
[[nodiscard]] KernelPtr make_product(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_reduction(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_scan(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_indexing(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_random(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_convolution(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_pooling(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_recurrence(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_length_check(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_ctc(const KernelSpec& spec);
[[nodiscard]] KernelPtr make_attention(const KernelSpec& spec);
[[nodiscard]] bool has_attention_kernel(const Layout& query);
[[nodiscard]] KernelPtr make_host(const KernelSpec& spec);

/// `layout` with its leading axes merged, if their strides allow it.
[[nodiscard]] std::optional<Layout> as_matrix(const Layout& layout);

/// A kernel that calls `function(call)`.
template <class Function>
[[nodiscard]] KernelPtr kernel_from(Function function) {
  struct Wrapper final : Kernel {
    explicit Wrapper(Function&& body) : function(std::move(body)) {}
    void run(const Call& call) const override { function(call); }
    Function function;
  };
  return std::make_unique<Wrapper>(std::move(function));
}

/// `Real<float>` or `Real<double>`, as the output is.
template <template <class> class Real>
[[nodiscard]] KernelPtr make_real(const KernelSpec& spec) {
  if (spec.output.dtype == float64) {
    return std::make_unique<Real<double>>(spec);
  }
  return std::make_unique<Real<float>>(spec);
}

/// Calls `make` with a value of the type that arithmetic on `dtype` is done in.
template <class Make>
[[nodiscard]] KernelPtr with_compute_type(DType dtype, Make make) {
  return dtype == float32   ? make(float{})
         : dtype == float64 ? make(double{})
                            : make(std::int64_t{});
}

}  // namespace tensorlite::detail::cpu
