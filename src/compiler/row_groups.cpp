#include "compiler/row_groups.h"

#include <algorithm>

namespace tensorlite::detail {
namespace {

/// A row of each value has to stay in the second-level cache.
constexpr std::int64_t most_width = 1 << 16;

/// Over how many neighbouring elements of `shape` each element of its root lies, if `view` reads
/// that root once through in order. Else 0.
std::int64_t spread_of(const Layout& view, const Layout& root, const Shape& shape) {
  const Shape strides = broadcast_strides(view, shape);
  std::int64_t spread = 1;
  std::int64_t covered = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) {
      continue;
    }
    if (strides[axis] == 0 && covered == 1) {
      spread *= shape[axis];
    } else if (strides[axis] == covered) {
      covered *= shape[axis];
    } else {
      return 0;
    }
  }
  return covered == root.numel() && view.offset == 0 ? spread : 0;
}

/// Whether neighbouring elements of `layout` lie apart, as in a transpose.
bool is_scattered(const Layout& layout) {
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] > 1) {
      return layout.strides[axis] > 1;
    }
  }
  return false;
}

}  // namespace

RowGroups::RowGroups(const Program& program, const std::vector<std::vector<int>>& users,
                     FusionLimits limits)
    : program_(program),
      graph_(program.graph),
      placements_(program.schedule.placements),
      users_(users),
      limits_(limits),
      is_goal_(graph_.size()) {
  for (const std::vector<int>* goals : {&program.goals.kept, &program.goals.results}) {
    for (const int value : *goals) {
      is_goal_[graph_[value].root] = true;
    }
  }
  for (int value = 0; value < std::ssize(graph_); ++value) {
    roles_.push_back(role_of(value));
  }
}

bool RowGroups::can_round_to(DType dtype) const {
  return dtype == bfloat16 && limits_.rounds_within;
}

std::optional<RowGroups::Role> RowGroups::role_of(int value) const {
  const Node& node = graph_[value];
  const Layout& layout = node.layout;
  const std::int64_t size = layout.numel();
  if (size == 0) {
    return {};
  }
  if (kind_of(node.op) == OpKind::elementwise) {
    // A lone copy transposes square by square.
    const bool transposes = node.op == Op::copy && is_scattered(graph_[node.inputs[0]].layout);
    const DType arithmetic = compute_dtype(node.op, input_layouts(graph_, node), layout.dtype);
    return transposes ? std::nullopt : std::optional(Role{size, 0, arithmetic});
  }
  if ((node.op == Op::linear || node.op == Op::conv) &&
      (layout.dtype == float32 || can_round_to(layout.dtype))) {
    const bool is_sum = placements_[value].is_partial() || program_.sums_rows(value);
    return is_sum ? std::nullopt : std::optional(Role{size, layout.shape.back()});
  }
  if (layout.dtype != float32) {
    return {};
  }
  switch (node.op) {
    case Op::softmax:
    case Op::log_softmax:
      return Role{size, layout.shape.back()};
    case Op::uniform:
      return draws_in_order(value) ? std::optional(Role{size}) : std::nullopt;
    case Op::sum:
    case Op::amax:
    case Op::amin:
      return reduction_role(value);
    default:
      return {};
  }
}

/// The reduced axes all come after the others or, for a sum, all before them.
std::optional<RowGroups::Role> RowGroups::reduction_role(int value) const {
  const Node& node = graph_[value];
  const Layout& x = graph_[node.inputs[0]].layout;
  SmallVector<bool, 4> runs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = is_reduced(node.attributes, axis);
    if (x.shape[axis] != 1 && (runs.empty() || runs.back() != reduced)) {
      runs.push_back(reduced);
    }
  }
  if (x.numel() == 0 || runs.size() != 2 || (runs[0] && node.op != Op::sum)) {
    return {};
  }
  const bool follows_tree = program_.sums_rows(value);
  if (follows_tree && program_.row_sums[value].inputs[0] != 0) {  // A block's rows lie apart.
    return {};
  }
  const std::int64_t kept = node.layout.numel();
  return Role{x.numel(), runs[0] ? kept : x.numel() / kept, float32, runs[0], follows_tree};
}

/// Whether the elements that a replica draws have numbers that follow each other.
bool RowGroups::draws_in_order(int value) const {
  const Node& node = graph_[value];
  return node.attributes[RandomAttributes::axis] <= 0 && placements_[value].output_axis() <= 0;
}

bool RowGroups::escapes(int value, std::span<const int> members) const {
  return is_goal_[value] || std::any_of(users_[value].begin(), users_[value].end(), [&](int user) {
           return !std::binary_search(members.begin(), members.end(), user);
         });
}

/// Whether a step can read an earlier one's result as it lies. That may settle the width.
bool RowGroups::can_pass(int user, int input, RowDomain& domain) const {
  const Node& node = graph_[user];
  const int source = graph_[input].root;
  const Layout& made = graph_[source].layout;
  // A value may stay in the cache only if storing it would not have rounded or wrapped it.
  if (kind_of(node.op) == OpKind::product || roles_[source]->sums_columns ||
      (made.dtype != roles_[source]->arithmetic && made.dtype != boolean &&
       !can_round_to(made.dtype))) {
    return false;
  }
  const Layout& view = graph_[input].layout;
  const bool broadcasts = kind_of(node.op) == OpKind::elementwise;
  const std::int64_t spread = spread_of(view, made, broadcasts ? node.layout.shape : view.shape);
  if (spread <= 1) {
    return spread == 1;
  }
  if (!broadcasts || made.numel() == 1 || roles_[user]->size != domain.size ||
      (domain.width != 0 && domain.width != spread)) {
    return false;
  }
  domain.width = spread;
  return true;
}

bool RowGroups::fits(int value, RowDomain domain) const {
  const Node& node = graph_[value];
  const Role& role = *roles_[value];
  if (role.size != domain.size) {
    return kind_of(node.op) == OpKind::elementwise && role.size * domain.width == domain.size;
  }
  // A replica gets whole rows.
  const bool reduces = node.layout.numel() != role.size;
  const Shape& shape = (reduces ? graph_[node.inputs[0]] : node).layout.shape;
  const int axis = reduces ? placements_[value].input_axis(0) : placements_[value].output_axis();
  return axis == no_axis || domain.width == 0 ||
         Shape(shape.begin() + axis + 1, shape.end()).numel() % domain.width == 0;
}

std::optional<RowDomain> RowGroups::domain_of(std::span<const int> members) const {
  RowDomain domain;
  int products = 0;
  std::optional<bool> follows_tree;  // A program's sums have one order.
  for (const int value : members) {
    const Role& role = *roles_[value];
    products += kind_of(graph_[value].op) == OpKind::product ? 1 : 0;
    if (role.sums_columns && std::exchange(follows_tree, role.follows_tree) == !role.follows_tree) {
      return {};
    }
    if (role.arithmetic != roles_[members[0]]->arithmetic ||
        placements_[value].stage != placements_[members[0]].stage ||
        (role.width != 0 && domain.width != 0 && role.width != domain.width)) {
      return {};
    }
    domain = {std::max(domain.size, role.size), std::max(domain.width, role.width)};
  }
  if (members.size() > limits_.most_steps || products > 1) {
    return {};
  }
  for (const int value : members) {
    for (const int input : graph_[value].inputs) {
      if (std::binary_search(members.begin(), members.end(), graph_[input].root) &&
          !can_pass(value, input, domain)) {
        return {};
      }
    }
  }
  const bool all_fit =
      std::all_of(members.begin(), members.end(), [&](int value) { return fits(value, domain); });
  return all_fit && domain.width <= most_width ? std::optional(domain) : std::nullopt;
}

RowStep::Extent RowGroups::extent_of(int value, RowDomain domain) const {
  if (graph_[value].layout.numel() == domain.size) {
    return RowStep::Extent::elements;
  }
  return roles_[value]->sums_columns ? RowStep::Extent::columns : RowStep::Extent::rows;
}

}  // namespace tensorlite::detail
