#include "io/onnx/operators/operator.h"

#include "core/raw_bytes.h"
#include "core/tensor_impl.h"
#include "core/thread_state.h"

namespace tensorlite::detail::onnx {
namespace {

/// Converting values that are at hand must not become part of a recording.
template <class T>
std::vector<T> read(const Tensor& values) {
  if (impl(values).storage->is_pending()) {
    return values.to_vector<T>();
  }
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  return values.to_vector<T>();
}

}  // namespace

const Datum& Call::datum(std::size_t index) const {
  if (!has(index)) {
    fail("it lacks its input number {}", index + 1);
  }
  return frame_[step.inputs[index]];
}

Tensor Call::operator[](std::size_t index) const {
  const Tensor& value = datum(index).tensor;
  require(value.defined(), "input, which is a sequence,");
  return is_gpu(frame_.device) && !step.is_fixed ? value.to(frame_.device) : value;
}

std::vector<Tensor> Call::all() const {
  std::vector<Tensor> inputs{(*this)[0]};
  for (std::size_t index = 1; index < step.inputs.size(); ++index) {
    inputs.push_back((*this)[index]);
  }
  return inputs;
}

bool Call::is_buffer(std::size_t index) const {
  const Tensor& value = datum(index).tensor;
  for (std::size_t weight = 0; weight < frame_.weights.size(); ++weight) {
    if (frame_.weights[weight].is_same(value)) {
      return frame_.plan.slots[frame_.plan.weights[weight]].role == Role::buffer;
    }
  }
  return false;
}

Shape Call::integers(std::size_t index) const {
  if (!has(index)) {
    return {};
  }
  const Tensor& values = datum(index).tensor;
  if (values.dtype() != int64 || !values.is_contiguous() || !is_fixed(index)) {
    return read<std::int64_t>(values);
  }
  const auto* const first = reinterpret_cast<const std::int64_t*>(bytes_to_read(values).data());
  return {first, first + values.numel()};
}

std::vector<double> Call::reals(std::size_t index) const {
  return has(index) ? read<double>(datum(index).tensor) : std::vector<double>();
}

std::int64_t Call::integer(std::size_t index, std::int64_t otherwise) const {
  return has(index) ? datum(index).tensor.item<std::int64_t>() : otherwise;
}

double Call::real(std::size_t index, double otherwise) const {
  return has(index) ? datum(index).tensor.item() : otherwise;
}

void Call::give(std::size_t index, Datum value) const {
  if (step.gives(index)) {
    results_[step.outputs[index]] = std::move(value);
  }
}

const Operator* find_operator(std::string_view type) {
  for (const Operators family :
       {elementwise_operators(), reduction_operators(), shape_operators(), indexing_operators(),
        image_operators(), layer_operators(), attention_operators(), recurrent_operators()}) {
    if (const auto found = std::ranges::find(family, type, &Operator::name);
        found != family.end()) {
      return &*found;
    }
  }
  return nullptr;
}

std::int64_t axis_among(std::int64_t rank, std::int64_t axis) {
  if (axis < -rank || axis >= rank) {
    fail("there is no axis {} among {}", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

void require(bool holds, std::string_view what) {
  if (!holds) {
    fail("its {} does not fit its other inputs and attributes", what);
  }
}

Shape operator+(Shape a, const Shape& b) {
  for (const std::int64_t size : b) {
    a.push_back(size);
  }
  return a;
}

Axes axes_from(std::int64_t first, std::int64_t end) {
  Axes axes;
  for (std::int64_t axis = first; axis < end; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

Tensor moved(const Tensor& x, std::int64_t from, std::int64_t to) {
  Axes order = axes_from(0, x.dim());
  const std::int64_t axis = axis_among(x.dim(), from);
  order.erase_at(axis);
  order.insert_at(axis_among(x.dim(), to), axis);
  return x.permute(order);
}

}  // namespace tensorlite::detail::onnx
