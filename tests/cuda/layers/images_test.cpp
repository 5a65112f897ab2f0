// Every layer against PyTorch; the examples' models, convolution and pooling against the CPU.

#include <limits>

#include "cuda/layers/support.h"
#include "networks/golden_cases.h"
#include "networks/slidings.h"
#include "strategy/conformance.h"
#include "strategy/outcome.h"

namespace tensorlite::test {
namespace {

using GoldenOnGpu = ::testing::TestWithParam<std::string>;

TEST_P(GoldenOnGpu, MatchesPyTorchAndTrainsAsOnTheCpu) {
  expect_as_pytorch(GetParam(), gpu);
  const StateDict expected = train_case(GetParam(), Mode::replayed);
  for (const int replicas : {1, 2, 4}) {
    SCOPED_TRACE("replicas: " + std::to_string(replicas));
    expect_near(train_case(GetParam(), Mode::replayed, on_gpus(replicas)), expected, 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, GoldenOnGpu, ::testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

TEST(ExamplesOnGpu, ConformOnOneTwoAndFourGpus) {
  for (const ModelScenario& example : example_scenarios()) {
    for (const int replicas : {1, 2, 4}) {
      EXPECT_TRUE(conforms_closely(example.name, run_scenario(example.name, on_gpus(replicas))))
          << example.name << " on " << replicas;
    }
  }
}

/// Two rows are enough, and the stand-in is slow.
Tensor two_images(const Sliding& sliding) {
  Shape shape = sliding.input;
  shape[0] = 2;
  return randn(shape);
}

using ConvolutionOnGpu = ::testing::TestWithParam<Sliding>;

TEST_P(ConvolutionOnGpu, MatchesTheCpu) {
  manual_seed(0);
  const Sliding& sliding = GetParam();
  const Shape weight{sliding.out_channels, sliding.input[1] / sliding.options.groups,
                     sliding.window.height, sliding.window.width};
  expect_as_on_cpu([&](const Tensors& in) { return conv2d(in[0], in[1], in[2], sliding.options); },
                   {two_images(sliding), randn(weight), randn({weight[0]})});
}

INSTANTIATE_TEST_SUITE_P(Sizes, ConvolutionOnGpu, ::testing::ValuesIn(convolutions), name_of_case);

using PoolOnGpu = ::testing::TestWithParam<Sliding>;

TEST_P(PoolOnGpu, MatchesTheCpuAlsoInTies) {
  manual_seed(0);
  const Sliding& sliding = GetParam();
  const Tensor x = round(two_images(sliding));
  for (const auto pool : {max_pool2d, avg_pool2d}) {
    const Pool2dOptions options{sliding.options.stride, sliding.options.padding, false};
    expect_as_on_cpu([&](const Tensors& in) { return pool(in[0], sliding.window, options); }, {x});
  }
}

INSTANTIATE_TEST_SUITE_P(Sizes, PoolOnGpu, ::testing::ValuesIn(pools), name_of_case);

TEST(MaxPoolOnGpu, LetsTheFirstNanWinAndKeepsMinusInfinity) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr double low = -std::numeric_limits<double>::infinity();
  const Tensor values = tensor({1.0, nan, nan, 2.0, 2.0, 0.0, low, low, low}, {1, 1, 9});
  for (const std::int64_t stride : {3, 1}) {
    const auto results = [&](Device device) {
      const Tensor x = leaf(values.to(device), float32);
      const Tensor y = max_pool1d(x, 3, {.stride = stride});
      return cat(on_host({y, grad(y, {x}, {.grad_output = ones_like(y)})[0]}), 2);
    };
    EXPECT_THAT(results(gpu), IsCloseTo(results({})));
  }
}

TEST(ImagesOnGpu, HaveSecondDerivativesAndTakeBfloat16) {
  manual_seed(0);
  const auto network = [](const Tensors& in) {
    return avg_pool2d(max_pool2d(conv2d(in[0], in[1], {}, {.padding = 1}), 2), 2, {.stride = 1});
  };
  const Tensors inputs{randn({2, 4, 6, 7}), randn({5, 4, 3, 3})};
  expect_as_on_cpu(
      [&](const Tensors& in) {
        const Tensors first = grad(sum(square(network(in))), in, {.create_graph = true});
        return cat({first[0].flatten(), first[1].flatten()});
      },
      inputs);
  expect_as_on_cpu(network, {inputs[0].to(bfloat16), inputs[1].to(bfloat16)}, 0.02);
}

// Five rows of an odd size leave replicas unaligned, and three rows leave one without any.
TEST(ImagesOnGpu, FuseBiasAndReluOnAnyShareOfTheRows) {
  manual_seed(0);
  for (const std::int64_t channels : {1, 5}) {
    for (const bool bias : {true, false}) {
      const auto loss = [](const nn::Conv1d& conv, const Batch& batch) {
        return sum(square(relu(conv(batch[0].transpose(1, 2)))));
      };
      expect_steps_as_on_cpu(nn::Conv1d(channels, 3, 2, {.bias = bias}), loss,
                             {{randn({5, 7, channels})}, {randn({3, 7, channels})}});
    }
  }
}

TEST(ImagesOnGpu, RoundOnlyWhenAskedByName) {
  manual_seed(0);
  const nn::Conv2d conv(64, 64, 3);
  const Batch batch{randn({2, 64, 5, 5}), randn({2, 64, 3, 3})};
  const auto results = [&](const Strategy& strategy) {
    Tensor output;
    const auto loss = [&output](const nn::Conv2d& model, const Batch& rows) {
      output = model(rows[0]);
      return sum(output * rows[1]);
    };
    const Tensor gradient = Trainer(conv, loss, {.strategy = strategy}).gradients(batch)[0];
    return on_host({output, gradient});
  };
  const Tensors exact = results(one_thread());
  // cuDNN is free to compute more exactly than TF32.
  for (const auto& [precision, least, most] :
       {std::tuple("float32", 0.0, 1e-5), {"tf32", 0.0, 1e-3}, {"bfloat16", 1e-3, 1e-2}}) {
    const Tensors actual = results(OneDeviceStrategy({.devices = {gpu}, .precision = precision}));
    for (std::size_t index = 0; index < exact.size(); ++index) {
      const double error = (norm(actual[index] - exact[index]) / norm(exact[index])).item();
      EXPECT_GE(error, least) << precision << ", result " << index;
      EXPECT_LE(error, most) << precision << ", result " << index;
    }
  }
}

TEST(LayersOnGpu, TakeBatchesWithoutRows) {
  const nn::Conv2d conv = nn::Conv2d(4, 3, 2).to(gpu);
  const Tensor image = nn::MaxPool2d(2)(conv(zeros({0, 4, 5, 5}, float32, gpu)));
  EXPECT_THAT(on_host(grad(sum(image), {conv.weight}))[0], IsExactly(zeros({3, 4, 2, 2})));
  const nn::LSTM lstm = nn::LSTM(2, 3).to(gpu);
  for (const Tensor& lengths : {Tensor(), zeros({0}, int64, gpu)}) {
    const Tensor output = lstm(zeros({0, 4, 2}, float32, gpu), lengths).output;
    EXPECT_EQ(output.shape(), (Shape{0, 4, 3}));
    EXPECT_THAT(on_host(grad(sum(output), lstm.parameters()))[1], IsExactly(zeros({12, 3})));
  }
}

}  // namespace
}  // namespace tensorlite::test
