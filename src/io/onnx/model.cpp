#include <tensorlite/io/onnx.h>

#include <new>

#include "core/thread_state.h"
#include "io/files.h"
#include "io/onnx/interpreter.h"

namespace tensorlite {

namespace onnx = detail::onnx;

namespace {

onnx::Plan plan_for(const std::filesystem::path& path) {
  detail::refuse_lfs_pointer(detail::read_start(path, detail::lfs_pointer_start.size()),
                             path.string());
  try {
    onnx::Plan plan = onnx::flatten(onnx::read_file(path));
    onnx::assign_roles(plan);
    onnx::recognise_idioms(plan);
    onnx::bind(plan);
    return plan;
  } catch (const Error& error) {
    detail::fail("{}: {}", path.string(), std::string_view(error.what()));
  } catch (const std::bad_alloc&) {
    detail::fail("{}: there is not enough memory to load it. Free some.", path.string());
  }
}

}  // namespace

const std::vector<std::string>& OnnxModel::input_names() const {
  return interpreter_->input_names();
}

const std::vector<std::string>& OnnxModel::output_names() const {
  return interpreter_->plan().output_names;
}

bool OnnxModel::takes_any_rows() const {
  const std::vector<onnx::Declared>& inputs = interpreter_->plan().inputs;
  const Shape first = inputs.empty() ? Shape() : inputs[0].shape.value_or(Shape{-1});
  return !first.empty() && first[0] < 0;
}

std::vector<Tensor> OnnxModel::run(const std::vector<Tensor>& inputs) const {
  return interpreter_->run(inputs, weights_, is_training());
}

void OnnxModel::members(nn::Members& members) {
  const onnx::Plan& plan = interpreter_->plan();
  for (std::size_t index = 0; index < weights_.size(); ++index) {
    const onnx::Slot& slot = plan.slots[plan.weights[index]];
    slot.role == onnx::Role::parameter ? members.parameter(slot.name, weights_[index])
                                       : members.buffer(slot.name, weights_[index]);
  }
}

OnnxModel load_onnx(const std::filesystem::path& path) {
  const detail::PlainOps plain;
  onnx::Plan plan = plan_for(path);
  OnnxModel model;
  for (const int weight : plan.weights) {
    onnx::Slot& slot = plan.slots[weight];
    model.weights_.push_back(
        std::exchange(slot.values, {}).set_requires_grad(slot.role == onnx::Role::parameter));
  }
  model.interpreter_ = std::make_shared<const onnx::Interpreter>(std::move(plan));
  model.train();  // That lists its members, which marks them as a module's.
  return model;
}

}  // namespace tensorlite
