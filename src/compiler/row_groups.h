#pragma once

// Which sets of nodes can be one row program.

#include <optional>
#include <span>
#include <vector>

#include "compiler/backend.h"

namespace tensorlite::detail {

/// The matrix that a row program works on, as in RowProgram.
struct RowDomain {
  std::int64_t size = 0;
  std::int64_t width = 0;
};

class RowGroups {
 public:
  /// `users` has, by root, the live ops that read it or a view of it.
  RowGroups(const Program& program, const std::vector<std::vector<int>>& users,
            FusionLimits limits);

  /// Whether `value` could be a step beside others.
  [[nodiscard]] bool is_step(int value) const { return roles_[value].has_value(); }
  /// Whether something besides `members`, which are in rising order, needs `value`.
  [[nodiscard]] bool escapes(int value, std::span<const int> members) const;
  /// None unless these steps, in rising order and connected, make a row program.
  [[nodiscard]] std::optional<RowDomain> domain_of(std::span<const int> members) const;
  [[nodiscard]] RowStep::Extent extent_of(int value, RowDomain domain) const;

 private:
  /// What a step asks of its program.
  struct Role {
    std::int64_t size = 0;   // The elements that it goes over.
    std::int64_t width = 0;  // 0: any.
    DType arithmetic = float32;
    bool sums_columns = false;
    bool follows_tree = false;  // That sum is over the rows of the batch.
  };

  [[nodiscard]] std::optional<Role> role_of(int value) const;
  [[nodiscard]] std::optional<Role> reduction_role(int value) const;
  [[nodiscard]] bool draws_in_order(int value) const;
  [[nodiscard]] bool can_pass(int user, int input, RowDomain& domain) const;
  [[nodiscard]] bool fits(int value, RowDomain domain) const;
  [[nodiscard]] bool can_round_to(DType dtype) const;

  const Program& program_;
  const Graph& graph_;
  const std::vector<Placement>& placements_;
  const std::vector<std::vector<int>>& users_;
  FusionLimits limits_;
  std::vector<bool> is_goal_;
  std::vector<std::optional<Role>> roles_;
};

}  // namespace tensorlite::detail
