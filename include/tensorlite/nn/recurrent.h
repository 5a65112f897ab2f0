#pragma once

// Recurrent layers. Their formulas and their weights' names, layouts and initial values are
// PyTorch's. Unlike there, rows come first by default, since axis 0 of a Batch is its rows.

#include <tensorlite/nn/module.h>

#include <cstdint>
#include <vector>

namespace tensorlite {

namespace nn {

struct RecurrentOptions {
  std::int64_t layers = 1;
  /// Adds a pass from each row's last step to its first; its features follow the forward pass's.
  bool bidirectional = false;
  /// In training mode, on the output of each layer but the last.
  double dropout = 0;
  bool bias = true;
  /// `false` makes input and output [steps, rows, features], which is PyTorch's default.
  bool batch_first = true;
};

/// Each is [layers * directions, rows, hidden_size]. As an initial state, undefined means zeros.
struct RecurrentState {
  Tensor hidden{};
  Tensor cell{};  ///< Undefined for a GRU.
};

struct RecurrentResult {
  /// The last layer's [rows, steps, directions * hidden_size], zero beyond each row's length.
  Tensor output{};
  /// After each row's own last step, or its first in the reverse direction.
  RecurrentState state{};
};

}  // namespace nn

namespace detail {

/// All that an LSTM and a GRU have in common.
class RecurrentLayers {
 public:
  enum class Kind : std::uint8_t { lstm, gru };

  RecurrentLayers(Kind kind, std::int64_t input_size, std::int64_t hidden_size,
                  const nn::RecurrentOptions& options);

  [[nodiscard]] nn::RecurrentResult run(const Tensor& x, const Tensor& lengths,
                                        const nn::RecurrentState& initial, bool training) const;
  void list(nn::Members& members);

 private:
  /// One layer in one direction.
  struct Pass {
    Tensor input;
    Tensor hidden;
    Tensor input_bias;
    Tensor hidden_bias;
  };

  [[nodiscard]] const char* name() const { return kind_ == Kind::lstm ? "LSTM" : "GRU"; }
  [[nodiscard]] std::int64_t directions() const { return options_.bidirectional ? 2 : 1; }
  [[nodiscard]] std::int64_t row_axis() const { return options_.batch_first ? 0 : 1; }
  void require_input(const Tensor& x) const;
  void require_state(const Tensor& x, const nn::RecurrentState& state) const;

  Kind kind_;
  std::int64_t input_size_;
  std::int64_t hidden_size_;
  nn::RecurrentOptions options_;
  std::vector<Pass> passes_;
};

template <RecurrentLayers::Kind kind>
class Recurrent : public nn::Module<Recurrent<kind>> {
 public:
  /// Weights and biases start uniform within 1 / sqrt(hidden_size) of zero.
  Recurrent(std::int64_t input_size, std::int64_t hidden_size,
            const nn::RecurrentOptions& options = {})
      : layers_(kind, input_size, hidden_size, options) {}
  Recurrent(const Recurrent&) = default;
  Recurrent& operator=(const Recurrent&) & = default;

  /// `x` is [rows, steps, input_size]. With integer `lengths` [rows], each row gets the result that
  /// it would get alone, whatever lies beyond its length. Throws Error for a length that is 0 or
  /// beyond `steps`.
  [[nodiscard]] nn::RecurrentResult forward(const Tensor& x, const Tensor& lengths = {},
                                            const nn::RecurrentState& initial = {}) const {
    return layers_.run(x, lengths, initial, this->is_training());
  }
  /// Spelled out so that braces can be arguments, as in `lstm(x, {}, {hidden, cell})`.
  nn::RecurrentResult operator()(const Tensor& x, const Tensor& lengths = {},
                                 const nn::RecurrentState& initial = {}) const {
    return forward(x, lengths, initial);
  }
  /// "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", "weight_ih_l0_reverse", ...
  void members(nn::Members& members) { layers_.list(members); }

 private:
  RecurrentLayers layers_;
};

}  // namespace detail

namespace nn {

///     const nn::LSTM lstm(40, 128, {.layers = 2, .bidirectional = true});
///     const Tensor features = lstm(frames, lengths).output;  // [rows, steps, 256]
using LSTM = detail::Recurrent<detail::RecurrentLayers::Kind::lstm>;
using GRU = detail::Recurrent<detail::RecurrentLayers::Kind::gru>;

}  // namespace nn
}  // namespace tensorlite
