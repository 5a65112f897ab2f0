// Plans gathering, scattering, joining and random numbers.

#include "backends/cuda/kernels/movement.h"

#include <bit>

#include "backends/cuda/kernels/families.h"
#include "backends/cuda/kernels/sequence.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

std::int64_t elements_before(const Shape& shape, std::int64_t axis) {
  return Shape(shape.begin(), shape.begin() + axis).numel();
}

std::int64_t elements_after(const Shape& shape, std::int64_t axis) {
  return Shape(shape.begin() + axis + 1, shape.end()).numel();
}

Indexing indexing_of(const KernelSpec& spec) {
  const bool has_table = spec.op != Op::scatter_rows;
  const Shape& table = has_table ? spec.inputs[0].shape : spec.output.shape;
  const Shape& index = spec.inputs[has_table ? 1 : 0].shape;
  if (spec.op == Op::take_rows || spec.op == Op::scatter_rows) {
    return {spec.op, 1, index.numel(), table[0], 1, elements_after(table, 0)};
  }
  const std::int64_t axis = spec.attributes[0];
  return {spec.op, elements_before(index, axis), index[axis], table[axis],
          elements_after(index, axis)};
}

Indexing with_addresses(Indexing task, const Call& call) {
  std::byte* const* input = call.inputs;
  task.table = task.op != Op::scatter_rows ? *input++ : nullptr;
  task.index = reinterpret_cast<const std::int64_t*>(*input++);
  task.values = task.op == Op::scatter_rows || task.op == Op::scatter_add ? *input : nullptr;
  task.output = call.output;
  task.status = call.status;
  return task;
}

template <class Launcher>
KernelPtr make_one_launch(const KernelSpec& spec, Launcher launcher) {
  return kernel_from([launcher, task = indexing_of(spec), dtype = spec.output.dtype,
                      gpu = spec.gpu](const Call& call) {
    launcher(with_addresses(task, call), dtype, {call.stream, gpu->multiprocessors});
  });
}

KernelPtr make_gather(const KernelSpec& spec) { return make_one_launch(spec, launch_gather); }

class SortedScatter final : public Kernel {
 public:
  explicit SortedScatter(const KernelSpec& spec)
      : task_(indexing_of(spec)),
        dtype_(spec.output.dtype),
        gpu_(spec.gpu),
        start_(spec.op == Op::scatter_add ? make_copy(*gpu_, spec.inputs[0], spec.output)
                                          : make_zeros(*gpu_, spec.output)),
        key_bytes_(round_up(task_.count() * element_size(int64), device_alignment)),
        sum_bytes_(
            round_up(ceil_div(task_.count(), Sorting::chunk) * task_.width * element_size(dtype_),
                     device_alignment)) {
    const auto bits = [](std::uint64_t most) { return static_cast<int>(std::bit_width(most)); };
    sorting_.place_bits = bits(task_.count() - 1);
    sorting_.key_bits = sorting_.place_bits + bits(task_.rows());
    if (sorting_.key_bits > 63) {
      fail("{}: {} indices into {} are too many for a GPU. Scatter them in parts.",
           name_of(spec.op), task_.count(), spec.output);
    }
    sorting_.workspace_bytes = sort_keys(sorting_, task_.count(), gpu_->stream);
    scratch_bytes =
        2 * key_bytes_ + sum_bytes_ + static_cast<std::int64_t>(sorting_.workspace_bytes);
  }

  void launch(const Call& call) const override {
    start_->launch(call);
    Sorting sorting = sorting_;
    sorting.keys = reinterpret_cast<std::uint64_t*>(call.scratch);
    sorting.sorted = reinterpret_cast<std::uint64_t*>(call.scratch + key_bytes_);
    sorting.chunk_sums = call.scratch + 2 * key_bytes_;
    sorting.workspace = sorting.chunk_sums + sum_bytes_;
    launch_sorted_scatter(with_addresses(task_, call), sorting, dtype_,
                          {call.stream, gpu_->multiprocessors});
  }

 private:
  Indexing task_;
  DType dtype_;
  Gpu* gpu_;
  KernelPtr start_;
  std::int64_t key_bytes_;
  std::int64_t sum_bytes_;
  Sorting sorting_;
};

KernelPtr make_scatter(const KernelSpec& spec) {
  // Looking through the index costs less than the five launches of sorting it, up to about here.
  const std::int64_t length = indexing_of(spec).length;
  if (length <= 8 || (length <= 256 && length * spec.output.numel() <= 1 << 24)) {
    return make_one_launch(spec, launch_short_scatter);
  }
  return std::make_unique<SortedScatter>(spec);
}

/// The part of `table` that an index of `shape` reaches, which may be shorter on the other axes.
Layout reached(Layout table, Shape shape, std::int64_t axis) {
  shape[axis] = table.shape[axis];
  table.shape = std::move(shape);
  return table;
}

KernelPtr make_unslice(const KernelSpec& spec) {
  const std::int64_t axis = spec.attributes[0];
  Layout slice = spec.output;
  slice.shape = spec.inputs[0].shape;
  slice.strides[axis] *= spec.attributes[2];
  auto sequence = std::make_unique<Sequence>();
  sequence->add(make_zeros(*spec.gpu, spec.output), {});
  sequence->add(
      make_copy(*spec.gpu, spec.inputs[0], slice), {{0}},
      {Place::output, spec.attributes[1] * spec.output.strides[axis] * element_size(slice.dtype)});
  return sequence;
}

/// Contiguous inputs share launches. Each of the others is a copy of its own.
KernelPtr make_concat(const KernelSpec& spec) {
  const Layout& output = spec.output;
  const std::int64_t axis = spec.attributes[0];
  const std::int64_t bytes = element_size(output.dtype);
  const std::int64_t step = elements_after(output.shape, axis) * bytes;
  auto sequence = std::make_unique<Sequence>();
  Join plan{nullptr, elements_before(output.shape, axis), output.shape[axis] * step, 0, {}};
  Places sources;
  std::int64_t start = 0;
  for (int index = 0; index < std::ssize(spec.inputs); ++index) {
    const Layout& input = spec.inputs[index];
    if (input.numel() > 0 && input.is_contiguous() && output.is_contiguous()) {
      plan.parts[plan.part_count++] = {nullptr, start * step, input.shape[axis] * step};
      sources.push_back({index});
    } else {
      sequence->add(make_copy(*spec.gpu, input, {input.shape, output.strides, 0, output.dtype}),
                    {{index}}, {Place::output, start * output.strides[axis] * bytes});
    }
    start += input.shape[axis];
    if (plan.part_count == Join::most_parts ||
        (plan.part_count > 0 && index + 1 == std::ssize(spec.inputs))) {
      sequence->add(kernel_from([plan, gpu = spec.gpu](const Call& call) {
                      Join join = plan;
                      join.output = call.output;
                      for (int part = 0; part < join.part_count; ++part) {
                        join.parts[part].data = call.inputs[part];
                      }
                      launch_join(join, {call.stream, gpu->multiprocessors});
                    }),
                    std::exchange(sources, {}));
      plan.part_count = 0;
    }
  }
  return sequence;
}

}  // namespace

KernelPtr make_indexing(const KernelSpec& spec) {
  KernelSpec given = spec;
  if (spec.op == Op::gather || spec.op == Op::scatter_add) {
    given.inputs[0] = reached(spec.inputs[0], spec.inputs[1].shape, spec.attributes[0]);
  }
  if (spec.op == Op::gather || spec.op == Op::take_rows) {
    KernelSpec wanted = given;
    wanted.inputs = {packed_as(given.inputs[0], spec.output.dtype),
                     packed_as(spec.inputs[1], int64)};
    wanted.output = packed_as(spec.output, spec.output.dtype);
    return make_staged(given, wanted, make_gather);
  }
  if (spec.op == Op::scatter_rows || given.inputs[0].shape == spec.output.shape) {
    return make_staged(given, packed_and_widened(given), make_scatter);
  }
  given.output.shape = given.inputs[0].shape;
  auto sequence = std::make_unique<Sequence>();
  sequence->add(make_copy(*spec.gpu, spec.inputs[0], spec.output), {{0}});
  sequence->add(make_kernel(given), {{0}, {1}, {2}});
  return sequence;
}

KernelPtr make_join(const KernelSpec& spec) {
  return spec.op == Op::unslice ? make_unslice(spec) : make_concat(spec);
}

Draw draw_of(const Shape& shape, const Attributes& attributes) {
  Draw draw{false, shape.numel(), 0, shape.numel(), shape.numel()};
  if (const std::int64_t axis = attributes[RandomAttributes::axis]; axis >= 0) {
    const std::int64_t step = elements_after(shape, axis);
    draw.first = attributes[RandomAttributes::first] * step;
    draw.run = shape[axis] * step;
    draw.whole_run = attributes[RandomAttributes::whole_size] * step;
  }
  return draw;
}

KernelPtr make_random(const KernelSpec& spec) {
  Draw draw = draw_of(spec.output.shape, spec.attributes);
  draw.is_normal = spec.op == Op::normal;
  return kernel_for(*spec.gpu, launch_draw, draw, spec.output.dtype);
}

}  // namespace tensorlite::detail::cuda
