// A float32 convolution whose window is each single pixel. It and its gradients are plain products.

#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

class Pointwise final : public Kernel {
 public:
  explicit Pointwise(const KernelSpec& spec) : has_bias_(spec.inputs.size() == 3) {
    const Shape& first = spec.inputs[0].shape;
    const std::int64_t pixels = first[0] * first[1] * first[2];
    const std::int64_t channels = first[3];
    Product<float>& p = shape_;
    if (spec.op == Op::conv_weight_back) {
      const std::int64_t n = spec.output.shape[1];
      p = {channels, n, pixels, {nullptr, 1, channels}, {nullptr, n}};
      p.sums_rows = true;
    } else {
      const WeightStrides weight(spec.inputs[1], 1, spec.op == Op::conv_input_back);
      p = {pixels,
           spec.output.shape[3],
           channels,
           {nullptr, channels},
           {nullptr, weight.channel_stride, weight.column_stride}};
      p.relu = spec.activation == Activation::relu;
    }
    p.c.row_stride = p.n;
    threads_ = threads_for(p.m * p.n * p.k, products_per_thread, spec.threads);
    multiply_ = {ceil_div(p.m, threads_), p.n, p.k, spec.tree};
    scratch_bytes = threads_ * multiply_.scratch() * sizeof(float);
  }

  void run(const Call& call) const override {
    parallel(threads_, threads_, [this, &call](int thread) {
      Product<float> p = shape_;
      p.a.data = call.input<float>(0);
      p.b.data = call.input<float>(1);
      p.c.data = call.output_as<float>();
      p.bias.data = has_bias_ ? call.input<float>(2) : nullptr;
      const Range rows = share(p.m, threads_, thread);
      multiply_(p.part(rows.begin, rows.size(), 0, p.n),
                reinterpret_cast<float*>(call.scratch) + thread * multiply_.scratch());
    });
  }

 private:
  bool has_bias_;
  Product<float> shape_;  // Without its addresses.
  int threads_ = 1;
  Multiplier<float> multiply_;
};

}  // namespace

KernelPtr make_pointwise(const KernelSpec& spec) { return std::make_unique<Pointwise>(spec); }

}  // namespace tensorlite::detail::cpu
