// Attention that users write out in ops becomes the attention op, and gives the same.

#include <tensorlite/core/attention.h>

#include "compiler/kernels.h"

namespace tensorlite::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::int64_t tokens = 75;

/// What a form does to the products of the queries and the keys. `padding` is [rows, 1, 1, keys].
struct Form {
  const char* name;
  Tensor (*weights)(const Tensor& scores, const Tensor& causal, const Tensor& padding);
  bool is_recognised = true;
};

#define FORM(name, expression, ...)                                        \
  Form {                                                                   \
    name,                                                                  \
        [](const Tensor& s, [[maybe_unused]] const Tensor& causal,         \
           [[maybe_unused]] const Tensor& padding) { return expression; }, \
        __VA_ARGS__                                                        \
  }

const Form forms[] = {
    FORM("plain", softmax(s), true),
    FORM("divided", softmax(where(causal, s / 3, hidden)), true),
    FORM("hidden_where_true", softmax(where(~causal, hidden, 0.3 * s)), true),
    FORM("scaled_after_the_mask", softmax(where(causal, s, -1e4) * 0.3), true),
    FORM("large_fill_and_empty_rows", softmax(where(padding& causal, s * 0.3, -1e9)), true),
    FORM("small_fill", softmax(where(causal, s * 0.3, -2)), true),
    FORM("added_mask", softmax(s * 0.3 + where(causal, 0.0, hidden)), true),
    FORM("subtracted_padding", softmax(s * 0.3 - where(padding, 0.0, 50.0)), true),
    FORM("bias_after_the_mask", softmax(where(causal, s, -30) + padding.to(float32)), true),
    FORM("two_masks", softmax(where(~padding, -1e9, where(causal, s * 0.3, hidden))), true),
    FORM("biases_around_a_mask", softmax(where(causal, s - 3 * padding, -1) + padding), true),
    FORM("filled_by_a_tensor", softmax(where(causal, s * 0.3, full_like(s, hidden))), true),
    FORM("lowest_number_added", softmax(s * 0.3 + ~(causal & padding) * -3e38), true),
    FORM("dropout", dropout(softmax(where(causal, s * 0.3, hidden)), 0.3), true),
    FORM("weights_used_twice", square(softmax(s)), false),
    FORM("capped", softmax(tanh(s)), false),
};

using WrittenAttention = ::testing::TestWithParam<Form>;

TEST_P(WrittenAttention, GivesWhatItsOpsGive) {
  manual_seed(0);
  const Tensor causal = arange(tokens) <= arange(tokens).unsqueeze(1);
  const Weights model({0.4 * randn({30, 6})});
  const auto loss = [&](const Weights& w, const Batch& batch) {
    const Tensor parts =
        linear(batch[0], w[0]).reshape({-1, tokens, 3, 2, 5}).permute({2, 0, 3, 1, 4});
    const Tensor weights =
        GetParam().weights(matmul(parts[0], parts[1].transpose(-1, -2)), causal, batch[1]);
    return mean(square(matmul(weights, parts[2]) - 1));
  };
  const auto new_batch = [] {
    return Batch{randn({4, tokens, 6}), arange(tokens) >= randint(0, 40, {4, 1, 1, 1})};
  };
  expect_replay_to_agree(model, loss, new_batch);
  const std::vector<std::string> kernels = kernels_of(model, loss, new_batch());
  if (GetParam().is_recognised) {
    EXPECT_THAT(kernels, ::testing::IsSupersetOf({"attention", "attention_back"}));
    EXPECT_THAT(kernels, Not(Contains(HasSubstr("softmax"))));
  } else {
    EXPECT_THAT(kernels, Contains(HasSubstr("softmax")));
  }
}

INSTANTIATE_TEST_SUITE_P(, WrittenAttention, ::testing::ValuesIn(forms),
                         [](const auto& info) { return info.param.name; });

TEST(WrittenAttentionWeights, MayAlsoBeUsedTransposed) {
  for (const std::int64_t width : {3, 8, 20}) {
    const Weights model({randn({8, width})});
    const auto loss = [](const Weights& w, const Batch& batch) {
      const Tensor& x = batch[0];
      const Tensor weights = softmax(matmul(x, x.transpose(1, 2)));
      return uneven_sum(matmul(weights, x)) +
             uneven_sum(matmul(weights.transpose(1, 2), matmul(x, w[0])));
    };
    const Batch batch{randn({2, 10, 8})};
    EXPECT_THAT(Trainer(model, loss).evaluate(batch), IsNear(loss(model, batch)));
  }
}

/// Masks that leave whole blocks out, with the gradient's own kernel since they need none.
TEST(AttentionKernel, AgreesWithItsDecompositionWhereItSkips) {
  manual_seed(0);
  const Tensor gap = arange(300) - 2 * arange(140).unsqueeze(1);
  const Tensor window = (gap > -9) & (gap < 20) & (arange(140) != 70).unsqueeze(1);
  const Tensor padding = arange(300) < tensor({0, 40}).reshape({2, 1, 1, 1});
  const std::vector<Tensor> values{randn({2, 4, 140, 9}), randn({2, 2, 300, 9}),
                                   randn({2, 2, 300, 70})};
  for (const Tensor& mask :
       {window, padding, where(window, randn({140, 300}), hidden), where(padding, 0.5, hidden),
        where(window, 0.0, -3e38), window.t().contiguous().t()}) {
    const auto results = [&](DType dtype) {
      manual_seed(1);
      const std::vector<Tensor> in{leaf(values[0], dtype), leaf(values[1], dtype),
                                   leaf(values[2], dtype)};
      const Tensor y =
          scaled_dot_product_attention(in[0], in[1], in[2], {.attn_mask = mask, .dropout_p = 0.25});
      std::vector<Tensor> all = grad(uneven_sum(y), in);
      all.push_back(y);
      return all;
    };
    expect_all_near(results(float32), results(float64));
  }
}

}  // namespace
}  // namespace tensorlite::test
