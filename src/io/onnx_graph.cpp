#include "io/onnx_graph.h"

#include <bit>
#include <span>

#include "core/fail.h"
#include "core/raw_bytes.h"

namespace tensorlite::detail::onnx {
namespace {

// The numbers of the fields in onnx.proto.
namespace model_field {
constexpr int ir_version = 1, producer = 2, graph = 7, operator_set = 8, metadata = 14;
}
namespace graph_field {
constexpr int node = 1, name = 2, initializer = 5, input = 11, output = 12;
}
namespace node_field {
constexpr int input = 1, output = 2, name = 3, type = 4, attribute = 5, domain = 7;
}
namespace attribute_field {
constexpr int name = 1, integer = 3, text = 4, tensor = 5, graph = 6, integers = 8, texts = 9;
constexpr int type = 20;
constexpr int of_integer = 2, of_text = 3, of_tensor = 4, of_graph = 5, of_integers = 7;
constexpr int of_texts = 8;
}  // namespace attribute_field
namespace tensor_field {
constexpr int size = 1, type = 2, text = 6, name = 8, bytes = 9;
}

constexpr std::string_view learning_domain = "ai.onnx.ml";

ProtoWriter of_type(Type type) { return ProtoWriter().integer(1, static_cast<int>(type)); }

ProtoWriter by_rows(Type type, std::int64_t width) {
  ProtoWriter shape;
  shape.bytes(1, ProtoWriter().bytes(2, "rows").message());
  if (width > 0) {
    shape.bytes(1, ProtoWriter().integer(1, width).message());
  }
  return of_type(type).bytes(2, shape.message());
}

std::string value_info(const Value& value, const ProtoWriter& tensor_type) {
  return ProtoWriter()
      .bytes(1, value.name)
      .bytes(2, ProtoWriter().bytes(1, tensor_type.message()).message())
      .message();
}

ProtoWriter tensor_of(Type type, std::span<const std::byte> bytes = {}) {
  ProtoWriter tensor;
  tensor.integer(tensor_field::type, static_cast<int>(type));
  if (type != Type::string) {
    tensor.bytes(tensor_field::bytes, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  return tensor;
}

ProtoWriter attribute(std::string_view name, int type) {
  return ProtoWriter().bytes(attribute_field::name, name).integer(attribute_field::type, type);
}

std::string integer_attribute(std::string_view name, std::int64_t value) {
  return attribute(name, attribute_field::of_integer)
      .integer(attribute_field::integer, value)
      .message();
}

ProtoWriter node(std::string_view type, const Values& inputs, const Values& outputs) {
  ProtoWriter result;
  for (const Value& input : inputs) {
    result.bytes(node_field::input, input.name);
  }
  for (const Value& output : outputs) {
    result.bytes(node_field::output, output.name);
  }
  return result.bytes(node_field::type, type);
}

}  // namespace

std::string Graph::unused(std::string name) {
  while (!names_.insert(name).second) {
    name += '_';
  }
  return name;
}

Value Graph::add_input(const std::string& name, Type type) {
  Value input{this, unused(name)};
  declared_.bytes(graph_field::input, value_info(input, by_rows(type, 0)));
  return input;
}

void Graph::add_output(const std::string& name, const Value& value, Type type, std::int64_t width) {
  const Value output{this, unused(name)};
  nodes_.bytes(graph_field::node, node("Identity", {value}, {output}).message());
  declared_.bytes(graph_field::output, value_info(output, by_rows(type, width)));
}

void Graph::add_metadata(std::string_view key, std::string_view value) {
  metadata_.push_back(ProtoWriter().bytes(1, key).bytes(2, value).message());
}

Value Graph::add_initializer(ProtoWriter tensor) {
  Value value = new_value();
  declared_.bytes(graph_field::initializer, tensor.bytes(tensor_field::name, value.name).message());
  return value;
}

Value Graph::add_constant(const Tensor& values) {
  const Tensor flat = values.contiguous();
  const Type type = flat.dtype() == float32   ? Type::float32
                    : flat.dtype() == float64 ? Type::float64
                                              : Type::int64;
  ProtoWriter tensor = tensor_of(type, bytes_to_read(flat));
  for (const std::int64_t size : flat.shape()) {
    tensor.integer(tensor_field::size, size);
  }
  return add_initializer(std::move(tensor));
}

Value Graph::add_constant(const std::vector<std::string>& texts) {
  ProtoWriter tensor = tensor_of(Type::string).integer(tensor_field::size, std::ssize(texts));
  for (const std::string& each : texts) {
    tensor.bytes(tensor_field::text, each);
  }
  return add_initializer(std::move(tensor));
}

Value Graph::add_scalar(double number) {
  Value& known = scalars_[std::bit_cast<std::uint64_t>(number)];
  if (known.graph == nullptr) {
    known = add_initializer(tensor_of(Type::float64, std::as_bytes(std::span(&number, 1))));
  }
  return known;
}

Value Graph::add_scalar(std::string_view text) {
  return add_initializer(tensor_of(Type::string).bytes(tensor_field::text, text));
}

Values Graph::add_node(std::string_view type, const Values& inputs, const Attributes& attributes,
                       int outputs, const std::string& name) {
  Values results(outputs);
  for (Value& each : results) {
    each = new_value();
  }
  ProtoWriter added = node(type, inputs, results);
  for (const auto& entry : attributes) {
    const int* const integer = std::get_if<int>(&entry.second);
    added.bytes(node_field::attribute,
                integer != nullptr
                    ? integer_attribute(entry.first, *integer)
                    : attribute(entry.first, attribute_field::of_text)
                          .bytes(attribute_field::text, std::get<std::string_view>(entry.second))
                          .message());
  }
  if (!name.empty()) {
    added.bytes(node_field::name, unused(name));
  }
  nodes_.bytes(graph_field::node, added.message());
  return results;
}

Value Graph::add_encoder(const Value& keys, const ProtoWriter& listed,
                         const std::vector<std::int64_t>& values, std::int64_t other) {
  ProtoWriter found = attribute("values_int64s", attribute_field::of_integers);
  for (const std::int64_t value : values) {
    found.integer(attribute_field::integers, value);
  }
  Value output = new_value();
  nodes_.bytes(graph_field::node,
               node("LabelEncoder", {keys}, {output})
                   .bytes(node_field::attribute, listed.message())
                   .bytes(node_field::attribute, found.message())
                   .bytes(node_field::attribute, integer_attribute("default_int64", other))
                   .bytes(node_field::domain, learning_domain)
                   .message());
  return output;
}

Value Graph::add_lookup(const Value& texts, const std::map<std::string, std::int64_t>& table,
                        std::int64_t other) {
  ProtoWriter listed = attribute("keys_strings", attribute_field::of_texts);
  std::vector<std::int64_t> values;
  for (const auto& entry : table) {
    listed.bytes(attribute_field::texts, entry.first);
    values.push_back(entry.second);
  }
  return add_encoder(texts, listed, values, other);
}

Value Graph::add_lookup(const Value& numbers, const std::map<double, std::int64_t>& table,
                        std::int64_t other) {
  std::vector<double> keys;
  std::vector<std::int64_t> values;
  for (const auto& entry : table) {
    keys.push_back(entry.first);
    values.push_back(entry.second);
  }
  const ProtoWriter tensor = tensor_of(Type::float64, std::as_bytes(std::span(keys)))
                                 .integer(tensor_field::size, std::ssize(keys));
  return add_encoder(numbers,
                     attribute("keys_tensor", attribute_field::of_tensor)
                         .bytes(attribute_field::tensor, tensor.message()),
                     values, other);
}

std::string Graph::inner_graph(std::string_view name, const Typed& inputs,
                               const std::function<Typed()>& outputs) {
  ProtoWriter outer = std::exchange(nodes_, {});
  for (const auto& input : inputs) {
    // A loop's index and condition must say that they have no axes.
    ProtoWriter type = of_type(input.second);
    const bool is_scalar = &input != &inputs.back();
    nodes_.bytes(graph_field::input, value_info(input.first, is_scalar ? type.bytes(2, "") : type));
  }
  for (const auto& output : outputs()) {
    const Value own = add_node("Identity", {output.first}, {})[0];
    nodes_.bytes(graph_field::output, value_info(own, of_type(output.second)));
  }
  ProtoWriter inner = std::exchange(nodes_, std::move(outer));
  return attribute(name, attribute_field::of_graph)
      .bytes(attribute_field::graph, inner.bytes(graph_field::name, name).message())
      .message();
}

Value Graph::add_if(const Value& is_needed, Type type, const std::function<Value()>& compute,
                    const Value& otherwise) {
  const std::string yes = inner_graph("then_branch", {}, [&] { return Typed{{compute(), type}}; });
  const std::string no = inner_graph("else_branch", {}, [&] { return Typed{{otherwise, type}}; });
  Value output = new_value();
  nodes_.bytes(graph_field::node, node("If", {is_needed}, {output})
                                      .bytes(node_field::attribute, yes)
                                      .bytes(node_field::attribute, no)
                                      .message());
  return output;
}

Value Graph::add_loop(const Value& count, Type type, const Value& first,
                      const std::function<Value(const Value&, const Value&)>& step) {
  const Value index = new_value();
  const Value goes_on = new_value();
  const Value carried = new_value();
  const std::string body =
      inner_graph("body", {{index, Type::int64}, {goes_on, Type::boolean}, {carried, type}}, [&] {
        return Typed{{goes_on, Type::boolean}, {step(index, carried), type}};
      });
  Value output = new_value();
  nodes_.bytes(
      graph_field::node,
      node("Loop", {count, Value(), first}, {output}).bytes(node_field::attribute, body).message());
  return output;
}

std::string Graph::model() const {
  const auto operator_set = [](std::string_view domain, int version) {
    return ProtoWriter().bytes(1, domain).integer(2, version).message();
  };
  ProtoWriter model;
  model.integer(model_field::ir_version, 9)
      .bytes(model_field::producer, "tensorlite")
      .bytes(model_field::graph, nodes_.message() + declared_.message() +
                                     ProtoWriter().bytes(graph_field::name, "model").message())
      .bytes(model_field::operator_set, operator_set("", 20))
      .bytes(model_field::operator_set, operator_set(learning_domain, 4));
  for (const std::string& entry : metadata_) {
    model.bytes(model_field::metadata, entry);
  }
  if (model.message().size() > INT32_MAX) {
    fail("export_onnx: the model has {} MiB, and an ONNX file holds 2047. Train a smaller one.",
         model.message().size() >> 20U);
  }
  return model.message();
}

}  // namespace tensorlite::detail::onnx
