#pragma once

// What is declared of each primitive op.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/layout.h"
#include "core/ops/op_list.h"

namespace tensorlite {
class Tensor;
}

namespace tensorlite::detail {

using Attributes = Shape;
using Layouts = std::span<const Layout* const>;
using Tensors = std::span<const Tensor>;
using Results = SmallVector<Tensor, 4>;
/// The layouts of an op's results after the first.
using LaterLayouts = SmallVector<Layout, 3>;

/// The positions of `Op::host`'s attributes.
struct HostAttributes {
  enum : std::size_t { kernel, row_rule, shared_mask, dtype, shape };
};

/// The positions of a random op's attributes. Unless `axis` is negative, the output is the part
/// from `first` on of a tensor that is `whole_size` long there. Every op that draws has these
/// three.
struct RandomAttributes {
  enum : std::size_t { dtype, axis, first, whole_size, shape };
};

/// A product is any op that spends its time multiplying matrices.
enum class OpKind : std::uint8_t { view, elementwise, product, other };

/// An op with its operands' shapes.
struct OpCall {
  Op op;
  const Attributes& attributes;
  Layouts inputs;
  const Layout& output;
  std::span<const Layout> later{};
};

inline constexpr int no_axis = -1;

/// How an op runs on some of the rows: the axis along which each operand is cut. All of its results
/// are cut along one axis.
struct RowPlan {
  SmallVector<int, 4> inputs;  // `no_axis`: that input is needed whole.
  int output = no_axis;        // `no_axis`: the results of the parts add up to the output.
};

/// Sets the first result's shape, and its dtype unless that is the first operand's, or throws
/// Error.
using ShapeRule = void(Op op, const Attributes& attributes, Layouts inputs, Layout& output);
/// Appends the contiguous layouts of the other results.
using LaterShapeRule = void(const OpCall& call, LaterLayouts& later);
/// The plan that cuts input `input` along `axis`, or none if the op needs it whole. With `input` =
/// -1, `axis` is the output's; only ops that create rows answer that.
using RowPlanRule = std::optional<RowPlan>(const OpCall& call, int input, int axis);
/// The arithmetic: two for each term of a product, as if no operand had zeros, and one for each
/// element of any other op. Moving and drawing values count nothing.
using CountRule = double(const OpCall& call);
/// The op's results, computed by smaller ops. It reads no values on the host. It may leave out a
/// last result that only a gradient's kernel reads, if every back end has both kernels.
using Decomposition = Results(Tensors inputs, const Attributes& attributes);

namespace shapes {
ShapeRule same;
}
namespace rows {
RowPlanRule unknown;
}
namespace counts {
CountRule nothing;
}

struct OpDefinition {
  std::string_view name;
  OpKind kind = OpKind::other;
  ShapeRule* infer = shapes::same;
  LaterShapeRule* infer_later = nullptr;  // Null for an op with one result.
  RowPlanRule* rows = rows::unknown;
  CountRule* count = counts::nothing;
  /// Runs where a back end has no kernel, and gives derivatives that the op's own rule cannot.
  Decomposition* decompose = nullptr;
  int cost = 1;        // Of each element, in additions, unless it is a product.
  bool draws = false;  // Random numbers, which depend on the position in the whole batch.
};

[[nodiscard]] const OpDefinition& definition(Op op);
[[nodiscard]] inline std::string_view name_of(Op op) { return definition(op).name; }
[[nodiscard]] inline OpKind kind_of(Op op) { return definition(op).kind; }

/// Sets all of `output`: a view of the first input for a view op, else a contiguous tensor.
void infer_layout(Op op, const Attributes& attributes, Layouts inputs, Layout& output);
/// Given a view's shape in `output`, sets its strides and offset.
void place_view(Op op, const Attributes& attributes, const Layout& input, Layout& output);

/// The shape that all `inputs` broadcast to. Throws Error, naming `op`, if there is none.
[[nodiscard]] Shape broadcast_shape(std::string_view op, Layouts inputs);
/// The dtype in which an elementwise op does its arithmetic: float32, float64 or int64.
[[nodiscard]] DType compute_dtype(Op op, Layouts inputs, DType output);
/// Whether a reduction with these attributes removes `axis`.
[[nodiscard]] bool is_reduced(const Attributes& attributes, int axis);

}  // namespace tensorlite::detail
