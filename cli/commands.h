#pragma once

#include <tensorlite/train/estimator.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace tensorlite::cli {

struct Contest;

/// Flags that cannot go together. The command exits with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What the command line said. Each command reads the members that it has flags for.
struct Arguments {
  std::vector<std::string> data{};
  std::string model_dir{};
  CsvOptions csv{};
  CacheOptions cache{};
  bool json = false;
  std::int64_t threads = 0;

  bool importance = false;
  std::vector<std::string> ids{};
  bool is_exact = false;
  std::optional<double> interval{};
  bool explains = false;
  std::string output{};
  std::string onnx{};

  std::vector<std::string> targets{};
  std::string loss{};
  std::string test{};
  std::string validation{};
  double test_fraction = 0.2;
  std::int64_t folds = 0;
  std::string task{};
  bool sweeps = true;
  std::string report{};
  std::string trace{};
  bool profile = false;
  DNNOptions model{};
  TrainOptions training{.strategy = OneDeviceStrategy()};  ///< Only `train` looks for a job.

  /// Every file that is read. Those not given are empty.
  [[nodiscard]] std::vector<std::string> inputs() const {
    std::vector<std::string> files = data;
    files.insert(files.end(), {test, validation});
    return files;
  }
};

void train(const Arguments& arguments);
/// Adds the model and the sweep to `contest`.
void compare(const Arguments& arguments, Contest contest);
void evaluate(const Arguments& arguments);
void predict(const Arguments& arguments);
void export_model(const Arguments& arguments);
void inspect(const Arguments& arguments);
void list_devices(const Arguments& arguments);

}  // namespace tensorlite::cli
