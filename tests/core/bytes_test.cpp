// The dtype uint8, on the CPU and on a GPU.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include "core/device_under_test.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

Tensor bytes(const std::vector<std::uint8_t>& values) {
  return tensor(values).to(device_under_test());
}

TEST(Bytes, BecomeRealsAndComeBack) {
  const Tensor pixels = bytes({0, 51, 255, 128, 7, 8, 9, 200});
  EXPECT_EQ(pixels.dtype(), uint8);
  EXPECT_THAT(pixels / 255.0, IsCloseTo(tensor({0., 51., 255., 128., 7., 8., 9., 200.}) / 255));
  EXPECT_THAT(pixels.to(float32).to(uint8), IsExactly(pixels));
  EXPECT_THAT((pixels.to(float32) + 256.5).to(uint8), IsExactly(pixels));
  EXPECT_THAT(pixels.reshape({2, 4}).t().contiguous()[1], IsExactly(bytes({51, 8})));
}

TEST(Bytes, WrapAroundButSumAndCompareInFull) {
  const Tensor x = bytes({250, 3});
  EXPECT_THAT(x + 10, IsExactly(bytes({4, 13})));
  EXPECT_THAT(x - 4, IsExactly(bytes({246, 255})));
  EXPECT_EQ(sum(x + x * 0 + bytes({5, 250})).item(), 508);
  EXPECT_EQ(sum(x < 300).item(), 2);
  EXPECT_EQ(sum(x > -1).item(), 2);
  EXPECT_THAT(clamp(x, -5, 1000), IsExactly(x));
  EXPECT_EQ((x + x.to(int32)).dtype(), int32);
  EXPECT_ERROR(x + 256, "256", "uint8");
}

}  // namespace
}  // namespace tensorlite::test
