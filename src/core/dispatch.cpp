#include "core/dispatch.h"

#include "core/op_runner.h"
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

using InputLayouts = SmallVector<const Layout*, 16>;

/// Gives `results` their values. They have their layouts.
void run_now(Device place, const OpCall& call, Tensors inputs, Tensors results,
             const HostKernelPtr& host) {
  const OpRunner& runner = runner_for(place);
  if (Decomposition* const decompose = definition(call.op).decompose;
      decompose != nullptr && !runner.supports(call)) {
    const Override<bool> off(this_thread.grad_enabled, false);
    const Override<Replay*> as_one_op(this_thread.block, nullptr);
    const Results parts = decompose(inputs, call.attributes);
    for (std::size_t index = 0; index < results.size(); ++index) {
      const Tensor own = is_private(parts[index]) ? parts[index] : parts[index].clone();
      impl(results[index]).set_storage(impl(own).storage);
    }
    return;
  }
  SmallVector<Storage*, 4> from;
  SmallVector<Storage*, 4> to;
  for (const Tensor& input : inputs) {
    from.push_back(impl(input).storage.get());
  }
  for (const Tensor& result : results) {
    impl(result).set_storage(Storage::pending(layout_of(result).bytes()));
    to.push_back(impl(result).storage.get());
  }
  runner.run(place, call, from, to, host);
}

/// Runs or records an op whose results have their layouts and their device.
void carry_out(const OpCall& call, Tensors inputs, Tensors results, const HostKernelPtr& host) {
  const ThreadState& state = this_thread;
  TensorImpl& output = impl(results[0]);
  const bool needs_gradient =
      state.grad_enabled && is_floating(output.layout.dtype) &&
      std::ranges::any_of(inputs, [](const Tensor& input) { return impl(input).requires_grad; });
  const bool is_view = kind_of(call.op) == OpKind::view;
  if (is_view) {
    output.set_storage(impl(inputs[0]).storage);
    if (impl(inputs[0]).has(Mark::detached) && !impl(inputs[0]).requires_grad) {
      output.add(Mark::detached);
    }
  }
  if (state.recorder != nullptr) {
    state.recorder->record(call.op, inputs, call.attributes, host, needs_gradient, output);
    for (const Tensor& later : results.subspan(1)) {
      state.recorder->record_later_result(impl(later));
    }
  } else if (!is_view) {
    const Device from = inputs.empty() ? output.device : impl(inputs[0]).device;
    run_now(computing_device(output.device, from), call, inputs, results, host);
  }
  if (state.block != nullptr) {
    add_to_block(call.op, inputs, call.attributes, results);
  }
  if (needs_gradient) {
    add_to_tape(call.op, inputs, call.attributes, results);
  }
}

/// The op's first result, as yet without memory.
Tensor first_result(Device device, Op op, Tensors inputs, const Attributes& attributes,
                    InputLayouts& layouts) {
  for (const Tensor& input : inputs) {
    layouts.push_back(&layout_of(input));
  }
  Tensor result = TensorAccess::blank();
  impl(result).device = device;
  infer_layout(op, attributes, layouts, impl(result).layout);
  return result;
}

Tensor dispatch(Device device, Op op, Tensors inputs, const Attributes& attributes,
                const HostKernelPtr& host) {
  if (Recorder* const recorder = this_thread.recorder;
      recorder != nullptr && recorder->makes_way_for(op, inputs)) {
    const Override<Recorder*> at_once(this_thread.recorder, nullptr);
    return dispatch(device, op, inputs, attributes, host);
  }
  InputLayouts layouts;
  Tensor result = first_result(device, op, inputs, attributes, layouts);
  carry_out({op, attributes, layouts, layout_of(result)}, inputs, {&result, 1}, host);
  return result;
}

}  // namespace

Device computing_device(Device output, Device input) {
  return is_gpu(this_thread.gpu) ? this_thread.gpu : is_gpu(output) ? output : input;
}

Tensor apply(Op op, Tensors inputs, const Attributes& attributes, const HostKernelPtr& host) {
  return dispatch(common_device(op, inputs), op, inputs, attributes, host);
}

Results apply_for_all(Op op, Tensors inputs, const Attributes& attributes) {
  const Device device = common_device(op, inputs);
  InputLayouts layouts;
  Results results{first_result(device, op, inputs, attributes, layouts)};
  OpCall call{op, attributes, layouts, layout_of(results[0])};
  LaterLayouts later;
  definition(op).infer_later(call, later);
  call.later = later;
  for (const Layout& layout : later) {
    results.push_back(TensorAccess::blank());
    impl(results.back()).layout = layout;
    impl(results.back()).device = device;
  }
  carry_out(call, inputs, results, {});
  return results;
}

Tensor apply_on(Device device, Op op, Tensors inputs, const Attributes& attributes) {
  static_cast<void>(runner_for(device));
  // All CPU devices share one memory.
  return dispatch(is_gpu(device) ? device : Device(), op, inputs, attributes, {});
}

}  // namespace tensorlite::detail
