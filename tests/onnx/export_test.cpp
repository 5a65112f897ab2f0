#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
using testing::ElementsAre;
using testing::Key;

class Export : public testing::Test {
 protected:
  OnnxModel again(const std::function<Tensor(const Tensor&)>& call, const Tensor& x,
                  OnnxExportOptions options = {}) {
    options.forward = [&](const Tensors& in) { return Tensors{call(in[0])}; };
    export_onnx(nn::Identity(), {x}, path, options);
    return load_onnx(path);
  }

  TempDir folder;
  std::filesystem::path path = folder / "model.onnx";
};

TEST_F(Export, GivesTheEvaluationOfAModuleWithItsNames) {
  const nn::Sequential model{nn::Conv2d(2, 4, 3, {.padding = 1}),
                             nn::BatchNorm(4),
                             nn::ReLU(),
                             nn::MaxPool2d(2),
                             nn::Flatten(),
                             nn::Dropout(),
                             nn::Linear(24, 3)};
  static_cast<void>(model(randn({8, 2, 4, 6})));
  export_onnx(model, {zeros({1, 2, 4, 6})}, path);
  EXPECT_TRUE(model.is_training());
  const OnnxModel loaded = load_onnx(path);
  EXPECT_THAT(loaded.input_names(), ElementsAre("input"));
  EXPECT_THAT(loaded.named_parameters(),
              testing::UnorderedElementsAre(Key("0.weight"), Key("0.bias"), Key("1.weight"),
                                            Key("1.bias"), Key("6.weight"), Key("6.bias")));
  model.eval();
  for (const std::int64_t rows : {1, 6}) {
    const Tensor x = randn({rows, 2, 4, 6});
    EXPECT_THAT(loaded(x), IsCloseTo(model(x), 1e-4, 1e-5));
  }
}

TEST_F(Export, FollowsTheRowsAndTheLengthIntoConstants) {
  const Tensor table = randn({8, 3});
  const auto call = [&](const Tensor& x) {
    const Tensor placed = x + table.slice(0, 0, x.size(1)) + arange(x.size(0)).reshape({-1, 1, 1});
    return matmul(tril(ones({x.size(1), x.size(1)})), placed).flatten(0, 1) - mean(x);
  };
  const OnnxModel loaded = again(call, zeros({2, 8, 3}), {.any_length = true});
  for (const Shape& shape : {Shape{1, 8, 3}, Shape{20, 1, 3}, Shape{3, 5, 3}}) {
    const Tensor x = randn(shape);
    EXPECT_THAT(loaded(x), IsCloseTo(call(x), 1e-4, 1e-4));
  }
  EXPECT_THROW(loaded(zeros({2, 9, 3})), Error);
}

TEST_F(Export, RefusesAModelThatChangesOnlyAtDistantSizes) {
  const Tensor x = ones({32, 32});
  const auto head = [](std::int64_t axis, std::int64_t end, std::int64_t step) {
    return [=](const Tensor& v) { return sum(v.slice(axis, 0, end, step), axis); };
  };
  for (const std::int64_t end : {4, 16, 100}) {
    EXPECT_ERROR(again(head(0, end, 1), x), "cannot follow");
  }
  EXPECT_ERROR(again(head(1, 8, 1), x, {.any_length = true}), "cannot follow");
  EXPECT_ERROR(again(head(1, 32, 8), x, {.any_length = true}), "cannot follow");
  EXPECT_ERROR(again(
                   [](const Tensor& v) {
                     return v.reshape({-1, 64});
                   },
                   x),
               "reshape", "any_rows");
}

TEST_F(Export, KeepsTheStatesOfARecurrentLayer) {
  const nn::GRU layer(3, 4, {.bidirectional = true});
  const auto call = [&](const Tensor& x) { return layer(x).state.hidden; };
  const Tensor x = randn({2, 5, 3});
  EXPECT_THAT(again(call, zeros({4, 5, 3}))(x), IsCloseTo(call(x), 1e-4, 1e-5));
}

TEST_F(Export, RefusesWhatAFileCouldNotDoAndLeavesTheOldOne) {
  const Tensor x = ones({1, 8});
  const auto by_root = [](const Tensor& v) { return v / std::sqrt(v.size(0)); };
  EXPECT_FALSE(again(by_root, x, {.any_rows = false}).takes_any_rows());
  const std::string before = read_file(path);
  EXPECT_ERROR(again(by_root, x), "a number in the model changes", "any_rows");
  EXPECT_ERROR(again([](const Tensor& v) { return v * v[0][0].item(); }, x), "reads a value");
  EXPECT_ERROR(again([](const Tensor& v) { return masked_select(v, v > 0); }, x), "reads a value");
  EXPECT_ERROR(again([](const Tensor& v) { return stack(split(v, 1)); }, x), "ops change");
  EXPECT_ERROR(again([&](const Tensor& v) { return (x += 1) + v; }, x), "export_onnx");
  EXPECT_ERROR(export_onnx(nn::Linear(8, 1), {x, x}, path), "2 tensor(s)", "`forward`");
  EXPECT_EQ(read_file(path), before);
  EXPECT_ERROR(export_onnx(nn::Linear(8, 1), {x}, folder.write("data.csv", "a,b\n")),
               "no ONNX model");
}

}  // namespace
}  // namespace tensorlite::test
