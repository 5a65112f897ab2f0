#include <tensorlite/core/ops.h>

#include "core/functions/promotion.h"
#include "core/journal.h"
#include "core/op_runner.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::fail;
using detail::impl;
using detail::TensorImpl;
using detail::this_thread;

namespace {

using BinaryFunction = Tensor (*)(const Operand&, const Operand&);

void check_writable(std::string_view op, const Tensor& target, const Operand& other) {
  for (int axis = 0; axis < target.dim(); ++axis) {
    if (target.strides()[axis] == 0 && target.shape()[axis] > 1) {
      fail("{}: {} is broadcast, so its elements share memory. Change a clone() of it.", op,
           target);
    }
  }
  if (other.tensor() != nullptr) {
    Shape shape = target.shape();
    if (!detail::broadcast_into(shape, other.tensor()->shape()) || shape != target.shape()) {
      fail("{}: cannot broadcast {} to {}, whose shape cannot change in place. Reshape it.", op,
           *other.tensor(), target);
    }
  }
}

/// Gives every handle of `target` the memory and the history of the fresh tensor `result`.
void take_over(TensorImpl& target, const TensorImpl& result) {
  target.layout = result.layout;
  target.set_storage(result.storage);
  target.tag = result.tag;
  if (result.producer) {
    target.producer = result.producer;
    target.requires_grad = true;
  }
}

/// Lets a step that fails give `target` its memory and its history back.
void save_handle(const Tensor& target) {
  const TensorImpl& old = impl(target);
  if (this_thread.journal != nullptr && !this_thread.journal->is_new(*old.storage)) {
    this_thread.journal->on_restore([target, layout = old.layout, storage = old.storage,
                                     producer = old.producer, requires_grad = old.requires_grad] {
      TensorImpl& self = impl(target);
      self.layout = layout;
      self.set_storage(storage);
      self.tag = {};
      self.producer = producer;
      self.requires_grad = requires_grad;
    });
  }
}

/// Copies values, with no regard for the tape.
void overwrite(const Tensor& target, Tensor source) {
  const detail::Override<bool> off(this_thread.grad_enabled, false);
  const TensorImpl& to = impl(target);
  const detail::Storage& from = *impl(source).storage;
  // Wrapped memory may overlap anything.
  if (&from == to.storage.get() || from.is_borrowed()) {
    source = source.clone();
  }
  if (this_thread.recorder != nullptr) {
    if (!to.storage->is_pending() && !to.storage->is_exposed &&
        !this_thread.recorder->has_pointer_to(*to.storage)) {
      this_thread.recorder->record_assignment(target, source);
      return;
    }
    this_thread.recorder->flush();
  }
  if (this_thread.journal != nullptr) {
    this_thread.journal->note(to);
    this_thread.journal->save_noted();
  }
  // A GPU cannot write to the caller's own memory.
  const Device place =
      to.storage->is_borrowed() ? Device() : detail::computing_device(to.device, {});
  to.storage->mark_changed();
  detail::runner_for(place).run(
      place, {detail::Op::copy, {}, std::array{&detail::layout_of(source)}, to.layout},
      std::array{impl(source).storage.get()}, std::array{to.storage.get()}, {});
}

/// `target = function(target, other)`, or plainly `other` if there is no function.
const Tensor& change(std::string_view op, const Tensor& target, const Operand& other,
                     BinaryFunction function) {
  check_writable(op, target, other);
  TensorImpl& self = impl(target);
  const auto compute = [&](const Tensor& old) {
    const Tensor result =
        function != nullptr ? function(old, other) : detail::as_tensor(other, old.dtype());
    if (is_floating(result.dtype()) != is_floating(old.dtype()) ||
        (old.dtype() == boolean && result.dtype() != boolean)) {
      fail("{}: the result {} does not fit the dtype of {}. Convert the target with to() first.",
           op, result, old);
    }
    return result.to(old.dtype());
  };
  const bool other_on_tape = other.tensor() != nullptr && other.tensor()->requires_grad();
  const bool on_tape = this_thread.grad_enabled && is_floating(target.dtype()) &&
                       (self.requires_grad || other_on_tape);
  const bool sole_owner = self.storage->tensors == 1 && !self.storage->is_borrowed();
  if (!on_tape && !(self.storage->is_pending() && sole_owner && !self.requires_grad)) {
    overwrite(target, compute(target));
    return target;
  }

  // The new values go to new memory, where a gradient or a recorded op can be their source.
  if (self.requires_grad && !self.producer) {
    fail("{}: {} is a leaf that requires a gradient. Change it under no_grad().", op, target);
  }
  if (!sole_owner) {
    fail(
        "{}: {} shares its memory with a view, and gradients cannot follow such a change. Build "
        "the result with cat, where or scatter_add, or change a clone().",
        op, target);
  }
  self.storage->mark_changed();
  Tensor result = compute(target);
  if (function == nullptr) {
    result = result.to(self.device).expand(target.shape()).clone();
  }
  save_handle(target);
  take_over(self, impl(result));
  return target;
}

}  // namespace

const Tensor& Tensor::lasting(const char* op) const {
  const TensorImpl& self = impl(*this);
  if (const char* const maker = self.storage->selected_by;
      maker != nullptr && self.is_unique() && self.storage->tensors == 1) {
    fail(
        "{}: this {} is a temporary copy that {} made, so the change would be lost. Build the "
        "result with where or scatter_add, or write through slice or select, which are views.",
        op, *this, maker);
  }
  return *this;
}

const Tensor& Tensor::copy_(const Tensor& source) const& {
  return change("copy_", *this, source, nullptr);
}
const Tensor& Tensor::fill_(Scalar value) const& { return change("fill_", *this, value, nullptr); }
const Tensor& Tensor::operator+=(const Operand& other) const& {
  return change("+=", *this, other, add);
}
const Tensor& Tensor::operator-=(const Operand& other) const& {
  return change("-=", *this, other, sub);
}
const Tensor& Tensor::operator*=(const Operand& other) const& {
  return change("*=", *this, other, mul);
}
const Tensor& Tensor::operator/=(const Operand& other) const& {
  return change("/=", *this, other, div);
}

}  // namespace tensorlite
