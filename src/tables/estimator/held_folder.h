#pragma once

#include <filesystem>
#include <optional>

#include "io/run_lock.h"
#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

/// The model folder of a run, which no other run or save may use while this lives.
class HeldFolder {
 public:
  /// Throws Error, before any training, for whatever would keep the model from being saved or would
  /// lose the checkpoint of an unfinished run.
  HeldFolder(const TrainOptions& options, bool resumes);
  HeldFolder(const HeldFolder&) = delete;
  HeldFolder& operator=(const HeldFolder&) = delete;
  /// Removes the folders that it made, if nothing was put in them.
  ~HeldFolder();

  /// Saves the model whatever names have appeared in the folder. If that fails, it saves it in a
  /// new folder, and throws an Error that names it.
  void save(const FittedModel& model);

 private:
  std::filesystem::path folder_;
  std::filesystem::path existing_;  // The folder, or the nearest above it that was there.
  std::optional<RunLock> lock_;
};

}  // namespace tensorlite::detail
