// Plans elementwise ops: orders and merges the axes, and cuts what one launch cannot index.

#include "backends/cuda/kernels/chain.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backends/cuda/kernels/families.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

/// By operand: the output, then the inputs.
using ByOperand = SmallVector<std::int64_t, 4>;

struct Axis {
  std::int64_t size = 1;
  ByOperand strides;
};

/// From the output's innermost on, so that neighbouring threads write neighbouring elements.
using Box = SmallVector<Axis, 4>;

Box box_of(const KernelSpec& spec) {
  const Layout& output = spec.output;
  Box all;
  for (int axis = 0; axis < output.rank(); ++axis) {
    all.push_back({output.shape[axis], {output.strides[axis]}});
  }
  for (const Layout& input : spec.inputs) {
    const Shape strides = broadcast_strides(input, output.shape);
    for (int axis = 0; axis < output.rank(); ++axis) {
      all[axis].strides.push_back(strides[axis]);
    }
  }
  std::sort(all.begin(), all.end(),
            [](const Axis& a, const Axis& b) { return a.strides[0] < b.strides[0]; });
  Box box;
  for (const Axis& axis : all) {
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * box.back().size;
    };
    if (!box.empty() && std::equal(axis.strides.begin(), axis.strides.end(),
                                   box.back().strides.begin(), continues)) {
      box.back().size *= axis.size;
    } else if (axis.size > 1) {
      box.push_back(axis);
    }
  }
  if (box.empty()) {
    box.push_back({});
    box[0].strides.resize(spec.inputs.size() + 1, 0);
  }
  return box;
}

/// The axis to halve so that the box comes nearer to what a launch takes, or -1 if it is there.
int axis_to_cut(const Box& box) {
  const auto least = [&box](int first, auto measure) {
    return static_cast<int>(
        std::min_element(box.begin() + first, box.end(),
                         [&](const Axis& a, const Axis& b) { return measure(a) < measure(b); }) -
        box.begin());
  };
  if (box.size() > Chain::most_axes) {
    return least(1, [](const Axis& axis) { return axis.size; });
  }
  // The output has no element twice, so its reach bounds the number of tiles too.
  for (std::size_t operand = 0; operand < box[0].strides.size(); ++operand) {
    const auto span = [operand](const Axis& axis) {
      return (axis.size - 1) * std::abs(axis.strides[operand]);
    };
    std::int64_t reach = 0;
    for (const Axis& axis : box) {
      reach += span(axis);
    }
    if (reach >= std::numeric_limits<std::int32_t>::max()) {
      return least(0, [&](const Axis& axis) { return -span(axis); });
    }
  }
  return -1;
}

void encode(std::span<const RowStep> steps, Chain& chain) {
  chain.step_count = static_cast<int>(steps.size());
  for (int index = 0; index < chain.step_count; ++index) {
    for (const int operand : steps[index].operands) {
      if (operand < 0 && ~operand != index - 1) {
        chain.steps[~operand].is_saved = true;
      }
    }
  }
  int slots[Chain::most_steps] = {};
  for (int index = 0; index < chain.step_count; ++index) {
    const RowStep& step = steps[index];
    Chain::Step& encoded = chain.steps[index];
    encoded.op = step.op == Op::copy && step.dtype == boolean ? Op::ne : step.op;
    slots[index] = encoded.is_saved ? chain.slots++ : 0;
    std::fill_n(encoded.sources, std::size(encoded.sources), Chain::zero);
    std::transform(step.operands.begin(), step.operands.end(), encoded.sources, [&](int operand) {
      return static_cast<std::int8_t>(operand >= 0 ? operand
                                      : ~operand == index - 1
                                          ? int{Chain::previous}
                                          : Chain::first_slot - slots[~operand]);
    });
  }
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const KernelSpec& spec, std::span<const RowStep> steps, DType arithmetic)
      : arithmetic_(arithmetic), multiprocessors_(spec.gpu->multiprocessors) {
    if (steps.size() > Chain::most_steps) {
      fail("CUDA: a chain of {} ops is longer than its kernel takes.", steps.size());
    }
    encode(steps, chain_);
    chain_.output.dtype = spec.output.dtype;
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      chain_.inputs[index].dtype = spec.inputs[index].dtype;
    }
    moves_words_ = steps.size() == 1 && steps[0].op == Op::copy && spec.inputs.size() == 1 &&
                   spec.inputs[0].dtype == spec.output.dtype &&
                   element_size(spec.output.dtype) == 4;
    if (spec.output.numel() > 0) {
      ByOperand origin;
      origin.resize(spec.inputs.size() + 1, 0);
      add_pieces({box_of(spec), origin});
    }
  }

  void launch(const Call& call) const override {
    Chain chain = chain_;
    chain.status = call.status;
    chain.unless_faulty = call.unless_faulty;
    const Queue queue{call.stream, multiprocessors_};
    for (const Piece& piece : pieces_) {
      place(piece, call, chain);
      if (piece.is_transposed) {
        cut_into_tiles(piece.box, Chain::square, Chain::square, chain);
        launch_transposition(chain, queue);
      } else {
        cut_into_tiles(piece.box, arithmetic_ == float32 ? Chain::float_run : 1, 1, chain);
        launch_chain(chain, arithmetic_, queue);
      }
    }
  }

 private:
  /// One launch's part of the tensors.
  struct Piece {
    Box box;
    ByOperand offsets;
    bool is_transposed = false;
  };

  void add_pieces(Piece piece) {
    const int cut = axis_to_cut(piece.box);
    if (cut < 0) {
      piece.is_transposed = moves_words_ && arrange_transposition(piece.box);
      pieces_.push_back(std::move(piece));
      return;
    }
    const Axis whole = piece.box[cut];
    for (const std::int64_t size : {whole.size / 2, whole.size - whole.size / 2}) {
      Piece half = piece;
      half.box[cut].size = size;
      if (size == 1 && half.box.size() > 1) {
        half.box.erase_at(cut);
      }
      add_pieces(std::move(half));
      for (std::size_t operand = 0; operand < piece.offsets.size(); ++operand) {
        piece.offsets[operand] += size * whole.strides[operand];
      }
    }
  }

  /// Makes the input's contiguous axis the second, if squares would be full enough to pay.
  static bool arrange_transposition(Box& box) {
    constexpr int least_side = Chain::square / 2;
    Axis* const across = std::find_if(box.begin() + 1, box.end(), [](const Axis& axis) {
      return axis.strides[1] == 1 && axis.size >= least_side;
    });
    if (across == box.end() || box[0].strides[0] != 1 || box[0].strides[1] == 0 ||
        box[0].size < least_side) {
      return false;
    }
    std::rotate(box.begin() + 1, across, across + 1);
    return true;
  }

  static void place(const Piece& piece, const Call& call, Chain& chain) {
    for (std::size_t index = 0; index < piece.offsets.size(); ++index) {
      Chain::Operand& operand = index == 0 ? chain.output : chain.inputs[index - 1];
      const std::int64_t bytes = element_size(operand.dtype);
      operand.data =
          (index == 0 ? call.output : call.inputs[index - 1]) + piece.offsets[index] * bytes;
      operand.has_vectors =
          reinterpret_cast<std::uintptr_t>(operand.data) % (Chain::float_run * bytes) == 0;
      for (std::size_t axis = 0; axis < piece.box.size(); ++axis) {
        const std::int64_t stride = piece.box[axis].strides[index];
        operand.strides[axis] = static_cast<std::int32_t>(stride);
        operand.has_vectors &= axis == 0 ? stride == 1 : stride % Chain::float_run == 0;
      }
    }
  }

  static void cut_into_tiles(const Box& box, int width, int height, Chain& chain) {
    chain.rank = static_cast<int>(box.size());
    chain.tiles = 1;
    for (int axis = 0; axis < chain.rank; ++axis) {
      if (axis < 2) {
        chain.sizes[axis] = static_cast<std::int32_t>(box[axis].size);
      }
      const auto tiles = static_cast<std::uint32_t>(ceil_div(box[axis].size, axis == 0   ? width
                                                                             : axis == 1 ? height
                                                                                         : 1));
      chain.tiles_along[axis] = Divisor::of(tiles);
      chain.tiles *= tiles;
    }
  }

  Chain chain_{};  // Without its addresses and sizes.
  DType arithmetic_;
  int multiprocessors_;
  bool moves_words_ = false;
  std::vector<Piece> pieces_;
};

}  // namespace

KernelPtr make_chain(const KernelSpec& spec) {
  RowStep lone{spec.op, {}, spec.output.dtype};
  for (int input = 0; spec.chain.empty() && input < std::ssize(spec.inputs); ++input) {
    lone.operands.push_back(input);
  }
  const auto steps = spec.chain.empty() ? std::span<const RowStep>(&lone, 1) : spec.chain;
  // The first step, whose type all share, reads only inputs. Without any it is a copy of zero.
  const RowStep& first = steps.front();
  const Layout* const typical =
      first.operands.empty() ? &spec.output : &spec.inputs[first.operands.back()];
  return std::make_unique<ChainKernel>(spec, steps,
                                       compute_dtype(first.op, {&typical, 1}, first.dtype));
}

KernelPtr make_elementwise(Gpu& gpu, Op op, const SmallVector<Layout, 3>& inputs,
                           const Layout& output) {
  KernelSpec spec;
  spec.gpu = &gpu;
  spec.op = op;
  spec.inputs = inputs;
  spec.output = output;
  return make_chain(spec);
}

KernelPtr make_copy(Gpu& gpu, const Layout& from, const Layout& to) {
  return make_elementwise(gpu, Op::copy, {from}, to);
}

KernelPtr make_zeros(Gpu& gpu, const Layout& layout) {
  return make_elementwise(gpu, Op::copy, {}, layout);
}

}  // namespace tensorlite::detail::cuda
