#include <tensorlite/nn/rotary.h>

#include <cmath>
#include <complex>

#include "transformers/support.h"

namespace tensorlite::test {
namespace {

Tensor turned_as_complex_numbers(const Tensor& x, std::int64_t offset,
                                 const RotaryOptions& options) {
  std::vector<double> values = x.to_vector<double>();
  const std::int64_t width = x.size(-1);
  const std::int64_t pairs = options.rotary_dim.value_or(width) / 2;
  for (std::int64_t row = 0; row * width < x.numel(); ++row) {
    const auto position = static_cast<double>(offset + row % x.size(-2));
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      double& a = values[row * width + (options.interleaved ? 2 * pair : pair)];
      double& b = values[row * width + (options.interleaved ? 2 * pair + 1 : pair + pairs)];
      const double period =
          std::pow(options.base, static_cast<double>(pair) / static_cast<double>(pairs));
      const std::complex<double> z = std::complex(a, b) * std::polar(1.0, position / period);
      a = z.real();
      b = z.imag();
    }
  }
  return tensor(values, x.shape());
}

const RotaryOptions settings[] = {{},
                                  {.interleaved = true},
                                  {.base = 50, .rotary_dim = 4},
                                  {.base = 50, .interleaved = true, .rotary_dim = 2},
                                  {.rotary_dim = 0}};

TEST(Rotary, TurnsEachPairByItsAngle) {
  for (const RotaryOptions& options : settings) {
    for (const Shape& shape : {Shape{2, 3, 5, 6}, Shape{1, 10}, Shape{0, 3, 6}, Shape{2, 0, 6}}) {
      for (const std::int64_t offset : {0, 7, 1'000'000}) {
        const Tensor x = randn(shape);
        const Tensor wanted = turned_as_complex_numbers(x, offset, options);
        EXPECT_THAT(rotary_embedding(x.to(float64), offset, options), IsNear(wanted, 1e-9));
        EXPECT_THAT(nn::RotaryEmbedding(options)(x, offset), IsNear(wanted, 1e-6));
      }
    }
  }
  EXPECT_EQ(rotary_embedding(zeros({3, 4}, bfloat16)).dtype(), bfloat16);
}

TEST(Rotary, HasFirstAndSecondDerivatives) {
  for (const RotaryOptions& options : settings) {
    const GradcheckResult result = gradcheck(
        [&](const std::vector<Tensor>& in) { return rotary_embedding(in[0], 2, options); },
        {leaf(randn({2, 3, 6}), float64)}, {.order = 2});
    EXPECT_TRUE(result) << result.message;
  }
}

TEST(Rotary, RefusesWhatItCannotTurn) {
  EXPECT_ERROR(rotary_embedding(zeros({3, 5})), "float32[3, 5]", "even rotary_dim");
  EXPECT_ERROR(rotary_embedding(zeros({3, 4}), 0, {.rotary_dim = 6}), "6 features",
               "float32[3, 4]");
  EXPECT_ERROR(rotary_embedding(zeros({4})), "float32[4]", "positions");
  EXPECT_ERROR(rotary_embedding(zeros({3, 4}, int64)), "rotary_embedding", "int64[3, 4]");
  EXPECT_ERROR(rotary_embedding(zeros({3, 4}), -1), "offset is -1");
  EXPECT_ERROR(rotary_embedding(zeros({3, 4}), 0, {.base = 0}), "base is 0");
}

}  // namespace
}  // namespace tensorlite::test
