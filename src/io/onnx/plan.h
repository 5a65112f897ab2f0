#pragma once

// A file's graph as one list of steps over numbered values. The passes are in the order in which
// they run, and each has a file of its own.

#include <vector>

#include "io/onnx/file.h"

namespace tensorlite::detail::onnx {

struct Operator;

inline constexpr int absent = -1;

struct Slot {
  enum class Kind : std::uint8_t {
    input,
    stored,    // An initializer or a Constant.
    computed,  // At every run.
    fixed,     // Computed from constants and shapes alone, and so on the host.
  };
  Kind kind = Kind::computed;
  std::string name{};
  int maker = absent;  // Its step, until the steps that are not needed have been dropped.
  Tensor values{};     // These two are of one that is stored.
  Role role = Role::unknown;
  int weight = absent;  // Its place among the model's weights.

  [[nodiscard]] bool is_fixed() const {
    return kind == Kind::fixed || (kind == Kind::stored && role == Role::constant);
  }
};

/// A branch of an If, which is taken if that around it is and its condition is as `wanted`.
struct Branch {
  int outer = absent;
  int condition = absent;
  bool wanted = true;
};

struct Step {
  std::string type{};
  std::string name{};
  std::vector<int> inputs{};
  std::vector<int> outputs{};  // `absent` for one that nothing reads.
  std::vector<AttributePtr> attributes{};
  std::int64_t operator_set = 0;
  int branch = absent;
  const Operator* op = nullptr;
  bool is_fixed = false;
  std::vector<int> last_uses{};  // The computed values that no later step reads.

  [[nodiscard]] int input(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : absent;
  }
  [[nodiscard]] bool gives(std::size_t index) const {
    return index < outputs.size() && outputs[index] != absent;
  }
  /// Null if it has none of that name.
  [[nodiscard]] const Attribute* attribute(std::string_view wanted) const;
  /// These throw Error for an attribute of another type.
  [[nodiscard]] std::int64_t integer(std::string_view wanted, std::int64_t otherwise) const;
  [[nodiscard]] double real(std::string_view wanted, double otherwise) const;
  [[nodiscard]] std::string_view word(std::string_view wanted, std::string_view otherwise) const;
  /// Empty if there is none.
  [[nodiscard]] Shape list(std::string_view wanted) const;
};

struct Plan {
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Branch> branches;
  std::vector<Declared> inputs;  // The first slots are theirs.
  std::vector<int> outputs;
  std::vector<std::string> output_names;
  std::vector<int> weights;
  Lacks lacks;

  /// Null for a value that no step makes.
  [[nodiscard]] const Step* maker_of(int slot) const {
    return slot == absent || slots[slot].maker == absent ? nullptr : &steps[slots[slot].maker];
  }
};

/// What a refusal says of an operator that tensorlite lacks.
[[nodiscard]] std::string lack_of_operator(std::string_view type);

/// Writes out the calls of functions and the branches, and resolves the names. Throws Error for a
/// graph with a cycle.
[[nodiscard]] Plan flatten(const File& file);
/// Settles which initializers are parameters, buffers and constants.
void assign_roles(Plan& plan);
/// Puts our own ops in the place of what exporters write for them.
void recognise_idioms(Plan& plan);
/// Drops the steps that no output needs, gives the others their operators, and finds those that are
/// fixed. Throws Error, with all that the plan lacks, if there is any.
void bind(Plan& plan);

}  // namespace tensorlite::detail::onnx
