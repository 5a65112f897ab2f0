// Matrix products: which way each is computed, and how threads share it.

#include "backends/cpu/balance.h"
#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/walk.h"
#include "backends/cpu/simd/blocking.h"

namespace tensorlite::detail::cpu {
namespace {

constexpr std::int64_t row_grain = 2;
/// The least that is cut off a thread's part of c. Each cut packs one of the operands again.
constexpr std::int64_t strip_products = 1 << 27;
constexpr std::int64_t strip_rows = 192;
constexpr std::int64_t strip_columns = 4 * blocking::widest_panel;

/// The last two axes. The stride of an axis of size 1 is free, and 1 is the most useful.
template <class T>
Matrix<const T> strides_of(const Layout& layout) {
  const auto stride = [&](int axis) { return layout.shape[axis] == 1 ? 1 : layout.strides[axis]; };
  return {nullptr, stride(layout.rank() - 2), stride(layout.rank() - 1)};
}

Walk leading_axes(const Layout& layout) {
  return {Shape(layout.shape.begin(), layout.shape.end() - 2), layout.strides};
}

template <class T>
class ProductKernel final : public Kernel {
 public:
  explicit ProductKernel(const KernelSpec& spec)
      : has_gate_(spec.activation == Activation::gate),
        has_bias_(spec.inputs.size() == (has_gate_ ? 4U : 3U)),
        column_grain_(spec.has_packed_weight ? blocking::widest_panel : 16) {
    const bool batched = spec.op == Op::bmm;
    const Layout a = batched ? spec.inputs[0] : *as_matrix(spec.inputs[0]);
    const Layout b = batched ? spec.inputs[1] : *as_matrix(spec.inputs[1]);
    Product<T>& p = shape_;
    p.a = spec.op == Op::outer_sum ? strides_of<T>(a).transposed() : strides_of<T>(a);
    p.b = spec.op == Op::linear ? strides_of<T>(b).transposed() : strides_of<T>(b);
    p.m = a.shape[a.rank() - (spec.op == Op::outer_sum ? 1 : 2)];
    p.k = a.shape[a.rank() - (spec.op == Op::outer_sum ? 2 : 1)];
    p.n = spec.output.shape.back();
    p.c.row_stride = p.n;
    p.gate.row_stride = p.n;
    p.sums_rows = spec.op == Op::outer_sum || spec.sums_rows;
    p.relu = spec.activation == Activation::relu;
    a_batches_ = leading_axes(a);
    b_batches_ = leading_axes(b);
    batches_ = spec.output.numel() / (p.m * p.n);

    threads_ =
        threads_for(batches_ * p.m * round_up(p.n, 8) * p.k, products_per_thread, spec.threads);
    choose_grid(batches_ >= threads_ ? 1 : threads_);
    const std::int64_t rows = std::min(p.m, ceil_div(p.m, row_parts_) + row_grain);
    const std::int64_t columns = std::min(p.n, ceil_div(p.n, column_parts_) + column_grain_);
    multiply_ = {rows, columns, p.k, spec.tree};
    has_strips_of_rows_ = rows / strip_rows > columns / strip_columns;
    if (threads_ > 1) {
      const std::int64_t most = std::max(rows / strip_rows, columns / strip_columns);
      strips_ = static_cast<int>(
          std::max<std::int64_t>(std::min(most, rows * columns * p.k / strip_products), 1));
    }
    scratch_bytes = threads_ * multiply_.scratch() * sizeof(T);
    const std::int64_t packed = packed_size<T>(p.n, p.k);
    if (spec.tiled && spec.op == Op::linear && !spec.sums_rows && threads_ == 1 &&
        !spec.has_packed_weight && packed <= blocking::block_floats()) {
      memo_bytes = packed * sizeof(T);
    }
  }

  void run(const Call& call) const override {
    Product<T> p = shape_;
    p.a.data = call.input<T>(0);
    p.b.data = call.input<T>(1);
    p.c.data = call.output_as<T>();
    p.bias.data = has_bias_ ? call.input<T>(2) : nullptr;
    p.gate.data = has_gate_ ? call.input<T>(has_bias_ ? 3 : 2) : nullptr;
    T* const scratch = reinterpret_cast<T*>(call.scratch);
    if (memo_bytes > 0) {
      T* const memo = reinterpret_cast<T*>(call.memo);
      p.packed = call.is_first_tile ? pack(p.b, p.n, p.k, memo) : packed_view<T>(p.n, p.k, memo);
    }
    if constexpr (std::is_same_v<T, float>) {
      p.packed =
          call.packed_weight != nullptr ? packed_view(p.n, p.k, call.packed_weight) : p.packed;
    }
    if (threads_ == 1 && batches_ == 1) {
      multiply_(p, scratch);
      return;
    }
    const std::int64_t strips = std::int64_t{row_parts_} * column_parts_ * strips_;
    parallel_balanced(
        threads_, batches_ * strips, p.m * p.n * p.k / strips, [&](int thread, Range range) {
          for (std::int64_t first = range.begin; first < range.end;) {
            const std::int64_t count = std::min(range.end - first, strips_ - first % strips_);
            multiply_(strips_of(p, first, count), scratch + thread * multiply_.scratch());
            first += count;
          }
        });
  }

 private:
  /// `count` strips of one part. They are numbered by batch, then by part.
  [[nodiscard]] Product<T> strips_of(const Product<T>& p, std::int64_t first,
                                     std::int64_t count) const {
    const int parts = row_parts_ * column_parts_;
    const std::int64_t batch = first / strips_ / parts;
    const auto part = static_cast<int>(first / strips_ % parts);
    const auto strip = static_cast<int>(first % strips_);
    Range rows = share(p.m, row_parts_, part / column_parts_, row_grain);
    Range columns = share(p.n, column_parts_, part % column_parts_, column_grain_);
    Range& cut = has_strips_of_rows_ ? rows : columns;
    const std::int64_t grain = has_strips_of_rows_ ? blocking::dense_rows : blocking::widest_panel;
    cut = {cut.begin + share(cut.size(), strips_, strip, grain).begin,
           cut.begin + share(cut.size(), strips_, static_cast<int>(strip + count - 1), grain).end};
    Product<T> own = p.part(rows.begin, rows.size(), columns.begin, columns.size());
    own.a.data += a_batches_.offset(batch);
    own.b.data += b_batches_.offset(batch);
    own.c.data += batch * p.m * p.n;
    return own;
  }

  /// Each thread packs its own rows of a and columns of b, so square parts cost least.
  void choose_grid(int parts) {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (int rows = 1; rows <= parts; ++rows) {
      const std::int64_t height = round_up(ceil_div(shape_.m, rows), row_grain);
      const std::int64_t width = round_up(ceil_div(shape_.n, parts / rows), column_grain_);
      const std::int64_t cost = height * width + 16 * (height + width);
      if (cost < least) {
        least = cost;
        row_parts_ = rows;
        column_parts_ = parts / rows;
      }
    }
  }

  bool has_gate_;
  bool has_bias_;
  std::int64_t column_grain_;
  Product<T> shape_;  // Without its addresses.
  Walk a_batches_;
  Walk b_batches_;
  std::int64_t batches_ = 1;
  int threads_ = 1;
  int row_parts_ = 1;
  int column_parts_ = 1;
  int strips_ = 1;  // In a part.
  bool has_strips_of_rows_ = false;
  Multiplier<T> multiply_;
};

}  // namespace

KernelPtr make_product(const KernelSpec& spec) { return make_real<ProductKernel>(spec); }

}  // namespace tensorlite::detail::cpu
