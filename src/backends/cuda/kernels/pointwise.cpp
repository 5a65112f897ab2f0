// Plans elementwise ops: orders and merges the axes, and cuts what one launch cannot index.

#include "backends/cuda/kernels/pointwise.h"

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
  if (box.size() > Pointwise::most_axes) {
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

/// A copy without an input writes zeros.
DType arithmetic_of(const KernelSpec& spec) {
  const Layout* const typical = spec.inputs.empty() ? &spec.output : &spec.inputs.back();
  return compute_dtype(spec.op, {&typical, 1}, spec.output.dtype);
}

class PointwiseKernel final : public Kernel {
 public:
  explicit PointwiseKernel(const KernelSpec& spec)
      : arithmetic_(arithmetic_of(spec)), multiprocessors_(spec.gpu->multiprocessors) {
    task_.op = spec.op;
    task_.input_count = static_cast<int>(spec.inputs.size());
    task_.output.dtype = spec.output.dtype;
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      task_.inputs[index].dtype = spec.inputs[index].dtype;
    }
    moves_words_ = spec.op == Op::copy && spec.inputs.size() == 1 &&
                   spec.inputs[0].dtype == spec.output.dtype &&
                   element_size(spec.output.dtype) == 4;
    if (spec.output.numel() > 0) {
      ByOperand origin;
      origin.resize(spec.inputs.size() + 1, 0);
      add_pieces({box_of(spec), origin});
    }
  }

  void launch(const Call& call) const override {
    Pointwise task = task_;
    task.status = call.status;
    task.unless_faulty = call.unless_faulty;
    const Queue queue{call.stream, multiprocessors_};
    for (const Piece& piece : pieces_) {
      place(piece, call, task);
      if (piece.is_transposed) {
        cut_into_tiles(piece.box, Pointwise::square, Pointwise::square, task);
        launch_transposition(task, queue);
      } else {
        cut_into_tiles(piece.box, arithmetic_ == float32 ? Pointwise::float_run : 1, 1, task);
        launch_pointwise(task, arithmetic_, queue);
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
    constexpr int least_side = Pointwise::square / 2;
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

  static void place(const Piece& piece, const Call& call, Pointwise& task) {
    for (std::size_t index = 0; index < piece.offsets.size(); ++index) {
      Pointwise::Operand& operand = index == 0 ? task.output : task.inputs[index - 1];
      const std::int64_t bytes = element_size(operand.dtype);
      operand.data =
          (index == 0 ? call.output : call.inputs[index - 1]) + piece.offsets[index] * bytes;
      operand.has_vectors =
          reinterpret_cast<std::uintptr_t>(operand.data) % (Pointwise::float_run * bytes) == 0;
      for (std::size_t axis = 0; axis < piece.box.size(); ++axis) {
        const std::int64_t stride = piece.box[axis].strides[index];
        operand.strides[axis] = static_cast<std::int32_t>(stride);
        operand.has_vectors &= axis == 0 ? stride == 1 : stride % Pointwise::float_run == 0;
      }
    }
  }

  static void cut_into_tiles(const Box& box, int width, int height, Pointwise& task) {
    task.rank = static_cast<int>(box.size());
    task.tiles = 1;
    for (int axis = 0; axis < task.rank; ++axis) {
      if (axis < 2) {
        task.sizes[axis] = static_cast<std::int32_t>(box[axis].size);
      }
      const auto tiles = static_cast<std::uint32_t>(ceil_div(box[axis].size, axis == 0   ? width
                                                                             : axis == 1 ? height
                                                                                         : 1));
      task.tiles_along[axis] = Divisor::of(tiles);
      task.tiles *= tiles;
    }
  }

  Pointwise task_{};  // Without its addresses and sizes.
  DType arithmetic_;
  int multiprocessors_;
  bool moves_words_ = false;
  std::vector<Piece> pieces_;
};

}  // namespace

KernelPtr make_pointwise(const KernelSpec& spec) { return std::make_unique<PointwiseKernel>(spec); }

KernelPtr make_elementwise(Gpu& gpu, Op op, const SmallVector<Layout, 3>& inputs,
                           const Layout& output) {
  KernelSpec spec;
  spec.gpu = &gpu;
  spec.op = op;
  spec.inputs = inputs;
  spec.output = output;
  return make_pointwise(spec);
}

KernelPtr make_copy(Gpu& gpu, const Layout& from, const Layout& to) {
  return make_elementwise(gpu, Op::copy, {from}, to);
}

KernelPtr make_zeros(Gpu& gpu, const Layout& layout) {
  return make_elementwise(gpu, Op::copy, {}, layout);
}

}  // namespace tensorlite::detail::cuda
