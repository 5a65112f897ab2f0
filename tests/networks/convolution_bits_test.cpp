// A float32 convolution and its gradients give the bits of scalar chains, for any shape, weight
// layout and number of threads. The suite is run once for each instruction set.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/convolution.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include "networks/support.h"
#include "support/fused_chain.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using Index = std::int64_t;

Index draw(std::mt19937& random, Index low, Index high) {
  return low + static_cast<Index>(random() % (high - low + 1));
}

struct Axis {
  Index size;
  Index taps = 3;
  Index stride = 1;
  Index padding = 1;
  Index dilation = 1;

  [[nodiscard]] Index outputs() const {
    return (size + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
  }
  /// -1 in the padding.
  [[nodiscard]] Index input_of(Index output, Index tap) const {
    const Index input = output * stride - padding + tap * dilation;
    return input >= 0 && input < size ? input : -1;
  }
  [[nodiscard]] Index output_of(Index input, Index tap) const {
    const Index moved = input + padding - tap * dilation;
    return moved >= 0 && moved % stride == 0 && moved / stride < outputs() ? moved / stride : -1;
  }
};

struct Case {
  Index images;
  Index inputs;  // Of a group.
  Index outputs;
  Axis down;
  Axis across;
  Index groups = 1;
  int zeros = 0;  // A percentage, of the images and of the incoming gradient.
};

/// The operands have their channels second, as the public functions take them.
class Reference {
 public:
  Reference(std::mt19937& random, const Case& sizes)
      : c_(sizes),
        taps_(c_.down.taps * c_.across.taps),
        x_shape{c_.images, c_.groups * c_.inputs, c_.down.size, c_.across.size},
        y_shape{c_.images, c_.groups * c_.outputs, c_.down.outputs(), c_.across.outputs()},
        weight_shape{y_shape[1], c_.inputs, c_.down.taps, c_.across.taps},
        x(draw_floats(random, x_shape.numel(), c_.zeros)),
        incoming(draw_floats(random, y_shape.numel(), c_.zeros)),
        weight(draw_floats(random, weight_shape.numel())),
        bias(draw_floats(random, y_shape[1])) {}

  [[nodiscard]] float output(Index index) const {
    const Pixel at = pixel_of(y_shape, index);
    return by_slices(c_.inputs, bias[at.channel], [&](Index channel, Index tap, float sum) {
      const float value = input_under(at, at.channel / c_.outputs * c_.inputs + channel, tap);
      return multiply_add(value, weight[(at.channel * c_.inputs + channel) * taps_ + tap], sum);
    });
  }

  [[nodiscard]] float input_gradient(Index index) const {
    const Pixel at = pixel_of(x_shape, index);
    return by_slices(c_.outputs, 0, [&](Index channel, Index tap, float sum) {
      channel += at.channel / c_.inputs * c_.outputs;
      const float value = element(incoming, y_shape,
                                  {at.image, channel, c_.down.output_of(at.y, tap / c_.across.taps),
                                   c_.across.output_of(at.x, tap % c_.across.taps)});
      return multiply_add(
          value, weight[(channel * c_.inputs + at.channel % c_.inputs) * taps_ + tap], sum);
    });
  }

  [[nodiscard]] float weight_gradient(Index index) const {
    const Index output = index / taps_ / c_.inputs;
    const Index input = output / c_.outputs * c_.inputs + index / taps_ % c_.inputs;
    const Index area = y_shape[2] * y_shape[3];
    return sum_in_runs(c_.images * area, [&](Index first, Index end, float sum) {
      for (Index term = first; term < end; ++term) {
        const Pixel at{term / area, output, term % area / y_shape[3], term % y_shape[3]};
        sum = multiply_add(input_under(at, input, index % taps_), element(incoming, y_shape, at),
                           sum);
      }
      return sum;
    });
  }

 private:
  struct Pixel {
    Index image;
    Index channel;
    Index y;
    Index x;
  };

  static Pixel pixel_of(const Shape& s, Index index) {
    return {index / s[3] / s[2] / s[1], index / s[3] / s[2] % s[1], index / s[3] % s[2],
            index % s[3]};
  }
  static float element(const std::vector<float>& values, const Shape& s, Pixel at) {
    return at.y < 0 || at.x < 0
               ? 0
               : values[((at.image * s[1] + at.channel) * s[2] + at.y) * s[3] + at.x];
  }
  [[nodiscard]] float input_under(Pixel at, Index channel, Index tap) const {
    return element(x, x_shape,
                   {at.image, channel, c_.down.input_of(at.y, tap / c_.across.taps),
                    c_.across.input_of(at.x, tap % c_.across.taps)});
  }

  /// 64 channels through all the taps, then the next 64. Of the long sums, the cases here
  /// have only 3 by 3 taps on a multiple of 64 channels, which are then a run.
  template <class Add>
  [[nodiscard]] float by_slices(Index channels, float sum, Add add) const {
    float total = 0;
    for (Index first = 0; first < channels; first += 64) {
      if (channels * taps_ > 4096 && first > 0) {
        total += std::exchange(sum, 0);
      }
      for (Index tap = 0; tap < taps_; ++tap) {
        for (Index channel = first; channel < std::min(first + 64, channels); ++channel) {
          sum = add(channel, tap, sum);
        }
      }
    }
    return total + sum;
  }

  Case c_;
  Index taps_;

 public:
  Shape x_shape;
  Shape y_shape;
  Shape weight_shape;
  std::vector<float> x;
  std::vector<float> incoming;
  std::vector<float> weight;
  std::vector<float> bias;
};

void expect_chains(std::mt19937& random, const Case& c) {
  const Reference reference(random, c);
  SCOPED_TRACE(to_string(reference.x_shape) + " by " + to_string(reference.weight_shape));
  const ThreadLimit threads(1 + static_cast<int>(random() % 3));
  Tensor weight = tensor(reference.weight, reference.weight_shape);
  const std::array orders{Axes{0, 1, 2, 3}, Axes{0, 3, 2, 1}, Axes{0, 1, 3, 2}};
  const Axes& order = orders[random() % 3];
  weight = random() % 4 == 0 ? weight.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2})
                             : weight.permute(order).contiguous().permute(order);
  const std::vector<Tensor> operands{tensor(reference.x, reference.x_shape).set_requires_grad(),
                                     weight.detach().set_requires_grad()};
  const Tensor y = conv2d(operands[0], operands[1], tensor(reference.bias),
                          {.stride = {c.down.stride, c.across.stride},
                           .padding = {c.down.padding, c.across.padding},
                           .dilation = {c.down.dilation, c.across.dilation},
                           .groups = c.groups});
  const std::vector<Tensor> gradients =
      grad(y, operands, {.grad_output = tensor(reference.incoming, reference.y_shape)});

  const auto expect = [&](const char* name, const Tensor& result, auto element) {
    const std::vector<float> values = result.to_vector<float>();
    const Index step = std::ssize(values) / 400 * 2 + 1;
    for (auto index = static_cast<Index>(random() % step); index < std::ssize(values);
         index += step) {
      ASSERT_EQ(bits_of(values[index]), bits_of((reference.*element)(index) + 0.0F))
          << name << ' ' << index;
    }
  };
  expect("output", y, &Reference::output);
  expect("input's gradient", gradients[0], &Reference::input_gradient);
  expect("weight's gradient", gradients[1], &Reference::weight_gradient);
}

TEST(ConvolutionBits, AreChainsForAnyWindow) {
  std::mt19937 random(2);
  const auto axis = [&](Index least_taps) {
    Axis result{0, draw(random, least_taps, 5), draw(random, 1, 3), draw(random, 0, 4),
                draw(random, 0, 3) == 0 ? draw(random, 2, 3) : 1};
    const Index reach = result.dilation * (result.taps - 1) + 1;
    result.size = std::max<Index>(reach - 2 * result.padding, 1) + draw(random, 0, 8);
    return result;
  };
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    const bool is_depthwise = round % 5 == 0;
    const Index most = round % 2 == 0 ? 6 : 75;
    expect_chains(random,
                  {draw(random, 1, 4), is_depthwise ? 1 : draw(random, 1, most),
                   is_depthwise ? 1 : draw(random, 1, round % 3 == 0 ? 6 : 75), axis(1), axis(2),
                   is_depthwise ? draw(random, 2, 150) : draw(random, 0, 3) / 3 * 2 + 1});
  }
}

TEST(ConvolutionBits, AreChainsAcrossBlocks) {
  std::mt19937 random(3);
  for (const Case& c :
       {Case{2, 512, 150, {3}, {3}}, Case{2, 130, 300, {4}, {5, 3, 2}},
        Case{3, 3, 40, {60, 7, 2, 3}, {61, 7, 2, 3}},
        Case{2, 18, 20, {1, 1, 1, 0}, {130, 101, 1, 50}}, Case{5, 1, 16, {70}, {70}},
        Case{3, 1, 1, {60}, {60}, 20}, Case{2, 700, 20, {5, 1, 2, 0}, {5, 1, 2, 0}},
        Case{0, 2, 3, {4}, {4}}, Case{3, 50, 40, {20}, {23}},
        Case{3, 70, 45, {20, 1, 1, 0}, {23, 1, 1, 0}, 1, 60},
        Case{0, 2, 3, {4, 1, 1, 0}, {4, 1, 1, 0}}, Case{3, 4, 3, {33}, {35}, 12},
        Case{2, 17, 33, {27, 5, 2, 6, 2}, {40}}}) {
    expect_chains(random, c);
  }
}

TEST(ConvolutionBits, DoNotShowThatZerosWereSkipped) {
  std::mt19937 random(4);
  for (int round = 0; round < 15 && !HasFailure(); ++round) {
    const auto axis = [&](Index least_taps) {
      return Axis{draw(random, 9, 16), draw(random, least_taps, 5),
                  round % 3 == 0 ? draw(random, 1, 3) : 1, draw(random, 0, 5)};
    };
    Case c{draw(random, 1, 4), draw(random, 40, 140), draw(random, 40, 140), axis(1), axis(2)};
    c.down.dilation = draw(random, 1, 2);
    c.zeros = 92;
    expect_chains(random, c);
  }
  expect_chains(random, {3, 40, 48, {55}, {56}, 1, 92});
  expect_chains(random, {1, 64, 64, {3}, {300}, 1, 100});
}

TEST(ConvolutionBits, AreTheSameWithAFusedReluWhenZerosAreSkipped) {
  manual_seed(1);
  const Tensor x = relu(randn({1, 64, 17, 17}) - 1.5);
  const Weights model({randn({64, 64, 3, 3}), randn({64})});
  const auto loss = [](const Weights& weights, const Batch& batch) {
    return sum(square(relu(conv2d(batch[0], weights[0], weights[1], {.padding = 1}))));
  };
  EXPECT_THAT(make_trainer(Mode::replayed, model, loss, {}).gradients({x})[0],
              IsExactly(grad(loss(model, {x}), model.tensors)[0]));
}

TEST(ConvolutionBits, KeepTheProductOfZeroAndInfinity) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Shape images{2, 64, 12, 12};
  const Shape weights{64, 64, 3, 3};
  const auto results = [&](double x, double weight) {
    std::vector<Tensor> operands{full(images, x).set_requires_grad(),
                                 full(weights, weight).set_requires_grad()};
    const Tensor y = conv2d(operands[0], operands[1], zeros({64}), {.padding = {1, 1}});
    std::vector<Tensor> all = grad(y, operands, {.grad_output = zeros(images)});
    all.push_back(y.detach());
    return all;
  };
  const std::vector<Tensor> of_weight = results(0, infinity);
  for (const Tensor& result : {of_weight[0], of_weight[2], results(infinity, 1)[1]}) {
    EXPECT_THAT(result.to_vector<float>(), testing::Each(testing::IsNan()));
  }
}

}  // namespace
}  // namespace tensorlite::test
