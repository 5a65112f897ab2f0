#include "core/dispatch.h"

#include "core/backend.h"
#include "core/functions/channels_last.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

/// The GPU of the inputs, if they have one. Numbers and CPU tensors without axes go with any.
Device common_device(Op op, Tensors inputs) {
  const auto* const on_gpu = std::find_if(inputs.data(), inputs.data() + inputs.size(),
                                          [](const Tensor& x) { return is_gpu(impl(x).device); });
  if (on_gpu == inputs.data() + inputs.size()) {
    return {};
  }
  const Device gpu = impl(*on_gpu).device;
  for (const Tensor& input : inputs) {
    const TensorImpl& other = impl(input);
    if (other.device != gpu && other.layout.rank() > 0 && !other.storage->is_literal &&
        !is_gpu(this_thread.gpu)) {
      fail("{}: {} is on {} and {} is on {}. Move one with to(device).", name_of(op), *on_gpu, gpu,
           input, other.device);
    }
  }
  return gpu;
}

Tensor dispatch(Device device, Op op, Tensors inputs, const Attributes& attributes,
                const HostKernelPtr& host) {
  const ThreadState& state = this_thread;
  Recorder* const recorder = state.recorder;
  const bool is_view = kind_of(op) == OpKind::view;
  if (recorder != nullptr && recorder->makes_way_for(op, inputs)) {
    const Override<Recorder*> at_once(this_thread.recorder, nullptr);
    return dispatch(device, op, inputs, attributes, host);
  }

  SmallVector<const Layout*, 4> layouts;
  bool needs_gradient = false;
  for (const Tensor& input : inputs) {
    layouts.push_back(&layout_of(input));
    needs_gradient = needs_gradient || impl(input).requires_grad;
  }
  Tensor result = TensorAccess::blank();
  TensorImpl& output = impl(result);
  output.device = device;
  infer_layout(op, attributes, layouts, output.layout);
  needs_gradient = needs_gradient && state.grad_enabled && is_floating(output.layout.dtype);

  if (is_view) {
    output.set_storage(impl(inputs[0]).storage);
  }
  if (recorder != nullptr) {
    recorder->record(op, inputs, attributes, host, needs_gradient, output);
  } else if (!is_view) {
    output.set_storage(Storage::pending(output.layout.bytes()));
    SmallVector<Storage*, 4> storages;
    for (const Tensor& input : inputs) {
      storages.push_back(impl(input).storage.get());
    }
    const Device place = computing_device(device, inputs.empty() ? device : impl(inputs[0]).device);
    backend_for(place).run(place, {op, attributes, layouts, output.layout}, storages,
                           *output.storage, host);
  }
  if (needs_gradient) {
    add_to_tape(op, inputs, attributes, result);
  }
  return result;
}

}  // namespace

Device computing_device(Device output, Device input) {
  return is_gpu(this_thread.gpu) ? this_thread.gpu : is_gpu(output) ? output : input;
}

Tensor apply(Op op, Tensors inputs, const Attributes& attributes, const HostKernelPtr& host) {
  if (std::any_of(inputs.begin(), inputs.end(),
                  [](const Tensor& input) { return has_channels_last(layout_of(input)); })) {
    if (Tensor result = apply_channels_last(op, inputs, attributes); result.defined()) {
      return result;
    }
  }
  return apply_as_laid_out(op, inputs, attributes, host);
}

Tensor apply_as_laid_out(Op op, Tensors inputs, const Attributes& attributes,
                         const HostKernelPtr& host) {
  return dispatch(common_device(op, inputs), op, inputs, attributes, host);
}

Tensor apply_on(Device device, Op op, Tensors inputs, const Attributes& attributes) {
  static_cast<void>(backend_for(device));
  // All CPU devices share one memory.
  return dispatch(is_gpu(device) ? device : Device(), op, inputs, attributes, {});
}

}  // namespace tensorlite::detail
