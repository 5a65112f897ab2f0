// One process of a job with parameter servers. Usage: server_job conform|table|wide|fork [FLAGS]
// It exits with 0 if all that it saw was right.

#include <tensorlite/train/fit.h>

#include <fstream>
#include <iostream>

#include "server/models.h"
#include "strategy/conformance.h"
#include "support/process.h"

namespace tensorlite::test {
namespace {

/// Each worker judges some of the scenarios. `every` leaves out the others.
void conform(const Strategy& strategy, std::size_t every) {
  const std::vector<std::string> names = scenario_names_for(strategy);
  std::map<std::string, StateDict> outcomes;
  for (std::size_t index = 0; index < names.size(); index += every) {
    StateDict outcome = run_scenario(names[index], strategy);
    if (static_cast<std::int64_t>(index / every) % strategy.worker_count() ==
        strategy.worker_index()) {
      outcomes[names[index]] = std::move(outcome);
    }
  }
  EXPECT_FALSE(
      conforms_as(strategy, "mean", run_scenario("mean", strategy, Fault::scaled_gradient)));
  for (const auto& outcome : outcomes) {
    EXPECT_TRUE(conforms_as(strategy, outcome.first, outcome.second));
  }
}

std::int64_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void train_table(const Strategy& strategy) {
  constexpr std::int64_t width = 16;
  constexpr std::int64_t many = 10'000'000;
  const auto bytes_per_step = [&](std::int64_t table_rows, std::int64_t rows) {
    Trainer trainer = trainer_for(seeded_recommender(table_rows, width), strategy,
                                  {.optimizer = optim::SGD{.learning_rate = 0.1}});
    const auto traffic = [&] {
      return trainer.report().cluster->bytes_sent + trainer.report().cluster->bytes_received;
    };
    trainer.step(ratings(0, table_rows, rows));
    const std::int64_t before = traffic();
    for (int step = 1; step <= 5; ++step) {
      trainer.step(ratings(step, table_rows, rows));
    }
    const std::int64_t bytes = (traffic() - before) / 5;
    std::cout << table_rows << " rows, batch " << rows << ": " << bytes << " bytes a step\n";
    if (table_rows == many && strategy.is_chief()) {
      save_checkpoint("table.ckpt", trainer);
    }
    return static_cast<double>(bytes);
  };
  const double small_table = bytes_per_step(100'000, 1024);
  // A worker pulls and pushes two of the table's rows for each of its own 512, and little else.
  constexpr std::int64_t own_bytes = width * 4 * 2 * 2 * 512;
  EXPECT_LT(small_table, 2 * own_bytes);
  EXPECT_NEAR(bytes_per_step(many, 1024) / small_table, 1, 0.05);
  EXPECT_GT(bytes_per_step(100'000, 2048) / small_table, 1.7);
  std::cout << "peak memory " << peak_memory_bytes() << " bytes\n";
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(peak_memory_bytes(), many * width * 4 / 10);
#endif
}

/// A parameter of 20 MB, whose rows are each above a block.
void train_wide(const Strategy& strategy) {
  const auto train = [](const Strategy& with) {
    manual_seed(1);
    const nn::Linear model(500'000, 10);
    Trainer trainer(
        model,
        [](const nn::Linear& net, const Batch& batch) { return mean(square(net(batch[0]))); },
        {.optimizer = optim::SGD{.learning_rate = 1e-6, .momentum = 0.5}, .strategy = with});
    for (int step = 0; step < 2; ++step) {
      trainer.step({rand({3, 500'000})});
    }
    return trainer.state_dict().at("optimizer.state.weight.momentum_buffer");
  };
  const Tensor momentum = train(strategy);
  if (strategy.is_chief()) {
    EXPECT_LT(max(abs(momentum - train(one_thread()))).item(), 1e-4 * max(abs(momentum)).item());
  }
}

/// The weights are so many that another thread fetches them.
void fork_while_training(const Strategy& strategy) {
  const auto make = [](const Strategy& with) {
    return std::make_unique<Trainer>(trainer_for(seeded_recommender(50, 4000), with));
  };
  auto trainer = make(strategy);
  train_until(*trainer, 3, 50);
  const auto child = [&]() -> bool {
    const bool is_refused =
        throws_error([&] { train_until(*trainer, 4, 50); }, {"child of a fork"}) &&
        throws_error([&] { state_after(1, strategy); }, {"child of a fork"});
    trainer.reset();
    std::exit(is_refused ? 0 : 1);  // With the destructors of statics.
  };
  EXPECT_EQ(run_in_child(child), 0);
  train_until(*trainer, 5, 50);
  const auto alone = make(one_thread());
  train_until(*alone, 5, 50);
  EXPECT_THAT(trainer->state_dict().at("model.head.weight"),
              IsExactly(alone->state_dict().at("model.head.weight")));
}

}  // namespace
}  // namespace tensorlite::test

int main(int argc, char** argv) try {
  using namespace tensorlite;
  StrategyOptions options = take_job_flags(argc, argv);
  options.threads = 1;
  const ParameterServerStrategy strategy(options);
  const std::string_view task = argc > 1 ? argv[1] : "";
  if (strategy.is_server()) {
    strategy.serve();
  } else if (task == "conform") {
    test::conform(strategy, argc > 2 ? std::stoul(argv[2]) : 1);
  } else if (task == "fork") {
    test::fork_while_training(strategy);
  } else {
    task == "table" ? test::train_table(strategy) : test::train_wide(strategy);
  }
  return ::testing::UnitTest::GetInstance()->Failed() ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
