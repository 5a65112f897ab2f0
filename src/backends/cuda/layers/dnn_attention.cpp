// Attention on tensor cores.
//
// cuDNN's backward pass is quick either by adding in any order or by keeping the gradients of all
// the scores. We take the second while those fit in `most_workspace`, and else our own kernel.

#include <algorithm>
#include <array>

#include "backends/cuda/generated/generated_kernel.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "backends/cuda/layers/attention_graph.h"
#include "backends/cuda/layers/layers.h"
#include "core/memory.h"
#include "core/ops/attention.h"

namespace tensorlite::detail::cuda {
namespace {

using In = AttentionInput;

constexpr std::int64_t most_workspace = std::int64_t{1} << 30;
constexpr std::int64_t least_length = 64;  // One of its tiles.

/// The cases that NVIDIA's own front end refuses or works around.
bool has_known_fault(const KernelSpec& spec) {
  const std::size_t version = TENSORLITE_LOADED(cudnn, cudnnGetVersion)();
  const bool has_part_tile = spec.inputs[In::value].shape[2] % 128 != 0;
  const bool is_blackwell = spec.gpu->compute_capability / 10 == 10;
  return version < 91100 || (spec.op == Op::attention_back && ((has_part_tile && version < 91600) ||
                                                               (is_blackwell && version < 91800)));
}

bool lies_in_vectors(const Layout& layout) {
  const auto is_whole = [](std::int64_t stride) { return stride > 0 && stride % 8 == 0; };
  return layout.offset % 8 == 0 && layout.strides[3] == 1 &&
         std::all_of(layout.strides.begin(), layout.strides.end() - 1, is_whole);
}

/// cuDNN has one log-sum-exp for each query, where the op has two statistics.
GeneratedKernel make_translation(const Gpu& gpu, bool is_back) {
  return {
      gpu,
      {"statistics", block_threads, "float* two, float* one, std::uint64_t count",
       std::string(
           "  const std::uint64_t at = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;\n") +
           (is_back ? "  if (at < count) one[at] = two[2 * at] - logf(two[2 * at + 1]);\n"
                    : "  if (at < count) two[2 * at] = one[at], two[2 * at + 1] = 1;\n")}};
}

KernelPtr make_for_vectors(const KernelSpec& spec) {
  const std::shared_ptr<layers::DnnGraph> graph = layers::attention_graph(spec);
  if (!graph->plan(layers::cudnn_handle(*spec.gpu), most_workspace)) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  const bool is_back = spec.op == Op::attention_back;
  const std::int64_t lines = spec.output.numel() / spec.output.shape[3];
  const std::int64_t line_bytes = round_up(lines * element_size(float32), device_alignment);
  const auto run = [=, translation = make_translation(*spec.gpu, is_back)](const Call& call) {
    std::byte* const* const in = call.inputs;
    std::array<std::uint64_t, 3> words{word_of(is_back ? in[In::statistics] : call.later[0]),
                                       word_of(call.scratch), static_cast<std::uint64_t>(lines)};
    const auto translate = [&] {
      translation.launch(ceil_div(lines, block_threads), words, call.stream);
    };
    std::vector addresses{in[In::query], in[In::key],  in[In::value],
                          in[In::scale], call.scratch, is_back ? in[In::output] : call.output};
    if (is_back) {
      addresses.insert(addresses.end(), {in[In::gradient], call.scratch + line_bytes, call.output,
                                         call.later[0], call.later[1]});
      translate();
    }
    graph->launch(addresses, call.scratch + 2 * line_bytes, call.stream);
    if (!is_back) {
      translate();
    }
  };
  return kernel_from(run, 2 * line_bytes + graph->workspace_bytes());
}

/// Whether an operand is misaligned by its address alone, for which nothing is staged.
bool starts_amiss(const KernelSpec& spec) {
  return spec.inputs[In::scale].offset_bytes() % 16 != 0 ||
         std::ranges::any_of(spec.inputs, [](const Layout& input) {
           return input.dtype == bfloat16 && !lies_in_vectors(input) && input.is_contiguous();
         });
}

KernelPtr make_for_any_layout(const KernelSpec& spec) {
  KernelSpec wanted = spec;
  for (Layout& input : wanted.inputs) {
    if (input.dtype == bfloat16 && !lies_in_vectors(input)) {
      input = contiguous_layout(input.shape, bfloat16);
    }
  }
  return make_staged(spec, wanted, make_for_vectors);
}

}  // namespace

KernelPtr make_attention_on_cudnn(const KernelSpec& spec, std::string_view& note) {
  const auto settings = AttentionAttributes::from(spec.attributes);
  const std::array shapes{spec.inputs[In::query].shape, spec.inputs[In::value].shape};
  const auto is_short = [](const Shape& shape) { return shape[shape.size() - 2] < least_length; };
  const auto has_heads = [](const Shape& shape) {
    return shape.size() == 4 && shape[3] % 8 == 0 && shape[3] <= 128;
  };
  if (spec.output.dtype != bfloat16 || !spec.gpu->has_tensor_cores_for_bfloat16() ||
      std::ranges::any_of(shapes, is_short)) {
    return nullptr;
  }
  if (settings.has_mask || settings.has_bias || settings.has_dropout ||
      settings.query_offset != 0) {
    note =
        "Attention runs without tensor cores, since it has an attn_mask, dropout or a "
        "query_offset. Leave those out if you can; is_causal costs nothing.";
  } else if (!std::ranges::all_of(shapes, has_heads)) {
    note =
        "Attention runs without tensor cores, because of its shape. Give it four axes, and heads "
        "whose width is a multiple of 8 up to 128.";
  } else if (starts_amiss(spec)) {
    note =
        "Attention runs without tensor cores, since an operand is a slice that starts at an odd "
        "place. Start slices at multiples of 8 elements.";
  } else if (has_known_fault(spec)) {
    note =
        "Attention runs without tensor cores, since this version of cuDNN has a fault in it. "
        "Install cuDNN 9.18 or later.";
  } else {
    note =
        "Attention runs without tensor cores, since cuDNN has no engine for it that repeats bit "
        "for bit within 1 GiB. Try a smaller batch, with accumulate_steps.";
    return make_for_any_layout(spec);
  }
  return nullptr;
}

}  // namespace tensorlite::detail::cuda
