// The GPU's attention against the CPU's, at lengths and widths around those of its tiles.

#include <limits>

#include "cuda/layers/support.h"
#include "support/mixed_models.h"
#include "support/models.h"

namespace tensorlite::test {
namespace {

struct Case {
  const char* name;
  Shape query;
  Shape key;
  std::int64_t value_width;
  std::function<AttentionOptions(Device)> options = [](Device) { return AttentionOptions(); };
};

/// The second query sees no key.
Tensor some_hidden(std::int64_t queries, std::int64_t keys, Device device) {
  const Tensor query = arange(0, queries, 1, int64, device).unsqueeze(1);
  return ((query * 3 + arange(0, keys, 1, int64, device)) % 5 != 0) & (query != 1);
}

const Case cases[] = {
    {"one_query", {1, 7}, {3, 7}, 5},
    {"odd_widths", {2, 19, 13}, {2, 37, 13}, 41},
    {"largest_tile", {1, 2, 70, 16}, {1, 2, 130, 16}, 32},
    {"wide_heads", {1, 20, 200}, {1, 18, 200}, 160},
    {"five_axes", {2, 1, 2, 5, 4}, {2, 3, 2, 6, 4}, 4},
    {"causal",
     {2, 70, 8},
     {2, 70, 8},
     8,
     [](Device) { return AttentionOptions{.is_causal = true}; }},
    {"grouped_after_a_cache",
     {2, 4, 20, 8},
     {2, 2, 50, 8},
     8,
     [](Device) { return AttentionOptions{.is_causal = true, .query_offset = 30}; }},
    {"mask",
     {3, 21, 8},
     {3, 40, 8},
     8,
     [](Device device) { return AttentionOptions{.attn_mask = some_hidden(21, 40, device)}; }},
    {"bias",
     {3, 21, 8},
     {3, 40, 8},
     8,
     [](Device device) {
       const Tensor slope = arange(0, 40, 1, float32, device) / 9;
       return AttentionOptions{.attn_mask = where(some_hidden(21, 40, device), slope,
                                                  -std::numeric_limits<double>::infinity())};
     }},
};

using GpuAttention = ::testing::TestWithParam<Case>;

TEST_P(GpuAttention, GivesTheCpusValuesAndGradients) {
  manual_seed(0);
  const Case& own = GetParam();
  Shape value = own.key;
  value.back() = own.value_width;
  expect_as_on_cpu(
      [&](const Tensors& x) {
        return scaled_dot_product_attention(x[0], x[1], x[2], own.options(x[0].device()));
      },
      {randn(own.query), randn(own.key), randn(value)});
}

INSTANTIATE_TEST_SUITE_P(, GpuAttention, ::testing::ValuesIn(cases),
                         [](const auto& each) { return each.param.name; });

TEST(GpuAttentionInSteps, DropsTheCpusWeightsAndFillsAsWrittenOut) {
  const Weights weights({randn({8, 24}) / 3});
  const auto loss = [](const Weights& w, const Batch& batch) {
    const std::vector<Tensor> x = chunk(matmul(batch[0], w[0]), 3, -1);
    const Tensor scores = matmul(x[0], x[1].transpose(-1, -2)) / 3;
    const Tensor written = matmul(softmax(where(some_hidden(18, 18, {}), scores, -1e9)), x[2]);
    return mean(
        square(written + scaled_dot_product_attention(x[0], x[1], x[2], {.dropout_p = 0.3})));
  };
  expect_steps_as_on_cpu(weights, loss, {{randn({4, 18, 8})}}, {1, 2});
}

TEST(GpuAttentionInSteps, OfBFloat16IsNearTheCpus) {
  manual_seed(0);
  const nn::Linear project(64, 128);
  for (const auto& [key_heads, is_causal] : {std::pair(4, false), std::pair(2, true)}) {
    const auto loss = [key_heads = key_heads, is_causal = is_causal](const nn::Linear& net,
                                                                     const Batch& batch) {
      const Tensor x = net(batch[0]).reshape({2, 70, 16, 8}).transpose(1, 2);
      return sum(batch[1] * scaled_dot_product_attention(
                                x.slice(1, 0, 4), x.slice(1, 4, 4 + key_heads),
                                x.slice(1, 8, 8 + key_heads), {.is_causal = is_causal}));
    };
    const Batch batch{3 * randn({2, 70, 64}), randn({2, 4, 70, 8})};
    const auto gradients = [&](Device device) {
      return Trainer(
                 project, loss,
                 {.strategy = OneDeviceStrategy({.devices = {device}, .precision = "bfloat16"})})
          .gradients(batch);
    };
    const Tensors actual = gradients(gpu);
    EXPECT_LT(relative_error(actual, gradients("cpu")), 1e-2);
    EXPECT_EQ(relative_error(gradients(gpu), on_host(actual)), 0);
  }
}

/// What a step's forward and backward passes take of the GPU.
std::int64_t peak_bytes(std::int64_t length, bool is_written_out) {
  const auto loss = [=](const Weights& w, const Batch& batch) {
    const Tensor x = batch[0] * w[0];
    return sum(is_written_out ? matmul(softmax(matmul(x, x.transpose(-1, -2)) / 2), x)
                              : scaled_dot_product_attention(x, x, x, {.is_causal = true}));
  };
  Trainer trainer(Weights({ones({1})}), loss, {.strategy = on_gpus(1)});
  const std::int64_t before = gpu_memory(gpu).in_use;
  reset_peak_gpu_memory(gpu);
  EXPECT_TRUE(std::isfinite(trainer.step({randn({2, length, 4})}).loss.item()));
  return gpu_memory(gpu).peak_in_use - before;
}

TEST(GpuAttentionInSteps, TakesMemoryInProportionToTheLength) {
  EXPECT_LT(peak_bytes(400, false), 2 * 400 * 400 * 4 / 8);
  EXPECT_LT(peak_bytes(400, true), 2 * 400 * 400 * 4 / 8);
}

}  // namespace
}  // namespace tensorlite::test
