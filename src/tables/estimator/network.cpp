#include "tables/estimator/network.h"

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr const char* input_gates_name = "gates.inputs";
constexpr const char* slot_gates_name = "gates.features";
/// From this many rows on, a step updates only the rows of an embedding that its batch uses.
constexpr std::int64_t sparse_rows = 2048;

Tensor uniform(const Shape& shape, double bound, std::uint64_t key) {
  Tensor result = empty(shape);
  auto* const values = elements_to_fill<float>(result);
  for (std::int64_t i = 0; i < result.numel(); ++i) {
    const double share = static_cast<double>(mix(key, i) >> 11U) * 0x1p-53;
    values[i] = static_cast<float>(bound * (2 * share - 1));
  }
  return result;
}

}  // namespace

const Batch& InputBuffer::fill(const EncodedRows& encoded, RowSpan rows) {
  if (batch_.size() == 0 || batch_.rows() != std::ssize(rows)) {
    batch_ = {empty({std::ssize(rows), encoder_.width(with_bins_)})};
    for (const Slot& slot : encoder_.slots()) {
      if (slot.kind == Slot::Kind::embedded) {
        batch_.push_back(empty({std::ssize(rows)}, int64));
      }
    }
  }
  ids_.clear();
  for (std::size_t i = 1; i < batch_.size(); ++i) {
    ids_.push_back(elements_to_fill<std::int64_t>(batch_[i]));
  }
  encoder_.expand(encoded, rows, with_bins_, elements_to_fill<float>(batch_[0]), ids_);
  return batch_;
}

Network::Network(const Encoder& encoder, const NetworkShape& shape)
    : with_bins_(shape.with_bins), widths_{encoder.width(shape.with_bins)} {
  widths_.insert(widths_.end(), shape.hidden_units.begin(), shape.hidden_units.end());
  widths_.push_back(shape.outputs);
  for (const Slot& slot : encoder.slots()) {
    if (slot.kind == Slot::Kind::embedded) {
      embedding_shapes_.push_back({slot.width, slot.embedding_width});
      embedded_width_ += slot.embedding_width;
    } else if (slot.is_input() && (slot.kind != Slot::Kind::bins || with_bins_)) {
      slot_widths_.push_back(slot.width);
    }
  }
  weights_.resize(widths_.size() - 1);
  biases_.resize(widths_.size() - 1);
  embeddings_.resize(embedding_shapes_.size());
}

std::vector<std::int64_t> Network::slot_of_input() const {
  std::vector<std::int64_t> slots;
  std::int64_t slot = 0;
  for (const std::int64_t width : slot_widths_) {
    slots.insert(slots.end(), width, slot++);
  }
  // With only bins or embeddings, the first input is a constant.
  slots.insert(slots.begin(), widths_[0] - slots.size(), slot);
  return slots;
}

template <class Visit>
void Network::each_tensor(Visit visit) {
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    visit(text("layers.{}.weight", i), weights_[i], Shape{widths_[i + 1], widths_[i]});
    visit(text("layers.{}.bias", i), biases_[i], Shape{widths_[i + 1]});
  }
  for (std::size_t i = 0; i < embeddings_.size(); ++i) {
    visit(text("embeddings.{}.weight", i), embeddings_[i], embedding_shapes_[i]);
  }
  if (embedded_width_ > 0) {
    visit("embedded.weight", embedded_weight_, Shape{widths_[1], embedded_width_});
  }
}

void Network::members(nn::Members& members) {
  each_tensor([&](const std::string& name, Tensor& tensor, const Shape& /*shape*/) {
    members.parameter(name, tensor);
  });
  members.parameter(input_gates_name, input_gates_);
  members.parameter(slot_gates_name, slot_gates_);
}

void Network::initialise(std::uint64_t key, bool with_gates) {
  double bound = 0;
  each_tensor([&](const std::string& name, Tensor& tensor, const Shape& shape) {
    // A bias takes the bound of the weight before it. An embedding starts at zero, so that a row
    // which training never reaches has no effect.
    if (shape.size() == 2) {
      bound = name.starts_with("embeddings") ? 0 : 1 / std::sqrt(static_cast<double>(shape[1]));
    }
    tensor = uniform(shape, bound, mix(key, hash_text(name))).set_requires_grad();
  });
  if (with_gates) {
    const std::vector<std::int64_t> slots = slot_of_input();
    gate_index_ = tensor(slots);
    input_gates_ = ones({widths_[0]}).set_requires_grad();
    slot_gates_ = full({std::ranges::max(slots) + 1}, with_bins_ ? 0.3 : 1.0);
    slot_gates_.set_requires_grad();
  }
}

void Network::adopt(const StateDict& state, const std::string& prefix, const std::string& source) {
  const auto guard = no_grad();
  each_tensor([&](const std::string& name, Tensor& tensor, const Shape& shape) {
    tensor = stored_tensor(state, prefix + name, shape, float32, source).detach();
  });
  if (state.contains(prefix + input_gates_name)) {
    gate_index_ = tensor(slot_of_input());
    input_gates_ = state.at(prefix + input_gates_name);
    slot_gates_ = state.at(prefix + slot_gates_name);
    weights_[0] = first_weight();
  }
  gate_index_ = input_gates_ = slot_gates_ = {};
}

Tensor Network::first_weight() const {
  if (!input_gates_.defined()) {
    return weights_[0];
  }
  return weights_[0] * (input_gates_ * index_select(slot_gates_, 0, gate_index_));
}

std::vector<Tensor> Network::gates() const {
  return input_gates_.defined() ? std::vector{input_gates_, slot_gates_} : std::vector<Tensor>{};
}

Tensor Network::forward(const Batch& inputs, double dropout_rate, std::size_t dense) const {
  Tensor x = linear(inputs[dense], first_weight(), biases_[0]);
  if (!embeddings_.empty()) {
    std::vector<Tensor> embedded;
    embedded.reserve(embeddings_.size());
    for (std::size_t i = 0; i < embeddings_.size(); ++i) {
      embedded.push_back(
          embedding(inputs[i + 1], embeddings_[i], embedding_shapes_[i][0] >= sparse_rows));
    }
    x = x + linear(embedded.size() == 1 ? embedded[0] : cat(embedded, 1), embedded_weight_);
  }
  for (std::size_t i = 1; i < weights_.size(); ++i) {
    x = relu(x);
    x = linear(dropout_rate > 0 ? dropout(x, dropout_rate) : x, weights_[i], biases_[i]);
  }
  return x;
}

std::vector<double> Network::run(const Encoder& encoder, const EncodedRows& encoded,
                                 RowSpan rows) const {
  const Device device = biases_[0].device();
  const std::size_t block_rows = device.kind() == Device::Kind::cuda ? 8192 : 256;
  const auto guard = no_grad();
  InputBuffer buffer(encoder, with_bins_);
  std::vector<double> outputs;
  outputs.reserve(rows.size() * widths_.back());
  for (std::size_t first = 0; first < rows.size(); first += block_rows) {
    const RowSpan block = rows.subspan(first, std::min(block_rows, rows.size() - first));
    Batch inputs;
    for (const Tensor& input : buffer.fill(encoded, block)) {
      inputs.push_back(input.to(device));
    }
    const Tensor output = forward(inputs).to(Device()).contiguous();
    const auto* values = output.data<const float>();
    outputs.insert(outputs.end(), values, values + output.numel());
  }
  return outputs;
}

double Network::step_cost(std::int64_t rows) const {
  constexpr double per_step = 1e6;
  constexpr double per_weight = 100;  // The update is bound by memory, not by arithmetic.
  double weights = static_cast<double>(embedded_width_ * widths_[1]);
  for (std::size_t i = 0; i + 1 < widths_.size(); ++i) {
    weights += static_cast<double>(widths_[i] * widths_[i + 1]);
  }
  const double products = 6 * weights - 2 * static_cast<double>(widths_[0] * widths_[1]);
  return per_step + per_weight * weights + static_cast<double>(rows) * products;
}

const Tensor& stored_tensor(const StateDict& state, const std::string& name, const Shape& shape,
                            DType dtype, const std::string& source) {
  const auto found = state.find(name);
  if (found == state.end()) {
    fail("{}: the tensor '{}' is missing, so the file is damaged. Use another copy.", source, name);
  }
  const Tensor& stored = found->second;
  if (stored.shape() != shape || stored.dtype() != dtype) {
    fail("{}: the tensor '{}' is {} where the model needs {}{}. Use another copy.", source, name,
         stored, dtype, shape);
  }
  return stored;
}

}  // namespace tensorlite::detail
