#pragma once

#include <vector>

#include "compiler/program.h"

namespace tensorlite::detail {

/// Builds a program's graph anew, for a pass that replaces some of its nodes. "Old" values are
/// those of `source()`; all others belong to the new graph.
class Rewriter {
 public:
  explicit Rewriter(Program& program);

  [[nodiscard]] const Graph& source() const { return source_; }
  [[nodiscard]] bool is_live(int old) const { return live_[old]; }
  /// The live ops that read `old` or a view of it, in order. For a value that is no view.
  [[nodiscard]] const std::vector<int>& users(int old) const { return users_[old]; }
  /// Whether `old` or a view of it is kept or is a result. For a value that is no view.
  [[nodiscard]] bool is_goal(int old) const { return is_goal_[old]; }

  /// Goes through the live ops in order, keeping each for which `rewrite(old)` is false, and then
  /// gives the program the new graph.
  template <class Rewrite>
  void run(Rewrite rewrite) {
    for (int old = 0; old < std::ssize(source_); ++old) {
      if (live_[old] && source_[old].op != Op::later_result && !rewrite(old)) {
        keep(old);
      }
    }
    finish();
  }

  /// What `old` has become.
  [[nodiscard]] int operator[](int old) const { return values_[old]; }
  [[nodiscard]] Values inputs_of(int old) const;
  /// `value` has the same shape and dtype, and any layout.
  void replace(int old, int value) { values_[old] = value; }

  [[nodiscard]] Node& node(int value) { return program_->graph[value]; }
  int add(Op op, const Attributes& attributes, Values inputs);
  int add_copy(int value);
  /// `value` with its last two axes swapped.
  int add_transpose(int value);
  /// `tensor` never changes.
  int add_constant(const Tensor& tensor);

 private:
  void keep(int old);
  void finish();

  Program* program_;
  Graph source_;
  std::vector<bool> live_;
  std::vector<bool> is_goal_;
  std::vector<std::vector<int>> users_;
  std::vector<int> values_;
};

}  // namespace tensorlite::detail
