#pragma once

#include <tensorlite/data/batch.h>
#include <tensorlite/nn/module.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tables/estimator/examples.h"
#include "tables/features/encoder.h"

namespace tensorlite::detail {

struct NetworkShape {
  bool with_bins = true;
  std::vector<std::int64_t> hidden_units{};
  std::int64_t outputs = 1;
};

/// A network's inputs for some rows, in tensors that the next rows reuse.
class InputBuffer {
 public:
  InputBuffer(const Encoder& encoder, bool with_bins) : encoder_(encoder), with_bins_(with_bins) {}

  /// The dense inputs, then the row numbers for each embedding. Valid until the next call.
  const Batch& fill(const EncodedRows& encoded, RowSpan rows);
  /// Leaves the last batch to whoever has it.
  void let_go() { batch_ = {}; }

 private:
  const Encoder& encoder_;
  bool with_bins_;
  Batch batch_;
  std::vector<std::int64_t*> ids_;
};

/// A ReLU perceptron over an Encoder's inputs.
///
/// While it trains, each input and each feature may have a gate that scales its weights. Weight
/// decay on such a product drives the useless ones to zero, which a plain network cannot do.
class Network : public nn::Module<Network> {
 public:
  /// Without tensors.
  Network(const Encoder& encoder, const NetworkShape& shape);
  /// Draws the weights from `key` alone, leaving the thread's generator as it is.
  void initialise(std::uint64_t key, bool with_gates);
  /// Shares the tensors named `prefix` + name in `state`, with any gates multiplied out.
  /// Throws Error, naming `source`, unless they are there and fit.
  void adopt(const StateDict& state, const std::string& prefix, const std::string& source);

  /// `inputs` starts as InputBuffer's batch does, but has this network's dense inputs at `dense`.
  [[nodiscard]] Tensor forward(const Batch& inputs, double dropout_rate = 0,
                               std::size_t dense = 0) const;
  /// [rows, outputs], computed a block at a time where its tensors are.
  [[nodiscard]] std::vector<double> run(const Encoder& encoder, const EncodedRows& encoded,
                                        RowSpan rows) const;
  void members(nn::Members& members);

  [[nodiscard]] bool with_bins() const { return with_bins_; }
  [[nodiscard]] std::vector<std::int64_t> hidden_units() const {
    return {widths_.begin() + 1, widths_.end() - 1};
  }
  /// [outputs, inputs] for each layer. The first one's inputs do not include the embeddings.
  [[nodiscard]] const std::vector<Tensor>& weights() const { return weights_; }
  [[nodiscard]] const std::vector<Tensor>& biases() const { return biases_; }
  [[nodiscard]] const std::vector<Tensor>& embeddings() const { return embeddings_; }
  /// Undefined without embeddings.
  [[nodiscard]] const Tensor& embedded_weight() const { return embedded_weight_; }
  [[nodiscard]] std::vector<Tensor> gates() const;
  /// About how many floating-point operations a step on `rows` rows is worth.
  [[nodiscard]] double step_cost(std::int64_t rows) const;

 private:
  /// Calls `visit(name, tensor, shape)` for all but the gates.
  template <class Visit>
  void each_tensor(Visit visit);
  [[nodiscard]] Tensor first_weight() const;
  [[nodiscard]] std::vector<std::int64_t> slot_of_input() const;

  bool with_bins_;
  std::vector<std::int64_t> widths_;  // From the inputs to the outputs.
  std::vector<Shape> embedding_shapes_;
  std::int64_t embedded_width_ = 0;
  std::vector<std::int64_t> slot_widths_;  // Of those that have a gate.
  std::vector<Tensor> weights_;
  std::vector<Tensor> biases_;
  std::vector<Tensor> embeddings_;
  Tensor embedded_weight_;  // The first layer's weights for the embeddings.
  Tensor input_gates_;
  Tensor slot_gates_;
  Tensor gate_index_;
};

/// `state[name]`. Throws Error, naming `source`, unless it is there with this shape and dtype.
[[nodiscard]] const Tensor& stored_tensor(const StateDict& state, const std::string& name,
                                          const Shape& shape, DType dtype,
                                          const std::string& source);

}  // namespace tensorlite::detail
