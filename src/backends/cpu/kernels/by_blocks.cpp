// Any sum over a batch's rows, in the order of their tree.

#include <map>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/sum_order.h"
#include "backends/cpu/parts.h"

namespace tensorlite::detail::cpu {
namespace {

class ByBlocks final : public Kernel {
 public:
  explicit ByBlocks(const KernelSpec& spec)
      : rows_{spec.tree.all(), spec.tree, sum_order::endless},
        output_(spec.output),
        sum_bytes_(round_up(output_.bytes(), cache_line)),
        addresses_((sum_order::spare_sums(rows_) + 1) * sum_bytes_),
        work_(addresses_ + round_up(std::ssize(spec.inputs) * sizeof(std::byte*), cache_line)) {
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      const Layout& input = spec.inputs[index];
      const int axis = spec.row_axes[index];
      bytes_per_row_.push_back(axis == no_axis
                                   ? 0
                                   : input.shape[axis] / spec.tree.rows * input.strides[axis] *
                                         element_size(input.dtype));
    }
    sum_order::for_chains(
        rows_,
        [&](RowRange block) {
          if (KernelPtr& kernel = by_rows_[block.count]; !kernel) {
            kernel = make_kernel(for_block(spec, block.count));
            scratch_bytes = std::max(scratch_bytes, work_ + kernel->scratch_bytes);
          }
        },
        [] {});
  }

  void run(const Call& call) const override {
    auto** const inputs = reinterpret_cast<std::byte**>(call.scratch + addresses_);
    const auto sum_at = [&](int sum) {
      return sum == 0 ? call.output : call.scratch + (sum - 1) * sum_bytes_;
    };
    const auto merge = [&](int sum) {
      add_halves(output_.dtype, sum_at(sum), sum_at(sum + 1), sum_at(sum), output_.numel());
    };
    const auto run_block = [&](int sum, const sum_order::Terms& block, bool adds) {
      for (std::size_t index = 0; index < bytes_per_row_.size(); ++index) {
        inputs[index] = call.inputs[index] + block.range.first * bytes_per_row_[index];
      }
      by_rows_.find(block.range.count)
          ->second->run({inputs, sum_at(adds ? sum + 1 : sum), call.scratch + work_, nullptr,
                         call.host_kernels});
      if (adds) {
        merge(sum);
      }
    };
    sum_order::add_up(rows_, 0, run_block, merge);
  }

 private:
  static KernelSpec for_block(KernelSpec spec, std::int64_t rows) {
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      if (const int axis = spec.row_axes[index]; axis != no_axis) {
        std::int64_t& size = spec.inputs[index].shape[axis];
        size = size / spec.tree.rows * rows;
      }
    }
    spec.tree.rows = rows;
    return spec;
  }

  sum_order::Terms rows_;
  Layout output_;
  std::int64_t sum_bytes_;
  std::int64_t addresses_;  // Offsets in the scratch memory, which begins with the spare sums.
  std::int64_t work_;
  SmallVector<std::int64_t, 4> bytes_per_row_;
  std::map<std::int64_t, KernelPtr> by_rows_;
};

}  // namespace

KernelPtr make_by_blocks(const KernelSpec& spec) { return std::make_unique<ByBlocks>(spec); }

}  // namespace tensorlite::detail::cpu
