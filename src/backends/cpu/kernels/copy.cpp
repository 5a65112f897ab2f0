// Copies between layouts. Those of float32 matrices go by vectors, or square by square.

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/walk.h"
#include "backends/cpu/simd/matrix.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

/// The axes that are longer than 1, merged wherever both layouts allow.
struct JointAxes {
  JointAxes(const Layout& source, const Layout& target) {
    const Shape read = broadcast_strides(source, target.shape);
    for (int axis = 0; axis < target.rank(); ++axis) {
      const std::int64_t size = target.shape[axis];
      if (size == 1) {
        continue;
      }
      if (sizes.empty() || from.back() != read[axis] * size ||
          to.back() != target.strides[axis] * size) {
        sizes.push_back(1);
        from.push_back(0);
        to.push_back(0);
      }
      sizes.back() *= size;
      from.back() = read[axis];
      to.back() = target.strides[axis];
    }
  }

  Shape sizes;
  Shape from;
  Shape to;
};

KernelPtr make_matrix_copy(JointAxes axes, int threads) {
  const std::size_t rank = axes.sizes.size();
  if (rank < 2 || axes.to.back() != 1) {
    return nullptr;
  }
  // A transpose pairs the last axis with the one whose elements are adjacent in the source. Any
  // other copy takes the nearest that is long enough to be worth a call.
  constexpr std::int64_t enough_rows = 16;
  std::size_t rows_axis = std::ranges::find(axes.from, 1) - axes.from.begin();
  if (axes.from.back() == 1) {
    rows_axis = rank - 2;
    for (std::size_t axis = rows_axis; axis-- > 0 && axes.sizes[rows_axis] < enough_rows;) {
      rows_axis = axes.sizes[axis] > axes.sizes[rows_axis] ? axis : rows_axis;
    }
  }
  if (rows_axis == rank || axes.from.back() == 0) {
    return nullptr;
  }
  const Matrix<const float> from{nullptr, axes.from[rows_axis], axes.from.back()};
  const std::int64_t to_stride = axes.to[rows_axis];
  const std::int64_t rows = axes.sizes[rows_axis];
  const std::int64_t columns = axes.sizes.back();
  threads = threads_for(axes.sizes.numel(), elements_per_thread, threads);
  for (Shape* list : {&axes.sizes, &axes.from, &axes.to}) {
    list->pop_back();
    list->erase_at(rows_axis);
  }
  return kernel_from([=, sources = Walk(axes.sizes, axes.from), targets = Walk(axes.sizes, axes.to),
                      matrices = axes.sizes.numel()](const Call& call) {
    constexpr std::int64_t band = 64;
    const std::int64_t bands = ceil_div(rows, band);
    parallel(threads, threads, [&](int thread) {
      const Range range = share(matrices * bands, threads, thread);
      for (std::int64_t index = range.begin; index < range.end; ++index) {
        const std::int64_t matrix = index / bands;
        const std::int64_t row = index % bands * band;
        Matrix<const float> source = from;
        source.data = call.input<float>(0) + sources.offset(matrix) + row * from.row_stride;
        simd::copy_matrix(
            source, {call.output_as<float>() + targets.offset(matrix) + row * to_stride, to_stride},
            std::min(band, rows - row), columns);
      }
    });
  });
}

}  // namespace

KernelPtr make_copy(const Layout& from, const Layout& to, int threads) {
  if (to.numel() == 0) {
    return kernel_from([](const Call& /*call*/) {});
  }
  if (from.dtype == float32 && to.dtype == float32) {
    if (KernelPtr kernel = make_matrix_copy({from, to}, threads)) {
      return kernel;
    }
  }
  KernelSpec spec;
  spec.inputs.push_back(from);
  spec.output = to;
  spec.threads = threads;
  return make_row_program(spec);
}

}  // namespace tensorlite::detail::cpu
