#include <tensorlite/core/random.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "common/program.h"
#include "signals.h"
#include "strategy_flags.h"

namespace examples {

namespace tl = tensorlite;

namespace {

constexpr int failed_run = 1;
constexpr int bad_usage = 2;

void add_flags(CLI::App& app, const Program& program, Flags& flags) {
  const CLI::Range positive(1, 1'000'000'000, "POSITIVE");
  app.option_defaults()->always_capture_default();
  CLI::Option* steps =
      app.add_option("--steps", flags.steps, "Steps to train for")->check(positive);
  if (program.add_flags) {
    program.add_flags(app);
  } else {
    app.add_option("--epochs", flags.epochs, "Or passes over the training data")
        ->check(positive)
        ->excludes(steps);
    app.add_option("--data_dir", flags.data_dir, "The folder that holds the data");
  }
  app.add_option("--batch_size", flags.batch_size, "Examples in a step, over all replicas")
      ->check(positive);
  app.add_option("--seed", flags.seed, "Decides the first weights and the order of the examples");
  app.add_option("--checkpoint", flags.checkpoint,
                 "A file to save to as training goes on, and to resume from if it exists");
  app.add_option("--tensorboard", flags.tensorboard,
                 "A folder to write the loss to, for TensorBoard");
}

}  // namespace

int run_program(const Program& program, int argc, char** argv) {
  tl::cli::reserve_standard_streams();
  tl::cli::outlive_readers();
  Flags flags = program.defaults;
  tl::cli::StrategyFlags strategy;
  CLI::App app(program.description);
  add_flags(app, program, flags);
  strategy.add_to(app);
  try {
    strategy.take_job(argc, argv);
    app.parse(argc, argv);
    flags.strategy = strategy.make();
    if (flags.strategy.is_server()) {
      tl::cli::serve(flags.strategy);
    } else {
      tl::manual_seed(flags.seed);
      program.run(flags);
    }
    if (!std::cout.flush()) {
      throw tl::Error("cannot write to standard output. It is closed, or its disk is full.");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_usage;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return failed_run;
  }
  return 0;
}

}  // namespace examples
