#pragma once

#include "autograd/tape.h"

namespace tensorlite::detail {

/// What a derivative rule may ask of the op that it differentiates.
struct Saved {
  const TapeNode& node;
  std::span<const bool> wanted;
  Tensors later;  // The gradients of the later results, as far as any has one.

  [[nodiscard]] Tensor input(std::size_t index) const { return node.input(index); }
  [[nodiscard]] Tensor output() const { return node.output(); }
  [[nodiscard]] Tensor result(std::size_t number) const { return node.result(number); }
  [[nodiscard]] const Shape& shape(std::size_t index) const {
    return node.inputs()[index].layout.shape;
  }
  [[nodiscard]] const Attributes& attributes() const { return node.attributes(); }
  [[nodiscard]] bool wants(std::size_t index) const {
    return index < wanted.size() && wanted[index];
  }
};

/// `compute()` if input `index` wants its gradient. Nothing else of the tape is then unpacked.
template <class Function>
[[nodiscard]] Tensor if_wanted(const Saved& saved, std::size_t index, Function compute) {
  return saved.wants(index) ? compute() : Tensor();
}

/// A derivative, written in ops. It may leave a gradient broadcast; the tape sums it. It reads no
/// values on the host, which is why a replayed step need not record its backward pass again.
struct Rule {
  Saves saves = 0;
  Gradients (*derive)(const Saved& saved, const Tensor& grad) = nullptr;
};

inline constexpr Saves saves_first = 1;
inline constexpr Saves saves_second = 2;
inline constexpr Saves saves_both = 3;

/// The gradients of the op's decomposition, which can be differentiated again. The rule has to save
/// all the inputs.
[[nodiscard]] Gradients through_decomposition(const Saved& saved, const Tensor& grad);

/// Each answers for its own kind of op.
[[nodiscard]] Rule unary_rule(Op op);
[[nodiscard]] Rule binary_rule(Op op);
[[nodiscard]] Rule reduction_rule(Op op);
[[nodiscard]] Rule product_rule(Op op);
[[nodiscard]] Rule movement_rule(Op op);
[[nodiscard]] Rule layer_rule(Op op);
[[nodiscard]] Rule fused_rule(Op op);

[[nodiscard]] inline Rule rule_for(Op op) {
  for (const auto find : {product_rule, unary_rule, binary_rule, reduction_rule, movement_rule,
                          layer_rule, fused_rule}) {
    if (const Rule rule = find(op); rule.derive != nullptr) {
      return rule;
    }
  }
  fail("{} has no derivative. Detach its inputs.", name_of(op));
}

}  // namespace tensorlite::detail
