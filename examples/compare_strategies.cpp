// Trains a small regressor, a wide one and a transformer on every device and strategy of this
// machine, and shows which is the fastest for each.

#include <tensorlite/tensorlite.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "compare/contest.h"

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

constexpr std::int64_t rows = 8192;
constexpr std::int64_t features = 32;

// Put your own model here. Nothing in it depends on the strategy.
nn::Sequential regressor(std::int64_t width) {
  return {nn::Linear(features, width), nn::ReLU(), nn::Linear(width, width), nn::ReLU(),
          nn::Linear(width, 1)};
}

/// It reads each of a row's features as a token.
nn::Sequential transformer(std::int64_t width) {
  const nn::TransformerLayerOptions options{.dim_feedforward = 4 * width, .norm_first = true};
  const std::int64_t heads = width % 4 == 0 ? 4 : 1;
  return {[](const tl::Tensor& x) { return x.unsqueeze(-1); },
          nn::Linear(1, width),
          nn::TransformerEncoderLayer(width, heads, options),
          nn::TransformerEncoderLayer(width, heads, options),
          nn::Flatten(),
          nn::Linear(features * width, 1)};
}

struct Model {
  std::string name;
  nn::Sequential (*make)(std::int64_t width);
  tl::cli::ModelSize size;
};

tl::cli::Measured train(const Model& model, const tl::cli::ModelSize& size,
                        const tl::Strategy& strategy) {
  tl::manual_seed(1);
  const tl::Tensor x = tl::randn({rows, features});
  const tl::Tensor y = tl::tanh(tl::matmul(x, tl::randn({features, 1}) / 4));
  const auto loss = [](const nn::Sequential& net, const tl::Batch& batch) {
    return tl::mse_loss(net(batch[0]), batch[1]);
  };
  tl::Trainer trainer(model.make(size.width), loss, {.strategy = strategy});
  const tl::FitProgress done =
      tl::fit(trainer, tl::Dataset::from_tensors({x, y}).shuffle().batch(size.batch_size),
              {.steps = size.steps});
  return {trainer.report(), done.steps, static_cast<double>(done.examples), done.seconds,
          done.loss.value()};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<Model> models{
      {"small", regressor, {.batch_size = 128, .width = 64, .steps = 1000}},
      {"wide", regressor, {.batch_size = 512, .width = 1024, .steps = 20}},
      {"transformer", transformer, {.batch_size = 32, .width = 128, .steps = 20}}};

  CLI::App app("Trains three models on every device and strategy of this machine.");
  std::string only;
  tl::cli::ModelSize given;
  bool no_sweep = false;
  bool json = false;
  app.add_option("--model", only, "Only this one")
      ->check(CLI::IsMember({"small", "wide", "transformer"}))
      ->take_last();
  app.add_option("--width", given.width, "Of the hidden layers")->check(CLI::Range(1, 65536));
  app.add_option("--batch-size", given.batch_size)->check(CLI::Range(std::int64_t{1}, rows));
  app.add_option("--steps", given.steps)->check(CLI::Range(1, 1'000'000'000));
  app.add_flag("--no-sweep", no_sweep, "Leave out the sizes between the two regressors");
  app.add_flag("--json", json, "Print a line of JSON for each model");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  for (const Model& model : models) {
    if (!only.empty() && model.name != only) {
      continue;
    }
    const tl::cli::ModelSize size{given.batch_size > 0 ? given.batch_size : model.size.batch_size,
                                  given.width > 0 ? given.width : model.size.width,
                                  given.steps > 0 ? given.steps : model.size.steps};
    // For the cluster strategies, this starts the program again under `tensorlite launch`.
    std::vector<std::string> arguments{argv + 1, argv + argc};
    arguments.insert(arguments.end(), {"--model", model.name});
    const std::optional<tl::Comparison> comparison = tl::cli::compare(
        {.train = [&](const tl::Strategy& strategy,
                      const auto& other) { return train(model, other.value_or(size), strategy); },
         .arguments = arguments,
         .most_rows = no_sweep || model.name != "small" ? 0 : rows});
    if (comparison && !json) {
      std::cout << "\n== " << model.name << ": a width of " << size.width << ", and batches of "
                << size.batch_size << " ==\n";
    }
    if (comparison) {
      tl::cli::print(*comparison, json);
    }
  }
} catch (const tl::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
