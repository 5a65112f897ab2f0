#pragma once

// What an ONNX file says, before any meaning is given to it.

#include <tensorlite/core/tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "io/onnx/schema.h"

namespace tensorlite::detail::onnx {

struct FileGraph;

/// A single number or text is a list of one.
struct Attribute {
  std::string name{};
  std::vector<std::int64_t> integers{};
  std::vector<float> reals{};
  std::vector<std::string> texts{};
  Tensor tensor{};
  std::shared_ptr<const FileGraph> graph{};
  std::string reference{};  // In a function: the caller's attribute that takes its place.
};
using AttributePtr = std::shared_ptr<const Attribute>;

struct FileNode {
  std::string type;  // With its domain, unless that is ONNX's own.
  std::string name;
  std::vector<std::string> inputs;  // An empty name leaves one out.
  std::vector<std::string> outputs;
  std::vector<AttributePtr> attributes;
};

struct Initializer {
  std::string name;
  Tensor values;  // Undefined if it is of a type that we lack.
  Role role = Role::unknown;
};

struct Declared {
  std::string name;
  std::int64_t type = 0;       // 0 for what is no tensor.
  std::optional<Shape> shape;  // With -1 for any size.
  Role role = Role::unknown;
};

struct FileGraph {
  std::vector<FileNode> nodes;
  std::vector<Initializer> initializers;
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
};

struct FileFunction {
  FileGraph body;
  std::vector<AttributePtr> defaults;
  std::int64_t operator_set = 0;
};

/// All that a file needs and tensorlite lacks.
using Lacks = std::set<std::string>;

struct File {
  FileGraph graph;
  std::map<std::string, FileFunction> functions;  // By the type of the nodes that call them.
  std::int64_t operator_set = 0;
  std::int64_t tensor_bytes = 0;
  Lacks lacks;
};

/// Throws Error, without the file's name, if it is damaged or beyond a limit.
[[nodiscard]] File read_file(const std::filesystem::path& path);

/// Throws Error for graphs or functions within each other beyond the limit.
void require_shallow(int depth);

/// Counts what a small file could otherwise make arbitrarily much of.
class PartCount {
 public:
  void add(std::int64_t parts = 1);

 private:
  std::int64_t parts_ = 0;
};

}  // namespace tensorlite::detail::onnx
