#include "io/onnx/file.h"

#include <array>
#include <charconv>

#include "io/files.h"
#include "io/limits.h"
#include "io/onnx/stored_tensors.h"
#include "io/protobuf.h"

namespace tensorlite::detail::onnx {
namespace {

[[noreturn]] void fail_for_damage() {
  fail("it is cut short or damaged, or is no ONNX model. Copy or export it again.");
}

/// Goes over the outermost fields without reading them, so that a large file of another kind, or
/// the first half of one, is refused at once.
void require_whole(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > most_onnx_bytes) {
    fail("it has {} MiB, and an ONNX file holds 2047. Export it with its weights as external data.",
         file.size() >> 20U);
  }
  PartCount count;
  for (std::uint64_t at = 0; at < file.size(); count.add()) {
    std::array<char, std::size_t{2} * protozero::max_varint_length> start{};
    const std::span window = std::span(start).first(std::min(start.size(), file.size() - at));
    file.read_at(at, std::as_writable_bytes(window));
    const char* next = window.data();
    const std::uint64_t key = protozero::decode_varint(&next, window.data() + window.size());
    const std::uint64_t number = protozero::decode_varint(&next, window.data() + window.size());
    const auto type = static_cast<pbf_wire_type>(key & 7U);
    const std::uint64_t length = type == pbf_wire_type::length_delimited ? number : 0;
    at += next - window.data();
    if (key < 8 || length > file.size() - at || (length == 0 && (key & 5U) != 0)) {
      fail_for_damage();
    }
    at += length;
  }
}

std::string qualified(std::string_view domain, std::string_view name, std::string_view overload) {
  return text("{}{}{}{}{}", domain == "ai.onnx" ? "" : domain,
              domain.empty() || domain == "ai.onnx" ? "" : "::", name, overload.empty() ? "" : ":",
              overload);
}

void read_operator_set(std::string_view message, std::int64_t& own_version) {
  std::string_view domain;
  std::int64_t version = 0;
  for (pbf_reader field(message); field.next();) {
    if (field.tag() == operator_set_field::domain) {
      domain = bytes_of(field);
    } else if (field.tag() == operator_set_field::version) {
      version = integer_of(field);
    } else {
      field.skip();
    }
  }
  own_version = qualified(domain, "", "").empty() ? version : own_version;
}

/// The last field of `message` with this number.
std::optional<std::string_view> find_field(std::string_view message, Field number) {
  std::optional<std::string_view> found;
  for (pbf_reader field(message); field.next(number);) {
    found = bytes_of(field);
  }
  return found;
}

std::string_view text_field(std::string_view message, Field number) {
  return find_field(message, number).value_or("");
}

Shape read_shape(std::string_view message) {
  Shape shape;
  for (pbf_reader axis(message); axis.next(type_field::axis);) {
    require_few_axes(std::ssize(shape) + 1);
    pbf_reader size(bytes_of(axis));
    shape.push_back(size.next(type_field::size) ? std::max<std::int64_t>(integer_of(size), -1)
                                                : -1);
  }
  return shape;
}

/// PyTorch notes whether each of its initializers is trained.
Role read_role(std::string_view declaration) {
  constexpr std::string_view prefix = "pkg.torch.export.graph_signature.InputSpec.";
  Role role = Role::unknown;
  bool is_saved = true;
  for (pbf_reader field(declaration); field.next(value_field::metadata);) {
    const std::string_view entry = bytes_of(field);
    const std::string_view key = text_field(entry, entry_field::key);
    const std::string_view value = text_field(entry, entry_field::value);
    if (key.starts_with(prefix) && key.ends_with(".kind")) {
      role = value == "PARAMETER" ? Role::parameter
             : value == "BUFFER"  ? Role::buffer
                                  : Role::constant;
    }
    is_saved = is_saved && !(key.starts_with(prefix) && value == "False");
  }
  return is_saved ? role : Role::constant;
}

/// ONNX has no way to stop a gradient, but PyTorch notes the call that each node came from, as in
/// "call_function[target=torch.ops.aten.embedding.default](args = (%table, %ids, 0), kwargs = {})".
void read_pytorch_call(std::string_view call, FileNode& node) {
  const auto add = [&](const char* name, std::int64_t value) {
    node.attributes.push_back(std::make_shared<Attribute>(Attribute{name, {value}}));
  };
  if (node.type == "Identity" && call.find("=torch.ops.aten.detach") != std::string_view::npos) {
    add("detach", 1);
  } else if (node.type == "Gather" &&
             call.find("=torch.ops.aten.embedding.") != std::string_view::npos) {
    call.remove_prefix(call.find(' ', call.rfind('%')) + 1);  // Up to the third argument.
    std::int64_t padding = -1;
    std::from_chars(call.data(), call.data() + call.size(), padding);
    if (padding >= 0) {
      add("padding_idx", padding);
    }
  }
}

Declared read_declared(std::string_view message) {
  Declared declared{std::string(text_field(message, value_field::name)), 0, {}, read_role(message)};
  const std::string_view tensor =
      text_field(text_field(message, value_field::type), type_field::tensor);
  if (pbf_reader element(tensor); element.next(type_field::element)) {
    declared.type = integer_of(element);
  }
  if (const std::optional<std::string_view> shape = find_field(tensor, type_field::shape)) {
    declared.shape = read_shape(*shape);
  }
  return declared;
}

class Parser {
 public:
  explicit Parser(const std::filesystem::path& path) : tensors_(path, file_) {}

  File read_model(std::string_view message) && {
    is_pytorchs_ = text_field(message, model_field::producer) == "pytorch";
    for (pbf_reader field(message); field.next();) {
      if (field.tag() == model_field::graph) {
        file_.graph = read_graph(bytes_of(field), 0);
      } else if (field.tag() == model_field::operator_set) {
        read_operator_set(bytes_of(field), file_.operator_set);
      } else if (field.tag() == model_field::function) {
        read_function(bytes_of(field));
      } else {
        field.skip();
      }
    }
    if (file_.graph.outputs.empty() || !find_field(message, model_field::operator_set)) {
      fail_for_damage();
    }
    return std::move(file_);
  }

 private:
  std::string_view counted(pbf_reader& field) {
    count_.add();
    return bytes_of(field);
  }

  AttributePtr read_attribute(std::string_view message, int depth) {
    Attribute attribute;
    for (pbf_reader field(message); field.next();) {
      switch (field.tag()) {
        case attribute_field::name:
          attribute.name = bytes_of(field);
          break;
        case attribute_field::integer:
        case attribute_field::integers:
          append_integers(field, attribute.integers);
          break;
        case attribute_field::real:
        case attribute_field::reals:
          append_floats(field, attribute.reals);
          break;
        case attribute_field::text:
        case attribute_field::texts:
          attribute.texts.emplace_back(counted(field));
          break;
        case attribute_field::tensor:
          attribute.tensor = tensors_.read(counted(field)).values;
          break;
        case attribute_field::graph:
          attribute.graph = std::make_shared<FileGraph>(read_graph(counted(field), depth + 1));
          break;
        case attribute_field::reference:
          attribute.reference = bytes_of(field);
          break;
        default:
          field.skip();
      }
    }
    return std::make_shared<Attribute>(std::move(attribute));
  }

  FileNode read_node(std::string_view message, int depth) {
    FileNode node;
    node.type =
        qualified(text_field(message, node_field::domain), text_field(message, node_field::type),
                  text_field(message, node_field::overload));
    node.name = text_field(message, node_field::name);
    if (is_pytorchs_ && node.type == "Resize") {
      // It aligns the corners of the result, where ONNX takes those of a size that is not whole.
      node.attributes.push_back(std::make_shared<Attribute>(Attribute{"whole_sizes", {1}}));
    }
    for (pbf_reader field(message); field.next();) {
      if (field.tag() == node_field::input || field.tag() == node_field::output) {
        std::vector<std::string>& names =
            field.tag() == node_field::input ? node.inputs : node.outputs;
        names.emplace_back(counted(field));
      } else if (field.tag() == node_field::attribute) {
        node.attributes.push_back(read_attribute(counted(field), depth));
      } else if (field.tag() == node_field::metadata) {
        if (const std::string_view entry = bytes_of(field);
            text_field(entry, entry_field::key) == "pkg.torch.onnx.fx_node") {
          read_pytorch_call(text_field(entry, entry_field::value), node);
        }
      } else {
        field.skip();
      }
    }
    return node;
  }

  FileGraph read_graph(std::string_view message, int depth) {
    require_shallow(depth);
    FileGraph graph;
    std::map<std::string, Role> roles;
    for (pbf_reader field(message); field.next();) {
      switch (field.tag()) {
        case graph_field::node:
          graph.nodes.push_back(read_node(counted(field), depth));
          break;
        case graph_field::initializer:
          graph.initializers.push_back(tensors_.read(counted(field)));
          break;
        case graph_field::input:
          graph.inputs.push_back(read_declared(counted(field)));
          break;
        case graph_field::output:
          graph.outputs.push_back(read_declared(counted(field)));
          break;
        case graph_field::value_info:
          if (const Declared value = read_declared(counted(field)); value.role != Role::unknown) {
            roles[value.name] = value.role;
          }
          break;
        case graph_field::sparse_initializer:
          fail("it has sparse weights, which tensorlite lacks. Export them as dense ones.");
        default:
          field.skip();
      }
    }
    for (Initializer& initializer : graph.initializers) {
      const auto found = roles.find(initializer.name);
      initializer.role = found != roles.end() ? found->second : initializer.role;
    }
    return graph;
  }

  void read_function(std::string_view message) {
    FileFunction& function = file_.functions[qualified(
        text_field(message, function_field::domain), text_field(message, function_field::name),
        text_field(message, function_field::overload))];
    for (pbf_reader field(message); field.next();) {
      switch (field.tag()) {
        case function_field::input:
          function.body.inputs.emplace_back().name = counted(field);
          break;
        case function_field::output:
          function.body.outputs.emplace_back().name = counted(field);
          break;
        case function_field::node:
          function.body.nodes.push_back(read_node(counted(field), 0));
          break;
        case function_field::attribute:
          function.defaults.push_back(read_attribute(counted(field), 0));
          break;
        case function_field::operator_set:
          read_operator_set(bytes_of(field), function.operator_set);
          break;
        default:
          field.skip();
      }
    }
  }

  File file_;
  StoredTensors tensors_;
  PartCount count_;
  bool is_pytorchs_ = false;
};

}  // namespace

void PartCount::add(std::int64_t parts) {
  if ((parts_ += parts) > most_onnx_parts) {
    fail("it has over {} nodes, attributes and names, which is the limit. Export a smaller graph.",
         most_onnx_parts);
  }
}

void require_shallow(int depth) {
  if (depth > most_onnx_nesting) {
    fail(
        "its graphs or functions are nested over {} deep, or a function calls itself. Export it "
        "again.",
        most_onnx_nesting);
  }
}

File read_file(const std::filesystem::path& path) {
  try {
    require_whole(path);
    return Parser(path).read_model(read_whole_file(path));
  } catch (const protozero::exception&) {
    fail_for_damage();
  }
}

}  // namespace tensorlite::detail::onnx
