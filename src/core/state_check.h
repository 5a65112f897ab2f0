#pragma once

#include <tensorlite/core/tensor.h>

#include <set>
#include <string>

namespace tensorlite::detail {

/// Checks a StateDict against what its reader expects, throwing Error that names the difference.
class StateCheck {
 public:
  StateCheck(std::string_view reader, const StateDict& state) : reader_(reader), state_(&state) {}

  /// A size of -1 in `shape` stands for any.
  const Tensor& tensor(const std::string& name, const Shape& shape, DType dtype);
  /// An int64 without axes that is not negative.
  std::int64_t count(const std::string& name);
  /// Refuses a format that is newer than `newest`.
  void version(const std::string& name, std::int64_t newest);
  /// Refuses any entry that was not asked for.
  void nothing_else() const;

 private:
  std::string_view reader_;
  const StateDict* state_;
  std::set<std::string> seen_;
};

/// Whether both are the same elements of the same memory.
[[nodiscard]] bool are_tied(const Tensor& a, const Tensor& b);

/// Throws Error, naming `reader`, if `state` has different values for two names that are tied in
/// `members`. It has them under `prefix`, in the right shapes.
void require_ties_kept(std::string_view reader, const StateDict& members, const StateDict& state,
                       const std::string& prefix = {});

}  // namespace tensorlite::detail
