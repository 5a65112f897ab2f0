#include "tables/estimator/held_folder.h"

#include <unistd.h>

#include <cstdlib>

#include "core/fail.h"
#include "tables/estimator/model_folder.h"
#include "tables/estimator/run_state.h"

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;

/// Absolute, and without a slash at the end.
fs::path whole_path(const fs::path& folder) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(folder, error), error);
  return path.has_filename() ? path : path.parent_path();
}

/// Beside `folder`, or else among the temporary files. Empty if neither can be written.
std::string save_elsewhere(const FittedModel& model, const fs::path& folder) {
  std::error_code error;
  for (const fs::path& place : {folder.parent_path(), fs::temp_directory_path(error)}) {
    std::string name = (place / folder.filename()).string() + ".rescued-XXXXXX";
    if (place.empty() || mkdtemp(name.data()) == nullptr) {
      continue;
    }
    try {
      save_model(model, name);
      return name;
    } catch (const Error&) {
      fs::remove_all(name, error);
    }
  }
  return {};
}

}  // namespace

HeldFolder::HeldFolder(const TrainOptions& options, bool resumes)
    : folder_(options.model_dir), existing_(nearest_existing(whole_path(folder_))) {
  std::error_code error;
  const bool has_checkpoint = fs::exists(checkpoint_path(folder_), error);
  // A run that goes on was accepted when it began.
  check_model_folder(folder_, resumes && has_checkpoint ? Company::any : Company::none);
  hold_model_folder(folder_, lock_);
  if (!resumes && !options.overwrite && holds_unfinished_run(folder_)) {
    fail(
        "{}: the folder holds the checkpoint of a run that has not finished. Go on from it with "
        "--resume, start afresh with --overwrite, or choose another folder.",
        folder_.string());
  }
}

HeldFolder::~HeldFolder() {
  lock_.reset();
  fs::path made = whole_path(folder_);
  while (made != existing_ && rmdir(made.c_str()) == 0) {
    made = made.parent_path();
  }
}

void HeldFolder::save(const FittedModel& model) {
  try {
    check_model_folder(folder_, Company::any);
    if (!lock_ || !lock_->holds()) {
      hold_model_folder(folder_, lock_);
    }
    save_held_model(model, folder_);
  } catch (const Error& error) {
    const std::string rescued = save_elsewhere(model, whole_path(folder_));
    if (rescued.empty()) {
      throw;
    }
    fail("{} The trained model was saved in {} instead.", std::string_view(error.what()), rescued);
  }
}

}  // namespace tensorlite::detail
