// Predicts the prices of diamonds, with feature columns chosen by hand.
// Usage: dnn_regressor [data/diamonds.csv [MODEL_DIR]]
#include <tensorlite/tensorlite.h>

#include <csignal>
#include <iostream>
#include <string>
#include <vector>

namespace tl = tensorlite;
namespace feature = tl::feature;

namespace {

/// Without such a list, the features are inferred from the table.
std::vector<tl::Feature> diamond_features() {
  return {
      feature::numeric("carat"),
      feature::piecewise_linear("carat"),  // Prices jump at round weights.
      feature::numeric("x"),
      feature::numeric("y"),
      feature::numeric("z"),
      feature::numeric("depth"),
      feature::bucketized("table", {54, 56, 58, 60}),
      feature::vocabulary("cut"),
      feature::vocabulary("color", {"D", "E", "F", "G", "H", "I", "J"}),
      feature::vocabulary("clarity"),
      feature::embedding(
          feature::crossed({feature::vocabulary("color"), feature::vocabulary("clarity")}, 256), 8),
  };
}

bool print_progress(const tl::TrainProgress& progress) {
  if (progress.step % 500 == 0) {
    std::cout << "step " << progress.step << ", loss " << progress.loss << '\n';
  }
  return true;  // False would stop the run.
}

}  // namespace

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);  // Or `| head` would end the run before the model is saved.
  const auto [train, test] = tl::read_csv(argc > 1 ? argv[1] : "data/diamonds.csv").split();

  tl::DNNRegressor model(
      {.target = "price", .features = diamond_features(), .hidden_units = {128, 64}});
  const tl::TrainResult result = model.train(
      train, {.epochs = 15, .model_dir = argc > 2 ? argv[2] : "", .on_progress = print_progress});
  std::cout << "trained in " << result.seconds << " s; test RMSE " << model.evaluate(test).rmse
            << '\n'
            << to_string(result);
  if (argc > 2) {
    model = tl::DNNRegressor::load(argv[2]);
  }

  using Numbers = std::vector<double>;
  using Texts = std::vector<std::string>;
  const tl::Table offers{{"carat", Numbers{0.5, 1.2}},   {"cut", Texts{"Ideal", "Good"}},
                         {"color", Texts{"E", "H"}},     {"clarity", Texts{"VS1", "SI2"}},
                         {"depth", Numbers{61.5, 63.1}}, {"table", Numbers{56, 58}},
                         {"x", Numbers{5.1, 6.7}},       {"y", Numbers{5.12, 6.74}},
                         {"z", Numbers{3.14, 4.24}}};
  std::cout << "predicted prices: " << model.predict(offers) << '\n';
} catch (const tl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
