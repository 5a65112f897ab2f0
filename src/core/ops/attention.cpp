// The rules of the attention ops, and their decompositions.

#include "core/ops/attention.h"

#include <tensorlite/core/ops.h>

#include <algorithm>
#include <limits>

#include "core/functions/promotion.h"
#include "core/functions/random.h"
#include "core/ops/rules.h"

namespace tensorlite::detail {
namespace {

using In = AttentionInput;

/// The ops that both decompositions begin with.
class Scores {
 public:
  Scores(Tensors inputs, const Attributes& attributes)
      : inputs_(inputs),
        settings_(AttentionAttributes::from(attributes)),
        shape_(scores_shape(inputs[In::query].shape(), inputs[In::key].shape())) {
    if (settings_.has_mask) {
      shown_ = settings_.true_hides ? logical_not(inputs[In::mask]) : inputs[In::mask];
    }
    if (settings_.is_causal) {
      const auto positions = [&](std::int64_t first, std::int64_t count) {
        return cumsum(constant({count}, 1, int64), 0).to(inputs[In::query].device()) + first;
      };
      // At the scores' size, it is computed where they are, and never stored.
      const Tensor earlier =
          positions(0, shape_.back()).expand(shape_) <=
          positions(settings_.query_offset, inputs[In::query].size(-2)).unsqueeze(1);
      shown_ = shown_.defined() ? logical_and(shown_, earlier) : earlier;
    }
  }

  /// Keys or values, with each head repeated for the queries that share it.
  [[nodiscard]] Tensor for_each_head(int input) const {
    const Tensor& x = inputs_[input];
    if (groups() == 1) {
      return x;
    }
    Shape spread = x.shape();
    spread.insert_at(x.dim() - 2, groups());
    Shape joined = x.shape();
    joined[x.dim() - 3] *= groups();
    return x.unsqueeze(-3).expand(spread).reshape(joined);
  }

  /// The transpose of `for_each_head`.
  [[nodiscard]] Tensor summed_over_groups(const Tensor& gradient) const {
    if (groups() == 1) {
      return gradient;
    }
    Shape parted = gradient.shape();
    parted[gradient.dim() - 3] /= groups();
    parted.insert_at(gradient.dim() - 2, groups());
    return sum(gradient.reshape(parted), -3);
  }

  [[nodiscard]] Tensor values() const {
    Tensor scores =
        matmul(inputs_[In::query] * inputs_[In::scale], for_each_head(In::key).transpose(-1, -2));
    if (settings_.has_bias && !settings_.fill_takes_bias) {
      scores = scores + inputs_[In::bias];
    }
    scores = masked(scores, inputs_[In::fill]);
    return settings_.has_bias && settings_.fill_takes_bias ? scores + inputs_[In::bias] : scores;
  }

  [[nodiscard]] Tensor masked(const Tensor& x, const Operand& fill) const {
    return shown_.defined() ? where(shown_, x, fill) : x;
  }

  /// What dropout multiplies each weight by; undefined without it.
  [[nodiscard]] Tensor factors() const {
    if (!settings_.has_dropout) {
      return {};
    }
    const Tensor drawn = draw_uniform(inputs_[In::seed], shape_, inputs_[In::query].device());
    return where(drawn < inputs_[In::dropped], 0, inputs_[In::kept_scale]);
  }

 private:
  [[nodiscard]] std::int64_t groups() const {
    const Tensor& key = inputs_[In::key];
    return key.dim() > 2 && key.size(-3) > 0 ? inputs_[In::query].size(-3) / key.size(-3) : 1;
  }

  Tensors inputs_;
  AttentionAttributes settings_;
  Shape shape_;
  Tensor shown_;
};

Tensor times(const Tensor& x, const Tensor& factors) { return factors.defined() ? x * factors : x; }

}  // namespace

void shapes::attention(Op /*op*/, const Attributes& /*attributes*/, Layouts inputs,
                       Layout& output) {
  output.shape = inputs[In::query]->shape;
  output.shape.back() = inputs[In::value]->shape.back();
}

void later_shapes::attention(const OpCall& call, LaterLayouts& later) {
  if (call.op == Op::attention) {
    Shape shape = call.output.shape;
    shape.back() = 2;
    later.push_back(contiguous_layout(shape, arithmetic_dtype(call.output.dtype)));
    return;
  }
  for (const int input : {In::key, In::value}) {
    later.push_back(contiguous_layout(call.inputs[input]->shape, call.output.dtype));
  }
}

std::optional<RowPlan> rows::attention(const OpCall& call, int input, int axis) {
  const int rank = call.output.rank();
  if (input < 0) {
    return {};
  }
  const int cut = axis + rank - call.inputs[input]->rank();
  if (cut >= rank - 2 || call.inputs[In::key]->shape[cut] != call.output.shape[cut]) {
    return {};
  }
  RowPlan plan{{}, cut};
  for (const Layout* operand : call.inputs) {
    const int own = cut - (rank - operand->rank());
    plan.inputs.push_back(own >= 0 && operand->shape[own] == call.output.shape[cut] ? own
                                                                                    : no_axis);
  }
  return plan.inputs[input] == axis ? std::optional(plan) : std::nullopt;
}

/// The keys that a causal query cannot see do not count, nor do the scores that are made again.
double counts::attention(const OpCall& call) {
  const Shape scores = scores_shape(call.inputs[In::query]->shape, call.inputs[In::key]->shape);
  const auto settings = AttentionAttributes::from(call.attributes);
  auto terms = static_cast<double>(scores.numel());
  if (settings.is_causal && terms > 0) {
    const std::int64_t queries = scores[scores.size() - 2];
    const auto rising = static_cast<double>(
        std::clamp<std::int64_t>(scores.back() - 1 - settings.query_offset, 0, queries));
    const auto hidden_from_first = static_cast<double>(scores.back() - 1 - settings.query_offset);
    const double hidden = rising * (hidden_from_first - (rising - 1) / 2);
    terms *= 1 - hidden / static_cast<double>(queries * scores.back());
  }
  const auto widths = static_cast<double>(call.inputs[In::query]->shape.back() +
                                          call.inputs[In::value]->shape.back());
  return (call.op == Op::attention ? 2 : 4) * terms * widths;
}

namespace {

Results attend(Tensors inputs, const Attributes& attributes) {
  const Scores scores(inputs, attributes);
  const Tensor x = scores.values();
  Tensor largest = amax(x.detach(), -1, true);
  Tensor is_empty;
  if (AttentionAttributes::from(attributes).empty_is_zero) {
    is_empty = largest == -std::numeric_limits<double>::infinity();
    largest = where(is_empty, 0, largest);
  }
  const Tensor powers = exp(x - largest);
  const Tensor total = sum(powers, -1, true);
  const Tensor inverse = reciprocal(is_empty.defined() ? where(is_empty, 1, total) : total);
  return {matmul(times(powers * inverse, scores.factors()), scores.for_each_head(In::value)),
          cat({largest, inverse}, -1)};
}

enum class Along : std::uint8_t { queries, keys, both };

/// The gradients of the queries, of the keys and values, or of all three.
Results derive(Tensors inputs, const Attributes& attributes, Along along) {
  const Scores scores(inputs, attributes);
  const Tensor& statistics = inputs[In::statistics];
  const Tensor& gradient = inputs[In::gradient];
  const Tensor weights =
      exp(scores.values() - statistics.slice(-1, 0, 1)) * statistics.slice(-1, 1);
  const Tensor factors = scores.factors();
  const Tensor of_weights =
      times(matmul(gradient, scores.for_each_head(In::value).transpose(-1, -2)), factors);
  const Tensor of_scores =
      scores.masked(weights * (of_weights - sum(gradient * inputs[In::output], -1, true)), 0) *
      inputs[In::scale];
  Results results;
  if (along != Along::keys) {
    results.push_back(matmul(of_scores, scores.for_each_head(In::key)));
  }
  if (along != Along::queries) {
    results.push_back(
        scores.summed_over_groups(matmul(of_scores.transpose(-1, -2), inputs[In::query])));
    results.push_back(
        scores.summed_over_groups(matmul(times(weights, factors).transpose(-1, -2), gradient)));
  }
  return results;
}

constexpr std::int64_t most_scores = 1 << 22;

/// Dropout numbers its draws through all the scores, so it needs them at once.
bool goes_in_blocks(Tensors inputs, const Attributes& attributes) {
  return !AttentionAttributes::from(attributes).has_dropout &&
         scores_shape(inputs[In::query].shape(), inputs[In::key].shape()).numel() > most_scores;
}

/// Joins what `compute` gives for blocks of the queries or of the keys, whose scores need not be
/// kept at the same time.
template <class Compute>
Results in_blocks(Tensors inputs, const Attributes& attributes, Along along, Compute compute) {
  constexpr std::int64_t least_block = 64;
  const bool by_keys = along == Along::keys;
  const std::int64_t length = inputs[by_keys ? In::key : In::query].size(-2);
  const std::int64_t scores =
      scores_shape(inputs[In::query].shape(), inputs[In::key].shape()).numel();
  const std::int64_t block = std::max(most_scores / (scores / length), least_block);

  std::vector<std::vector<Tensor>> pieces;
  for (std::int64_t first = 0; first < length; first += block) {
    std::vector<Tensor> some(inputs.begin(), inputs.end());
    for (int input = 0; input < std::ssize(some); ++input) {
      const bool is_of_scores = input == In::mask || input == In::bias;
      const bool is_cut = is_of_scores || (by_keys ? input == In::key || input == In::value
                                                   : input == In::query || input >= In::output);
      const int axis = is_of_scores && by_keys ? -1 : -2;
      if (is_cut && some[input].dim() >= -axis && some[input].size(axis) == length) {
        some[input] = some[input].slice(axis, first, std::min(first + block, length));
      }
    }
    auto settings = AttentionAttributes::from(attributes);
    settings.query_offset += by_keys ? -first : first;
    const Results results = compute(some, settings.attributes());
    pieces.resize(results.size());
    for (std::size_t result = 0; result < results.size(); ++result) {
      pieces[result].push_back(results[result]);
    }
  }
  Results joined;
  for (const std::vector<Tensor>& each : pieces) {
    joined.push_back(cat(each, -2));
  }
  return joined;
}

}  // namespace

Results decompositions::attention(Tensors inputs, const Attributes& attributes) {
  return goes_in_blocks(inputs, attributes) ? in_blocks(inputs, attributes, Along::queries, attend)
                                            : attend(inputs, attributes);
}

Results decompositions::attention_back(Tensors inputs, const Attributes& attributes) {
  if (!goes_in_blocks(inputs, attributes)) {
    return derive(inputs, attributes, Along::both);
  }
  Results all;
  for (const Along along : {Along::queries, Along::keys}) {
    const auto compute = [along](Tensors some, const Attributes& own) {
      return derive(some, own, along);
    };
    for (const Tensor& result : in_blocks(inputs, attributes, along, compute)) {
      all.push_back(result);
    }
  }
  return all;
}

}  // namespace tensorlite::detail
