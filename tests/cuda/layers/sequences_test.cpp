// Recurrent layers, CTC and lengths against the CPU. Recurrent layers reach cuDNN in float32 with
// no lengths or with a batch's own; lengths that are computed, or on the GPU, take our kernels.

#include <tensorlite/core/error.h>

#include <limits>

#include "cuda/layers/support.h"

namespace tensorlite::test {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Frames with NaN as their padding, and their lengths.
Batch padded(const Tensor& lengths) {
  const std::int64_t rows = lengths.numel();
  return {where(arange(6).unsqueeze(1) < lengths.reshape({rows, 1, 1}), randn({rows, 6, 3}),
                not_a_number),
          lengths};
}

Tensor all_results(const nn::RecurrentResult& result) {
  const Tensor total = sum(sin(result.output)) + sum(square(result.state.hidden));
  return result.state.cell.defined() ? total + sum(cos(result.state.cell)) : total;
}

template <class Layer>
class RecurrentOnGpu : public ::testing::Test {
  void SetUp() override { manual_seed(0); }
};
using Layers = ::testing::Types<nn::LSTM, nn::GRU>;
TYPED_TEST_SUITE(RecurrentOnGpu, Layers);

TYPED_TEST(RecurrentOnGpu, FollowsLengthsThatChangeFromStepToStep) {
  for (const bool computes_lengths : {false, true}) {
    for (const double dropout : {0.0, 0.4}) {
      SCOPED_TRACE(::testing::Message() << computes_lengths << ", dropout " << dropout);
      const auto loss = [=](const TypeParam& layer, const Batch& batch) {
        return all_results(layer(batch[0], computes_lengths ? batch[1] * 1 : batch[1]));
      };
      expect_steps_as_on_cpu(
          TypeParam(3, 5, {.layers = 2, .bidirectional = true, .dropout = dropout}), loss,
          {padded(tensor({6, 6, 6})), padded(tensor({1, 6, 3})), padded(tensor({4, 2, 5}))},
          {1, 4});
    }
  }
}

TYPED_TEST(RecurrentOnGpu, GivesTheSameGradientTwice) {
  const TypeParam layer = TypeParam(3, 5, {.layers = 2}).to(gpu);
  const Tensor x = leaf(randn({2, 4, 3}).to(gpu), float32);
  const Tensor total = all_results(layer(x));
  const auto gradients = [&] {
    return on_host(grad(total, {x, layer.parameters()[1]}, {.retain_graph = true}));
  };
  const Tensors first = gradients();
  expect_all_near(gradients(), first, 0);
  expect_all_near(on_host(grad(total, {x, layer.parameters()[1]}, {.create_graph = true})), first);
}

// With two sequences to a row, only one of the forward pass and the gradient looks as if it had the
// batch's rows.
TYPED_TEST(RecurrentOnGpu, MaySplitItsPassesDifferently) {
  const TypeParam layer(5, 5);
  const std::vector<Batch> batches{{randn({4, 6, 5})}};
  const auto from_noise = [](const TypeParam& model, const Batch& batch) {
    return sum(model(randn({8, 3, 5})).output * batch[0].reshape({8, 3, 5}));
  };
  expect_steps_as_on_cpu(layer, from_noise, batches, {2});
  const auto reading_a_value = [](const TypeParam& model, const Batch& batch) {
    const Tensor output = model((2 * batch[0]).reshape({8, 3, 5})).output;
    return sum(output) * sum(square(output)).item();
  };
  expect_steps_as_on_cpu(layer, reading_a_value, batches, {2});
}

TYPED_TEST(RecurrentOnGpu, TakesMoreUnitsThanABlockHasThreads) {
  const TypeParam layer(7, 75, {.bidirectional = true});
  for (const Tensor& lengths : {Tensor(), tensor({3, 1, 4, 2, 4})}) {
    expect_as_on_cpu(
        [&](const Tensors& in) {
          const Device device = in[0].device();
          return layer.to(device)(in[0], lengths.defined() ? lengths.to(device) : lengths).output;
        },
        {randn({5, 4, 7})});
  }
}

TEST(CtcOnGpu, MatchesTheCpuForLabelsOfAnyLength) {
  manual_seed(0);
  // The first row has more states than a block has threads, and the second has no label.
  const Tensor labels = randint(0, 5, {3, 270});
  const Tensor steps = tensor({400, 7, 31});
  const Tensor symbols = tensor({270, 0, 9});
  const Tensor within = arange(400).unsqueeze(1) < steps.reshape({3, 1, 1});
  const auto losses = [&](const Tensors& in) {
    const Device device = in[0].device();
    return ctc_loss(in[0], labels.to(device), steps.to(device), symbols.to(device),
                    {.blank = 5, .reduction = Reduction::none});
  };
  for (const double spread : {0.1, 60.0}) {
    const Tensors inputs{where(within, log_softmax(randn({3, 400, 6}) * spread), not_a_number)};
    const Tensors actual = results_on(gpu, losses, inputs);
    const Tensors expected = results_on({}, losses, inputs);
    for (std::int64_t row = 0; row < 3; ++row) {
      expect_all_near({actual[0][row], actual[1][row]}, {expected[0][row], expected[1][row]});
    }
  }
}

TEST(CtcOnGpu, TakesClassesThatAreImpossible) {
  const Tensor x = leaf(log(tensor({0.5, 0.5, 0.0, 0.0, 1.0, 0.0}, {1, 2, 3})).to(gpu), float32);
  const auto results = [&](std::int64_t label) {
    const Tensor loss = ctc_loss(x, full({1, 1}, label, int64, gpu));
    return cat(on_host({loss.reshape({1}), grad(loss, {x})[0].flatten()}));
  };
  EXPECT_THAT(results(1), IsCloseTo(tensor({0.0, -0.5, -0.5, 0.0, 0.0, -1.0, 0.0})));
  EXPECT_THAT(
      results(2),
      IsCloseTo(tensor({std::numeric_limits<double>::infinity(), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0})));
}

std::string message_of(const std::function<Tensor()>& compute) {
  try {
    static_cast<void>(compute().item());
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// A use of `x` [3, 4, 4] and three numbers, the last of which is `bad`.
struct Misuse {
  std::function<Tensor(const Tensor& x, const Tensor& numbers)> use;
  std::vector<std::int64_t> bad;
};

template <class Layer>
auto with_lengths(const Layer& layer) {
  return [layer](const Tensor& x, const Tensor& lengths) {
    auto result = layer.to(x.device())(x, lengths);
    if constexpr (std::is_same_v<decltype(result), Tensor>) {
      return result;
    } else {
      return result.output;
    }
  };
}

std::vector<Misuse> misuses() {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  const auto labels = [](const Tensor& x) { return ones({3, 2}, int64, x.device()); };
  return {
      {with_lengths(nn::LSTM(4, 2)), {0, -1, 5, huge}},
      {with_lengths(nn::GRU(4, 2, {.bidirectional = true})), {0, 5}},
      {with_lengths(nn::Conv1d(4, 2, 3)), {0, 2, 5}},
      {with_lengths(nn::BatchNorm(4, {.track_running_stats = false})), {-1, huge}},
      {with_lengths(nn::GlobalAvgPool()), {0}},
      {with_lengths(nn::GlobalMaxPool()), {5}},
      {[=](const Tensor& x, const Tensor& n) { return ctc_loss(x, labels(x), n); }, {0, 2, huge}},
      {[=](const Tensor& x, const Tensor& n) { return ctc_loss(x, labels(x), {}, n - 2); },
       {1, 5, huge}},
      {[](const Tensor& x, const Tensor& n) { return ctc_loss(x, n.unsqueeze(1)); },
       {0, -1, 4, huge}},
  };
}

TEST(BadInputOnGpu, GetsTheCpusMessageAndChangesNothing) {
  const Tensor x = ones({3, 4, 4});
  for (const Misuse& misuse : misuses()) {
    const auto loss = [&](const Weights& weights, const Batch& batch) {
      return sum(misuse.use(batch[0] * weights[0], batch[1]));
    };
    for (const std::int64_t bad : misuse.bad) {
      const Tensor numbers = tensor<std::int64_t>({3, 3, bad});
      const auto eagerly = [&](Device device) {
        return message_of([&] { return sum(misuse.use(x.to(device), numbers.to(device))); });
      };
      const std::string expected = eagerly({});
      ASSERT_NE(expected, "no error");
      EXPECT_EQ(eagerly(gpu), expected);
      for (const int replicas : {1, 2}) {
        const Weights weights({ones({4})});
        Trainer trainer(weights, loss, {.strategy = on_gpus(replicas)});
        EXPECT_THAT(message_of([&] {
                      return trainer.step({x, numbers}).loss;
                    }),
                    ::testing::HasSubstr(expected));
        EXPECT_THAT(weights[0].detach(), IsExactly(ones({4})));
        EXPECT_EQ(message_of([&] {
                    return trainer.step({x, tensor({3, 3, 3})}).loss;
                  }),
                  "no error");
      }
    }
  }
}

TEST(BadInputOnGpu, ReachesDecodingAndALoneSequencesVariance) {
  const Tensor scores = one_hot(tensor({1, 1, 0, 2}, {1, 4}), 3).to(float32).to(gpu);
  EXPECT_THAT(ctc_greedy_decode(scores)[0], ::testing::ElementsAre(1, 2));
  EXPECT_ERROR(ctc_greedy_decode(scores, tensor({5}).to(gpu)), "ctc_greedy_decode", "length 5");
  const nn::BatchNorm norm = nn::BatchNorm(4).to(gpu);
  EXPECT_ERROR(sum(norm(scores, tensor({1}).to(gpu))).item(), "BatchNorm", "variance", "2 steps");
  EXPECT_THAT(norm.running_var.to(Device()), IsExactly(ones({4})));
}

}  // namespace
}  // namespace tensorlite::test
