#include "autograd/replay.h"

#include <tensorlite/autograd/recompute.h>

#include <array>

#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

constinit std::atomic<std::uint64_t> replays = 0;

}  // namespace

Replay::Replay() : id_(++replays) {}

int Replay::number_of(const Tensor& tensor) const {
  const TensorImpl& self = impl(tensor);
  const bool is_as_made = self.storage->version() == 0 && !self.storage->is_exposed;
  return self.in_block.recording == id_ && is_as_made ? self.in_block.value : -1;
}

void Replay::add(Op op, Tensors inputs, const Attributes& attributes, Tensors results) {
  // A user's kernel runs once, and a view of what lies outside takes no memory.
  if (op == Op::host || (kind_of(op) == OpKind::view && number_of(inputs[0]) < 0)) {
    return;
  }
  const Override<Replay*> outside(this_thread.block, nullptr);
  const auto first = static_cast<int>(is_promised_.size());
  Step step{op, attributes, {}, first, first, results[0].device()};
  for (const Tensor& input : inputs) {
    const int number = number_of(input);
    step.inputs.push_back(number >= 0 ? number : ~static_cast<int>(outside_.size()));
    if (number < 0) {
      outside_.emplace_back(input, true).producer = {};  // That may refer to this.
    }
  }
  for (const Tensor& result : results) {
    impl(result).in_block = {id_, step.end_result++};
  }
  is_promised_.resize(step.end_result);
  steps_.push_back(std::move(step));
}

int Replay::promise(const Tensor& tensor) {
  const int number = number_of(tensor);
  if (number >= 0) {
    is_promised_[number] = true;
  }
  return number;
}

void Replay::compute() {
  std::vector<bool> is_needed = is_promised_;
  std::vector<const Step*> needed;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (std::count(is_needed.begin() + step->first_result, is_needed.begin() + step->end_result,
                   true) > 0) {
      needed.push_back(&*step);
      for (const int input : step->inputs) {
        if (input >= 0) {
          is_needed[input] = true;
        }
      }
    }
  }
  const Override<bool> off(this_thread.grad_enabled, false);
  const Override<Replay*> outside(this_thread.block, nullptr);
  std::vector<Tensor> values(is_needed.size());
  for (; !needed.empty(); needed.pop_back()) {
    const Step& step = *needed.back();
    SmallVector<Tensor, 10> inputs;
    for (const int input : step.inputs) {
      inputs.push_back(input >= 0 ? values[input] : outside_[~input].values("recompute"));
    }
    const Results results = definition(step.op).infer_later != nullptr
                                ? apply_for_all(step.op, inputs, step.attributes)
                                : Results{apply_on(step.device, step.op, inputs, step.attributes)};
    std::ranges::copy(results, values.begin() + step.first_result);
  }
  for (std::size_t number = 0; number < values.size(); ++number) {
    values[number] = is_promised_[number] ? values[number] : Tensor();
  }
  values_ = std::move(values);
}

const Tensor& Replay::value(int number) {
  if (number >= std::ssize(values_) || !values_[number].defined()) {
    compute();
  }
  return values_[number];
}

void add_to_block(Op op, Tensors inputs, const Attributes& attributes, Tensors results) {
  this_thread.block->add(op, inputs, attributes, results);
}

ReplayScope::ReplayScope() {
  if (this_thread.grad_enabled && this_thread.block == nullptr) {
    this_thread.block = replay_ = new Replay;
  }
}

ReplayScope::~ReplayScope() {
  if (replay_ != nullptr) {
    this_thread.block = nullptr;
    const Ref<TapeEntry> last(replay_);
  }
}

Tensor ReplayScope::enter(const Tensor& input) const {
  if (replay_ == nullptr || !input.defined()) {
    return input;
  }
  Tensor alias = apply(Op::alias, {input});
  replay_->add(Op::again, std::array{input}, {}, std::array{alias});
  return alias;
}

}  // namespace tensorlite::detail
