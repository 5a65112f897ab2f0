// Which of a step's ops reach the libraries' bfloat16 kernels, and what the report says of the
// rest.

#include "cuda/standin/standin.h"
#include "cuda/step/support.h"
#include "support/matchers.h"
#include "support/mixed_models.h"

namespace tensorlite::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

TrainerOptions in(const std::string& precision) {
  return {.strategy = OneDeviceStrategy({.devices = {"cuda:0"}, .precision = precision})};
}

class TensorCores : public ::testing::Test {
 protected:
  void TearDown() override {
    standin::set_cudnn_version(0);
    standin::set_cublas_lt_finds_algorithms(true);
  }

  /// How many of a step's two passes of attention go to cuDNN.
  std::int64_t attend(std::int64_t length, const std::string& precision = "bfloat16",
                      std::int64_t heads = 2, const AttentionOptions& options = {}) {
    const auto loss = [=](const nn::Linear& net, const Batch& batch) {
      const Tensor x = net(batch[0]).reshape({1, length, heads, -1}).transpose(1, 2);
      return mean(square(scaled_dot_product_attention(x, x, x, options)));
    };
    Trainer trainer(nn::Linear(64, 64), loss, in(precision));
    const standin::Counters before = standin::counters();
    EXPECT_TRUE(std::isfinite(trainer.step({randn({1, length, 64})}).loss.item()));
    notes_ = trainer.report().notes;
    return (standin::counters() - before).cudnn_graphs;
  }

  std::vector<std::string> notes_;
};

TEST_F(TensorCores, AttendToLongSequencesOfBFloat16) {
  const auto no_complaint = Not(Contains(HasSubstr("without tensor cores")));
  standin::set_cudnn_version(91800);
  EXPECT_EQ(attend(64), 2);
  EXPECT_THAT(notes_, no_complaint);
  EXPECT_EQ(attend(12), 0);
  EXPECT_THAT(notes_, no_complaint);
  EXPECT_EQ(attend(64, "float32"), 0);
  EXPECT_THAT(notes_, no_complaint);
}

TEST_F(TensorCores, AttendInATransformer) {
  const auto graphs = [](const std::string& precision, std::int64_t length) {
    Trainer trainer(small_transformer(1), squared_error, in(precision));
    const standin::Counters before = standin::counters();
    trainer.step({randn({2, length, 5}), randn({2, length, 3})});
    return (standin::counters() - before).cudnn_graphs;
  };
  EXPECT_EQ(graphs("bfloat16", 64), 2);
  EXPECT_EQ(graphs("bfloat16", 12), 0);
  EXPECT_EQ(graphs("float32", 64), 0);
}

TEST_F(TensorCores, AreMissedByDropoutAndOddHeadsAndTheReportSaysSo) {
  EXPECT_EQ(attend(64, "bfloat16", 2, {.dropout_p = 0.1}), 0);
  EXPECT_THAT(notes_, Contains(HasSubstr("it has an attn_mask, dropout")));
  EXPECT_EQ(attend(64, "bfloat16", 16), 0);
  EXPECT_THAT(notes_, Contains(HasSubstr("a multiple of 8")));
}

TEST_F(TensorCores, AreLeftOutWhereCudnnHasAKnownFault) {
  standin::set_cudnn_version(91002);
  EXPECT_EQ(attend(64), 0);
  EXPECT_THAT(notes_, Contains(HasSubstr("Install cuDNN 9.18")));
  standin::set_cudnn_version(91501);
  EXPECT_EQ(attend(64), 1);  // Its backward pass needs whole tiles of keys.
  EXPECT_THAT(notes_, Contains(HasSubstr("Install cuDNN 9.18")));
  EXPECT_EQ(attend(128), 2);
}

TEST_F(TensorCores, ThatAProductMissesAreNoted) {
  const nn::Sequential net = perceptron({5, 523, 517, 1});
  const Batch batch{randn({9, 5}), randn({9, 1})};
  standin::set_cublas_lt_finds_algorithms(false);
  Trainer trainer(net, squared_error, in("bfloat16"));
  Trainer on_cpu(net, squared_error, {.strategy = OneDeviceStrategy({.precision = "bfloat16"})});
  EXPECT_LT(relative_error(trainer.gradients(batch), on_cpu.gradients(batch)), 1e-2);
  trainer.step(batch);
  EXPECT_THAT(trainer.report().notes, Contains(HasSubstr("cuBLASLt has no bfloat16 algorithm")));
}

}  // namespace
}  // namespace tensorlite::test
