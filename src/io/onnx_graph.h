#pragma once

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "io/records.h"

namespace tensorlite::detail::onnx {

class Graph;

/// A tensor in a graph, which must outlive it.
struct Value {
  Graph* graph = nullptr;
  std::string name{};
};
using Values = std::vector<Value>;

enum class Type : std::uint8_t { float32 = 1, int64 = 7, string = 8, boolean = 9, float64 = 11 };
using Attributes = std::vector<std::pair<std::string_view, std::variant<int, std::string_view>>>;

/// Writes an ONNX model, of operator set 20. Add the inputs first; each has one axis, the rows.
class Graph {
 public:
  Value add_input(const std::string& name, Type type);
  /// [rows], or [rows, width]. Underscores are added to a name that an input has.
  void add_output(const std::string& name, const Value& value, Type type, std::int64_t width = 0);
  void add_metadata(std::string_view key, std::string_view value);

  /// Of float32, float64 or int64.
  Value add_constant(const Tensor& values);
  Value add_constant(const std::vector<std::string>& texts);
  /// These have no axes.
  Value add_scalar(double number);
  Value add_scalar(std::string_view text);

  /// Gives the node's outputs. A runtime quotes its `name` if it fails.
  Values add_node(std::string_view type, const Values& inputs, const Attributes& attributes,
                  int outputs = 1, const std::string& name = "");
  /// The int64 that `table` has for each text or float64, or else `other`.
  Value add_lookup(const Value& texts, const std::map<std::string, std::int64_t>& table,
                   std::int64_t other);
  Value add_lookup(const Value& numbers, const std::map<double, std::int64_t>& table,
                   std::int64_t other);
  /// `compute()` if the one boolean `is_needed` is true, and else `otherwise`. The values made in
  /// `compute` cannot be used outside it.
  Value add_if(const Value& is_needed, Type type, const std::function<Value()>& compute,
               const Value& otherwise);
  /// `value = step(i, value)` for each i below `count`, starting from `first`.
  Value add_loop(const Value& count, Type type, const Value& first,
                 const std::function<Value(const Value&, const Value&)>& step);

  /// Throws Error if it is too large for one file.
  [[nodiscard]] std::string model() const;

 private:
  std::string unused(std::string name);
  Value new_value() { return {this, unused(std::to_string(names_.size()) + ":")}; }
  Value add_initializer(ProtoWriter tensor);
  Value add_encoder(const Value& keys, const ProtoWriter& listed,
                    const std::vector<std::int64_t>& values, std::int64_t other);
  using Typed = std::vector<std::pair<Value, Type>>;
  /// The attribute `name`, holding a graph of the nodes that `outputs` adds.
  std::string inner_graph(std::string_view name, const Typed& inputs,
                          const std::function<Typed()>& outputs);

  ProtoWriter nodes_;     // Of the graph being written, which may be an inner one.
  ProtoWriter declared_;  // The inputs, outputs and constants.
  std::vector<std::string> metadata_;
  std::set<std::string> names_;
  std::map<std::uint64_t, Value> scalars_;  // By their bits.
};

}  // namespace tensorlite::detail::onnx
