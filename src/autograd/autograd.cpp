// The public face of the tape: gradient mode, `backward` and `grad`.

#include <tensorlite/autograd/autograd.h>

#include "autograd/engine.h"
#include "core/journal.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::fail;
using detail::impl;
using detail::this_thread;

namespace {

/// A loss that works on the tape itself has a backward pass that its ops alone do not imply.
void note_custom_tape() {
  if (this_thread.recorder != nullptr) {
    this_thread.recorder->note_custom_tape();
  }
  if (this_thread.journal != nullptr) {
    this_thread.journal->takes_gradients = true;
  }
}

Tensor checked_seed(std::string_view op, const Tensor& output, const Tensor& seed) {
  note_custom_tape();
  if (!output.requires_grad()) {
    fail(
        "{}: {} does not depend on anything that requires a gradient. Call set_requires_grad on "
        "its inputs, and compute it outside no_grad().",
        op, output);
  }
  if (!seed.defined() && output.numel() != 1) {
    fail("{}: {} has more or less than one element. Reduce it, or give a gradient to start from.",
         op, output);
  }
  if (!seed.defined()) {
    return detail::literal(1, output.dtype()).reshape(output.shape());
  }
  if (seed.shape() != output.shape()) {
    fail("{}: the gradient {} does not fit {}. Give it the same shape.", op, seed, output);
  }
  return seed.to(output.dtype());
}

/// `tensor`, or a copy of it, as something that the user may keep and change.
Tensor owned(const Tensor& tensor) {
  return !tensor.defined() || detail::is_private(tensor) ? tensor : tensor.clone();
}

}  // namespace

bool is_grad_enabled() { return this_thread.grad_enabled; }
GradMode::GradMode(bool enabled) : previous_(std::exchange(this_thread.grad_enabled, enabled)) {}
GradMode::~GradMode() { this_thread.grad_enabled = previous_; }

Tensor Tensor::set_requires_grad(bool required) const {
  impl(*this).add(detail::Mark::decided);
  if (required == requires_grad()) {
    return *this;
  }
  if (!is_leaf()) {
    fail("set_requires_grad: {} is the result of an op on the tape. Use detach().", *this);
  }
  if (!is_floating(dtype())) {
    fail("set_requires_grad: {} is not floating-point. Convert it with to(float32).", *this);
  }
  note_custom_tape();
  if (this_thread.journal != nullptr && !this_thread.journal->is_new(*impl(*this).storage)) {
    this_thread.journal->on_restore(
        [leaf = *this, required] { impl(leaf).requires_grad = !required; });
  }
  impl(*this).requires_grad = required;
  return *this;
}

Tensor Tensor::grad() const {
  impl(*this).add(detail::Mark::differentiated);
  const detail::Gradient& gradient = detail::gradient_to_read(*this);
  const Tensor whole = detail::as_whole(gradient, shape());
  return gradient.rows.defined() ? detail::as_selection("grad() of a sparse embedding", whole)
                                 : whole;
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined() && (gradient.shape() != shape() || gradient.dtype() != dtype())) {
    fail("set_grad: {} cannot be the gradient of {}. Give it the same shape and dtype.", gradient,
         *this);
  }
  note_custom_tape();
  detail::gradient_to_write(*this) = {
      gradient.defined() ? gradient.detach().contiguous() : Tensor(), {}};
}

void Tensor::backward(const BackwardOptions& options) const { backward(Tensor(), options); }

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  const Tensor seed = checked_seed("backward", *this, gradient);
  const GradMode mode(options.create_graph);
  for (detail::LeafGradient& found : detail::leaf_gradients(*this, seed, options)) {
    detail::Gradient& total = detail::gradient_to_write(found.leaf);
    detail::accumulate(total, std::exchange(found.gradient, {}), found.leaf.shape());
    total = {owned(total.values), owned(total.rows)};
  }
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  const Tensor seed = checked_seed("grad", output, options.grad_output);
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) {
      fail(
          "grad: the input {} does not require a gradient. Call set_requires_grad on it before "
          "computing the output.",
          input);
    }
    impl(input).add(detail::Mark::differentiated);
  }
  std::vector<detail::Gradient> found =
      detail::gradients_of(output, seed, inputs, {options.retain_graph, options.create_graph});
  const GradMode mode(options.create_graph);
  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Tensor whole = detail::as_whole(std::exchange(found[index], {}), inputs[index].shape());
    if (!whole.defined() && !options.allow_unused) {
      fail("grad: the output does not depend on input {}, {}. Leave it out, or set allow_unused.",
           index, inputs[index]);
    }
    gradients.push_back(owned(whole));
  }
  return gradients;
}

}  // namespace tensorlite
