// What only a GPU's products have: precisions, epilogues, batches and cuBLAS's traps.

#include <tensorlite/autograd/autograd.h>
#include <tensorlite/train/trainer.h>

#include "against_cpu.h"
#include "cuda/standin/standin.h"
#include "support/models.h"

namespace standin {
[[gnu::weak]] void set_cublas_lt_finds_algorithms(bool finds);  // The real runtime lacks it.
}

namespace tensorlite::test {
namespace {

Tensor product(const Tensors& x) { return matmul(x[0], x[1]); }

TEST(Products, TakeEmptyOperands) {
  for (const DType dtype : {float32, float64}) {
    for (const Shape& size : {Shape{0, 7, 3}, Shape{5, 0, 3}, Shape{5, 7, 0}}) {
      expect_as_on_cpu([](const Tensors& x) { return linear(x[0], x[1], x[2]); },
                       {ones({size[0], size[1]}, dtype), ones({size[2], size[1]}, dtype),
                        whole_numbers({size[2]}, dtype)});
      expect_as_on_cpu(product,
                       {ones({2, size[0], size[1]}, dtype), ones({2, size[1], size[2]}, dtype)});
    }
  }
}

TEST(Products, TakeBatchesOfAnyStrides) {
  for (const DType dtype : {float32, float64, bfloat16}) {
    const Tensors in{whole_numbers({3, 4, 9, 6}, dtype), whole_numbers({3, 4, 6, 9}, dtype)};
    expect_as_on_cpu(product, in);
    expect_as_on_cpu([](const Tensors& x) { return matmul(x[0][1], x[1][2].slice(0, 0, 1)); }, in);
    expect_as_on_cpu([](const Tensors& x) { return matmul(x[0], x[1][0]); }, in);
    expect_as_on_cpu(
        [](const Tensors& x) {
          return matmul(x[0][0].permute({1, 2, 0}), x[1][0].permute({2, 0, 1}));
        },
        in);
    expect_as_on_cpu(
        [](const Tensors& x) { return matmul(x[0].slice(2, 1, 2), x[1].slice(3, 3, 4)); }, in);
  }
}

/// Two layers with a bias, a ReLU and its gate, whose operands all miss alignment by `offset`.
Tensors gradients_of(const Tensors& tensors, const std::string& precision, std::int64_t offset,
                     Device device) {
  const Weights weights({tensors[1].clone(), tensors[2].clone(), tensors[3].clone()});
  const auto loss = [offset](const Weights& w, const Batch& batch) {
    const Tensor hidden = relu(linear(
        batch[0].slice(1, offset), w[0].slice(0, offset).slice(1, offset), w[1].slice(0, offset)));
    return sum(linear(hidden, w[2].slice(1, offset)) * batch[1]);
  };
  const Strategy strategy = OneDeviceStrategy({.devices = {device}, .precision = precision});
  return Trainer(weights, loss, {.strategy = strategy}).gradients({tensors[0], tensors[4]});
}

/// Too wide for the kernel that takes narrow layers whole.
std::vector<Shape> layer_shapes(std::int64_t rows) {
  return {{rows, 520}, {324, 520}, {324}, {5, 324}, {rows, 5}};
}

/// Every precision holds these numbers, and all their sums, exactly.
void expect_exact_layers(std::int64_t rows) {
  Tensors tensors;
  for (const Shape& shape : layer_shapes(rows)) {
    tensors.push_back(randint(-1, 2, shape).to(float32));
  }
  for (const std::int64_t offset : {0, 1}) {
    const Tensors expected = gradients_of(tensors, "float32", offset, {});
    for (const char* precision : {"float32", "tf32", "bfloat16"}) {
      const Tensors actual = gradients_of(tensors, precision, offset, device_under_test());
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_THAT(actual[i], IsCloseTo(expected[i], 0, 0))
            << precision << ' ' << offset << ' ' << i;
      }
    }
  }
}

TEST(Products, FuseTheirEpiloguesAtAnyAlignment) { expect_exact_layers(37); }

TEST(Products, FallBackWhereCublasLtHasNoAlgorithm) {
  if (!standin::is_linked()) {
    GTEST_SKIP() << "Only the stand-in can be made to find none.";
  }
  standin::set_cublas_lt_finds_algorithms(false);
  expect_exact_layers(43);  // A size of its own, as the choice of algorithm is remembered.
  standin::set_cublas_lt_finds_algorithms(true);
}

TEST(Precision, IsReducedOnlyByName) {
  Tensors tensors;
  for (const Shape& shape : layer_shapes(37)) {
    tensors.push_back(randn(shape));
  }
  // The last layer's gradient does not depend on which way a rounded ReLU tips.
  const Tensor expected =
      matmul(tensors[4].to(float64).t(),
             relu(linear(tensors[0].to(float64), tensors[1].to(float64), tensors[2].to(float64))));
  const auto error = [&](const std::string& precision) {
    const Tensor actual = gradients_of(tensors, precision, 0, device_under_test())[2].to(Device());
    return (norm(actual - expected) / norm(expected)).item();
  };
  using ::testing::AllOf, ::testing::Gt, ::testing::Lt;
  EXPECT_LT(error("float32"), 2e-6);
  // cuBLAS may decline TF32, and has none before compute capability 8.0.
  EXPECT_THAT(error("tf32"), AllOf(Gt(standin::is_linked() ? 2e-5 : 0), Lt(1e-3)));
  EXPECT_THAT(error("bfloat16"), AllOf(Gt(standin::is_linked() ? 1e-3 : 0), Lt(1e-2)));
}

}  // namespace
}  // namespace tensorlite::test
