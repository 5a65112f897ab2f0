// Sums, products and extremes over any axes of a contiguous tensor, in one pass for each run of
// neighbouring axes. Every sum goes in blocks and then pairwise, so its error grows slowly.

#include <cmath>
#include <limits>

#include "backends/cpu/kernels/column_sums.h"
#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

template <Op Kind, class T>
T combine(T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (Kind == Op::sum) {
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  } else if constexpr (Kind == Op::prod) {
    return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  } else {
    return (Kind == Op::amax ? a > b : a < b) || std::isnan(a) ? a : b;
  }
}

/// As ColumnSums takes it. There is at least one row.
template <Op Kind, class T>
void combine_rows(Rows<T> in, T* totals, std::int64_t rows, std::int64_t width, bool adds) {
  if constexpr (Kind == Op::sum && std::is_same_v<T, float>) {
    simd::add_rows(in, totals, rows, width, adds);
  } else {
    if (!adds) {
      std::copy_n(in.data, width, totals);
    }
    for (std::int64_t row = adds ? 0 : 1; row < rows; ++row) {
      std::transform(totals, totals + width, in.data + row * in.row_stride, totals,
                     [](T a, T b) { return combine<Kind>(a, b); });
    }
  }
}

template <Op Kind, class T>
void combine_halves(const T* left, const T* right, T* out, std::int64_t count) {
  if constexpr (Kind == Op::sum && std::is_floating_point_v<T>) {
    simd::add_halves(left, right, out, count);
  } else {
    std::transform(left, left + count, right, out, [](T a, T b) { return combine<Kind>(a, b); });
  }
}

template <Op Kind, class T>
T reduce_run(const T* in, std::int64_t count) {
  constexpr std::int64_t longest = 128;
  if (count > longest) {
    return combine<Kind>(reduce_run<Kind>(in, count / 2),
                         reduce_run<Kind>(in + count / 2, count - count / 2));
  }
  T total = in[0];
  for (std::int64_t index = 1; index < count; ++index) {
    total = combine<Kind>(total, in[index]);
  }
  return total;
}

/// It reduces the middle axis of [outer, size, inner].
struct Pass {
  std::int64_t outer = 1;
  std::int64_t size = 1;
  std::int64_t inner = 1;
  bool is_along_rows = false;  // No axis that counts comes after it.
  bool is_by_blocks = false;   // And it adds up a whole batch.
  std::int64_t columns = 1;    // That a task takes.
  int threads = 1;
  std::size_t order = 0;
  std::int64_t result = 0;  // Where it goes in the scratch memory, unless it is the output.
};

/// From the last axes to the first.
SmallVector<Pass, 2> passes_of(const KernelSpec& spec) {
  const Layout& x = spec.inputs[0];
  SmallVector<Pass, 2> passes;
  std::int64_t inner = 1;
  bool has_kept = false;
  bool is_in_run = false;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    // The rows' axis counts even in a tile of one row, which has to go as any other does.
    if (x.shape[axis] == 1 && (spec.row_axes.empty() || spec.row_axes[0] != axis)) {
      continue;
    }
    const bool was_in_run = std::exchange(is_in_run, is_reduced(spec.attributes, axis));
    if (!is_in_run) {
      inner *= x.shape[axis];
      has_kept = true;
    } else if (was_in_run) {
      passes.back().size *= x.shape[axis];
    } else {
      passes.push_back({1, x.shape[axis], inner, !has_kept});
    }
  }
  if (passes.empty()) {
    passes.push_back({1, 1, inner, !has_kept});
  }
  constexpr std::int64_t most_columns = 2048;
  std::int64_t elements = x.numel();
  for (Pass& pass : passes) {
    pass.threads = threads_for(elements, elements_per_thread, spec.threads);
    elements /= pass.size;
    pass.outer = elements / pass.inner;
    const std::int64_t each = ceil_div(pass.inner, ceil_div(pass.threads, pass.outer));
    pass.columns = std::min({round_up(each, spread_size), most_columns, pass.inner});
  }
  return passes;
}

template <Op Kind, class T>
class Reduction final : public Kernel {
 public:
  explicit Reduction(const KernelSpec& spec) : passes_(passes_of(spec)) {
    for (Pass& pass : passes_) {
      pass.result = blocks_;
      blocks_ += &pass != &passes_.back() ? round_up(pass.outer * pass.inner, cache_line) : 0;
      pass.is_by_blocks = pass.is_along_rows && !spec.tree.is_block(spec.tree.all());
      if (!pass.is_along_rows || pass.is_by_blocks) {
        pass.order = orders_.size();
        const ColumnSums& order =
            pass.is_by_blocks ? orders_.emplace_back(pass.size, spec.tree, sum_order::endless)
                              : orders_.emplace_back(pass.size, spec.tree);
        per_thread_ = std::max(per_thread_, round_up(order.chains() * pass.columns, cache_line));
      }
    }
    scratch_bytes = (blocks_ + passes_[0].threads * per_thread_) * sizeof(T);
  }

  void run(const Call& call) const override {
    T* const scratch = reinterpret_cast<T*>(call.scratch);
    const T* in = call.input<T>(0);
    for (const Pass& pass : passes_) {
      T* const out = &pass == &passes_.back() ? call.output_as<T>() : scratch + pass.result;
      if (pass.is_by_blocks) {
        *out = reduce_blocks(orders_[pass.order], in, scratch + blocks_);
        return;
      }
      parallel(pass.threads, pass.threads, [&](int thread) {
        if (pass.is_along_rows) {
          reduce_rows(pass.size, share(pass.outer, pass.threads, thread), in, out);
        } else {
          reduce_columns(pass, thread, in, out, scratch + blocks_ + thread * per_thread_);
        }
      });
      in = out;
    }
  }

 private:
  static void reduce_rows(std::int64_t size, Range rows, const T* in, T* out) {
    if constexpr (Kind != Op::prod && std::is_same_v<T, float>) {
      simd::reduce_rows(Kind, {in + rows.begin * size, size}, out + rows.begin, rows.size(), size);
    } else {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        out[row] = reduce_run<Kind>(in + row * size, size);
      }
    }
  }

  static T reduce_blocks(const ColumnSums& order, const T* in, T* sums) {
    for (std::int64_t block = 0; block < order.chains(); ++block) {
      const std::int64_t first = order.first_row(block);
      reduce_rows(order.first_row(block + 1) - first, {0, 1}, in + first, sums + block);
    }
    order.fold(1, sums, combine_halves<Kind, T>);
    return sums[0];
  }

  void reduce_columns(const Pass& pass, int thread, const T* in, T* out, T* blocks) const {
    const std::int64_t parts = ceil_div(pass.inner, pass.columns);
    const Range tasks = share(pass.outer * parts, pass.threads, thread);
    for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
      const std::int64_t column = task % parts * pass.columns;
      const std::int64_t width = std::min(pass.columns, pass.inner - column);
      const Rows<T> rows{in + task / parts * pass.size * pass.inner + column, pass.inner};
      orders_[pass.order].add(rows, 0, pass.size, width, blocks, combine_rows<Kind, T>);
      orders_[pass.order].fold(width, blocks, combine_halves<Kind, T>);
      std::copy_n(blocks, width, out + task / parts * pass.inner + column);
    }
  }

  SmallVector<Pass, 2> passes_;
  std::vector<ColumnSums> orders_;
  std::int64_t blocks_ = 0;  // Where the threads' own scratch memory begins.
  std::int64_t per_thread_ = 0;
};

/// An extreme of nothing was refused with the shapes.
template <class T>
KernelPtr make_empty_reduction(const KernelSpec& spec) {
  return kernel_from(
      [size = spec.output.numel(), identity = spec.op == Op::prod](const Call& call) {
        std::fill_n(call.output_as<T>(), size, identity ? T{1} : T{0});
      });
}

}  // namespace

bool reduction_follows_tree(const KernelSpec& spec) {
  if (spec.inputs[0].numel() == 0) {
    return true;
  }
  return spec.row_axes[0] == 0 && passes_of(spec).size() == 1;
}

KernelPtr make_reduction(const KernelSpec& spec) {
  return with_compute_type(spec.output.dtype, [&]<class T>(T) -> KernelPtr {
    if (spec.inputs[0].numel() == 0) {
      return make_empty_reduction<T>(spec);
    }
    switch (spec.op) {
      case Op::sum:
        return std::make_unique<Reduction<Op::sum, T>>(spec);
      case Op::prod:
        return std::make_unique<Reduction<Op::prod, T>>(spec);
      case Op::amax:
        return std::make_unique<Reduction<Op::amax, T>>(spec);
      default:
        return std::make_unique<Reduction<Op::amin, T>>(spec);
    }
  });
}

}  // namespace tensorlite::detail::cpu
