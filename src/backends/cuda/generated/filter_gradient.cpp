// Plans the kernel of `filter_gradient.cuh`, and the sum of its parts.

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/generated/families.h"
#include "backends/cuda/generated/generated_kernel.h"
#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "core/fail.h"
#include "core/memory.h"
#include "core/ops/windows.h"

namespace tensorlite::detail::cuda {
namespace {

constexpr std::int64_t tile_pixels = 16;

std::int64_t tile_for(std::int64_t size, std::int64_t most) {
  return std::clamp<std::int64_t>(
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size))), 16, most);
}

int run_of(const Layout& images) { return (images.shape[3] | images.offset) % 4 == 0 ? 4 : 1; }

std::string text_of(const Slide& slide) {
  return text("{{{}, {}, {}, {}, {}, {}}}", slide.size, slide.taps, slide.stride, slide.padding,
              slide.dilation, slide.outputs());
}

}  // namespace

KernelPtr make_filter_gradient(const KernelSpec& spec) {
  const Window window = Window::from(spec.attributes);
  const Layout& gradient = spec.inputs[0];
  const Layout& x = spec.inputs[1];
  const std::int64_t outputs = gradient.shape[3];
  const std::int64_t terms = window.taps() * x.shape[3];
  const std::int64_t pixels = gradient.numel() / outputs;
  if (pixels >= std::int64_t{1} << 31) {
    fail("{}: {} has more than the 2^31 pixels that a GPU takes. Use a smaller batch.",
         name_of(spec.op), gradient);
  }

  const std::int64_t tile_outputs = tile_for(outputs, 64);
  const std::int64_t tile_terms = tile_for(terms, 128);
  const GeneratedKernel kernel(
      *spec.gpu, {"filter_gradient", block_threads,
                  "const float* gradient, const float* x, float* parts, std::uint64_t pixels, "
                  "std::uint64_t share",
                  "  filter_gradient<Case>(gradient, x, parts, pixels, share);\n",
                  text("#include \"backends/cuda/generated/filter_gradient.cuh\"\n"
                       "struct Case {{\n"
                       "  static constexpr int outputs = {}, channels = {}, output_run = {}, "
                       "channel_run = {};\n"
                       "  static constexpr int tile_outputs = {}, tile_terms = {};\n"
                       "  static constexpr FilterSlide down{}, across{};\n"
                       "}};\n",
                       outputs, x.shape[3], run_of(gradient), run_of(x), tile_outputs, tile_terms,
                       text_of(window.down), text_of(window.across)),
                  tile_pixels * (tile_outputs + tile_terms) * element_size(float32)});

  dim3 blocks(ceil_div(terms, tile_terms), ceil_div(outputs, tile_outputs));
  const std::int64_t to_fill =
      std::max<std::int64_t>(2 * spec.gpu->multiprocessors / (blocks.x * blocks.y), 1);
  const std::int64_t share =
      round_up(std::max(ceil_div(pixels, to_fill), 4 * tile_pixels), tile_pixels);
  blocks.z = ceil_div(pixels, share);
  KernelPtr product = kernel_from([=](const Call& call) {
    std::array<std::uint64_t, 5> words{word_of(call.inputs[0]), word_of(call.inputs[1]),
                                       word_of(call.output), static_cast<std::uint64_t>(pixels),
                                       static_cast<std::uint64_t>(share)};
    kernel.launch(blocks, words, call.stream);
  });
  if (blocks.z == 1) {
    return product;
  }

  const Layout all = contiguous_layout({blocks.z, outputs * terms}, float32);
  auto sequence = std::make_unique<Sequence>();
  const Place parts = sequence->reserve(all.bytes());
  sequence->add(std::move(product), {{0}, {1}}, parts);
  sequence->add(
      make_kernel(
          {spec.gpu, Op::sum, {0, 0}, {all}, contiguous_layout({outputs * terms}, float32)}),
      {parts});
  return sequence;
}

}  // namespace tensorlite::detail::cuda
