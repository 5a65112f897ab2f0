// Chooses an op's kernel.

#include "backends/cuda/kernels/kernel.h"

#include "backends/cuda/generated/families.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "backends/cuda/layers/layers.h"

namespace tensorlite::detail::cuda {

namespace {

template <MakeKernel Make>
KernelPtr staged(const KernelSpec& spec) {
  return make_staged(spec, packed_and_widened(spec), Make);
}

KernelPtr make_any_attention(const KernelSpec& spec) {
  std::string_view note;
  KernelPtr kernel = make_attention_on_cudnn(spec, note);
  if (!kernel) {
    kernel = make_attention(spec);
    kernel->note = note;
  }
  return kernel;
}

// It has no default, so that an op that it does not name is an error.
#pragma GCC diagnostic error "-Wswitch"
MakeKernel family_of(Op op) {
  switch (op) {
    case Op::sum:
    case Op::prod:
    case Op::amax:
    case Op::amin:
    case Op::argmax:
    case Op::argmin:
      return staged<make_reduction>;
    case Op::cumsum:
      return staged<make_cumsum>;
    case Op::softmax:
    case Op::log_softmax:
      return staged<make_softmax>;
    case Op::linear:
    case Op::outer_sum:
    case Op::bmm:
      return make_product;
    case Op::concat:
    case Op::unslice:
      return make_join;
    case Op::gather:
    case Op::scatter_add:
    case Op::take_rows:
    case Op::scatter_rows:
      return make_indexing;
    case Op::uniform:
    case Op::normal:
      return staged<make_random>;
    case Op::conv:
    case Op::conv_input_back:
    case Op::conv_weight_back:
      return make_convolution;
    case Op::max_pool:
    case Op::max_pool_back:
    case Op::avg_pool:
    case Op::avg_pool_back:
    case Op::recurrence:
    case Op::recurrence_back:
    case Op::check_lengths:
    case Op::ctc:
      return staged<make_layer_kernel>;
    case Op::attention:
    case Op::attention_back:
      return make_any_attention;
    case Op::normalize:
    case Op::cross_entropy:
    case Op::argsort:
    case Op::all_sum:
    case Op::host:
#include "core/ops/other_cases.def"
      break;
  }
  return nullptr;
}

}  // namespace

bool has_kernel(const OpCall& call) {
  const MakeKernel make = family_of(call.op);
  return make == make_any_attention ? has_attention_kernel(call) : make != nullptr;
}

KernelPtr make_kernel(const KernelSpec& spec) {
  if (spec.output.numel() == 0) {
    return kernel_from([](const Call& /*call*/) {});
  }
  return kind_of(spec.op) == OpKind::elementwise ? make_pointwise(spec) : family_of(spec.op)(spec);
}

}  // namespace tensorlite::detail::cuda
