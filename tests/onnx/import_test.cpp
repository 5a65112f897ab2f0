#include <gmock/gmock.h>
#include <tensorlite/tensorlite.h>

#include <protozero/pbf_writer.hpp>

#include "support/files.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;
using testing::Key;

std::string field(int number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(number, bytes);
  return message;
}

std::string integer(int number, std::int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

std::string node(const std::string& type, const Names& inputs, const std::string& output,
                 const std::string& rest = "") {
  std::string message = field(4, type) + field(2, output) + rest;
  for (const std::string& input : inputs) {
    message += field(1, input);
  }
  return message;
}

std::string step(const std::string& type, const Names& inputs, const std::string& output,
                 const std::string& rest = "") {
  return field(1, node(type, inputs, output, rest));
}

std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}

std::string stored(const std::string& name, int type, const Shape& shape, const std::string& rest) {
  std::string message = field(8, name) + integer(2, type) + rest;
  for (const std::int64_t size : shape) {
    message += integer(1, size);
  }
  return field(5, message);
}

std::string bytes_of(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

std::string weight(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  return stored(name, 1, shape, field(9, bytes_of(values)));
}

std::string external(const std::string& name, const std::string& location, std::int64_t size = 2) {
  return stored(name, 1, {size},
                integer(14, 1) + field(13, field(1, "location") + field(2, location)));
}

std::string declared(int number, const std::string& name) {
  return field(number, field(1, name) + field(2, field(1, integer(1, 1))));
}

/// From the float32 "x" to "y".
std::string model_of(const std::string& graph, const std::string& rest = "") {
  return field(8, integer(2, 20)) + rest + field(7, graph + declared(11, "x") + declared(12, "y"));
}

class Import : public testing::Test {
 protected:
  OnnxModel load(const std::string& graph, const std::string& rest = "") {
    return load_onnx(folder.write("model.onnx", model_of(graph, rest)));
  }

  TempDir folder;
};

const std::string normalised =
    weight("scale", {2}, {1, 2}) + weight("shift", {2}, {0, 1}) + weight("mean", {2}, {0, 0}) +
    weight("variance", {2}, {1, 1}) + weight("ratio", {}, {0.5}) + weight("mask", {2}, {0, -1e9}) +
    weight("val_3", {2}, {1, 1}) + step("Mul", {"x", "val_3"}, "a") +
    step("BatchNormalization", {"a", "scale", "shift", "mean", "variance"}, "b") +
    step("Dropout", {"b", "ratio"}, "c") + step("Max", {"c", "mask"}, "y");

TEST_F(Import, TrainsWeightsAndNeitherConstantsNorStatistics) {
  const OnnxModel model = load(normalised);
  EXPECT_THAT(model.named_parameters(), ElementsAre(Key("scale"), Key("shift")));
  EXPECT_THAT(model.state_dict(),
              ElementsAre(Key("mean"), Key("scale"), Key("shift"), Key("variance")));
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 6.0}});
  const OnnxModel copy = model.clone();
  const Tensor dropped = model(repeat(x, {50, 1})).select(1, 1);
  EXPECT_NEAR(mean((dropped == 0).to(float32)).item(), 0.5, 0.2);
  EXPECT_THAT(model.state_dict()["mean"], IsCloseTo(tensor({0.2, 0.4})));
  copy.eval();
  EXPECT_THAT(copy(x), IsCloseTo(tensor({{1.0, 5.0}, {3.0, 13.0}})));
  EXPECT_ERROR(copy(x, x), "2 inputs", "'x'");
  EXPECT_ERROR(copy(x.to(int64)), "'x'", "float32");
  EXPECT_ERROR(copy(ones({2, 3})), "Mul 'a'", "[2, 3]");
}

TEST_F(Import, TakesANameThatOnlyResemblesAGeneratedOneForAParameter) {
  const OnnxModel model =
      load(weight("time_constant", {2}, {1, 2}) + weight("val_bias", {2}, {1, 2}) +
           step("Mul", {"x", "time_constant"}, "a") + step("Add", {"a", "val_bias"}, "y"));
  EXPECT_THAT(model.named_parameters(), ElementsAre(Key("time_constant"), Key("val_bias")));
}

TEST_F(Import, ListsWhatItLacksWithinALoop) {
  EXPECT_ERROR(load(step("Loop", {"x"}, "y", attribute("body", field(6, step("Det", {"x"}, "z"))))),
               "Loop", "Det");
}

TEST_F(Import, KeepsArithmeticOnShapesOutOfTheStep) {
  const std::string half = field(5, integer(2, 7) + integer(7, 2));
  const OnnxModel model =
      load(weight("w", {2}, {1, 1}) + step("Mul", {"x", "w"}, "a") + step("Size", {"a"}, "count") +
           step("Constant", {}, "two", attribute("value", half)) +
           step("Div", {"count", "two"}, "rows") +
           step("Constant", {}, "flat", attribute("value_ints", integer(8, -1))) +
           step("Reshape", {"rows", "flat"}, "first") +
           step("Concat", {"flat", "first"}, "shape", attribute("axis", integer(3, 0))) +
           step("Reshape", {"a", "shape"}, "y"));
  Trainer trainer(model, [](const OnnxModel& net, const Batch& b) { return sum(net(b[0])[1]); });
  for (const std::int64_t rows : {3, 5, 3}) {
    EXPECT_NEAR(trainer.step({ones({rows, 2})}).loss.item(), rows, 0.1);
  }
  EXPECT_EQ(trainer.report().programs_built, 2);
}

TEST_F(Import, FollowsAShapeThatDependsOnValues) {
  const OnnxModel model =
      load(step("NonZero", {"x"}, "places") + step("Size", {"places"}, "count") +
           step("CastLike", {"count", "x"}, "y"));
  model(tensor({1.0, 0.0, 1.0})).zero_();
  EXPECT_EQ(model(tensor({1.0, 0.0, 1.0})).item(), 2);
  EXPECT_EQ(model(tensor({1.0, 0.0, 0.0})).item(), 1);
}

TEST_F(Import, TakesBranchesAndFunctions) {
  const auto branch = [](const std::string& name, const std::string& type) {
    return attribute(
        name, field(6, step(type, {"x"}, name, attribute("slope", "\x15" + bytes_of({0.5}))) +
                           declared(12, name)));
  };
  const auto function = [](const std::string& name, const std::string& body) {
    return field(25, field(1, name) + field(4, "in") + field(5, "out") + field(7, body) +
                         field(9, integer(2, 20)));
  };
  const OnnxModel model = load(
      step("ReduceSum", {"x"}, "sum") +
          step("Cast", {"sum"}, "any", attribute("to", integer(3, 9))) +
          step("If", {"any"}, "y", branch("then_branch", "Leak") + branch("else_branch", "Flip")),
      function("Leak", node("LeakyRelu", {"in"}, "out", attribute("alpha", field(21, "slope")))) +
          function("Flip", node("Neg", {"in"}, "out")));
  EXPECT_THAT(model(tensor({-4.0, 1.0})), IsCloseTo(tensor({-2.0, 1.0})));
  EXPECT_THAT(model(tensor({-1.0, 1.0})), IsCloseTo(tensor({1.0, -1.0})));
}

TEST_F(Import, WidensFloat16AndReadsExternalWeightsFromItsOwnFolderOnly) {
  const std::string product = step("Mul", {"x", "w"}, "y");
  EXPECT_THAT(
      load(stored("w", 10, {2}, integer(5, 0x3C00) + integer(5, 0xC100)) + product)(ones({2})),
      IsCloseTo(tensor({1.0, -2.5})));
  folder.write("weights", bytes_of({3, 4}));
  EXPECT_THAT(load(external("w", "weights") + product)(ones({2})), IsCloseTo(tensor({3.0, 4.0})));
  const TempDir other;
  const std::filesystem::path outside = other.write("weights", bytes_of({5, 6}));
  create_symlink(outside, folder / "link");
  for (const std::string& place :
       {outside.string(), relative(outside, folder.path()).string(), std::string("link")}) {
    EXPECT_ERROR(load(external("w", place) + product), "outside the model's folder");
  }
  EXPECT_ERROR(load(external("w", "absent") + product), "'absent'", "Copy that file");
  EXPECT_ERROR(load(external("w", "weights", 1LL << 40) + product), "does not hold all");
  EXPECT_ERROR(load(external("w", "weights") + external("v", "weights") + product),
               "does not hold all");
}

TEST_F(Import, ListsAllThatItLacksAtOnce) {
  EXPECT_ERROR(
      load(step("GridSample", {"x"}, "a") + step("Fused", {"a"}, "b", field(7, "com.example")) +
           step("Relu", {"b"}, "c", attribute("alpha", integer(3, 1))) +
           step("Pad", {"c", "q"}, "d", attribute("mode", field(4, "mirror"))) +
           stored("q", 4, {}, field(9, "xx")) + step("Abs", {"d", "d"}, "y")),
      "model.onnx", "GridSample", "com.example::Fused", "Relu's attribute 'alpha'",
      "Pad with mode = 'mirror'", "uint16", "Abs's input number 2");
}

TEST_F(Import, RefusesADamagedFileAtAnyLength) {
  const std::string whole = model_of(normalised);
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_ERROR(load_onnx(folder.write("cut.onnx", whole.substr(0, length))), "cut.onnx",
                 "cut short");
  }
  EXPECT_ERROR(load(stored("w", 1, {1LL << 40}, "")), "'w'", "do not fill");
  EXPECT_ERROR(load(stored("w", 1, {1LL << 62, 4}, "")), "'w'", "do not fill");
  EXPECT_ERROR(load(step("Add", {"x", "y"}, "a") + step("Neg", {"a"}, "y")), "'y'", "cycle");
  EXPECT_ERROR(load_onnx(folder.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\n")),
               "LFS");
}

TEST_F(Import, RefusesWhatIsBeyondItsLimits) {
  std::string nested;
  for (int depth = 0; depth < 100; ++depth) {
    nested = step("If", {"x"}, "y", attribute("then_branch", field(6, nested)));
  }
  EXPECT_ERROR(load(nested), "nested over 32");
  const auto function = [](const std::string& name, const std::string& called) {
    return field(25,
                 field(1, name) + field(7, node(called, {}, "")) + field(7, node(called, {}, "")));
  };
  EXPECT_ERROR(load(step("Self", {}, "y"), function("Self", "Self")), "calls itself");
  std::string doubling;
  for (char name = 'a'; name <= 'z'; ++name) {
    doubling += function({name}, {static_cast<char>(name + 1)});
  }
  EXPECT_ERROR(load(step("a", {}, "y"), doubling), "over 1048576 nodes");
  const std::filesystem::path huge = folder.write("huge.onnx", model_of(normalised));
  resize_file(huge, 1'900'000'000);
  EXPECT_ERROR(load_onnx(huge), "damaged");
  resize_file(huge, 1LL << 31);
  EXPECT_ERROR(load_onnx(huge), "2048 MiB", "external data");
}

}  // namespace
}  // namespace tensorlite::test
