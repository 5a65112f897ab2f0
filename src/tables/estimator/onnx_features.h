#pragma once

// An ONNX graph's inputs, and what an Encoder makes of them.

#include "io/onnx/graph.h"
#include "tables/features/encoder.h"

namespace tensorlite::detail::onnx {

class Features {
 public:
  /// Adds an input for each of the encoder's columns. `formats` says how training read them.
  /// Throws Error, naming its column, for a feature that ONNX cannot express.
  Features(Graph& graph, const Encoder& encoder, const std::vector<ColumnFormat>& formats);

  /// [rows] of float64, with NaN for missing. Dates and times are in seconds.
  [[nodiscard]] const Value& numbers(const std::string& column) const {
    return columns_.at(column).numbers;
  }
  /// For each of the encoder's slots, [rows] of float64: what `Encoder::encode` gives, before that
  /// rounds it to a float32.
  [[nodiscard]] const Values& slots() const { return slots_; }
  /// What `Encoder::expand` writes for an input that is not embedded, as [rows, width] of float64.
  [[nodiscard]] const Value& expanded(std::size_t slot) const { return expanded_[slot]; }

 private:
  /// Those that no feature needs may be absent.
  struct Cells {
    const CellReader* reader = nullptr;
    Value texts{};
    Value numbers{};
    Value clocks{};
  };

  [[nodiscard]] static Cells read(const Value& input, const InputColumn& column, Type type,
                                  bool needs_numbers);
  [[nodiscard]] Value positions(const FittedFeature& fitted) const;
  void add_slot(const Slot& slot, const FittedFeature& fitted);

  std::map<std::string, Cells> columns_;
  Values slots_;
  Values expanded_;
};

}  // namespace tensorlite::detail::onnx
