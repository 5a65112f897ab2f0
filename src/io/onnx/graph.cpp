#include "io/onnx/graph.h"

#include <bit>

#include "core/raw_bytes.h"
#include "core/thread_state.h"
#include "io/limits.h"
#include "io/protobuf.h"

namespace tensorlite::detail::onnx {
namespace {

constexpr std::string_view learning_domain = "ai.onnx.ml";

/// The message that `fill` writes.
template <class Fill>
std::string message(Fill fill) {
  std::string bytes;
  pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string nested(Field field, std::string_view inner) {
  return message([&](pbf_writer& outer) { outer.add_bytes(field, inner); });
}

std::string number(Field field, std::int64_t value) {
  return message([&](pbf_writer& outer) { outer.add_int64(field, value); });
}

/// Without `shape`, it may have any.
std::string declaration(const Value& value, Type type, const Dimensions* shape) {
  std::string tensor = number(type_field::element, static_cast<int>(type));
  if (shape != nullptr) {
    std::string axes;
    for (const auto& axis : *shape) {
      const auto* const name = std::get_if<std::string>(&axis);
      axes += nested(type_field::axis, name == nullptr ? number(type_field::size, std::get<0>(axis))
                                       : name->empty() ? ""
                                                       : nested(type_field::size_name, *name));
    }
    tensor += nested(type_field::shape, axes);
  }
  return nested(value_field::name, value.name) +
         nested(value_field::type, nested(type_field::tensor, tensor));
}

std::string tensor_message(Type type, const Shape& shape, std::span<const std::byte> bytes = {}) {
  return message([&](pbf_writer& tensor) {
    tensor.add_enum(tensor_field::type, static_cast<int>(type));
    tensor.add_packed_int64(tensor_field::size, shape.begin(), shape.end());
    if (!bytes.empty()) {
      tensor.add_bytes(tensor_field::bytes, reinterpret_cast<const char*>(bytes.data()),
                       bytes.size());
    }
  });
}

void require_room(std::size_t bytes) {
  if (bytes > most_onnx_bytes) {
    fail(
        "export_onnx: the model has over 2047 MiB, which is all that an ONNX file holds. Export it "
        "in parts, or save its weights with save_safetensors.");
  }
}

std::string attribute(std::string_view name, AttributeType type, std::string_view fields) {
  return nested(attribute_field::name, name) +
         number(attribute_field::type, static_cast<int>(type)) + std::string(fields);
}

std::string attribute(std::string_view name, std::int64_t value) {
  return attribute(name, AttributeType::integer, number(attribute_field::integer, value));
}

std::string attribute(std::string_view name, float value) {
  return attribute(name, AttributeType::real,
                   message([&](pbf_writer& own) { own.add_float(attribute_field::real, value); }));
}

std::string attribute(std::string_view name, std::string_view value) {
  return attribute(name, AttributeType::text, nested(attribute_field::text, value));
}

std::string attribute(std::string_view name, const Shape& values) {
  return attribute(name, AttributeType::integers, message([&](pbf_writer& own) {
                     own.add_packed_int64(attribute_field::integers, values.begin(), values.end());
                   }));
}

}  // namespace

std::string Graph::unused(std::string name) {
  while (!names_.insert(name).second) {
    name += '_';
  }
  return name;
}

void Graph::write_node(std::string_view type, const Values& inputs, const Values& outputs,
                       const std::vector<std::string>& attributes, const std::string& name) {
  nodes_ += nested(graph_field::node, message([&](pbf_writer& node) {
                     for (const Value& input : inputs) {
                       node.add_string(node_field::input, input.name);
                     }
                     for (const Value& output : outputs) {
                       node.add_string(node_field::output, output.name);
                     }
                     node.add_string(node_field::type, type);
                     for (const std::string& each : attributes) {
                       node.add_message(node_field::attribute, each);
                     }
                     if (!name.empty()) {
                       node.add_string(node_field::name, unused(name));
                     }
                     if (type == "LabelEncoder") {
                       node.add_string(node_field::domain, learning_domain);
                     }
                   }));
}

Value Graph::add_input(const std::string& name, Type type, const Dimensions& shape) {
  Value input{this, unused(name)};
  declared_ += nested(graph_field::input, declaration(input, type, &shape));
  return input;
}

void Graph::add_output(const std::string& name, const Value& value, Type type,
                       const Dimensions& shape) {
  const Value output{this, unused(name)};
  write_node("Identity", {value}, {output}, {});
  declared_ += nested(graph_field::output, declaration(output, type, &shape));
}

void Graph::add_metadata(std::string_view key, std::string_view value) {
  metadata_ += nested(model_field::metadata,
                      nested(entry_field::key, key) + nested(entry_field::value, value));
}

Value Graph::add_initializer(std::string tensor, const std::string& name) {
  Value value = name.empty() ? new_value() : Value{this, unused(name)};
  pbf_writer(tensor).add_string(tensor_field::name, value.name);
  pbf_writer(declared_).add_message(graph_field::initializer, tensor);
  return value;
}

Value Graph::add_weight(const std::string& name, const Tensor& values, Role role) {
  const PlainOps plain;
  const Tensor flat = values.to(Device()).contiguous();
  require_room(declared_.size() + bytes_to_read(flat).size());
  return add_initializer(tensor_message(type_of(flat.dtype()), flat.shape(), bytes_to_read(flat)) +
                             nested(tensor_field::note, role_notes[static_cast<int>(role)]),
                         name);
}

Value Graph::add_constant(const Tensor& values) { return add_weight("", values, Role::constant); }

Value Graph::add_constant(const std::vector<std::string>& texts) {
  std::string tensor = tensor_message(Type::string, {std::ssize(texts)});
  for (const std::string& each : texts) {
    tensor += nested(tensor_field::text, each);
  }
  return add_initializer(std::move(tensor));
}

Value Graph::add_scalar(double number) {
  Value& known = scalars_[std::bit_cast<std::uint64_t>(number)];
  if (known.graph == nullptr) {
    known =
        add_initializer(tensor_message(Type::float64, {}, std::as_bytes(std::span(&number, 1))));
  }
  return known;
}

Value Graph::add_scalar(std::string_view text) {
  return add_initializer(tensor_message(Type::string, {}) + nested(tensor_field::text, text));
}

Values Graph::add_node(std::string_view type, const Values& inputs, const Attributes& attributes,
                       int outputs, const std::string& name) {
  Values results(outputs);
  for (Value& each : results) {
    each = new_value();
  }
  std::vector<std::string> written;
  for (const auto& entry : attributes) {
    written.push_back(
        std::visit([&](const auto& value) { return attribute(entry.first, value); }, entry.second));
  }
  write_node(type, inputs, results, written, name);
  return results;
}

Value Graph::add_encoder(const Value& keys, const std::string& listed,
                         const std::vector<std::int64_t>& values, std::int64_t other) {
  Value output = new_value();
  write_node(
      "LabelEncoder", {keys}, {output},
      {listed, attribute("values_int64s", Shape(values)), attribute("default_int64", other)});
  return output;
}

Value Graph::add_lookup(const Value& texts, const std::map<std::string, std::int64_t>& table,
                        std::int64_t other) {
  std::string keys;
  std::vector<std::int64_t> values;
  for (const auto& entry : table) {
    keys += nested(attribute_field::texts, entry.first);
    values.push_back(entry.second);
  }
  return add_encoder(texts, attribute("keys_strings", AttributeType::texts, keys), values, other);
}

Value Graph::add_lookup(const Value& numbers, const std::map<double, std::int64_t>& table,
                        std::int64_t other) {
  std::vector<double> keys;
  std::vector<std::int64_t> values;
  for (const auto& entry : table) {
    keys.push_back(entry.first);
    values.push_back(entry.second);
  }
  const std::string tensor =
      tensor_message(Type::float64, {std::ssize(keys)}, std::as_bytes(std::span(keys)));
  return add_encoder(
      numbers,
      attribute("keys_tensor", AttributeType::tensor, nested(attribute_field::tensor, tensor)),
      values, other);
}

std::string Graph::inner_graph(std::string_view name, const Typed& inputs,
                               const std::function<Typed()>& outputs) {
  std::string outer = std::exchange(nodes_, nested(graph_field::name, name));
  for (const auto& input : inputs) {
    // A loop's index and condition must say that they have no axes.
    const Dimensions none;
    nodes_ += nested(graph_field::input, declaration(input.first, input.second,
                                                     &input != &inputs.back() ? &none : nullptr));
  }
  for (const auto& output : outputs()) {
    const Value own = add_node("Identity", {output.first}, {})[0];
    nodes_ += nested(graph_field::output, declaration(own, output.second, nullptr));
  }
  return attribute(name, AttributeType::graph,
                   nested(attribute_field::graph, std::exchange(nodes_, std::move(outer))));
}

Value Graph::add_if(const Value& is_needed, Type type, const std::function<Value()>& compute,
                    const Value& otherwise) {
  const std::string yes = inner_graph("then_branch", {}, [&] { return Typed{{compute(), type}}; });
  const std::string no = inner_graph("else_branch", {}, [&] { return Typed{{otherwise, type}}; });
  Value output = new_value();
  write_node("If", {is_needed}, {output}, {yes, no});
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
  write_node("Loop", {count, Value(), first}, {output}, {body});
  return output;
}

std::string Graph::model() const {
  const auto operator_set = [](std::string_view domain, int version) {
    return nested(model_field::operator_set, nested(operator_set_field::domain, domain) +
                                                 number(operator_set_field::version, version));
  };
  const std::string name = nested(graph_field::name, "model");
  const std::string rest = operator_set("", 20) + operator_set(learning_domain, 4) + metadata_;
  require_room(nodes_.size() + declared_.size() + rest.size() + 64);
  return message([&](pbf_writer& model) {
           model.add_int64(model_field::ir_version, 9);
           model.add_string(model_field::producer, "tensorlite");
           model.add_bytes_vectored(model_field::graph, nodes_, declared_, name);
         }) +
         rest;
}

}  // namespace tensorlite::detail::onnx
