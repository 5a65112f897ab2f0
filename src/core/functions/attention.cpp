#include "core/functions/attention.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/functions/promotion.h"
#include "core/functions/random.h"
#include "core/ops/attention.h"

namespace tensorlite {

using detail::fail;

namespace {

constexpr std::string_view name = "scaled_dot_product_attention";
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

std::int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

/// How many neighbouring query heads share each head of `other`; 1 where broadcasting serves.
std::int64_t group_size(const Tensor& query, const Tensor& other) {
  const std::int64_t heads = heads_of(query);
  const std::int64_t own = heads_of(other);
  return own > 1 && heads > own && heads % own == 0 ? heads / own : 1;
}

void check_operand(const Tensor& query, std::string_view role, const Tensor& other) {
  if (query.dtype() != other.dtype() || !is_floating(query.dtype())) {
    fail(
        "{}: the query is {} and the {} is {}: both need the same floating-point dtype. Convert "
        "with to().",
        name, query, role, other);
  }
  if (query.dim() < 2 || other.dim() < 2) {
    fail("{}: the query is {} and the {} is {}. Give each as [..., positions, width].", name, query,
         role, other);
  }
}

/// Widens `leading` by the axes of `other` before its last two.
void join_leading_axes(Shape& leading, const Tensor& query, std::string_view role,
                       const Tensor& other) {
  Shape own(other.shape().begin(), other.shape().end() - 2);
  if (!own.empty()) {
    own[own.size() - 1] *= group_size(query, other);
  }
  const Shape before = leading;
  if (!detail::broadcast_into(leading, own)) {
    fail(
        "{}: the {} {} does not fit the query {} in its leading axes, {}. Make those sizes equal "
        "or 1, or give a number of heads that divides the query's.",
        name, role, other, query, before);
  }
}

/// Checks the operands, and returns the shape of their scores.
Shape checked_scores(const Tensor& query, const Tensor& key, const Tensor& value) {
  check_operand(query, "key", key);
  check_operand(query, "value", value);
  if (query.size(-1) != key.size(-1)) {
    fail("{}: the query {} and the key {} have the widths {} and {}. Give them one width.", name,
         query, key, query.size(-1), key.size(-1));
  }
  if (key.size(-2) != value.size(-2)) {
    fail("{}: the key {} and the value {} have {} and {} positions. Give a value for each key.",
         name, key, value, key.size(-2), value.size(-2));
  }
  Shape shape(query.shape().begin(), query.shape().end() - 2);
  join_leading_axes(shape, query, "key", key);
  join_leading_axes(shape, query, "value", value);
  shape.push_back(query.size(-2));
  shape.push_back(key.size(-2));
  return shape;
}

void check_mask(const Tensor& mask, const Tensor& query, const Tensor& key, const Shape& scores) {
  if (mask.dtype() != boolean && mask.dtype() != float32 && mask.dtype() != query.dtype()) {
    fail(
        "{}: the mask is {} and the query is {}. Give a bool mask that is true where a query may "
        "look, or one of the query's dtype to add to the scores.",
        name, mask, query);
  }
  Shape joined = scores;
  if (!detail::broadcast_into(joined, mask.shape()) || joined != scores) {
    fail(
        "{}: the mask {} does not broadcast to the scores {} of the query {} and the key {}. Give "
        "it as [..., queries, keys], with 1 for each axis along which it repeats.",
        name, mask, scores, query, key);
  }
}

/// Returns the shape of the scores.
Shape check(const Tensor& query, const Tensor& key, const Tensor& value,
            const AttentionOptions& options) {
  Shape scores = checked_scores(query, key, value);
  if (options.attn_mask.defined()) {
    check_mask(options.attn_mask, query, key, scores);
  }
  if (std::isnan(options.dropout_p) || options.dropout_p < 0 || options.dropout_p > 1) {
    fail("{}: dropout_p is {}. Give a probability from 0 to 1.", name, options.dropout_p);
  }
  if (options.scale && !std::isfinite(*options.scale)) {
    fail("{}: the scale is {}. Give a finite number.", name, *options.scale);
  }
  if (options.query_offset < 0) {
    fail("{}: query_offset is {}. Give the number of keys before the first query.", name,
         options.query_offset);
  }
  return scores;
}

/// `other` in the dtype of `query`, with each head repeated for its group of queries.
Tensor for_each_head(const Tensor& query, const Tensor& other) {
  const std::int64_t group = group_size(query, other);
  if (group == 1) {
    return other.to(query.dtype());
  }
  const Tensor single = other.to(query.dtype()).unsqueeze(-3);
  Shape shape = single.shape();
  shape[shape.size() - 3] = group;
  return single.expand(shape).flatten(-4, -3);
}

/// [queries, keys], true up to each query's own position. Undefined if that is everywhere.
Tensor causal_mask(const Tensor& scores, const AttentionOptions& options) {
  const std::int64_t first = options.query_offset;
  if (!options.is_causal || first >= scores.size(-1) - 1) {
    return {};
  }
  return arange(0, scores.size(-1), 1, int64, scores.device()) <=
         arange(first, first + scores.size(-2), 1, int64, scores.device()).unsqueeze(1);
}

Tensor masked_softmax(const Tensor& scores, const AttentionOptions& options) {
  const Tensor causal = causal_mask(scores, options);
  if (!options.attn_mask.defined()) {
    return softmax(causal.defined() ? where(causal, scores, minus_infinity) : scores);
  }
  const Tensor mask = options.attn_mask.dim() > 0 ? options.attn_mask : options.attn_mask.flatten();
  const bool is_added = mask.dtype() != boolean;
  const Tensor given = is_added ? mask != minus_infinity : mask;
  const Tensor allowed = causal.defined() ? given & causal : given;
  // A row with nothing allowed gets equal scores, so that no derivative of it is NaN.
  const Tensor sees = any(allowed, -1, true);
  const Tensor filler = where(sees, minus_infinity, 0.0).to(scores.dtype());
  const Tensor shifted = is_added ? scores + mask.to(scores.dtype()) : scores;
  return where(sees, softmax(where(allowed, shifted, filler)), 0);
}

double scale_of(const Tensor& query, const AttentionOptions& options) {
  const auto width = static_cast<double>(std::max<std::int64_t>(query.size(-1), 1));
  return options.scale.value_or(1 / std::sqrt(width));
}

Tensor weights_of(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  const Tensor scores =
      matmul(query, for_each_head(query, key).transpose(-2, -1)) * scale_of(query, options);
  return dropout(masked_softmax(scores, options), options.dropout_p);
}

/// `x` with the leading axes of the scores, except that it has `heads`.
Tensor with_leading_axes(const Tensor& x, Shape shape, std::int64_t heads) {
  const std::size_t rank = shape.size();
  if (rank > 2) {
    shape[rank - 3] = heads;
  }
  shape[rank - 2] = x.size(-2);
  shape[rank - 1] = x.size(-1);
  return x.shape() == shape ? x : x.expand(shape);
}

Tensor attend(const Tensor& query, Tensor key, Tensor value, const Shape& scores,
              const AttentionOptions& options) {
  using In = detail::AttentionInput;
  const DType dtype = query.dtype();
  if (heads_of(key) != heads_of(value)) {  // The op groups them alike.
    key = for_each_head(query, key);
    value = for_each_head(query, value);
  }
  const std::int64_t heads = scores.size() > 2 ? scores[scores.size() - 3] : 1;
  const std::int64_t shared = heads_of(key) == heads_of(value) ? heads_of(key) : heads;
  std::array<Tensor, In::output> inputs;
  inputs.fill(detail::literal(scale_of(query, options), dtype));
  inputs[In::query] = with_leading_axes(query, scores, heads);
  inputs[In::key] = with_leading_axes(key.to(dtype), scores, shared);
  inputs[In::value] = with_leading_axes(value.to(dtype), scores, shared);
  inputs[In::fill] = detail::literal(minus_infinity, dtype);

  const Tensor& mask = options.attn_mask;
  detail::AttentionAttributes settings{.empty_is_zero = mask.defined()};
  if (options.is_causal && options.query_offset < scores.back() - 1) {
    settings.is_causal = true;
    settings.query_offset = options.query_offset;
  }
  if (mask.defined() && mask.dtype() == boolean) {
    settings.has_mask = true;
    inputs[In::mask] = mask;
  } else if (mask.defined()) {
    settings.has_bias = true;
    inputs[In::bias] = mask.to(dtype);
  }
  if (options.dropout_p > 0) {
    settings.has_dropout = true;
    inputs[In::seed] = detail::next_draw_key();
    inputs[In::dropped] = detail::literal(options.dropout_p, float32);
    inputs[In::kept_scale] = detail::literal(detail::kept_scale(options.dropout_p), dtype);
  }
  return detail::apply_for_all(detail::Op::attention, inputs, settings.attributes())[0];
}

}  // namespace

Tensor detail::attention_weights(const Tensor& query, const Tensor& key,
                                 const AttentionOptions& options) {
  check(query, key, key, options);
  return in_full_precision(query, [&](const Tensor& q) { return weights_of(q, key, options); });
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Shape scores = check(query, key, value, options);
  const bool is_empty = scores.numel() == 0 || query.size(-1) == 0 || value.size(-1) == 0;
  return detail::in_full_precision(query, [&](const Tensor& q) {
    return is_empty ? matmul(weights_of(q, key, options), for_each_head(q, value))
                    : attend(q, key, value, scores, options);
  });
}

}  // namespace tensorlite
