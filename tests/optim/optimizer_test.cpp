// Each rule is checked twice: through Optimizer, and through a Trainer's fused update.

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/optim/schedules.h>
#include <tensorlite/train/trainer.h>

#include <cfloat>
#include <cmath>

#include "support/matchers.h"
#include "support/models.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

using namespace optim;
using ::testing::Not;
using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

/// One weight and its state, updated by PyTorch's documented formulas.
struct Plain {
  double weight = 0;
  double first = 0;
  double second = 0;
  int updates = 0;

  void update(const SGD& a, double g) {
    g += a.weight_decay * weight;
    first = a.momentum * first + g;
    weight -= a.learning_rate * (a.nesterov ? g + a.momentum * first : first);
  }
  void update(const Adagrad& a, double g) {
    g += a.weight_decay * weight;
    second += g * g;
    weight -= a.learning_rate * g / (std::sqrt(a.initial_accumulator + second) + a.epsilon);
  }
  void update(const RMSProp& a, double g) {
    g += a.weight_decay * weight;
    second = a.alpha * second + (1 - a.alpha) * g * g;
    first = a.momentum * first + g / (std::sqrt(second) + a.epsilon);
    weight -= a.learning_rate * first;
  }
  void update(const Adam& a, double g) {
    g += a.weight_decay * weight;
    first = a.beta1 * first + (1 - a.beta1) * g;
    second = a.beta2 * second + (1 - a.beta2) * g * g;
    ++updates;
    weight -= a.learning_rate * first / (1 - std::pow(a.beta1, updates)) /
              (std::sqrt(second / (1 - std::pow(a.beta2, updates))) + a.epsilon);
  }
  void update(const AdamW& a, double g) {
    weight *= 1 - a.learning_rate * a.weight_decay;
    update(Adam{a.learning_rate, a.beta1, a.beta2, a.epsilon}, g);
  }
};

/// The plain weights of one parameter.
struct Reference {
  explicit Reference(const Tensor& parameter) : shape(parameter.shape()) {
    for (const double value : parameter.to_vector<double>()) {
      elements.push_back({value});
    }
  }
  void update(const Algorithm& algorithm, const Values& gradient, double rate_factor = 1) {
    std::visit(
        [&](auto settings) {
          settings.learning_rate *= rate_factor;
          for (std::size_t i = 0; i < elements.size(); ++i) {
            if constexpr (!std::is_same_v<decltype(settings), Custom>) {
              elements[i].update(settings, gradient[i]);
            }
          }
        },
        algorithm);
  }
  [[nodiscard]] Tensor weights() const {
    Values values;
    for (const Plain& element : elements) {
      values.push_back(element.weight);
    }
    return tensor(values, shape);
  }

  Shape shape;
  std::vector<Plain> elements;
};

enum class Driver : std::uint8_t { optimizer, trainer, replicas };
constexpr Driver drivers[] = {Driver::optimizer, Driver::trainer, Driver::replicas};

/// Minimises whichever loss `step` is given.
class Training {
 public:
  using Loss = std::function<Tensor(const Batch&)>;

  Training(Driver driver, const Tensors& parameters, const Algorithm& algorithm,
           const OptimizerOptions& options = {})
      : weights_(parameters) {
    if (driver == Driver::optimizer) {
      optimizer_.emplace(parameters, algorithm, options);
      return;
    }
    trainer_.emplace(
        weights_, [this](const Weights&, const Batch& batch) { return loss_(batch); },
        TrainerOptions{algorithm, driver == Driver::trainer ? one_thread() : mirrored(3),
                       options.schedule, options.clip_norm, options.clip_value, options.groups,
                       options.average_decay});
  }

  void step(const Loss& loss, const Batch& batch) {
    loss_ = loss;
    if (trainer_) {
      trainer_->step(batch);
      return;
    }
    optimizer_->zero_grad();
    loss(batch).backward();
    optimizer_->step();
  }
  /// A step in which the parameters have these gradients; an undefined one is not reached.
  void step(const Tensors& gradients) {
    const auto loss = [&](const Batch& batch) {
      Tensor total = zeros({});
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (gradients[i].defined()) {
          total = total + sum(batch[0].to(weights_[i].dtype()) *
                              (weights_[i] * gradients[i]).reshape({1, -1}));
        }
      }
      return total;
    };
    step(loss, {full({4, 1}, 0.25)});
  }
  [[nodiscard]] const Optimizer& optimizer() const {
    return trainer_ ? trainer_->optimizer() : *optimizer_;
  }

 private:
  Weights weights_;
  Loss loss_;
  std::optional<Optimizer> optimizer_;
  std::optional<Trainer> trainer_;
};

const std::pair<const char*, Algorithm> algorithms[] = {
    {"sgd", SGD{.learning_rate = 0.1}},
    {"sgd_momentum", SGD{0.05, 0.9, 0.1}},
    {"sgd_nesterov", SGD{0.05, 0.8, 0.1, true}},
    {"adagrad", Adagrad{}},
    {"adagrad_tuned", Adagrad{0.1, 0.01, 0.1, 0.5}},
    {"rmsprop", RMSProp{}},
    {"rmsprop_tuned", RMSProp{0.02, 0.9, 0.01, 0.1, 0.7}},
    {"adam", Adam{}},
    {"adam_tuned", Adam{0.05, 0.8, 0.9, 0.01, 0.1}},
    {"adamw", AdamW{0.05, 0.8, 0.95, 0.01, 0.3}},
};

class EachAlgorithm : public ::testing::TestWithParam<std::tuple<std::size_t, Driver>> {
 protected:
  EachAlgorithm() { manual_seed(1); }

  const Algorithm& algorithm = algorithms[std::get<0>(GetParam())].second;
  const Driver driver = std::get<1>(GetParam());
};

TEST_P(EachAlgorithm, FollowsPyTorchsFormula) {
  for (const DType dtype : {float32, float64}) {
    const Tensors parameters = {randn({}, dtype), randn({7, 19}, dtype), randn({3}, dtype),
                                randn({4099}, dtype)};
    std::vector<Reference> references(parameters.begin(), parameters.end());
    const Schedule schedule = [](std::int64_t step) {
      return 1 / (1 + 0.1 * static_cast<double>(step));
    };
    Training training(driver, parameters, algorithm, {.schedule = schedule});
    for (int step = 0; step < 12; ++step) {
      Tensors gradients(parameters.size());
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        // The third parameter sits out some steps, and so has its own count of updates.
        if (i != 2 || step % 3 == 1) {
          gradients[i] = randn_like(parameters[i]);
          references[i].update(algorithm, gradients[i].to_vector<double>(), schedule(step));
        }
      }
      training.step(gradients);
    }
    const double tolerance = dtype == float32 ? 3e-6 : 1e-12;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      EXPECT_THAT(parameters[i], IsCloseTo(references[i].weights(), tolerance, tolerance)) << i;
    }
    EXPECT_EQ(training.optimizer().steps(), 12);
  }
}

TEST_P(EachAlgorithm, ResumesFromItsStateToTheSameBits) {
  const Tensors parameters = {randn({37}), randn({2, 3})};
  const Tensors gradients = {randn({37}), randn({2, 3})};
  const OptimizerOptions options{.schedule = ExponentialSchedule{0.9}, .average_decay = 0.9};
  Training unbroken(driver, parameters, algorithm, options);
  unbroken.step(gradients);
  unbroken.step({gradients[0], {}});
  const Tensors copies = {parameters[0].detach().clone(), parameters[1].detach().clone()};
  const StateDict saved = unbroken.optimizer().state_dict();
  unbroken.step(gradients);

  Training resumed(driver, copies, algorithm, options);
  resumed.optimizer().load_state_dict(saved);
  resumed.step(gradients);
  EXPECT_THAT(copies[0], IsExactly(parameters[0]));
  EXPECT_THAT(copies[1], IsExactly(parameters[1]));
  EXPECT_THAT(resumed.optimizer().state_dict(), IsExactly(unbroken.optimizer().state_dict()));
}

TEST_P(EachAlgorithm, TouchesOnlyTheUsedRowsOfASparseEmbedding) {
  const Tensor table = randn({5, 19});
  const Tensor initial = table.clone();
  const Tensor factors = randn({4, 19});
  Reference always(table[1]);
  Reference early(table[3]);
  Training training(driver, {table}, algorithm);
  const auto loss = [&](const Batch& batch) {
    return sum(embedding(batch[0], table, true) * batch[1]);
  };
  for (int step = 0; step < 5; ++step) {
    training.step(loss, {tensor({1, step < 2 ? 3 : 0, 1, 0}), factors});
    always.update(algorithm, (factors[0] + factors[2]).to_vector<double>());
    if (step < 2) {
      early.update(algorithm, factors[1].to_vector<double>());
    }
  }
  EXPECT_THAT(table[1], IsCloseTo(always.weights()));
  EXPECT_THAT(table[3], IsCloseTo(early.weights()));
  EXPECT_THAT(table.slice(0, 2, 5, 2), IsExactly(initial.slice(0, 2, 5, 2)));
}

INSTANTIATE_TEST_SUITE_P(Optimizers, EachAlgorithm,
                         ::testing::Combine(::testing::Range<std::size_t>(0, std::size(algorithms)),
                                            ::testing::ValuesIn(drivers)),
                         [](const auto& row) {
                           return std::string(algorithms[std::get<0>(row.param)].first) + "_" +
                                  std::to_string(static_cast<int>(std::get<1>(row.param)));
                         });

using Update = ::testing::TestWithParam<Driver>;

TEST_P(Update, GivesGroupsTheirOwnSettings) {
  const Tensors p = {ones({3}), ones({3}), ones({3})};
  Training training(GetParam(), p, SGD{.learning_rate = 0.1, .weight_decay = 1},
                    {.schedule = [](std::int64_t) { return 0.5; },
                     .groups = {{.parameters = {p[1]}, .learning_rate = 0.2},
                                {.parameters = {p[2]}, .weight_decay = 0}}});
  training.optimizer().set_learning_rate(0.4);
  EXPECT_DOUBLE_EQ(training.optimizer().learning_rate(), 0.2);
  training.step({ones({3}), ones({3}), ones({3})});
  EXPECT_THAT(cat(p).slice(0, 0, 9, 3), IsCloseTo(tensor({0.6, 0.2, 0.8})));
  training.optimizer().set_learning_rate(0);
  training.step({ones({3}), ones({3}), ones({3})});
  EXPECT_THAT(cat(p).slice(0, 0, 9, 3), IsCloseTo(tensor({0.6, 0.2, 0.8})));
}

TEST_P(Update, LeavesAFrozenParameterAndItsStateAlone) {
  const Tensors p = {ones({5}), ones({5})};
  const Tensors gradients = {full({5}, 2), full({5}, 2)};
  const AdamW algorithm{.learning_rate = 0.1};
  Reference reference(p[1]);
  Training training(GetParam(), p, algorithm);
  for (const bool trained : {true, false, false, true}) {
    p[1].set_requires_grad(trained);
    training.step(gradients);
    if (trained) {
      reference.update(algorithm, Values(5, 2));
    }
    EXPECT_THAT(p[1], IsCloseTo(reference.weights()));
  }
}

TEST_P(Update, UpdatesAParameterListedTwiceOnce) {
  const Tensor p = ones({2});
  Training(GetParam(), {p, p}, SGD{.learning_rate = 0.5}).step({ones({2}), {}});
  EXPECT_THAT(p, IsExactly(full({2}, 0.5)));
}

TEST_P(Update, ClipsByTheJointNormAndThenByValue) {
  const auto moved = [&](const OptimizerOptions& options, double scale) {
    const Tensors p = {zeros({2}), zeros({1}, float64)};
    Training(GetParam(), p, SGD{.learning_rate = 1}, options)
        .step({tensor({3.0, -4.0}) * scale, full({1}, 12 * scale, float64)});
    return -cat(p);
  };
  EXPECT_THAT(moved({.clip_norm = 14}, 1), IsCloseTo(tensor({3, -4, 12})));
  EXPECT_THAT(moved({.clip_norm = 6.5}, 1), IsCloseTo(tensor({1.5, -2.0, 6.0})));
  EXPECT_THAT(moved({.clip_norm = 6.5}, 1e25), IsCloseTo(tensor({1.5, -2.0, 6.0})));
  EXPECT_THAT(moved({.clip_norm = 6.5}, 0), IsCloseTo(zeros({3})));
  EXPECT_THAT(moved({.clip_value = 3.5}, 1), IsCloseTo(tensor({3.0, -3.5, 3.5})));
  EXPECT_THAT(moved({.clip_norm = 6.5, .clip_value = 1.75}, 1),
              IsCloseTo(tensor({1.5, -1.75, 1.75})));
}

TEST_P(Update, ClipsASparseGradientByItsSummedRows) {
  const Tensor table = zeros({3, 1});
  Training(GetParam(), {table}, SGD{.learning_rate = 1}, {.clip_norm = 1})
      .step([&](const Batch& batch) { return sum(embedding(batch[0], table, true)); },
            {tensor({2, 0, 2, 0, 2, 0, 2})});
  EXPECT_THAT(table, IsCloseTo(tensor({-0.6, 0.0, -0.8}, {3, 1})));
}

TEST_P(Update, AveragesTheWeightsWithoutTheirStart) {
  const Tensor p = full({3}, 100);
  Training training(GetParam(), {p}, SGD{.learning_rate = 1}, {.average_decay = 0.5});
  EXPECT_THAT(training.optimizer().average(p), IsCloseTo(p));
  for (const double gradient : {99, -1, -2}) {  // The weights become 1, 2 and 4.
    training.step({full({3}, gradient)});
  }
  EXPECT_THAT(training.optimizer().average(p),
              IsCloseTo(full({3}, (0.25 * 1 + 0.5 * 2 + 4) / 1.75)));
  EXPECT_ERROR(Optimizer({p}, SGD{}).average(p), "average_decay");
}

TEST_P(Update, ChangesNothingIfAGradientIsNotFinite) {
  const Tensors p = {ones({40}), zeros({37})};
  Training training(GetParam(), p, Adam{}, {.clip_value = 1, .average_decay = 0.9});
  training.step({ones({40}), zeros({37})});
  const Tensor before = cat(p);
  const StateDict state = training.optimizer().state_dict();
  // The loss is finite, and only its slope at the last weight is not.
  const auto loss = [&](const Batch& batch) {
    return sum(batch[0] * p[0]) + sum(sqrt(p[1] + batch[1]));
  };
  EXPECT_ERROR(training.step(loss, {ones({4, 1}), arange(36.0, -1.0, -1.0).expand({4, 37})}),
               "finite");
  EXPECT_THAT(cat(p), IsExactly(before));
  EXPECT_THAT(training.optimizer().state_dict(), IsExactly(state));
}

TEST_P(Update, KeepsDenormalsOutOfItsStateAndTheCallersModeAsItWas) {
  const Tensor p = randn({38});
  Training training(GetParam(), {p}, Adam{.weight_decay = 0.01});
  training.step({ones({38})});
  const Tensor half = (arange(38) % 2).to(float32) * 1e-3;
  const auto expect_normal = [](const Tensor& values) {
    for (const double value : values.to_vector<double>()) {
      ASSERT_TRUE(value == 0 || std::abs(value) >= FLT_MIN) << value;
    }
  };
  for (int step = 1; step <= (GetParam() == Driver::replicas ? 3000 : 50000); ++step) {
    training.step({half});
    if (step % 100 == 0) {
      expect_normal(p);
      for (const auto& [name, values] : training.optimizer().state_dict()) {
        expect_normal(values);
      }
    }
    const volatile float smallest = FLT_MIN;
    const volatile float halved = smallest / 2;
    ASSERT_EQ(halved * 2, FLT_MIN) << "the caller's denormals are flushed";
  }
}

INSTANTIATE_TEST_SUITE_P(Optimizers, Update, ::testing::ValuesIn(drivers));

TEST(Optimizer, AddsUpGradientsUntilTheyAreCleared) {
  const Tensor p = zeros({2, 3}).set_requires_grad();
  const Tensor table = zeros({3, 1}).set_requires_grad();
  const Optimizer optimizer({p, table}, SGD{.learning_rate = 1});
  const Tensor factors = arange(0.0, 6.0).reshape({2, 3});
  for (const int row : {0, 2}) {
    (sum(p * factors) + sum(embedding(tensor({row, 2}), table, true))).backward();
  }
  optimizer.step();
  optimizer.zero_grad();
  optimizer.step();
  EXPECT_THAT(p, IsCloseTo(-2 * factors));
  EXPECT_THAT(table, IsCloseTo(tensor({-1, 0, -3}, {3, 1})));
}

TEST(Optimizer, CountsAsAChangeInPlace) {
  const Tensor p = ones({2}).set_requires_grad();
  const Optimizer optimizer({p}, SGD{});
  const Tensor stale = sum(p * p);
  sum(p).backward();
  optimizer.step();
  EXPECT_ERROR(stale.backward(), "in place");
}

TEST(Optimizer, RefusesSettingsOutOfRange) {
  const Tensor p = ones({2}).set_requires_grad();
  EXPECT_ERROR(Optimizer({p}, SGD{.learning_rate = -1}), "learning_rate");
  EXPECT_ERROR(Optimizer({p}, SGD{.learning_rate = std::nan("")}), "learning_rate");
  EXPECT_ERROR(Optimizer({p}, Adam{.beta2 = 1}), "beta2");
  EXPECT_ERROR(Optimizer({p}, SGD{}, {.clip_norm = -1}), "clip_norm");
  EXPECT_ERROR(Optimizer({p}, SGD{}, {.average_decay = 1}), "average_decay");
  EXPECT_ERROR(Optimizer({p}, SGD{}, {.groups = {{.parameters = {ones({2})}}}}), "group");
  EXPECT_ERROR(Optimizer({p * 2}, SGD{}), "lea");
  EXPECT_ERROR(Optimizer({ones({2, 3}).t().set_requires_grad()}, SGD{}), "contiguous");
  EXPECT_ERROR(Optimizer({arange(2)}, SGD{}), "int64");
}

TEST(Optimizer, RefusesAStateThatDoesNotFit) {
  const auto trained = [](const Shape& shape, const Algorithm& algorithm) {
    Training training(Driver::optimizer, {ones({2}), ones(shape)}, algorithm);
    training.step({randn({2}), ones(shape)});
    return training.optimizer();
  };
  const Optimizer optimizer = trained({3}, Adam{});
  const StateDict before = optimizer.state_dict();
  EXPECT_ERROR(optimizer.load_state_dict(trained({4}, Adam{}).state_dict()), "[3]", "[4]");
  EXPECT_THROW(optimizer.load_state_dict(trained({3}, RMSProp{.momentum = 0.5}).state_dict()),
               Error);
  EXPECT_THROW(optimizer.load_state_dict({}), Error);
  EXPECT_THAT(optimizer.state_dict(), IsExactly(before));
  EXPECT_THAT(trained({3}, Adam{}).state_dict(), Not(IsExactly(before)));
}

TEST(Schedules, GiveTheirFactors) {
  const auto first_seven = [](const Schedule& schedule) {
    Values factors;
    for (int step = 0; step < 7; ++step) {
      factors.push_back(schedule(step));
    }
    return tensor(factors);
  };
  EXPECT_THAT(first_seven(CosineSchedule{.total_steps = 5, .warmup_steps = 2, .final_factor = 0.2}),
              IsCloseTo(tensor({0.5, 1.0, 1.0, 0.8, 0.4, 0.2, 0.2})));
  EXPECT_THAT(first_seven(LinearSchedule{.total_steps = 5}),
              IsCloseTo(tensor({1.0, 0.8, 0.6, 0.4, 0.2, 0.0, 0.0})));
  EXPECT_THAT(first_seven(StepSchedule{.step_size = 3, .gamma = 0.5}),
              IsCloseTo(tensor({1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25})));
  EXPECT_THAT(first_seven(ExponentialSchedule{.gamma = 0.25, .step_size = 2}),
              IsCloseTo(tensor({64, 32, 16, 8, 4, 2, 1}) / 64));
  EXPECT_ERROR(CosineSchedule{}(0), "CosineSchedule", "total_steps");
  EXPECT_ERROR(StepSchedule{}(0), "StepSchedule", "step_size");
}

}  // namespace
}  // namespace tensorlite::test
