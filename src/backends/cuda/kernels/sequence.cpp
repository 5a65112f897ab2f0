#include "backends/cuda/kernels/sequence.h"

#include <algorithm>
#include <functional>

#include "backends/cuda/kernels/families.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

bool lie_alike(const Layout& a, const Layout& b) {
  return a.dtype == b.dtype && a.strides == b.strides;
}

template <class Choose>
KernelSpec packed_with(KernelSpec spec, Choose dtype_for) {
  for (Layout& input : spec.inputs) {
    input = packed_as(input, dtype_for(input.dtype));
  }
  for (Layout& output : spec.later) {
    output = packed_as(output, dtype_for(output.dtype));
  }
  spec.output = packed_as(spec.output, dtype_for(spec.output.dtype));
  return spec;
}

}  // namespace

Place Sequence::reserve(std::int64_t bytes) {
  const Place place{Place::scratch, reserved_};
  reserved_ += round_up(bytes, device_alignment);
  scratch_bytes += reserved_ - place.offset;
  return place;
}

void Sequence::add(KernelPtr kernel, Places inputs, Place output, std::span<const Place> later) {
  scratch_bytes = std::max(scratch_bytes, reserved_ + kernel->scratch_bytes);
  steps_.push_back({std::move(kernel), std::move(inputs), output, {later.begin(), later.end()}});
}

void Sequence::launch(const Call& call) const {
  const auto address = [&call](const Place& place) {
    return place.offset + (place.base >= 0               ? call.inputs[place.base]
                           : place.base == Place::output ? call.output
                           : place.base == Place::scratch
                               ? call.scratch
                               : call.later[Place::first_later - place.base]);
  };
  for (const Step& step : steps_) {
    SmallVector<std::byte*, 8> operands;
    for (const Places* places : {&step.inputs, &step.later}) {
      for (const Place& place : *places) {
        operands.push_back(address(place));
      }
    }
    Call inner = call;
    inner.inputs = operands.data();
    inner.output = address(step.output);
    inner.later = operands.data() + step.inputs.size();
    inner.scratch = call.scratch + reserved_;
    step.kernel->launch(inner);
  }
}

KernelPtr make_staged(const KernelSpec& given, const KernelSpec& wanted, MakeKernel make) {
  if (lie_alike(given.output, wanted.output) &&
      std::ranges::equal(given.inputs, wanted.inputs, lie_alike) &&
      std::ranges::equal(given.later, wanted.later, lie_alike)) {
    return make(wanted);
  }
  KernelPtr inner = make(wanted);
  if (!inner) {
    return nullptr;
  }
  auto sequence = std::make_unique<Sequence>();
  const auto staged = [&](const Layout& own, const Layout& layout, int base) {
    return lie_alike(own, layout) ? Place{base} : sequence->reserve(layout.bytes());
  };
  Places inputs;
  for (int index = 0; index < std::ssize(given.inputs); ++index) {
    inputs.push_back(staged(given.inputs[index], wanted.inputs[index], index));
    if (inputs.back().base == Place::scratch) {
      sequence->add(make_copy(*given.gpu, given.inputs[index], wanted.inputs[index]), {{index}},
                    inputs.back());
    }
  }
  const Place output = staged(given.output, wanted.output, Place::output);
  Places later;
  for (int index = 0; index < std::ssize(given.later); ++index) {
    later.push_back(staged(given.later[index], wanted.later[index], Place::first_later - index));
  }
  sequence->add(std::move(inner), inputs, output, later);
  if (output.base == Place::scratch) {
    sequence->add(make_copy(*given.gpu, wanted.output, given.output), {output});
  }
  for (int index = 0; index < std::ssize(later); ++index) {
    if (later[index].base == Place::scratch) {
      sequence->add(make_copy(*given.gpu, wanted.later[index], given.later[index]), {later[index]},
                    {Place::first_later - index});
    }
  }
  return sequence;
}

Layout packed_as(const Layout& layout, DType dtype) {
  return layout.dtype == dtype && layout.is_contiguous() ? layout
                                                         : contiguous_layout(layout.shape, dtype);
}

KernelSpec packed(const KernelSpec& spec) { return packed_with(spec, std::identity()); }

KernelSpec packed_and_widened(const KernelSpec& spec) {
  return packed_with(spec, arithmetic_dtype);
}

}  // namespace tensorlite::detail::cuda
