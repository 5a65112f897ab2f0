#include "autograd/tape.h"

#include <tensorlite/core/ops.h>

#include "autograd/replay.h"
#include "autograd/rules/rule.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

TapeSlot::TapeSlot(const Tensor& tensor, bool with_values)
    : producer(impl(tensor).producer),
      leaf(!producer && impl(tensor).requires_grad ? tensor : Tensor()),
      layout(layout_of(tensor)),
      device(impl(tensor).device) {
  if (!with_values) {
    return;
  }
  Replay* const block = this_thread.block;
  if (const int number = block != nullptr && !leaf.defined() ? block->promise(tensor) : -1;
      number >= 0) {
    block->add_reference();
    replay = Ref<TapeEntry>(block);
    tag.value = number;
    return;
  }
  Recorder* const recorder = this_thread.recorder;
  storage = impl(tensor).storage;
  if (storage->may_change_unseen() && !leaf.defined()) {
    if (const Snapshot snapshot =
            recorder != nullptr ? recorder->snapshot_of(tensor) : Snapshot(impl(tensor))) {
      storage = snapshot.storage();
      layout.offset = snapshot.offset_of(layout);
    }
  }
  version = storage->version();
  if (recorder != nullptr) {
    const int value = recorder->find(tensor);
    tag = value >= 0 ? ValueTag{recorder->id(), value} : ValueTag{};
  }
}

Tensor TapeSlot::values(std::string_view user) const {
  if (!replay && storage->version() != version) {
    fail(
        "backward: the gradient of {} needs a {} that has since been changed in place (by an "
        "optimizer's step, an operator such as +=, or a writable data() pointer). Call backward "
        "first, or change a clone().",
        user, layout);
  }
  if (leaf.defined()) {
    return leaf;
  }
  const TensorImpl* const again =
      replay ? &impl(static_cast<Replay&>(*replay).value(tag.value)) : nullptr;
  Tensor tensor = again != nullptr ? make_tensor(again->layout, again->storage, device)
                                   : make_tensor(layout, storage, device);
  impl(tensor).tag = again != nullptr ? again->tag : tag;
  if (producer && this_thread.grad_enabled) {
    impl(tensor).producer = producer;
    impl(tensor).requires_grad = true;
  }
  return tensor;
}

void add_to_tape(Op op, Tensors inputs, const Attributes& attributes, Tensors results) {
  TapeNode::attach(op, inputs, attributes, results, nullptr);
}

TapeNode::TapeNode(Op op, Tensors inputs, const Attributes& attributes, Tensors results,
                   std::unique_ptr<UserGradient> user)
    : op_(op), attributes_(attributes), input_count_(inputs.size()), user_(std::move(user)) {
  const Saves saves = user_ ? saves_everything : op == Op::later_result ? 0 : rule_for(op).saves;
  const std::size_t count = inputs.size() + ((saves & saves_output) != 0 ? results.size() : 0);
  memory_ = Block(count * sizeof(TapeSlot));
  slots_ = {reinterpret_cast<TapeSlot*>(memory_.data()), count};
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const bool is_saved = saves == saves_everything || (index < 31 && (saves >> index & 1) != 0);
    std::construct_at(&slots_[index], inputs[index], is_saved);
  }
  for (std::size_t index = inputs.size(); index < count; ++index) {
    std::construct_at(&slots_[index], results[index - inputs.size()], true);
  }
}

void TapeNode::drop_slots() {
  input_count_ = 0;
  std::destroy(slots_.begin(), slots_.end());
  slots_ = {};
}

void TapeNode::attach(Op op, Tensors inputs, const Attributes& attributes, Tensors results,
                      std::unique_ptr<UserGradient> user) {
  auto* const node = new TapeNode(op, inputs, attributes, results, std::move(user));
  Ref<TapeEntry> entry(node);
  if (Recorder* recorder = this_thread.recorder) {
    recorder->keep_until_end(entry);
    if (node->user_) {
      recorder->note_custom_tape();
    }
  }
  impl(results[0]).producer = std::move(entry);
  impl(results[0]).requires_grad = true;
}

void TapeNode::release() {
  drop_slots();
  if (user_) {
    user_->backward = nullptr;
  }
}

bool TapeNode::gives_rows() const {
  return !user_ && op_ == Op::take_rows && attributes_[0] != 0 && slots_[0].leaf.defined();
}

Tensor TapeNode::output() const {
  Tensor tensor = unpack(slots_[input_count_]);
  if (this_thread.grad_enabled) {
    add_reference();
    impl(tensor).producer = Ref<TapeEntry>(const_cast<TapeNode*>(this));
    impl(tensor).requires_grad = true;
  }
  return tensor;
}

Gradients TapeNode::call_user(const Tensor& grad) const {
  if (!user_->backward) {
    fail("backward: the op '{}' has no gradient. Give it a `backward`, or detach its inputs.",
         name());
  }
  std::vector<Tensor> values;
  for (const TapeSlot& slot : inputs()) {
    values.push_back(unpack(slot));
  }
  const std::vector<Tensor> gradients = user_->backward(values, output(), grad);
  if (gradients.size() != values.size()) {
    fail(
        "backward: the op '{}' gave {} gradients for {} inputs. Give one each, undefined for none.",
        name(), gradients.size(), values.size());
  }
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (gradients[index].defined()) {
      Shape shape = values[index].shape();
      if (!broadcast_into(shape, gradients[index].shape()) || shape != gradients[index].shape()) {
        fail(
            "backward: the op '{}' gave the gradient {} for its input {}, {}. Give it the input's "
            "shape.",
            name(), gradients[index], index, values[index]);
      }
    }
  }
  return {gradients.begin(), gradients.end()};
}

Gradients TapeNode::differentiate(const Tensor& grad, Tensors later,
                                  std::span<const bool> wanted) const {
  Gradients gradients =
      user_ ? call_user(grad) : rule_for(op_).derive({*this, wanted, later}, grad);
  gradients.resize(input_count_);
  for (std::size_t index = 0; index < input_count_; ++index) {
    const Layout& layout = slots_[index].layout;
    Tensor& gradient = gradients[index];
    gradient = wanted[index] && gradient.defined()
                   ? sum_to_shape(gradient, layout.shape).to(layout.dtype)
                   : Tensor();
    if (gradient.defined() && !is_gpu(this_thread.gpu)) {
      gradient = gradient.to(slots_[index].device);
    }
  }
  return gradients;
}

Tensor sum_to_shape(const Tensor& grad, const Shape& shape) {
  if (grad.shape() == shape) {
    return grad;
  }
  const std::int64_t lead = grad.dim() - std::ssize(shape);
  Axes axes;
  for (std::int64_t axis = 0; axis < grad.dim(); ++axis) {
    if (axis < lead || shape[axis - lead] != grad.shape()[axis]) {
      axes.push_back(axis);
    }
  }
  const Tensor total = sum(grad, axes, lead == 0);
  return total.shape() == shape ? total : total.reshape(shape);
}

}  // namespace tensorlite::detail
