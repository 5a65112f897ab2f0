#include "tables/estimator/model_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <tensorlite/io/safetensors.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "data/shuffle.h"
#include "io/files.h"
#include "io/limits.h"
#include "tables/cells/cells.h"
#include "tables/estimator/model_guard.h"
#include "tables/estimator/model_json.h"

// Two files cannot be replaced at once, and swapping whole folders fails on a mount point. So the
// new weights are written under another name, replacing the description commits to them by their
// checksum, and only then do they take their name. A reader looks under both.

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view description_name = "model.json";
constexpr std::string_view weights_name = "model.safetensors";
constexpr std::string_view next_suffix = ".next";
constexpr std::string_view lock_name = ".run.lock";
constexpr std::string_view checkpoint_name = "checkpoint.ckpt";

/// Makes writers take turns, and readers wait for them, where the file system has locks.
class FolderLock {
 public:
  FolderLock(const fs::path& folder, int mode)
      : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    while (flock(folder_.get(), mode) != 0 && errno == EINTR) {
    }
  }
  // Closing is not enough: a child forked meanwhile shares the lock.
  ~FolderLock() { flock(folder_.get(), LOCK_UN); }

 private:
  Descriptor folder_;
};

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

/// Beside the file that the weights' name may be a link to, so that a rename can replace that.
fs::path next_weights_path(const fs::path& folder) {
  return link_target(folder / weights_name).concat(next_suffix);
}

bool may_stay(const fs::path& file, Company company) {
  const std::string whole = file.filename();
  std::string_view name = whole;
  if (name == description_name || name == weights_name) {
    // Other tools use these names too. A damaged model of our own still has one file that says so.
    const auto is_marked = [&](std::string_view own) {
      const fs::path path = file.parent_path() / own;
      return is_there(path) &&
             read_start(path, most_model_header_bytes).find("\"tensorlite.") != std::string::npos;
    };
    return !is_there(file) || is_marked(description_name) || is_marked(weights_name);
  }
  for (const std::string_view suffix : {partial_suffix, next_suffix}) {
    name.remove_suffix(name.ends_with(suffix) ? suffix.size() : 0);
  }
  // Editors, desktops and file systems put the hidden names and the last three into any folder.
  constexpr std::array<std::string_view, 6> names = {
      description_name, weights_name, checkpoint_name, "Thumbs.db", "desktop.ini", "lost+found"};
  return company == Company::any || name.starts_with('.') ||
         std::ranges::find(names, name) != names.end();
}

std::string checksum(const StateDict& tensors) {
  std::uint64_t hash = 0;
  for (const auto& entry : tensors) {
    const Tensor values = entry.second.contiguous();
    const std::span<const std::byte> bytes = bytes_to_read(values);
    hash = mix(mix(hash, hash_text(entry.first)),
               hash_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  return text("{:016x}", hash);
}

void require_modest(std::int64_t bytes, const fs::path& description) {
  if (bytes > most_model_header_bytes) {
    fail(
        "{}: a model's description may have {} MiB, and this has {}. Use another copy or, for a "
        "huge vocabulary, feature::hashed.",
        description.string(), most_model_header_bytes >> 20, bytes >> 20);
  }
}

ModelDescription read_description(const fs::path& folder) {
  const fs::path path = folder / description_name;
  if (!is_there(path)) {
    fail("{}: there is no model here: {}. {}", folder.string(),
         is_there(folder) ? "it has no model.json" : "the folder does not exist",
         is_there(checkpoint_path(folder)) ? "Its training did not finish; resume it."
                                           : "Give the folder that a model was saved to.");
  }
  std::error_code error;
  if (const auto bytes = static_cast<std::int64_t>(fs::file_size(path, error)); !error) {
    require_modest(bytes, path);
  }
  const std::string json = read_whole_file(path);
  refuse_lfs_pointer(json, path);
  return parse_description(json, path);
}

/// Whether a save got as far as its commit but not as far as naming its weights.
bool next_weights_are_current(const fs::path& folder) {
  try {
    return is_there(next_weights_path(folder)) &&
           checksum(load_safetensors(next_weights_path(folder)).tensors) ==
               read_description(folder).weights_checksum;
  } catch (const Error&) {
    return false;
  }
}

void name_next_weights(const fs::path& folder) {
  std::error_code error;
  const fs::path weights = link_target(folder / weights_name);
  const fs::perms before = fs::status(weights, error).permissions();
  fs::rename(next_weights_path(folder), weights, error);
  if (error) {
    fail("{}: cannot replace {}: {}. Check the folder's permissions.", folder.string(),
         weights_name, error.message());
  }
  if ((before & fs::perms::owner_write) == fs::perms::none) {
    fs::permissions(weights, fs::perms::owner_write, fs::perm_options::remove, error);
  }
  sync_folder(weights.parent_path());
}

/// The caller has the FolderLock.
void write_model(const FittedModel& model, const fs::path& folder) {
  if (next_weights_are_current(folder)) {
    name_next_weights(folder);
  }
  const StateDict weights = tensors_of(model);
  const std::string description = write_description(model, checksum(weights));
  require_modest(std::ssize(description), folder / description_name);
  require_within_limits(description, folder / description_name);
  const fs::path next = next_weights_path(folder);
  std::error_code none;
  fs::remove(next, none);
  inherit_permissions(next, folder / weights_name);
  save_safetensors(next, weights, {{"tensorlite.estimator", "1"}});
  write_durably(folder / description_name, description);
  name_next_weights(folder);
}

}  // namespace

fs::path checkpoint_path(const fs::path& folder) { return folder / checkpoint_name; }

void prepare_checkpoint(const fs::path& folder) {
  create_model_folder(folder);
  inherit_permissions(checkpoint_path(folder), folder / weights_name);
}

void remove_checkpoint(const fs::path& folder) {
  std::error_code ignored;
  fs::remove(checkpoint_path(folder), ignored);
}

fs::path nearest_existing(const fs::path& path) {
  std::error_code error;
  fs::path nearest = fs::absolute(path, error);
  while (!is_there(nearest) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  return nearest;
}

void check_model_folder(const fs::path& folder, Company company) {
  std::error_code error;
  const fs::path nearest = nearest_existing(folder);
  if (nearest.empty() && !folder.empty()) {
    fail("'{}': cannot save a model there: the working folder is gone. Give an absolute path.",
         folder.string());
  }
  if (!fs::is_directory(nearest, error) || access(nearest.c_str(), W_OK | X_OK) != 0) {
    fail(
        "'{}': cannot save a model there: '{}' is not a folder that may be written to. Choose "
        "another path.",
        folder.string(), nearest.string());
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!may_stay(entry.path(), company)) {
      fail(
          "{}: the folder holds {}, which is no part of a tensorlite model. Choose a new or empty "
          "folder.",
          folder.string(), shown(entry.path().filename().string()));
    }
  }
}

void create_model_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    sync_folder(folder / "..");
  } else if (error) {
    fail("{}: cannot create the folder: {}. Choose another path.", folder.string(),
         error.message());
  }
}

void hold_model_folder(const fs::path& folder, std::optional<RunLock>& lock) {
  create_model_folder(folder);
  const FolderLock turn(folder, LOCK_EX);  // A save holds it only briefly, and is waited for.
  lock.emplace(folder / lock_name, folder);
}

void save_model(const FittedModel& model, const fs::path& folder) {
  check_model_folder(folder, Company::none);
  create_model_folder(folder);
  const FolderLock turn(folder, LOCK_EX);
  const RunLock lock(folder / lock_name, folder);
  write_model(model, folder);
}

void save_held_model(const FittedModel& model, const fs::path& folder) {
  const FolderLock turn(folder, LOCK_EX);
  write_model(model, folder);
}

FittedModel load_model(const fs::path& folder) {
  const FolderLock lock(folder, LOCK_SH);
  ModelDescription description = read_description(folder);
  const fs::path path =
      next_weights_are_current(folder) ? next_weights_path(folder) : folder / weights_name;
  const StateDict weights = load_safetensors(path).tensors;
  if (checksum(weights) != description.weights_checksum) {
    fail("{}: the weights are damaged, or belong to another model.json. Use another copy.",
         path.string());
  }
  adopt_tensors(description.model, weights, path);
  return std::move(description.model);
}

bool has_model(const fs::path& folder) { return is_there(folder / description_name); }

bool has_weights_of(const fs::path& folder, const FittedModel& model) {
  return read_description(folder).weights_checksum == checksum(tensors_of(model));
}

Task load_task(const fs::path& folder) { return read_description(folder).model.target.task; }

}  // namespace tensorlite::detail
