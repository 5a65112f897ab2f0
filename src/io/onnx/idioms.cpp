// Each idiom replaces the last step of a pattern. The others are dropped later, unless something
// else reads them.

#include <array>
#include <cmath>
#include <numbers>

#include "io/onnx/plan.h"

namespace tensorlite::detail::onnx {
namespace {

class Idioms {
 public:
  explicit Idioms(const Plan& plan) : plan_(plan) {}

  [[nodiscard]] std::optional<Step> in_place_of(const Step& step) const {
    for (const auto idiom :
         {&Idioms::linear, &Idioms::gelu, &Idioms::swap, &Idioms::attention, &Idioms::untracked}) {
      for (const std::size_t side : {0, 1}) {
        if (std::optional<Step> found = (this->*idiom)(step, side)) {
          return found;
        }
      }
    }
    return {};
  }

 private:
  /// The step that makes `slot`, if it is of `type` and has no attribute but `known`.
  [[nodiscard]] const Step* made_by(std::string_view type, int slot,
                                    std::string_view known = "") const {
    const Step* const maker = plan_.maker_of(slot);
    return maker != nullptr && is(*maker, type, known) && maker->outputs[0] == slot ? maker
                                                                                    : nullptr;
  }

  static bool is(const Step& step, std::string_view type, std::string_view known = "") {
    return step.type == type && step.operator_set >= 7 &&
           std::ranges::all_of(step.attributes,
                               [&](const auto& each) { return each->name == known; });
  }

  /// The value of a constant number, or NaN.
  [[nodiscard]] double number(int slot) const {
    if (const Step* const cast = made_by("CastLike", slot)) {
      slot = cast->input(0);
    }
    const Slot* const own = slot != absent ? &plan_.slots[slot] : nullptr;
    return own != nullptr && own->is_fixed() && own->values.defined() && own->values.dim() == 0
               ? own->values.item()
               : std::nan("");
  }

  /// `x`, if `slot` is `type(x, value)`, or the other way round where that is the same.
  [[nodiscard]] int operand(std::string_view type, double value, int slot) const {
    const Step* const step = made_by(type, slot);
    for (std::size_t side = 0; step != nullptr && side < (type == "Add" || type == "Mul" ? 2 : 1);
         ++side) {
      if (std::abs(number(step->input(1 - side)) - value) <= 1e-6 * value) {
        return step->input(side);
      }
    }
    return absent;
  }

  [[nodiscard]] int argument(std::string_view type, int slot) const {
    const Step* const step = made_by(type, slot);
    return step != nullptr ? step->input(0) : absent;
  }

  static Step own(const char* type, std::vector<int> inputs) {
    return {type, {}, std::move(inputs)};
  }

  [[nodiscard]] std::optional<Step> linear(const Step& step, std::size_t side) const {
    const Step* const product = is(step, "Add") ? made_by("MatMul", step.input(side)) : nullptr;
    const int bias = step.input(1 - side);
    if (product == nullptr || bias == absent || !plan_.slots[bias].values.defined()) {
      return {};
    }
    return own("MatMul and Add", {product->input(0), product->input(1), bias});
  }

  /// `x`, if `slot` is twice the normal distribution at it, by erf or by GPT-2's approximation.
  [[nodiscard]] std::pair<int, bool> doubled_distribution(int slot) const {
    const int inner = operand("Add", 1, slot);
    const int scaled = argument("Erf", inner);
    const int exact = std::max(operand("Div", std::numbers::sqrt2, scaled),
                               operand("Mul", 1 / std::numbers::sqrt2, scaled));
    const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Step* const sum = made_by("Add", operand("Mul", slope, argument("Tanh", inner)));
    const bool is_approximate =
        sum != nullptr &&
        sum->input(0) == operand("Pow", 3, operand("Mul", 0.044715, sum->input(1)));
    return {is_approximate ? sum->input(0) : exact, is_approximate};
  }

  /// Half of `x` times that, with the half taken of any of the factors or of their product.
  [[nodiscard]] std::optional<Step> gelu(const Step& step, std::size_t side) const {
    if (!is(step, "Mul")) {
      return {};
    }
    const int first = step.input(side);
    const int second = step.input(1 - side);
    const Step* const product = number(second) == 0.5 ? made_by("Mul", first) : nullptr;
    const std::array<std::pair<int, int>, 3> ways{
        {{operand("Mul", 0.5, first), second},
         {first, operand("Mul", 0.5, second)},
         {product != nullptr ? product->input(0) : absent,
          product != nullptr ? product->input(1) : absent}}};
    for (const auto& way : ways) {
      const std::pair<int, bool> found = doubled_distribution(way.second);
      if (way.first != absent && way.first == found.first) {
        Step result = own("Gelu", {way.first});
        result.attributes = {std::make_shared<Attribute>(
            Attribute{.name = "approximate", .texts = {found.second ? "tanh" : "none"}})};
        return result;
      }
    }
    return {};
  }

  [[nodiscard]] std::optional<Step> swap(const Step& step, std::size_t /*side*/) const {
    const Step* const turn =
        is(step, "Reshape", "allowzero") ? made_by("Transpose", step.input(0), "perm") : nullptr;
    const Step* const first = turn != nullptr && turn->list("perm") == Shape{0, 2, 1}
                                  ? made_by("Reshape", turn->input(0), "allowzero")
                                  : nullptr;
    if (first == nullptr || first->integer("allowzero", 0) != step.integer("allowzero", 0)) {
      return {};
    }
    Step result =
        own("Transpose between Reshapes", {first->input(0), first->input(1), step.input(1)});
    result.attributes = step.attributes;
    return result;
  }

  /// PyTorch's scaled_dot_product_attention, which gives zeros where a query sees no key.
  [[nodiscard]] std::optional<Step> attention(const Step& step, std::size_t /*side*/) const {
    const Step* const dropout = made_by("Dropout", step.input(0));
    const int weights = dropout != nullptr ? dropout->input(0) : step.input(0);
    const Step* const guard = made_by("Where", weights);
    const bool is_guarded = guard != nullptr && number(guard->input(1)) == 0 &&
                            argument("IsNaN", guard->input(0)) == guard->input(2);
    const Step* const softmax = made_by("Softmax", is_guarded ? guard->input(2) : weights, "axis");
    if (!is(step, "MatMul") || softmax == nullptr || softmax->integer("axis", -1) != -1 ||
        step.operator_set < 13 || (dropout != nullptr && dropout->input(1) == absent)) {
      return {};
    }
    const Step* const masking = made_by("Add", softmax->input(0));
    const Step* const scores =
        made_by("MatMul", (masking != nullptr ? masking : softmax)->input(0));
    const Step* const query = scores != nullptr ? made_by("Mul", scores->input(0)) : nullptr;
    const Step* const key = scores != nullptr ? made_by("Mul", scores->input(1)) : nullptr;
    if (query == nullptr || key == nullptr) {
      return {};
    }
    const int bias = masking != nullptr ? masking->input(1) : absent;
    const Step* const choice = made_by("Where", bias);
    // No score changes a fill of this size, so adding it is the same as hiding the score.
    const bool hides =
        choice != nullptr && number(choice->input(1)) == 0 && number(choice->input(2)) < -1e30;
    return own(is_guarded ? "guarded attention" : "attention",
               {query->input(0), query->input(1), key->input(0), key->input(1), step.input(1),
                hides ? choice->input(0) : bias, hides ? choice->input(2) : absent,
                dropout != nullptr ? dropout->input(1) : absent});
  }

  /// A BatchNorm that keeps no statistics is given the batch's own, in either mode.
  [[nodiscard]] std::optional<Step> untracked(const Step& step, std::size_t /*side*/) const {
    const Step* const flat = made_by("Squeeze", step.input(3));
    const Step* const mean = plan_.maker_of(flat != nullptr ? flat->input(0) : step.input(3));
    if (step.type != "BatchNormalization" || mean == nullptr || mean->type != "ReduceMean" ||
        mean->input(0) != step.input(0)) {
      return {};
    }
    Step marked = step;
    marked.attributes.push_back(std::make_shared<Attribute>(Attribute{"untracked", {1}}));
    return marked;
  }

  const Plan& plan_;
};

}  // namespace

void recognise_idioms(Plan& plan) {
  const Idioms idioms(plan);
  // From the end, so that a pattern still finds the file's own steps before it.
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (std::optional<Step> found = idioms.in_place_of(*step)) {
      step->type = std::move(found->type);
      step->inputs = std::move(found->inputs);
      step->attributes = std::move(found->attributes);
    }
  }
}

}  // namespace tensorlite::detail::onnx
