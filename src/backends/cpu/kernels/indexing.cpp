// Gathering and scattering, on contiguous tensors. Every index is checked.

#include <cstring>

#include "backends/bad_values.h"
#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/sum_order.h"
#include "backends/cpu/kernels/walk.h"
#include "backends/cpu/parts.h"
#include "core/elements.h"

namespace tensorlite::detail::cpu {
namespace {

/// Pairs each element of an index with the element of `x` that it points to.
class Pointers {
 public:
  explicit Pointers(const KernelSpec& spec)
      : op_(indexing_name(spec.op)), count_(spec.inputs[1].numel()) {
    Shape strides = contiguous_layout(spec.inputs[0].shape, float32).strides;
    size_ = spec.inputs[0].shape[spec.attributes[0]];
    stride_ = std::exchange(strides[spec.attributes[0]], 0);
    walk_ = {spec.inputs[1].shape, strides};
  }

  /// Calls `visit(position in the index, offset in x)`.
  template <class Visit>
  void for_each(const std::int64_t* indices, Visit visit) const {
    if (count_ == 0) {
      return;
    }
    walk_.for_runs(0, count_, [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
      for (std::int64_t at = done; at < done + length; ++at, offset += walk_.stride()) {
        visit(at, offset + checked_index(op_, indices[at], size_) * stride_);
      }
    });
  }

 private:
  std::string_view op_;
  std::int64_t count_;
  std::int64_t size_ = 0;
  std::int64_t stride_ = 0;
  Walk walk_;
};

KernelPtr make_gather(const KernelSpec& spec) {
  return with_element_type(spec.output.dtype, [&]<class T>(T) {
    return kernel_from([pointers = Pointers(spec)](const Call& call) {
      pointers.for_each(call.input<std::int64_t>(1), [&](std::int64_t at, std::int64_t offset) {
        call.output_as<T>()[at] = call.input<T>(0)[offset];
      });
    });
  });
}

template <class T>
KernelPtr make_scatter_add(const KernelSpec& spec) {
  return kernel_from([pointers = Pointers(spec), size = spec.output.numel()](const Call& call) {
    std::copy_n(call.input<T>(0), size, call.output_as<T>());
    pointers.for_each(call.input<std::int64_t>(1), [&](std::int64_t at, std::int64_t offset) {
      call.output_as<T>()[offset] += call.input<T>(2)[at];
    });
  });
}

constexpr std::string_view rows_op = indexing_name(Op::take_rows);

KernelPtr make_take_rows(const KernelSpec& spec) {
  const std::int64_t count = spec.inputs[1].numel();
  return kernel_from([count, rows = spec.inputs[0].shape[0],
                      bytes = spec.output.bytes() / count](const Call& call) {
    for (std::int64_t at = 0; at < count; ++at) {
      const std::int64_t row = checked_index(rows_op, call.input<std::int64_t>(1)[at], rows);
      std::memcpy(call.output + at * bytes, call.inputs[0] + row * bytes, bytes);
    }
  });
}

/// Each row of the table is the sum of the values that name it, in the order of the batch's tree.
template <class T>
class ScatterRows final : public Kernel {
 public:
  explicit ScatterRows(const KernelSpec& spec)
      : rows_(spec.output.shape[0]),
        width_(spec.output.numel() / rows_),
        positions_{{0, spec.inputs[0].numel()}, spec.tree, sum_order::endless} {
    if (!positions_.is_chain()) {
      scratch_bytes = (rows_ + positions_.range.count) * sizeof(std::int64_t) +
                      (sum_order::spare_sums(positions_) + 1) * width_ * sizeof(T);
    }
  }

  void run(const Call& call) const override {
    const std::int64_t count = positions_.range.count;
    const auto row_at = [&](std::int64_t position) {
      return checked_index(rows_op, call.input<std::int64_t>(0)[position], rows_);
    };
    T* const table = call.output_as<T>();
    std::fill_n(table, rows_ * width_, T{0});
    if (positions_.is_chain()) {
      for (std::int64_t at = 0; at < count; ++at) {
        add(call.input<T>(1) + at * width_, table + row_at(at) * width_);
      }
      return;
    }
    // Links each row's positions, so that a block that does not name it costs nothing.
    auto* const firsts = reinterpret_cast<std::int64_t*>(call.scratch);
    std::int64_t* const next = firsts + rows_;
    std::fill_n(firsts, rows_, count);
    for (std::int64_t at = count; at-- > 0;) {
      next[at] = std::exchange(firsts[row_at(at)], at);
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      if (List list{firsts[row], next, call.input<T>(1)}; list.at < count) {
        add_up(positions_, list, table + row * width_, reinterpret_cast<T*>(next + count));
      }
    }
  }

 private:
  struct List {
    std::int64_t at;
    const std::int64_t* next;
    const T* values;
  };

  void add(const T* values, T* sum) const {
    add_halves(dtype_of<T>, reinterpret_cast<std::byte*>(sum),
               reinterpret_cast<const std::byte*>(values), reinterpret_cast<std::byte*>(sum),
               width_);
  }

  /// Takes the positions among `terms` off the list, which begins with one. `sum` is zeros.
  void add_up(const sum_order::Terms& terms, List& list, T* sum, T* spare) const {
    if (terms.is_chain() || list.next[list.at] >= terms.range.end()) {
      for (; list.at < terms.range.end(); list.at = list.next[list.at]) {
        add(list.values + list.at * width_, sum);
      }
      return;
    }
    const auto [left, right] = terms.halves();
    if (list.at >= right.range.first) {
      add_up(right, list, sum, spare);
      return;
    }
    add_up(left, list, sum, spare);
    if (list.at < right.range.end()) {
      std::fill_n(spare, width_, T{0});
      add_up(right, list, spare, spare + width_);
      add(spare, sum);
    }
  }

  std::int64_t rows_;
  std::int64_t width_;
  sum_order::Terms positions_;
};

}  // namespace

KernelPtr make_indexing(const KernelSpec& spec) {
  if (spec.op == Op::gather || spec.op == Op::take_rows) {
    return spec.op == Op::gather ? make_gather(spec) : make_take_rows(spec);
  }
  return with_compute_type(spec.output.dtype, [&]<class T>(T) -> KernelPtr {
    return spec.op == Op::scatter_add ? make_scatter_add<T>(spec)
                                      : std::make_unique<ScatterRows<T>>(spec);
  });
}

}  // namespace tensorlite::detail::cpu
