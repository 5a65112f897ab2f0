#include <tensorlite/core/arranging.h>
#include <tensorlite/core/ops.h>

#include "core/functions/promotion.h"
#include "core/functions/view_path.h"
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
  target.in_block = result.in_block;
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
      self.in_block = {};
      self.producer = producer;
      self.requires_grad = requires_grad;
    });
  }
}

/// Moves all the tensors that share `target`'s memory to new memory, where `values` have taken its
/// place. The old memory stays as it is, for the tape. False, with nothing changed, unless one of
/// them covers all the others and has `target`'s history.
bool change_through_views(const Tensor& target, const Tensor& values) {
  const auto is_kin = [&target](const Tensor& other) {
    return other.requires_grad() == target.requires_grad() &&
           (other.requires_grad() ||
            impl(other).has(detail::Mark::detached) == impl(target).has(detail::Mark::detached));
  };
  std::vector<Tensor> all = impl(target).sharers();
  std::erase_if(all, [](const Tensor& each) { return each.numel() == 0; });
  if (std::ranges::any_of(all, [&](const Tensor& each) {
        return each.requires_grad() &&
               (each.is_leaf() || !is_kin(each) || !this_thread.grad_enabled);
      })) {
    return false;
  }
  for (auto whole = all.rbegin(); whole != all.rend(); ++whole) {  // The oldest comes first.
    const detail::Layout layout = detail::layout_of(*whole);
    std::vector<detail::ViewPath> paths;
    for (const Tensor& each : all) {
      if (auto path = detail::ViewPath::between(layout, detail::layout_of(each))) {
        paths.push_back(std::move(*path));
      }
    }
    if (paths.size() < all.size() || !is_kin(*whole)) {
      continue;
    }
    const detail::ViewPath& own =
        paths[std::ranges::find_if(all, [&](const Tensor& each) { return each.is_same(target); }) -
              all.begin()];
    const Tensor changed = laid_out_as(
        layout,
        where(own.place(detail::constant(target.shape(), true, boolean).to(target.device())),
              own.place(values.to(target.device()).expand(target.shape())), *whole));
    std::vector<Tensor> views;
    views.reserve(all.size());
    for (std::size_t index = 0; index < all.size(); ++index) {
      views.push_back(paths[index].take(is_kin(all[index]) ? changed : changed.detach()));
    }
    for (std::size_t index = 0; index < all.size(); ++index) {
      save_handle(all[index]);
      take_over(impl(all[index]), impl(views[index]));
    }
    return true;
  }
  return false;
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
    // Writing to a result that is only recorded would first have to run the recording.
    const Tensor values = compute(target);
    if (!self.storage->is_pending() || !change_through_views(target, values)) {
      overwrite(target, values);
    }
    return target;
  }

  // The new values go to new memory, where a gradient or a recorded op can be their source.
  if (self.requires_grad && !self.producer) {
    fail("{}: {} is a leaf that requires a gradient. Change it under no_grad().", op, target);
  }
  if (!sole_owner) {
    if (self.storage->is_borrowed() ||
        (target.numel() > 0 && !change_through_views(target, compute(target)))) {
      fail(
          "{}: gradients cannot follow a change to {}. It views a leaf that requires a gradient, "
          "a detached tensor, your own memory, or a tensor that is gone. Change a clone(), or "
          "change it under no_grad().",
          op, target);
    }
    return target;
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
        "result with masked_fill or scatter, or write through slice or select, which are views.",
        op, *this, maker);
  }
  return *this;
}

const Tensor& Tensor::copy_(const Tensor& source) const& {
  return change("copy_", *this, source, nullptr);
}
const Tensor& Tensor::fill_(Scalar value) const& { return change("fill_", *this, value, nullptr); }
const Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value) const& {
  return change("masked_fill_", *this, masked_fill(*this, mask, value), nullptr);
}

const Tensor& Tensor::masked_scatter_(const Tensor& mask, const Tensor& source) const& {
  return change("masked_scatter_", *this, masked_scatter(*this, mask, source), nullptr);
}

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
