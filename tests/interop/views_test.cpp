#include <tensorlite/interop/dlpack.h>
#include <tensorlite/interop/eigen.h>

#include "support/matchers.h"

namespace tensorlite::test {
namespace {

template <class Matrix>
constexpr bool can_view = requires {
  from_eigen(std::declval<Matrix>());
};
static_assert(can_view<Eigen::MatrixXf&> && !can_view<Eigen::MatrixXf>,
              "A temporary would dangle.");

TEST(Eigen, ViewsATensorWithItsStrides) {
  const Tensor whole = arange(12).to(float32).reshape({3, 4});
  const Tensor part = whole.t().slice(0, 1, 4, 2);
  EXPECT_EQ(to_eigen<const float>(part), (Eigen::MatrixXf{{1, 5, 9}, {3, 7, 11}}));
  to_eigen<float>(whole.select(1, 0)).setConstant(-1);
  EXPECT_THAT(whole[2], IsExactly(tensor({-1.0, 9.0, 10.0, 11.0})));
  EXPECT_ERROR(to_eigen<double>(whole), "float64");
  EXPECT_ERROR(to_eigen<float>(zeros({1, 1, 1})), "[1, 1, 1]");
}

TEST(Eigen, IsViewedAsATensor) {
  Eigen::MatrixXd matrix{{1, 2, 3}, {4, 5, 6}};
  EXPECT_THAT(from_eigen(matrix), IsExactly(tensor({{1, 2, 3}, {4, 5, 6}}).to(float64)));
  EXPECT_THAT(from_eigen(matrix.row(1)), IsExactly(tensor({4, 5, 6}).to(float64)));
  from_eigen(matrix.rightCols(2)) *= 10;
  EXPECT_EQ(matrix, (Eigen::MatrixXd{{1, 20, 30}, {4, 50, 60}}));
}

TEST(DLPack, SharesEveryDtypeBothWays) {
  for (const DType dtype : {float32, float64, bfloat16, int32, int64, boolean, uint8}) {
    const Tensor original = arange(6).to(dtype).reshape({2, 3}).t().slice(0, 1);
    const Tensor shared = from_dlpack(to_dlpack(original));
    EXPECT_THAT(shared, IsExactly(original));
    shared.zero_();
    EXPECT_THAT(original, IsExactly(zeros({2, 2}, dtype)));
  }
  DLManagedTensor* const managed = to_dlpack(full({2, 3}, 7, int32));
  const DLTensor& view = managed->dl_tensor;
  EXPECT_EQ(std::tuple(view.ndim, view.shape[1], view.strides[0], view.dtype.code, view.dtype.bits),
            std::tuple(2, 3, 3, kDLInt, 32));
  EXPECT_EQ(static_cast<const std::int32_t*>(view.data)[5], 7);
  managed->deleter(managed);
}

TEST(DLPack, TakesANegativeStrideOnlyOnAnAxisOfOneElement) {
  const auto reversed = [](const Tensor& rows) {
    DLManagedTensor* const managed = to_dlpack(rows);
    managed->dl_tensor.strides[0] = -3;
    return from_dlpack(managed);
  };
  const Tensor row = arange(3).reshape({1, 3});
  EXPECT_THAT(reversed(row), IsExactly(row));
  EXPECT_EQ(reversed(zeros({2, 0})).numel(), 0);
  EXPECT_ERROR(reversed(zeros({2, 3})), "negative");
}

TEST(DLPack, CallsTheDeleterOnceWhenTheLastViewGoes) {
  std::array<float, 3> values{1, 2, 3};
  std::int64_t size = 2;
  int deletions = 0;
  DLManagedTensor managed{{values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 4},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor last = from_dlpack(&managed)[1];
  EXPECT_EQ(last.item(), 3);
  EXPECT_EQ(deletions, 0);
  last = {};
  EXPECT_EQ(deletions, 1);
  managed.dl_tensor.dtype.bits = 16;
  EXPECT_ERROR(from_dlpack(&managed), "16 bits");
  managed.dl_tensor.device.device_type = kDLROCM;
  EXPECT_ERROR(from_dlpack(&managed), "CPU");
  EXPECT_EQ(deletions, 3);
}

}  // namespace
}  // namespace tensorlite::test
