#include <tensorlite/core/attention.h>

#include <cmath>
#include <optional>

#include "transformers/support.h"

namespace tensorlite::test {
namespace {

enum class Mask : std::uint8_t { none, boolean, additive };

struct Case {
  const char* name;
  Shape query;
  Shape key;
  std::int64_t value_width;
  Mask mask = Mask::none;
  Shape mask_shape{};
  bool is_causal = false;
  std::int64_t query_offset = 0;
  std::optional<double> scale{};
  double hidden_share = 0.4;
};

const Case cases[] = {
    {"plain", {2, 2, 3, 4}, {2, 2, 5, 4}, 3},
    {"no_leading_axes", {3, 5}, {4, 5}, 2},
    {"five_axes", {2, 1, 2, 3, 2}, {2, 1, 2, 3, 2}, 2},
    {"one_of_each", {1, 1, 1, 1}, {1, 1, 1, 1}, 1},
    {"scaled", {2, 3, 4}, {2, 3, 4}, 4, Mask::none, {}, false, 0, -1.7},
    {"causal", {2, 2, 5, 3}, {2, 2, 5, 3}, 3, Mask::none, {}, true},
    {"causal_with_more_keys", {2, 3, 3}, {2, 6, 3}, 3, Mask::none, {}, true},
    {"causal_with_more_queries", {2, 6, 3}, {2, 3, 3}, 3, Mask::none, {}, true},
    {"causal_after_a_cache", {2, 3, 3}, {2, 7, 3}, 3, Mask::none, {}, true, 4},
    {"one_query_after_a_cache", {2, 1, 3}, {2, 7, 3}, 3, Mask::none, {}, true, 6},
    {"boolean", {2, 2, 5, 3}, {2, 2, 3, 3}, 2, Mask::boolean, {2, 2, 5, 3}},
    {"padding", {3, 2, 3, 2}, {3, 2, 4, 2}, 2, Mask::boolean, {3, 1, 1, 4}},
    {"mask_of_queries", {2, 6, 2}, {2, 3, 2}, 2, Mask::boolean, {6, 1}},
    {"mask_without_axes", {3, 2}, {3, 2}, 2, Mask::additive, {}, false, 0, {}, 0},
    {"additive", {2, 2, 5, 3}, {2, 2, 3, 3}, 2, Mask::additive, {2, 5, 3}},
    {"causal_and_boolean", {3, 1, 5, 2}, {3, 1, 5, 2}, 2, Mask::boolean, {3, 1, 1, 5}, true},
    {"causal_and_additive", {2, 4, 2}, {2, 5, 2}, 2, Mask::additive, {4, 5}, true, 1},
    {"all_false", {2, 3, 2}, {2, 4, 2}, 2, Mask::boolean, {3, 4}, false, 0, {}, 1},
    {"all_minus_infinity", {2, 3, 2}, {2, 4, 2}, 2, Mask::additive, {3, 4}, false, 0, {}, 1},
    {"grouped", {2, 6, 3, 2}, {2, 2, 3, 2}, 3, Mask::boolean, {6, 3, 3}},
    {"one_key_head", {2, 3, 3, 2}, {2, 1, 4, 2}, 3, Mask::none, {}, true},
    {"keys_shared_by_rows", {3, 2, 2, 3}, {2, 4, 3}, 2},
    {"queries_shared_by_rows", {1, 2, 3}, {3, 2, 4, 3}, 2, Mask::boolean, {3, 1, 1, 4}},
    {"no_rows", {0, 2, 3, 4}, {0, 2, 3, 4}, 4, Mask::none, {}, true},
    {"no_queries", {2, 0, 4}, {2, 3, 4}, 4, Mask::none, {}, true},
    {"no_keys", {2, 3, 4}, {2, 0, 4}, 4, Mask::none, {}, true},
    {"no_keys_and_a_mask", {2, 3, 4}, {2, 0, 4}, 4, Mask::boolean, {3, 0}},
    {"no_width", {2, 3, 0}, {2, 4, 0}, 2},
    {"no_value_width", {2, 3, 2}, {2, 4, 2}, 0},
    {"long_causal", {1, 2, 150, 17}, {1, 1, 150, 17}, 9, Mask::none, {}, true},
    {"long_after_a_cache", {1, 67, 8}, {1, 270, 8}, 33, Mask::none, {}, true, 203},
    {"long_and_sparse", {2, 67, 5}, {2, 131, 5}, 7, Mask::boolean, {67, 131}, false, 0, {}, 0.99},
    {"long_additive", {1, 133, 16}, {1, 70, 16}, 16, Mask::additive, {133, 70}, true},
};

class Attention : public ::testing::TestWithParam<Case> {
 protected:
  /// The query, the key, the value and any mask, with the same values in each dtype.
  static std::vector<Tensor> inputs(DType dtype) {
    const Case& given = GetParam();
    manual_seed(1);
    Shape value = given.key;
    value[value.size() - 1] = given.value_width;
    std::vector<Tensor> all{leaf(randn(given.query), dtype), leaf(randn(given.key), dtype),
                            leaf(randn(value), dtype)};
    const Tensor allowed = rand(given.mask_shape) >= given.hidden_share;
    if (given.mask == Mask::boolean) {
      all.push_back(allowed);
    } else if (given.mask == Mask::additive) {
      all.push_back(leaf(where(allowed, randn(given.mask_shape), hidden), dtype));
    }
    return all;
  }

  static Tensor attend(const std::vector<Tensor>& in, double dropout_p = 0) {
    return scaled_dot_product_attention(in[0], in[1], in[2],
                                        {.attn_mask = in.size() > 3 ? in[3] : Tensor(),
                                         .dropout_p = dropout_p,
                                         .is_causal = GetParam().is_causal,
                                         .scale = GetParam().scale,
                                         .query_offset = GetParam().query_offset});
  }

  /// The matrix of `x` for the output's matrix number `index`, of those that `leading` counts.
  static Tensor matrix_at(Tensor x, const Shape& leading, std::int64_t index) {
    for (std::size_t axis = leading.size(); x.dim() > 2; index /= leading[axis]) {
      --axis;
      x = x.select(-3, index % leading[axis] * x.size(-3) / leading[axis]);
    }
    return x;
  }

  static Tensor expected(const std::vector<Tensor>& in) {
    const Case& given = GetParam();
    const Shape& widest = given.key.size() > given.query.size() ? given.key : given.query;
    Shape shape(widest.begin(), widest.end() - 2);
    const Shape scores{in[0].size(-2), in[1].size(-2)};
    std::vector<reference::Matrix> outputs;
    for (std::int64_t index = 0; index < shape.numel(); ++index) {
      const auto part = [&](int i) { return reference::matrix_of(matrix_at(in[i], shape, index)); };
      const reference::Matrix mask = reference::matrix_of(
          in.size() > 3 ? matrix_at(in[3], shape, index).expand(scores) : zeros(scores));
      const auto bias = [&](std::size_t /*head*/, std::size_t i, std::size_t j) {
        if (given.is_causal && j > i + given.query_offset) {
          return hidden;
        }
        return given.mask == Mask::boolean ? std::log(mask[i][j]) : mask[i][j];
      };
      const double scale = given.scale.value_or(1 / std::sqrt(std::max(in[0].size(-1), 1L)));
      outputs.push_back(reference::product(reference::weights(part(0), part(1), scale, bias, 0),
                                           part(2), given.value_width));
    }
    shape.push_back(scores[0]);
    shape.push_back(given.value_width);
    return reference::tensor_of(outputs, shape);
  }

  /// The first derivatives of a sum of the output, then those of a sum of these.
  static std::vector<Tensor> derivatives(DType dtype) {
    const std::vector<Tensor> in = inputs(dtype);
    const std::vector<Tensor> leaves(in.begin(),
                                     in.begin() + (GetParam().mask == Mask::additive ? 4 : 3));
    std::vector<Tensor> all = grad(uneven_sum(attend(in)), leaves);
    Tensor total = zeros({}, dtype);
    for (const Tensor& first : grad(uneven_sum(attend(in)), leaves, {.create_graph = true})) {
      total = total + uneven_sum(first);
    }
    std::ranges::copy(grad(total, leaves), std::back_inserter(all));
    return all;
  }
};

TEST_P(Attention, MatchesLoopsInFloat64) {
  const Tensor wanted = expected(inputs(float64));
  EXPECT_THAT(attend(inputs(float64)), IsNear(wanted, 1e-12));
  EXPECT_THAT(attend(inputs(float32)), IsNear(wanted));
  const Tensor rounded = attend(inputs(bfloat16));
  EXPECT_EQ(rounded.dtype(), bfloat16);
  EXPECT_THAT(rounded, IsNear(expected(inputs(bfloat16)), 1.0 / 256));
}

TEST_P(Attention, HasFirstAndSecondDerivatives) {
  const std::vector<Tensor> exact = derivatives(float64);
  for (const Tensor& derivative : exact) {
    EXPECT_TRUE(all(isfinite(derivative)).item<bool>());
  }
  expect_all_near(derivatives(float32), exact, 1e-4);
  if (GetParam().query.numel() > 100) {
    return;  // Too many for finite differences.
  }
  for (const double dropout_p : {0.0, 0.3}) {
    const auto function = [&](const std::vector<Tensor>& in) {
      manual_seed(2);
      return uneven_sum(attend(in, dropout_p));
    };
    const GradcheckResult result = gradcheck(function, inputs(float64), {.order = 2});
    EXPECT_TRUE(result) << dropout_p << ": " << result.message;
  }
}

INSTANTIATE_TEST_SUITE_P(, Attention, ::testing::ValuesIn(cases),
                         [](const auto& info) { return info.param.name; });

TEST(AttentionInputs, MayBeStridedAndLarge) {
  const Tensor packed = (30 * randn({2, 9, 3, 2, 5})).permute({2, 0, 3, 1, 4});
  const Tensor copy = packed.to(float64).contiguous();
  EXPECT_THAT(
      scaled_dot_product_attention(packed[0], packed[1], packed[2], {.is_causal = true}),
      IsNear(scaled_dot_product_attention(copy[0], copy[1], copy[2], {.is_causal = true}), 1e-3));
}

// float64 has no kernel, and so many scores are taken a block at a time.
TEST(AttentionInputs, InBlocksGiveWhatTheKernelGives) {
  manual_seed(0);
  const std::vector<Tensor> given{randn({4, 900, 3}), randn({2, 1300, 3}), randn({2, 1300, 2})};
  const Tensor mask = rand({900, 1300}) < 0.8;
  const auto results = [&](DType dtype) {
    std::vector<Tensor> x;
    x.reserve(given.size());
    for (const Tensor& each : given) {
      x.push_back(each.to(dtype).clone().set_requires_grad(true));
    }
    const Tensor y = scaled_dot_product_attention(
        x[0], x[1], x[2], {.attn_mask = mask, .is_causal = true, .query_offset = 300});
    std::vector<Tensor> all = grad(sum(square(y)), x);
    all.push_back(y);
    return all;
  };
  const std::vector<Tensor> expected = results(float32);
  const std::vector<Tensor> actual = results(float64);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    EXPECT_THAT(actual[index].to(float32), IsCloseTo(expected[index], 1e-4, 1e-4)) << index;
  }
}

TEST(AttentionDropout, DropsWeightsAndScalesTheRest) {
  const Tensor x = randn({2, 2, 70, 4});
  // With these values, the output is the weights.
  const auto weights = [&](double p) {
    return scaled_dot_product_attention(x, x, eye(70), {.dropout_p = p});
  };
  manual_seed(3);
  const Tensor dropped = weights(0.25);
  EXPECT_THAT(dropped, IsNear(where(dropped == 0, 0, weights(0) / 0.75)));
  EXPECT_NEAR(mean((dropped == 0).to(float32)).item(), 0.25, 0.015);
  EXPECT_FALSE(equal(dropped[0][0] == 0, dropped[0][1] == 0));
  EXPECT_FALSE(equal(dropped[0] == 0, dropped[1] == 0));
  manual_seed(3);
  EXPECT_THAT(weights(0.25), IsExactly(dropped));
  EXPECT_FALSE(equal(weights(0.25), dropped));
  EXPECT_THAT(weights(1), IsCloseTo(zeros_like(dropped)));
}

TEST(AttentionInATrainer, AgreesWithEagerSteps) {
  const Weights model({randn({5, 5}), randn({5, 5}), randn({4, 7, 7})});
  for (const double dropout_p : {0.0, 0.2}) {
    const auto loss = [&](const Weights& w, const Batch& batch) {
      const Tensor query = linear(batch[0], w[0]);
      const Tensor key = linear(batch[0].slice(1, 0, 2), w[1]);
      const Tensor mixed = scaled_dot_product_attention(
          query, key, tanh(key),
          {.attn_mask = batch[1], .dropout_p = dropout_p, .is_causal = true});
      return mean(square(scaled_dot_product_attention(mixed, query, query, {.attn_mask = w[2]})));
    };
    expect_replay_to_agree(model, loss, [] {
      return Batch{randn({7, 4, 7, 5}), rand({7, 1, 1, 7}) < 0.5};
    });
  }
}

TEST(AttentionErrors, NameBothOperands) {
  const Tensor q = zeros({2, 4, 3, 8});
  const Tensor k = zeros({2, 4, 5, 8});
  const auto with = [&](const AttentionOptions& options) {
    return scaled_dot_product_attention(q, k, k, options);
  };
  const char* const query = "float32[2, 4, 3, 8]";
  const char* const key = "float32[2, 4, 5, 8]";
  EXPECT_ERROR(with({.attn_mask = zeros({5, 3}, boolean)}), "bool[5, 3]", "[2, 4, 3, 5]", query,
               key);
  EXPECT_ERROR(with({.attn_mask = zeros({2, 5})}), "float32[2, 5]", query);
  EXPECT_ERROR(with({.attn_mask = zeros({2, 2, 4, 3, 5})}), "float32[2, 2, 4, 3, 5]", query);
  EXPECT_ERROR(with({.attn_mask = zeros({3, 5}, int64)}), "int64[3, 5]", query, "bool");
  EXPECT_ERROR(with({.attn_mask = zeros({3, 5}, float64)}), "float64[3, 5]", query);
  EXPECT_ERROR(with({.dropout_p = 1.5}), "dropout_p is 1.5");
  EXPECT_ERROR(with({.scale = hidden}), "scale is -inf");
  EXPECT_ERROR(with({.query_offset = -1}), "query_offset is -1");

  EXPECT_ERROR(scaled_dot_product_attention(q, k.to(float64), k), query, "float64[2, 4, 5, 8]");
  EXPECT_ERROR(scaled_dot_product_attention(q.to(int64), k.to(int64), k.to(int64)),
               "floating-point");
  EXPECT_ERROR(scaled_dot_product_attention(q, zeros({8}), k), query, "float32[8]");
  EXPECT_ERROR(scaled_dot_product_attention(q, zeros({5, 7}), k), query, "float32[5, 7]", "width");
  EXPECT_ERROR(scaled_dot_product_attention(q, k, zeros({6, 8})), key, "float32[6, 8]");
  EXPECT_ERROR(scaled_dot_product_attention(q, zeros({3, 5, 8}), k), query, "float32[3, 5, 8]",
               "heads");
  EXPECT_ERROR(scaled_dot_product_attention(q, k, zeros({3, 4, 5, 8})), query,
               "float32[3, 4, 5, 8]");
}

}  // namespace
}  // namespace tensorlite::test
