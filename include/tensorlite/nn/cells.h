#pragma once

// One step of an LSTM or a GRU, for loops of your own. The weights' names, layouts and initial
// values are PyTorch's. For a whole sequence, the layers of recurrent.h are much faster.

#include <tensorlite/nn/module.h>
#include <tensorlite/nn/recurrent.h>

#include <cstdint>

namespace tensorlite {

namespace nn {

struct CellOptions {
  bool bias = true;
};

}  // namespace nn

namespace detail {

/// All that the two cells have in common.
class CellParameters {
 public:
  Tensor weight_ih;  ///< [gates * hidden_size, input_size]
  Tensor weight_hh;  ///< [gates * hidden_size, hidden_size]
  Tensor bias_ih;
  Tensor bias_hh;

 protected:
  CellParameters(const char* name, std::int64_t gates, std::int64_t input_size,
                 std::int64_t hidden_size, const nn::CellOptions& options);
  void list(nn::Members& members);
  /// `state`, or zeros if it is undefined. Throws Error unless it and `x` fit.
  [[nodiscard]] Tensor checked(const char* name, const Tensor& x, const Tensor& state) const;
};

}  // namespace detail

namespace nn {

class LSTMCell : public Module<LSTMCell>, public detail::CellParameters {
 public:
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : CellParameters("LSTMCell", 4, input_size, hidden_size, options) {}

  /// `x` is [rows, input_size]. Each state is [rows, hidden_size], or undefined for zeros.
  [[nodiscard]] RecurrentState forward(const Tensor& x, const RecurrentState& state = {}) const;
  /// Spelled out so that braces can be an argument, as in `cell(x, {hidden, memory})`.
  RecurrentState operator()(const Tensor& x, const RecurrentState& state = {}) const {
    return Module::operator()(x, state);
  }
  void members(Members& members) { list(members); }
};

class GRUCell : public Module<GRUCell>, public detail::CellParameters {
 public:
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : CellParameters("GRUCell", 3, input_size, hidden_size, options) {}

  /// `x` is [rows, input_size], and `hidden` is [rows, hidden_size] or undefined for zeros.
  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& hidden = {}) const;
  void members(Members& members) { list(members); }
};

}  // namespace nn
}  // namespace tensorlite
