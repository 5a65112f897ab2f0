// Matrix products: which library computes each, and what is done before and after it.

#include "backends/cuda/kernels/gemm.h"

#include <limits>

#include "backends/cuda/kernels/blas.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

/// With strides that cuBLAS accepts on the axes of size 1.
MatrixStrides settled(MatrixStrides strides, std::int64_t batches, std::int64_t rows,
                      std::int64_t columns) {
  strides.column = columns == 1 ? 1 : strides.column;
  strides.row = rows > 1 ? strides.row : strides.column == 1 ? columns : 1;
  strides.batch = batches == 1 ? 0 : strides.batch;
  return strides;
}

Layout layout_of(const GemmSpec& spec, const MatrixStrides& strides, std::int64_t rows,
                 std::int64_t columns) {
  return {
      {spec.batches, rows, columns}, {strides.batch, strides.row, strides.column}, 0, spec.dtype};
}

/// The strides of `layout` as [batches, rows, columns], if it has any that a product takes. The
/// axes before the last are all rows, unless it `is_batched`.
std::optional<MatrixStrides> matrices_of(const Layout& layout, bool is_batched) {
  const Shape& shape = layout.shape;
  const std::int64_t leading = Shape(shape.begin(), shape.end() - (is_batched ? 2 : 1)).numel();
  const Shape wanted{is_batched ? leading : 1, is_batched ? shape[shape.size() - 2] : leading,
                     shape.back()};
  const std::optional<Shape> strides = reshaped_strides(layout, wanted);
  if (!strides) {
    return std::nullopt;
  }
  const MatrixStrides matrices{(*strides)[1], (*strides)[2], (*strides)[0]};
  return matrices.suit(wanted[1], wanted[2]) ? std::optional(matrices) : std::nullopt;
}

KernelPtr make_staged_product(const KernelSpec& spec) {
  const bool is_batched = spec.op == Op::bmm;
  const Layout& a = spec.inputs[0];
  GemmSpec gemm{spec.gpu, spec.output.dtype, spec.precision};
  gemm.n = spec.output.shape.back();
  gemm.m = is_batched ? a.shape[a.rank() - 2] : spec.output.numel() / gemm.n;
  gemm.k = spec.op == Op::outer_sum ? a.numel() / gemm.m : a.shape.back();
  gemm.batches = spec.output.numel() / (gemm.m * gemm.n);
  gemm.a = matrices_of(a, is_batched).value();
  gemm.b = matrices_of(spec.inputs[1], is_batched).value();
  gemm.a = spec.op == Op::outer_sum ? gemm.a.transposed() : gemm.a;
  gemm.b = spec.op == Op::linear ? gemm.b.transposed() : gemm.b;
  gemm.c = {gemm.n, 1, gemm.m * gemm.n};
  gemm.has_bias = spec.inputs.size() == 3;
  gemm.relu = spec.has_relu;
  gemm.has_bfloat16_operands = a.dtype == bfloat16;
  return make_gemm(gemm);
}

/// `wanted` has contiguous operands. The factors stay where they are if they can.
KernelPtr make_product_as(const KernelSpec& spec, KernelSpec wanted) {
  for (const int factor : {0, 1}) {
    const Layout& layout = spec.inputs[factor];
    if (layout.dtype == wanted.inputs[factor].dtype && matrices_of(layout, spec.op == Op::bmm)) {
      wanted.inputs[factor] = layout;
    }
  }
  return make_staged(spec, wanted, make_staged_product);
}

}  // namespace

bool MatrixStrides::suit(std::int64_t rows, std::int64_t columns) const {
  const MatrixStrides own = settled(*this, 1, rows, columns);
  return rows * columns == 0 || (own.column == 1 && own.row >= columns) ||
         (own.row == 1 && own.column >= rows);
}

KernelPtr make_gemm(const GemmSpec& given) {
  GemmSpec spec = given;
  auto sequence = std::make_unique<Sequence>();
  if (spec.batches * spec.m * spec.n == 0) {  // cuBLASLt fails on an empty product.
    return sequence;
  }
  if (spec.batches > std::numeric_limits<int>::max()) {
    fail("matmul: {} matrices are too many for cuBLAS. Multiply them in parts.", spec.batches);
  }
  spec.a = settled(spec.a, spec.batches, spec.m, spec.k);
  spec.b = settled(spec.b, spec.batches, spec.k, spec.n);
  spec.c = settled(spec.c, spec.batches, spec.m, spec.n);
  Gpu& gpu = *spec.gpu;
  if (KernelPtr fused = spec.k > 0 && spec.dtype != float64 ? make_fused_gemm(spec) : nullptr;
      fused || spec.has_bfloat16_operands) {
    return fused;
  }
  const Layout c = layout_of(spec, spec.c, spec.m, spec.n);
  if (spec.k > 0) {
    sequence->add(make_plain_gemm(spec), {{0}, {1}});
  } else if (!spec.accumulates) {
    sequence->add(make_zeros(gpu, c), {});
  }
  if (spec.has_bias) {
    sequence->add(make_elementwise(gpu, Op::add, {c, contiguous_layout({spec.n}, spec.dtype)}, c),
                  {Place{}, {2}});
  }
  if (spec.relu) {
    sequence->add(make_elementwise(gpu, Op::relu, {c}, c), {Place{}});
  }
  return sequence;
}

KernelPtr make_product(const KernelSpec& spec) {
  if (spec.inputs[0].dtype != bfloat16 || !spec.gpu->has_tensor_cores_for_bfloat16()) {
    return make_product_as(spec, packed_and_widened(spec));
  }
  if (KernelPtr narrow = make_product_as(spec, packed(spec))) {
    return narrow;
  }
  KernelPtr widened = make_product_as(spec, packed_and_widened(spec));
  widened->note =
      "A product runs without tensor cores, since cuBLASLt has no bfloat16 algorithm for its "
      "sizes. Make them multiples of 8.";
  return widened;
}

}  // namespace tensorlite::detail::cuda
