// Products of bfloat16 that oneDNN computes. It sums in float32, in an order of its own.

#include <map>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/onednn.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

Layout transposed(Layout matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

/// Threads share the longer side of the result.
class NarrowKernel final : public Kernel {
 public:
  NarrowKernel(const KernelSpec& spec, Layout a, Layout b)
      : a_(std::move(a)),
        b_(std::move(b)),
        c_(contiguous_layout({a_.shape[0], b_.shape[1]}, spec.output.dtype)),
        has_bias_(spec.inputs.size() == 3),
        axis_(c_.shape[0] >= c_.shape[1] ? 0 : 1),
        threads_(threads_for(
            std::min(c_.numel() * a_.shape[1] / (4 * products_per_thread), c_.shape[axis_] / grain),
            1, spec.threads)) {}

  /// False if oneDNN does not take it.
  bool prepare() {
    for (int thread = 0; thread < threads_; ++thread) {
      const std::int64_t size = part(thread).size();
      if (products_.contains(size)) {
        continue;
      }
      Layout a = a_;
      Layout b = b_;
      Layout c = c_;
      c.shape[axis_] = (axis_ == 0 ? a : b).shape[axis_] = size;
      const auto& product = products_[size] = make_narrow_product(a, b, c, has_bias_);
      if (!product) {
        return false;
      }
      thread_bytes_ = std::max(thread_bytes_, round_up(product->scratch_bytes, cache_line));
    }
    scratch_bytes = threads_ * thread_bytes_;
    return true;
  }

  void run(const Call& call) const override {
    parallel(threads_, threads_, [&](int thread) {
      const Range own = part(thread);
      const auto offset = [&](const Layout& matrix, bool is_cut) {
        return is_cut ? own.begin * matrix.strides[axis_] * element_size(matrix.dtype) : 0;
      };
      products_.at(own.size())
          ->run(call.inputs[0] + offset(a_, axis_ == 0), call.inputs[1] + offset(b_, axis_ == 1),
                has_bias_ ? call.inputs[2] + axis_ * own.begin * element_size(bfloat16) : nullptr,
                call.output + offset(c_, true), call.scratch + thread * thread_bytes_);
    });
  }

 private:
  static constexpr std::int64_t grain = 64;

  [[nodiscard]] Range part(int thread) const {
    return share(c_.shape[axis_], threads_, thread, grain);
  }

  Layout a_;
  Layout b_;
  Layout c_;
  bool has_bias_;
  int axis_;
  int threads_;
  std::map<std::int64_t, std::unique_ptr<NarrowProduct>> products_;  // By the size of a part.
  std::int64_t thread_bytes_ = 0;
};

}  // namespace

KernelPtr make_on_bfloat16_units(const KernelSpec& spec) {
  if ((spec.op != Op::linear && spec.op != Op::outer_sum) || spec.inputs[0].dtype != bfloat16 ||
      spec.inputs[0].numel() == 0 || !spec.output.is_contiguous() ||
      (spec.inputs.size() == 3 && !spec.inputs[2].is_contiguous())) {
    return nullptr;
  }
  const std::optional<Layout> first = as_matrix(spec.inputs[0]);
  const std::optional<Layout> second = as_matrix(spec.inputs[1]);
  if (!first || !second) {
    return nullptr;
  }
  auto kernel = spec.op == Op::linear
                    ? std::make_unique<NarrowKernel>(spec, *first, transposed(*second))
                    : std::make_unique<NarrowKernel>(spec, transposed(*first), *second);
  return kernel->prepare() ? std::move(kernel) : nullptr;
}

}  // namespace tensorlite::detail::cpu
