// What the golden cases leave out: initial values, dropout, decoding, padding and errors.

#include <tensorlite/nn/layers.h>

#include <limits>

#include "networks/support.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

static_assert(!std::is_assignable_v<nn::Conv2d, nn::Conv2d>);
static_assert(!std::is_assignable_v<nn::LSTM, nn::LSTM>);

void expect_uniform_within(const std::vector<Tensor>& parameters, double bound) {
  for (const Tensor& parameter : parameters) {
    EXPECT_LE(amax(abs(parameter)).item(), bound * 1.0001);
    EXPECT_LT(amin(parameter).item(), -0.8 * bound);
    EXPECT_GT(amax(parameter).item(), 0.8 * bound);
  }
}

TEST(Layers, StartAsPyTorchsDo) {
  manual_seed(0);
  expect_uniform_within(nn::Conv1d(10, 200, 5, {.groups = 2}).parameters(), 1.0 / 5);
  expect_uniform_within(nn::Conv2d(6, 200, {2, 3}).parameters(), 1.0 / 6);
  expect_uniform_within(nn::LSTM(3, 49, {.layers = 2}).parameters(), 1.0 / 7);
  expect_uniform_within(nn::GRU(3, 64, {.bidirectional = true}).parameters(), 1.0 / 8);
}

TEST(Layers, TakeBatchesWithoutRows) {
  const nn::Conv2d conv(2, 3, 2);
  const Tensor image = nn::MaxPool2d(2)(conv(zeros({0, 2, 5, 5})));
  EXPECT_EQ(image.shape(), (Shape{0, 3, 2, 2}));
  EXPECT_THAT(grad(sum(image), {conv.weight})[0], IsExactly(zeros_like(conv.weight)));
  const nn::LSTM lstm(2, 3);
  const Tensor output = lstm(zeros({0, 4, 2}), zeros({0}, int64)).output;
  EXPECT_EQ(output.shape(), (Shape{0, 4, 3}));
  EXPECT_THAT(grad(sum(output), lstm.parameters())[1], IsExactly(zeros({12, 3})));
  EXPECT_THAT(ctc_greedy_decode(output), IsEmpty());
}

template <class Layer, class Call>
void expect_bfloat16_near(const Layer& layer, const Shape& shape, Call call) {
  const Layer narrow = layer.to(bfloat16);
  const Tensor x = leaf(randn(shape), bfloat16);
  const Tensor wide_x = leaf(x, float32);
  const Tensor result = call(narrow, x);
  const Tensor expected = call(narrow.to(float32), wide_x);
  EXPECT_EQ(result.dtype(), bfloat16);
  expect_all_near({result, grad(sum(square(result)), {x})[0]},
                  {expected, grad(sum(square(expected)), {wide_x})[0]}, 0.05);
}

TEST(Layers, WorkInBfloat16) {
  manual_seed(0);
  const Tensor lengths = tensor({5, 3});
  const auto plain = [](const auto& layer, const Tensor& x) { return layer(x); };
  const auto padded = [&](const auto& layer, const Tensor& x) { return layer(x, lengths); };
  expect_bfloat16_near(nn::Conv1d(3, 4, 2), {2, 3, 5}, padded);
  expect_bfloat16_near(nn::GlobalAvgPool(), {2, 3, 5}, padded);
  expect_bfloat16_near(nn::MaxPool2d(2), {2, 3, 4, 4}, plain);
  expect_bfloat16_near(nn::GRU(3, 4), {2, 5, 3}, [&](const nn::GRU& layer, const Tensor& x) {
    return ctc_loss(log_softmax(layer(x, lengths).output), tensor({1, 2}, {2, 1}), lengths);
  });
  EXPECT_EQ(nn::BatchNorm(3).to(bfloat16)(randn({2, 3, 5}, bfloat16), lengths).dtype(), bfloat16);
}

TEST(MaxPool, LetsNanWinAndGivesATiesGradientToTheFirst) {
  const Tensor x = tensor({1.0, not_a_number, 2.0, 2.0, -infinity, -infinity}, {1, 1, 6});
  const Tensor y = nn::MaxPool1d(2)(x.set_requires_grad());
  EXPECT_THAT(y, IsCloseTo(tensor({not_a_number, 2.0, -infinity}, {1, 1, 3})));
  EXPECT_THAT(grad(y, {x}, {.grad_output = ones_like(y)})[0].flatten(),
              IsCloseTo(tensor({0, 1, 1, 0, 1, 0})));
}

TEST(Recurrent, DropsOutBetweenLayersAndOnlyInTraining) {
  const Tensor x = randn({3, 4, 2});
  const nn::LSTM lone(2, 8, {.dropout = 0.5});
  EXPECT_THAT(lone(x).output, IsExactly(lone(x).output));

  const nn::GRU stacked(2, 8, {.layers = 2, .dropout = 0.5});
  const nn::GRU plain(2, 8, {.layers = 2});
  plain.load_state_dict(stacked.state_dict());
  const nn::RecurrentResult dropped = stacked(x);
  EXPECT_THAT(dropped.state.hidden[0], IsExactly(plain(x).state.hidden[0]));
  EXPECT_THAT(dropped.output, Not(IsCloseTo(plain(x).output)));
  EXPECT_TRUE(all(dropped.output != 0).item<bool>());
  stacked.eval();
  EXPECT_THAT(stacked(x).output, IsExactly(plain(x).output));
}

TEST(Recurrent, DropsOutTheSameHoweverMuchIsPadding) {
  const nn::GRU gru(2, 3, {.layers = 2, .dropout = 0.5});
  const Tensor x = randn({2, 6, 2});
  const auto last_state = [&](const Tensor& input) {
    manual_seed(1);
    return gru(input, tensor({4, 3})).state.hidden;
  };
  EXPECT_THAT(last_state(x), IsCloseTo(last_state(x.slice(1, 0, 4))));
}

TEST(Convolution, WithFewChannelsAgreesWithFloat64) {
  manual_seed(3);
  const auto draw = [](int low, int high) {
    return randint(low, high + 1, {}).item<std::int64_t>();
  };
  for (int round = 0; round < 40; ++round) {
    const std::int64_t groups = round % 4 == 0 ? draw(8, 24) : draw(1, 2);
    const std::int64_t inputs = round % 4 == 0 ? 1 : draw(1, 17);
    const Shape kernel{groups * (round % 4 == 0 ? 1 : draw(3, 24)), inputs, draw(1, 4), draw(2, 5)};
    const Conv2dOptions options{.stride = {draw(1, 2), draw(1, 3)},
                                .padding = {draw(0, 3), draw(0, 5)},
                                .dilation = {draw(1, 2), 1},
                                .groups = groups};
    const std::int64_t rows = 2 + (1 << 22) / (kernel.numel() * 150);
    const std::vector<Tensor> operands{randn({rows, groups * inputs, draw(17, 23), draw(25, 31)}),
                                       randn(kernel), randn({kernel[0]})};
    const auto results = [&](DType dtype) {
      std::vector<Tensor> own;
      own.reserve(operands.size());
      for (const Tensor& operand : operands) {
        own.push_back(operand.to(dtype).detach().set_requires_grad());
      }
      const Tensor y = conv2d(own[0], own[1], own[2], options);
      std::vector<Tensor> all = grad(y, own, {.grad_output = y.detach()});
      all.push_back(y);
      return all;
    };
    const ThreadLimit threads(1 + round % 2);
    const std::vector<Tensor> expected = results(float64);
    const std::vector<Tensor> actual = results(float32);
    for (std::size_t index = 0; index < expected.size(); ++index) {
      EXPECT_LT((norm(actual[index] - expected[index]) / norm(expected[index])).item(), 1e-4)
          << "round " << round << ", result " << index;
    }
  }
}

TEST(Recurrent, GoesOnFromTheStateThatItReturned) {
  const nn::LSTM lstm(2, 3, {.layers = 2});
  const Tensor x = randn({4, 7, 2});
  const Tensor whole = lstm(x).output.slice(1, 3);
  const Tensor rest = lstm(x.slice(1, 3), {}, lstm(x.slice(1, 0, 3)).state).output;
  EXPECT_THAT(rest, IsNear(whole));
  expect_all_near(grad(sum(rest), lstm.parameters()), grad(sum(whole), lstm.parameters()));

  const Tensor start = randn({2, 4, 3});
  const Tensor none = zeros_like(start);
  EXPECT_THAT(lstm(x, {}, {.cell = start}).output, IsNear(lstm(x, {}, {none, start}).output));
  EXPECT_THAT(lstm(x, {}, {.hidden = start}).output, IsNear(lstm(x, {}, {start, none}).output));
}

TEST(GreedyDecoding, MergesRepeatsThenDropsBlanks) {
  const Tensor scores =
      one_hot(tensor({1, 1, 0, 1, 2, 2, 0, 0, 0, 2, 1, 1}, {2, 6}), 3).to(float32);
  EXPECT_THAT(ctc_greedy_decode(scores), ElementsAre(ElementsAre(1, 1, 2), ElementsAre(2, 1)));
  EXPECT_THAT(ctc_greedy_decode(scores, tensor({4, 3}).to(int32)),
              ElementsAre(ElementsAre(1, 1), IsEmpty()));
  EXPECT_THAT(ctc_greedy_decode(scores, {}, {.blank = 2}),
              ElementsAre(ElementsAre(1, 0, 1), ElementsAre(0, 1)));
}

TEST(Ctc, IgnoresWhatLiesBeyondTheLengths) {
  const Tensor steps = tensor({6, 3});
  const Tensor symbols = tensor({1, 2});
  const Tensor clean = log_softmax(randn({2, 6, 4}));
  const auto results = [&](double filler, std::int64_t spare_symbol) {
    const Tensor x = clean.clone();
    x[1].slice(0, 3).fill_(filler);
    const Tensor labels = tensor<std::int64_t>({2, spare_symbol, 3, 1}, {2, 2});
    const Tensor loss = ctc_loss(x.set_requires_grad(), labels, steps, symbols);
    return StateDict{{"loss", loss}, {"gradient", grad(loss, {x})[0]}};
  };
  EXPECT_THAT(results(not_a_number, 1'000'000), IsExactly(results(0, 1)));
  EXPECT_THAT(results(infinity, 0).at("gradient")[1].slice(0, 3), IsCloseTo(zeros({3, 4}), 0, 0));
}

TEST(Ctc, TakesClassesThatAreImpossible) {
  const Tensor x = log(tensor({0.5, 0.5, 0.0, 0.0, 1.0, 0.0}, {1, 2, 3})).set_requires_grad();
  const Tensor loss = ctc_loss(x, tensor({1}, {1, 1}));
  EXPECT_NEAR(loss.item(), 0, 1e-6);
  EXPECT_THAT(grad(loss, {x})[0].flatten(), IsCloseTo(tensor({-0.5, -0.5, 0.0, 0.0, -1.0, 0.0})));
}

/// Every layer that takes lengths. Its batch is frames, lengths, labels and their lengths.
struct Recogniser : nn::Module<Recogniser> {
  nn::Conv1d conv{3, 8, 3, {.stride = 2, .padding = 1, .bias = false}};
  nn::BatchNorm norm{8};
  nn::GRU gru{8, 5, {.bidirectional = true}};
  nn::LSTM lstm{10, 4, {.layers = 2, .bidirectional = true}};
  nn::Linear head{8, 4};

  static Tensor loss(const Recogniser& model, const Batch& batch) {
    const Tensor lengths = model.conv.output_lengths(batch[1]);
    const Tensor x = relu(model.norm(model.conv(batch[0], batch[1]), lengths)).transpose(1, 2);
    const Tensor features = model.lstm(model.gru(x, lengths).output, lengths).output;
    return ctc_loss(log_softmax(model.head(features)), batch[2], lengths, batch[3]);
  }
  void members(nn::Members& members) {
    members.module("conv", conv);
    members.module("norm", norm);
    members.module("gru", gru);
    members.module("lstm", lstm);
    members.module("head", head);
  }
};

Batch utterances(const Tensor& lengths, std::int64_t steps, double filler) {
  manual_seed(2);
  const Tensor frames = randn({7, 3, 40}).slice(2, 0, steps);
  return {where(arange(steps) < lengths.reshape({7, 1, 1}), frames, filler), lengths,
          randint(1, 4, {7, 2}), tensor({2, 1, 0, 2, 1, 2, 1})};
}

TEST(Padding, NeverChangesTrainingAndKeepsAStepOneProgram) {
  const Recogniser initial;
  const auto train = [&](Mode mode, std::int64_t steps, double filler) {
    const Recogniser model = initial.clone();
    Trainer trainer = make_trainer(mode, model, Recogniser::loss, {.optimizer = optim::SGD{0.1}});
    trainer.step(utterances(tensor({12, 1, 4, 5, 9, 11, 2}), steps, filler));
    trainer.step(utterances(tensor({6, 12, 1, 8, 3, 7, 10}), steps, filler));
    if (mode != Mode::eager) {
      EXPECT_EQ(trainer.report().programs_built, 1);
      EXPECT_THAT(trainer.report().notes, IsEmpty());
    }
    return snapshot(model.state_dict());
  };
  const StateDict expected = train(Mode::eager, 12, 0);
  for (const Mode mode : {Mode::eager, Mode::replayed, Mode::replicas}) {
    // 13 steps become as many as there are rows.
    for (const auto& [steps, filler] : {std::pair(19, not_a_number), {13, infinity}, {40, 1e30}}) {
      for (const auto& [name, tensor] : train(mode, steps, filler)) {
        EXPECT_THAT(tensor, IsNear(expected.at(name))) << name << " with " << filler;
      }
    }
  }
}

TEST(Errors, InAStepReachTheCallerAndChangeNothing) {
  for (const Mode mode : {Mode::eager, Mode::replayed, Mode::replicas}) {
    const Recogniser model;
    Trainer trainer = make_trainer(mode, model, Recogniser::loss, {});
    const auto step = [&](const Tensor& lengths) { trainer.step(utterances(lengths, 9, 0)); };
    step(full({7}, 9, int64));
    const StateDict before = trainer.state_dict();
    EXPECT_ERROR(step(tensor({9, 9, 9, 9, 9, 9, 0})), "Conv1d", "length 0");
    EXPECT_ERROR(step(tensor({9, 9, 9, 10, 9, 9, 9})), "length");
    EXPECT_ERROR(step(tensor({9, 9, 9, 9, 9, 2, 9})), "ctc_loss", "label");
    EXPECT_THAT(trainer.state_dict(), IsExactly(before));
    step(full({7}, 8, int64));
    EXPECT_EQ(trainer.steps(), 2);
  }
}

TEST(Errors, OfConvolutions) {
  EXPECT_ERROR(nn::Conv1d(0, 2, 3), "Conv1d", "0 channels");
  EXPECT_ERROR(nn::Conv1d(2, 2, 0), "Conv1d", "kernel is [0]");
  EXPECT_ERROR(nn::Conv1d(2, 2, 1, {.stride = 0}), "Conv1d", "stride is [0]");
  EXPECT_ERROR(nn::Conv2d(4, 6, 1, {.groups = 3}), "Conv2d", "3 groups");
  EXPECT_ERROR(nn::Conv2d(4, 6, 1, {.groups = 0}), "Conv2d", "0 groups");
  EXPECT_ERROR(nn::Conv2d(2, 2, 1, {.padding = {0, -1}}), "Conv2d", "padding is [0, -1]");
  EXPECT_ERROR(nn::Conv2d(2, 2, 1, {.dilation = 0}), "Conv2d", "dilation");

  const nn::Conv2d image(2, 4, 3);
  EXPECT_ERROR(image(ones({1, 3, 5, 5})), "Conv2d", "float32[1, 3, 5, 5]", "float32[4, 2, 3, 3]");
  EXPECT_ERROR(image(ones({2, 5, 5})), "Conv2d", "float32[rows, 2, height, width]");
  EXPECT_ERROR(image(ones({1, 2, 5, 5}, float64)), "Conv2d", "float64[1, 2, 5, 5]");
  EXPECT_ERROR(image(ones({1, 2, 5, 2})), "conv2d", "kernel", "[1, 2, 5, 2]");

  const nn::Conv1d line(2, 4, 3, {.padding = 1, .dilation = 3});
  const Tensor x = ones({2, 2, 8});
  EXPECT_ERROR(line(ones({2, 2, 4})), "conv1d", "kernel", "[2, 2, 4]");
  EXPECT_ERROR(nn::Conv1d(2, 4, 1, {.padding = 1})(ones({2, 2, 0})), "onv1d", "[2, 2, 0]");
  EXPECT_ERROR(line(x, tensor({8, 4})), "Conv1d", "length 4", "the kernel needs 5");
  EXPECT_ERROR(line(x, tensor({8, 0})), "Conv1d", "length 0");
  EXPECT_ERROR(line(x, tensor({9, 8})), "Conv1d", "length 9", "8 steps");
  EXPECT_ERROR(line(x, tensor({8})), "Conv1d", "float32[2, 2, 8]", "int64[1]");
  EXPECT_ERROR(line(x, tensor({8.0, 8.0})), "Conv1d", "float32[2]");
  EXPECT_ERROR(line.output_lengths(tensor({4})), "Conv1d", "length 4");
  EXPECT_ERROR(line.output_lengths(tensor({8.0})), "Conv1d", "float32[1]");
}

TEST(Errors, OfPoolingAndBatchNorm) {
  const Tensor x = ones({2, 3, 4});
  EXPECT_ERROR(nn::MaxPool1d(5)(x), "max_pool1d", "float32[2, 3, 4]");
  EXPECT_ERROR(nn::MaxPool1d(0)(x), "max_pool1d");
  EXPECT_ERROR(nn::AvgPool1d(2, {.stride = 0})(x), "avg_pool1d", "stride");
  EXPECT_ERROR(nn::AvgPool1d(2, {.padding = 2})(x), "avg_pool1d", "padding");
  EXPECT_ERROR(nn::MaxPool2d(2)(x), "max_pool2d", "float32[2, 3, 4]");
  EXPECT_ERROR(nn::AvgPool2d(2)(ones({1, 1, 2, 2}, int64)), "avg_pool2d", "int64[1, 1, 2, 2]");
  EXPECT_ERROR(nn::GlobalAvgPool()(ones({2, 3})), "GlobalAvgPool", "float32[2, 3]");
  EXPECT_ERROR(nn::GlobalAvgPool()(ones({2, 3, 0})), "GlobalAvgPool", "float32[2, 3, 0]");
  EXPECT_ERROR(nn::GlobalMaxPool()(x, tensor({0, 1})), "GlobalMaxPool", "length 0");

  const nn::BatchNorm norm(3);
  const StateDict before = snapshot(norm.state_dict());
  EXPECT_ERROR(norm(x, tensor({4, 5})), "BatchNorm", "length 5", "4 steps");
  EXPECT_ERROR(norm(x, tensor({-1, 4})), "BatchNorm", "length -1");
  EXPECT_ERROR(norm(ones({2, 3}), tensor({1, 1})), "BatchNorm", "float32[2, 3]", "no steps");
  EXPECT_ERROR(norm(ones({1, 3, 4}), tensor({1})), "BatchNorm", "variance", "2 steps");
  EXPECT_THAT(norm.state_dict(), IsExactly(before));
}

TEST(Errors, OfRecurrentLayers) {
  EXPECT_ERROR(nn::LSTM(2, 0), "LSTM", "2 features to 0");
  EXPECT_ERROR(nn::GRU(2, 3, {.layers = 0}), "GRU", "0 layers");
  EXPECT_ERROR(nn::GRU(2, 3, {.dropout = 1.5}), "GRU", "1.5");

  const nn::LSTM lstm(2, 3, {.bidirectional = true});
  const Tensor x = ones({4, 5, 2});
  EXPECT_ERROR(lstm(ones({4, 5, 3})), "LSTM", "float32[4, 5, 3]", "float32[rows, steps, 2]");
  EXPECT_ERROR(lstm(ones({5, 2})), "LSTM", "float32[5, 2]");
  EXPECT_ERROR(lstm(x.to(float64)), "LSTM", "float64[4, 5, 2]");
  EXPECT_ERROR(lstm(ones({4, 0, 2})), "LSTM", "no steps");
  EXPECT_ERROR(lstm(x, tensor({5, 5})), "LSTM", "int64[2]", "4 rows");
  EXPECT_ERROR(lstm(x, tensor({5, 0, 5, 5})), "LSTM", "length", "0");
  EXPECT_ERROR(nn::GRU(2, 3)(x, tensor({5, 5, 6, 5})), "GRU", "length", "6");
  EXPECT_ERROR(lstm(x, {}, {.hidden = ones({1, 4, 3})}), "LSTM", "hidden", "float32[2, 4, 3]");
  EXPECT_ERROR(lstm(x, {}, {.cell = ones({2, 4, 3}, float64)}), "LSTM", "cell", "float64");
  EXPECT_ERROR(nn::GRU(2, 3)(x, {}, {.cell = ones({1, 4, 3})}), "GRU", "cell");
}

TEST(Errors, OfCtc) {
  const Tensor x = log_softmax(ones({2, 3, 4}));
  const Tensor labels = tensor({1, 2, 3, 3}, {2, 2});
  EXPECT_ERROR(ctc_loss(x[0], labels), "ctc_loss", "float32[3, 4]");
  EXPECT_ERROR(ctc_loss(x.transpose(0, 1), labels), "ctc_loss", "int64[2, 2]", "rows first");
  EXPECT_ERROR(ctc_loss(x, labels.to(float32)), "ctc_loss", "float32[2, 2]");
  EXPECT_ERROR(ctc_loss(x.slice(1, 0, 0), labels), "ctc_loss", "no steps");
  EXPECT_ERROR(ctc_loss(x, labels, {}, {}, {.blank = 4}), "ctc_loss", "blank is 4");
  EXPECT_ERROR(ctc_loss(x, labels, tensor({3})), "ctc_loss", "input lengths", "int64[1]");
  EXPECT_ERROR(ctc_loss(x, labels, {}, tensor({2.0, 2.0})), "ctc_loss", "label lengths");

  EXPECT_ERROR(ctc_loss(x, labels, tensor({1, 3})), "ctc_loss", "label", "row 0");
  EXPECT_ERROR(ctc_loss(x, labels, tensor({2, 2})), "ctc_loss", "label", "row 1");
  EXPECT_ERROR(ctc_loss(x, labels, tensor({0, 3}), tensor({0, 1})), "ctc_loss", "length");
  EXPECT_ERROR(ctc_loss(x, labels, tensor({3, 4})), "ctc_loss", "length");
  EXPECT_ERROR(ctc_loss(x, labels, {}, tensor({3, 1})), "ctc_loss", "label");
  EXPECT_ERROR(ctc_loss(x, labels, {}, tensor({1, -1})), "ctc_loss", "label");
  EXPECT_ERROR(ctc_loss(x, labels - 1), "ctc_loss", "blank");
  EXPECT_ERROR(ctc_loss(x, labels + 1), "ctc_loss", "4");

  EXPECT_ERROR(ctc_greedy_decode(labels), "ctc_greedy_decode", "int64[2, 2]");
  EXPECT_ERROR(ctc_greedy_decode(x, tensor({3, 4})), "ctc_greedy_decode", "length 4");
  EXPECT_ERROR(ctc_greedy_decode(x, {}, {.blank = -1}), "ctc_greedy_decode", "blank is -1");
}

}  // namespace
}  // namespace tensorlite::test
