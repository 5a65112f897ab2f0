#include "train/held_checkpoint.h"

#include <tensorlite/detail/outputs.h>
#include <tensorlite/strategy/peers.h>

#include "core/fail.h"
#include "io/files.h"

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;

/// Whether its run has finished, or `trainer` has gone on from it.
bool is_spent(const fs::path& path, const Trainer& trainer, std::int64_t total_steps) {
  try {
    const StateDict state = load_checkpoint(path).tensors;
    const auto count = [&](const char* name, std::int64_t otherwise) {
      return state.contains(name) ? state.at(name).item<std::int64_t>() : otherwise;
    };
    return count(fit_steps_name, -1) >= count(fit_total_name, total_steps) ||
           count("trainer.steps", INT64_MAX) <= trainer.steps();
  } catch (const Error&) {
    return false;  // Weights, or a checkpoint that a newer tensorlite may still read.
  }
}

}  // namespace

HeldCheckpoint::HeldCheckpoint(const FitOptions& options, const Trainer& trainer,
                               std::int64_t total_steps) {
  const fs::path path = options.checkpoint;
  std::error_code error;
  if (path.has_parent_path()) {
    fs::create_directories(path.parent_path(), error);
  }
  if (error) {
    fail("fit: cannot create the folder {}: {}. Choose another place for the checkpoint.",
         path.parent_path().string(), error.message());
  }
  if (options.resume && options.overwrite) {
    fail("fit: both `resume` and `overwrite` are set. Give one of them.");
  }
  require_writable(path, Output::safetensors);
  lock_.emplace(link_target(path).concat(".lock"), path);
  const bool replaces = !options.resume && !is_restarted_with(path) && fs::exists(path, error) &&
                        !fs::is_empty(path, error);
  if (replaces && !options.overwrite && !is_spent(path, trainer, total_steps)) {
    fail(
        "{}: the file is there, and is not the checkpoint of a finished run. Go on from it with "
        "`resume`, start afresh with `overwrite`, or name another file.",
        path.string());
  }
}

}  // namespace tensorlite::detail
