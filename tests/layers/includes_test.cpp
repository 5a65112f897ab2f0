#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "support/files.h"

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// Each may include itself and those before it.
const Words layers{"detail", "core", "compiler", "backends", "autograd", "nn",
                   "optim",  "io",   "data",     "strategy", "train",    "tables"};
/// The public headers of the tables, which lie in the folders of other layers.
const Words of_tables{"tensorlite/data/parquet.h",      "tensorlite/interop/arrow.h",
                      "tensorlite/data/csv.h",          "tensorlite/data/features.h",
                      "tensorlite/data/table",          "tensorlite/train/estimator.h",
                      "tensorlite/train/report_page.h", "tensorlite/train/row_predictor.h"};
/// All that the tables use of the other layers' private headers: errors, clocks, hashes, bytes and
/// files, and the arithmetic of one row.
const Words plumbing{"core/fail.h",
                     "core/clock.h",
                     "core/random_bits.h",
                     "core/raw_bytes.h",
                     "core/row_tree.h",
                     "data/shuffle.h",
                     "data/buffered_order.h",
                     "io/",
                     "backends/cpu/simd/rows.h"};
const Words compute_vendors{"hwy/",   "Eigen/",  "eigen3/", "unsupported/Eigen",
                            "dnnl",   "oneapi/", "omp.h",   "cuda",
                            "cublas", "cudnn",   "nccl",    "cub/"};

bool starts_with_any(const std::string& text, const Words& prefixes) {
  return std::ranges::any_of(prefixes, [&](const auto& each) { return text.starts_with(each); });
}

/// The place in `layers` of the folder that follows `root` in `path`, or -1.
int layer_of(const std::string& path, const std::string& root) {
  const auto found = std::ranges::find_if(
      layers, [&](const std::string& layer) { return path.starts_with(root + layer + "/"); });
  return found == layers.end() ? -1 : static_cast<int>(found - layers.begin());
}

/// The rule that `file` breaks by including `header`, or "".
std::string broken_rule(const std::string& file, const std::string& header) {
  const bool is_vendors = starts_with_any(header, compute_vendors) || header.ends_with("intrin.h");
  const bool is_private = layer_of(header, "") >= 0;
  if (header.find("..") != std::string::npos) {
    return "no include climbs out of its folder";
  }
  if (is_vendors && !starts_with_any(file, {"src/backends/", "include/tensorlite/interop/"})) {
    return "only back ends and opt-in headers include a compute vendor's headers";
  }
  if (is_private && !file.starts_with("src/")) {
    return "only src/ includes private headers";
  }
  if (file.starts_with("include/") &&
      starts_with_any(header, {"fmt/", "nlohmann/", "fast_float/", "xxhash"})) {
    return "public headers need no other library";
  }
  if (file.starts_with("src/") && !file.starts_with("src/tables/") &&
      starts_with_any(header, of_tables)) {
    return "tensorlite::core links without the tables";
  }
  if (file.starts_with("src/tables/") && is_private && !header.starts_with("tables/") &&
      !starts_with_any(header, plumbing)) {
    return "the tables train through the public headers, as any program would";
  }
  const int own = std::max(layer_of(file, "src/"), layer_of(file, "include/tensorlite/"));
  if (own < 0) {
    return file.starts_with("src/") ? "every source belongs to a layer" : "";
  }
  const int used = std::max(layer_of(header, ""), layer_of(header, "tensorlite/"));
  return used > own || header == "tensorlite/tensorlite.h" ? "a layer uses only those before it"
                                                           : "";
}

Words includes_of(const fs::path& path) {
  Words headers;
  std::ifstream in(path);
  for (std::string line; std::getline(in, line);) {
    const std::size_t open = line.find_first_of("<\"");
    if (line.starts_with("#include") && open != std::string::npos) {
      headers.push_back(line.substr(open + 1, line.find_first_of(">\"", open + 1) - open - 1));
    }
  }
  return headers;
}

TEST(Includes, FollowTheRules) {
  int checked = 0;
  for (const char* folder : {"include", "src", "cli", "examples", "benchmarks"}) {
    for (const auto& entry : fs::recursive_directory_iterator(source_path(folder))) {
      const std::string file = fs::relative(entry.path(), source_path("."));
      if (!entry.is_regular_file()) {
        continue;
      }
      for (const std::string& header : includes_of(entry.path())) {
        EXPECT_EQ(broken_rule(file, header), "") << file << " includes " << header;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 100);
}

TEST(Includes, EachRuleCanBeBroken) {
  EXPECT_NE(broken_rule("src/core/a.cpp", "backends/cpu/b.h"), "");
  EXPECT_NE(broken_rule("src/io/a.cpp", "tensorlite/data/batch.h"), "");
  EXPECT_NE(broken_rule("include/tensorlite/nn/a.h", "tensorlite/train/trainer.h"), "");
  EXPECT_NE(broken_rule("src/train/a.cpp", "tensorlite/tensorlite.h"), "");
  EXPECT_NE(broken_rule("src/train/a.cpp", "tensorlite/data/table.h"), "");
  EXPECT_NE(broken_rule("src/tables/a.cpp", "train/trainer_state.h"), "");
  EXPECT_NE(broken_rule("src/optim/a.cpp", "hwy/highway.h"), "");
  EXPECT_NE(broken_rule("include/tensorlite/core/a.h", "fmt/core.h"), "");
  EXPECT_NE(broken_rule("cli/main.cpp", "core/fail.h"), "");
  EXPECT_NE(broken_rule("examples/a.cpp", "../src/core/fail.h"), "");
  EXPECT_NE(broken_rule("src/misc/a.cpp", "vector"), "");
}

}  // namespace
}  // namespace tensorlite::test
