#include <tensorlite/autograd/autograd.h>
#include <tensorlite/autograd/custom_op.h>

#include <algorithm>

#include "autograd/tape.h"
#include "core/journal.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::fail;

namespace {

void attach_gradient(const std::string& name, const BackwardFunction& backward,
                     const std::vector<Tensor>& inputs, const Tensor& output) {
  const auto requires_grad = [](const Tensor& input) { return input.requires_grad(); };
  if (is_grad_enabled() && is_floating(output.dtype()) &&
      std::any_of(inputs.begin(), inputs.end(), requires_grad)) {
    detail::TapeNode::attach(
        detail::Op::host, inputs, {}, {&output, 1},
        std::make_unique<detail::UserGradient>(detail::UserGradient{name, backward}));
  }
}

/// The inputs without rows, as bits.
std::int64_t shared_mask(const HostOp& op, const std::vector<Tensor>& inputs,
                         const TensorSpec& output) {
  constexpr std::size_t most_inputs = 62;
  if (op.rows == RowRule::unknown) {
    return 0;
  }
  if (inputs.size() > most_inputs) {
    fail("{}: an op with a row rule takes at most {} inputs, not {}. Join some with cat.", op.name,
         most_inputs, inputs.size());
  }
  std::int64_t mask = 0;
  for (const std::int64_t position : op.shared_inputs) {
    if (position < 0 || position >= std::ssize(inputs)) {
      fail("{}: shared_inputs names input {}, but the op was given {}. Count them from 0.", op.name,
           position, inputs.size());
    }
    mask |= std::int64_t{1} << position;
  }
  const Shape* first = op.rows == RowRule::kept ? &output.shape : nullptr;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if ((mask >> index & 1) != 0) {
      continue;
    }
    const Shape& shape = inputs[index].shape();
    first = first != nullptr ? first : &shape;
    if (shape.empty() || first->empty() || shape[0] != (*first)[0]) {
      fail(
          "{}: input {}, {}, does not have the rows of {}, as the row rule says. List it in "
          "shared_inputs, or use RowRule::unknown.",
          op.name, index, inputs[index], *first);
    }
  }
  return mask;
}

/// A kernel's operands wrap memory that is only lent, so one that it has kept gets a copy.
void end_loan(const HostOp& op, const Tensor& operand) {
  detail::TensorImpl& self = detail::impl(operand);
  if (self.storage->tensors > 1) {
    fail("{}: the kernel has kept a view of {}, whose memory is lent for the call. Keep a clone().",
         op.name, operand);
  }
  if (!self.is_unique()) {
    self.set_storage(detail::impl(operand.clone()).storage);
  }
}

/// One call of a HostOp. A kernel without a row rule may change what it likes, so it runs once, and
/// a step that fails undoes its changes.
class KernelCall {
 public:
  explicit KernelCall(const HostOp& op)
      : op_(&op),
        journal_(op.rows == RowRule::unknown ? detail::this_thread.journal : nullptr),
        may_be_repeated_(op.rows == RowRule::unknown && detail::is_gpu(detail::this_thread.gpu)) {}

  void operator()(const std::vector<Tensor>& inputs, const Tensor& output) {
    if (first_result_.defined()) {
      output.copy_(first_result_);
      return;
    }
    const auto for_each_operand = [&](const auto& visit) {
      std::ranges::for_each(inputs, visit);
      visit(output);
    };
    if (journal_ != nullptr) {  // The operands have no earlier values to go back to.
      for_each_operand(
          [this](const Tensor& lent) { detail::impl(lent).storage->journal = journal_->id(); });
    }
    const detail::Override<detail::Journal*> journalled(detail::this_thread.journal, journal_);
    op_->kernel(inputs, output);
    for_each_operand([this](const Tensor& lent) { end_loan(*op_, lent); });
    if (may_be_repeated_) {
      first_result_ = output.clone();
    }
  }

 private:
  const HostOp* op_;
  detail::Journal* journal_;
  bool may_be_repeated_;  // Each of several GPUs asks for the result in turn.
  Tensor first_result_;
};

}  // namespace

Tensor CustomOp::operator()(const std::vector<Tensor>& inputs) const {
  if (!forward) {
    fail("CustomOp '{}' has no `forward`. Give it one.", name);
  }
  if (!backward) {
    return forward(inputs);
  }
  // Detached, since `forward` may hand back one of its inputs.
  Tensor output = no_grad([&] { return forward(inputs).detach(); });
  attach_gradient(name, backward, inputs, output);
  return output;
}

Tensor HostOp::operator()(const std::vector<Tensor>& inputs) const {
  if (!kernel || (!shape && inputs.empty())) {
    fail("HostOp '{}' needs a `kernel`, and a `shape` or an input to take one from.", name);
  }
  std::vector<TensorSpec> specs;
  specs.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    specs.push_back({input.shape(), input.dtype()});
  }
  const TensorSpec spec = shape ? shape(specs) : specs[0];
  detail::check_shape(name, spec.shape);
  detail::Attributes attributes{0, static_cast<std::int64_t>(rows),
                                shared_mask(*this, inputs, spec),
                                static_cast<std::int64_t>(spec.dtype)};
  for (const std::int64_t size : spec.shape) {
    attributes.push_back(size);
  }
  // A kernel may read and write any of the caller's variables and tensors, so it cannot be put off,
  // and nor can the ops before it. One with a row rule writes to nothing that they read.
  detail::Recorder* const recorder = detail::this_thread.recorder;
  if (recorder != nullptr && (rows == RowRule::unknown || recorder->has_assignments())) {
    recorder->flush();
  }
  const auto code =
      std::make_shared<const detail::HostKernel>(detail::HostKernel{name, KernelCall(*this)});
  Tensor output = no_grad([&] { return apply(detail::Op::host, inputs, attributes, code); });
  if (recorder != nullptr) {
    recorder->flush();
  }
  attach_gradient(name, backward, inputs, output);
  return output;
}

}  // namespace tensorlite
