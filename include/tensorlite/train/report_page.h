#pragma once

#include <tensorlite/train/estimator.h>

#include <filesystem>
#include <string>
#include <vector>

namespace tensorlite {

class Profiler;
struct Comparison;

struct ReportOptions {
  /// Rows to score the model on. A sample of them gives the columns' importance and effects, the
  /// intervals' coverage, and the predictions against the targets.
  const Table* test = nullptr;
  const Profiler* profiler = nullptr;
  const Comparison* comparison = nullptr;  ///< Other ways to train the same model.
  std::vector<std::string> warnings{};     ///< Shown below the score.
};

/// Writes one HTML page that needs no other file, no network and no script: the loss curves, where
/// the time went, and what `options` add. Replaces the file wholly or not at all.
void save_report(const std::filesystem::path& path, const Estimator& model,
                 const TrainResult& result, const ReportOptions& options = {});
/// The same for a comparison alone.
void save_report(const std::filesystem::path& path, const Comparison& comparison);

}  // namespace tensorlite
