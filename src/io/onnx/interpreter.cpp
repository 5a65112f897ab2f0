#include "io/onnx/interpreter.h"

#include "core/tensor_impl.h"
#include "core/thread_state.h"
#include "io/utf8.h"

namespace tensorlite::detail::onnx {
namespace {

constexpr std::size_t most_memos = 16;

bool have_shapes(std::span<const Tensor> inputs, const std::vector<Shape>& shapes) {
  return std::ranges::equal(inputs, shapes, {}, &Tensor::shape);
}

}  // namespace

class Interpreter::Run {
 public:
  Run(const Plan& plan, std::span<const Tensor> weights, bool is_training,
      std::shared_ptr<const Memo> known)
      : frame_{plan, weights, is_training, {}, std::vector<Datum>(plan.slots.size()), nullptr},
        known_(std::move(known)) {
    for (std::size_t index = 0; index < weights.size(); ++index) {
      set(plan.weights[index], weights[index]);
    }
    if (known_) {
      frame_.fixed = &known_->values;
      return;
    }
    start_memo({{}, std::vector<Datum>(plan.slots.size()), {}});
    for (std::size_t slot = 0; slot < plan.slots.size(); ++slot) {
      fresh_->values[slot].tensor = plan.slots[slot].values;
    }
  }

  void set(int slot, const Tensor& value) {
    frame_.computed[slot].tensor = value;
    frame_.device = is_gpu(value.device()) ? value.device() : frame_.device;
  }

  std::vector<Tensor> finish() {
    for (const Step& step : frame_.plan.steps) {
      if (is_taken(step.branch)) {
        step.is_fixed ? take_fixed(step) : compute(step, frame_.computed);
      }
      for (const int slot : step.last_uses) {
        frame_.computed[slot] = {};
      }
    }
    std::vector<Tensor> outputs;
    for (const int slot : frame_.plan.outputs) {
      const Tensor& value = frame_[slot].tensor;
      if (!value.defined()) {
        fail("OnnxModel: the output {} is no tensor.", shown(frame_.plan.slots[slot].name));
      }
      // The caller may change it in place, and a fixed value is needed again.
      const bool is_shared = (fresh_ ? *fresh_ : *known_).holds(value);
      outputs.push_back(is_shared ? value.clone() : value.contiguous());
    }
    return outputs;
  }

  /// Null if the known one has served.
  [[nodiscard]] const std::shared_ptr<Memo>& fresh() const { return fresh_; }

 private:
  void start_memo(Memo memo) {
    fresh_ = std::make_shared<Memo>(std::move(memo));
    frame_.fixed = &fresh_->values;
  }

  [[nodiscard]] bool is_taken(int branch) const {
    if (branch == absent) {
      return true;
    }
    const Branch& own = frame_.plan.branches[branch];
    return is_taken(own.outer) && frame_[own.condition].tensor.item<bool>() == own.wanted;
  }

  void compute(const Step& step, std::vector<Datum>& results) const {
    try {
      const Call call(frame_, step, results);
      if (Tensor first = step.op->run(call); first.defined()) {
        call.give(0, std::move(first));
      }
    } catch (const Error& error) {
      fail("OnnxModel: in the {} '{}': {}", step.type, step.name, std::string_view(error.what()));
    } catch (const std::bad_alloc&) {
      fail("OnnxModel: there is not enough memory for the {} '{}'. Check its sizes in the file.",
           step.type, step.name);
    }
  }

  /// A shape may also depend on values, so each that a step reads is compared with the known one.
  void take_fixed(const Step& step) {
    for (const int slot : step.inputs) {
      if (slot == absent || frame_.plan.slots[slot].is_fixed()) {
        continue;
      }
      const Tensor& value = frame_[slot].tensor;
      if (!fresh_ && (known_->probed[probes_].first != value.shape() ||
                      known_->probed[probes_].second != value.dtype())) {
        start_memo(*known_);
        fresh_->probed.resize(probes_);
      }
      if (fresh_) {
        fresh_->probed.emplace_back(value.shape(), value.dtype());
      }
      ++probes_;
    }
    if (fresh_) {
      const PlainOps plain;
      const Override<Device> on_host(this_thread.gpu, {});
      compute(step, fresh_->values);
    }
  }

  Frame frame_;
  std::shared_ptr<const Memo> known_;
  std::shared_ptr<Memo> fresh_;
  std::size_t probes_ = 0;
};

bool Interpreter::Memo::holds(const Tensor& value) const {
  const Storage* const storage = impl(value).storage.get();
  return !storage->is_pending() && std::ranges::any_of(values, [&](const Datum& each) {
    return each.tensor.defined() && impl(each.tensor).storage.get() == storage;
  });
}

Interpreter::Interpreter(Plan plan) : plan_(std::move(plan)) {
  for (const Declared& input : plan_.inputs) {
    input_names_.push_back(input.name);
  }
}

Tensor Interpreter::checked(std::size_t index, const Tensor& input,
                            std::span<const Tensor> weights) const {
  const Declared& declared = plan_.inputs[index];
  const DType dtype = dtype_for(declared.type).value();
  const auto fits = [](std::int64_t wanted, std::int64_t size) {
    return wanted < 0 || wanted == size;
  };
  const bool is_as_weights =
      is_floating(dtype) && !weights.empty() && input.dtype() == weights[0].dtype();
  const bool is_narrow_index = dtype == int64 && input.dtype() == int32;
  if (input.dtype() != dtype && !is_as_weights && !is_narrow_index) {
    fail("OnnxModel: the input {} is {}, and the model takes {}. Convert it with to().",
         shown(declared.name), input, dtype);
  }
  if (declared.shape && !std::ranges::equal(*declared.shape, input.shape(), fits)) {
    fail(
        "OnnxModel: the input {} is {}, and the model takes {}, where -1 is any size. Pass that, "
        "or "
        "export it with dynamic axes.",
        shown(declared.name), input, *declared.shape);
  }
  return is_narrow_index ? input.to(dtype) : input;
}

std::shared_ptr<const Interpreter::Memo> Interpreter::memo_for(
    std::span<const Tensor> inputs) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      memos_, [&](const auto& memo) { return have_shapes(inputs, memo->input_shapes); });
  if (found == memos_.end()) {
    return nullptr;
  }
  memos_.splice(memos_.begin(), memos_, found);
  return memos_.front();
}

void Interpreter::keep(std::shared_ptr<const Memo> memo) const {
  const std::lock_guard lock(mutex_);
  memos_.remove_if([&](const auto& old) { return old->input_shapes == memo->input_shapes; });
  memos_.push_front(std::move(memo));
  memos_.resize(std::min(memos_.size(), most_memos));
}

std::vector<Tensor> Interpreter::run(std::span<const Tensor> inputs,
                                     std::span<const Tensor> weights, bool is_training) const {
  if (inputs.size() != plan_.inputs.size()) {
    std::string names;
    for (const std::string& name : input_names_) {
      names += (names.empty() ? "" : ", ") + shown(name);
    }
    fail("OnnxModel: it was given {} inputs, and takes {}: {}. Pass them in that order.",
         inputs.size(), input_names_.size(), names);
  }
  Run run(plan_, weights, is_training, memo_for(inputs));
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    run.set(static_cast<int>(index), checked(index, inputs[index], weights));
  }
  std::vector<Tensor> outputs = run.finish();
  if (const std::shared_ptr<Memo>& memo = run.fresh()) {
    memo->input_shapes.clear();
    for (const Tensor& input : inputs) {
      memo->input_shapes.push_back(input.shape());
    }
    keep(memo);
  }
  return outputs;
}

}  // namespace tensorlite::detail::onnx
