// Trains models whose features the command cannot ask for: export_features CSV FOLDER.

#include <tensorlite/train/estimator.h>

#include <filesystem>
#include <iostream>

namespace tl = tensorlite;
namespace feature = tl::feature;

int main(int argc, char** argv) try {
  if (argc != 3) {
    return 2;
  }
  const tl::Feature ranges = feature::bucketized("gaps", {-0.5, 0, 0.5});
  const std::vector<std::vector<tl::Feature>> lists = {
      {feature::piecewise_linear("x")},
      {feature::embedding(ranges, 2)},
      {ranges, feature::bucketized("x", {0}), feature::vocabulary("town", {"a", "b"})},
      {feature::numeric("id"), feature::embedding(feature::vocabulary("id"), 2)},
      {feature::numeric("x"), feature::hashed("shop", 8)}};
  const tl::Table table = tl::read_csv(argv[1]);
  for (std::size_t index = 0; index < lists.size(); ++index) {
    tl::DNNRegressor model({.target = "y", .features = lists[index], .hidden_units = {8}});
    model.train(table, {.model_dir = std::filesystem::path(argv[2]) / std::to_string(index)});
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
