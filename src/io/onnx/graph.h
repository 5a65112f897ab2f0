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

#include "io/onnx/schema.h"

namespace tensorlite::detail::onnx {

class Graph;

/// A tensor in a graph, which must outlive it.
struct Value {
  Graph* graph = nullptr;
  std::string name{};
};
using Values = std::vector<Value>;

using Attributes = std::vector<
    std::pair<std::string_view, std::variant<std::int64_t, float, std::string_view, Shape>>>;

/// The size of each axis, or a name for one that varies. An empty name says nothing.
using Dimensions = std::vector<std::variant<std::int64_t, std::string>>;

/// Writes an ONNX model, of operator set 20. Add the inputs first.
class Graph {
 public:
  Value add_input(const std::string& name, Type type, const Dimensions& shape = {"rows"});
  /// Underscores are added to a name that is taken.
  void add_output(const std::string& name, const Value& value, Type type,
                  const Dimensions& shape = {"rows"});
  void add_metadata(std::string_view key, std::string_view value);

  Value add_weight(const std::string& name, const Tensor& values, Role role);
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
  Value add_initializer(std::string tensor, const std::string& name = "");
  Value add_encoder(const Value& keys, const std::string& listed,
                    const std::vector<std::int64_t>& values, std::int64_t other);
  /// `attributes` are messages.
  void write_node(std::string_view type, const Values& inputs, const Values& outputs,
                  const std::vector<std::string>& attributes, const std::string& name = "");
  using Typed = std::vector<std::pair<Value, Type>>;
  /// The attribute `name`, holding a graph of the nodes that `outputs` adds.
  std::string inner_graph(std::string_view name, const Typed& inputs,
                          const std::function<Typed()>& outputs);

  // These two are fields of a graph's message.
  std::string nodes_;     // Of the graph being written, which may be an inner one.
  std::string declared_;  // The inputs, outputs and constants.
  std::string metadata_;  // Fields of the model.
  std::set<std::string> names_;
  std::map<std::uint64_t, Value> scalars_;  // By their bits.
};

}  // namespace tensorlite::detail::onnx
