#pragma once

#include <filesystem>
#include <optional>

#include "io/run_lock.h"
#include "tables/estimator/model_tensors.h"

namespace tensorlite::detail {

/// Which other files a model may be saved beside. Hidden ones never count.
enum class Company : std::uint8_t { none, any };

/// Throws Error unless a model could be saved in `folder` without harm to anything else.
void check_model_folder(const std::filesystem::path& folder, Company company);
void create_model_folder(const std::filesystem::path& folder);
/// `path` as an absolute one, or the nearest folder above it that exists.
[[nodiscard]] std::filesystem::path nearest_existing(const std::filesystem::path& path);
/// Creates the folder and sets `lock`. Throws Error if another run holds it.
void hold_model_folder(const std::filesystem::path& folder, std::optional<RunLock>& lock);

/// Whenever the process ends, the folder holds either the old model or the new one.
void save_model(const FittedModel& model, const std::filesystem::path& folder);
/// The same for a caller that has checked the folder and holds it.
void save_held_model(const FittedModel& model, const std::filesystem::path& folder);
[[nodiscard]] FittedModel load_model(const std::filesystem::path& folder);
[[nodiscard]] bool has_model(const std::filesystem::path& folder);
[[nodiscard]] bool has_weights_of(const std::filesystem::path& folder, const FittedModel& model);
[[nodiscard]] Task load_task(const std::filesystem::path& folder);

[[nodiscard]] std::filesystem::path checkpoint_path(const std::filesystem::path& folder);
/// Creates the folder, and has a new checkpoint there be as private as the weights.
void prepare_checkpoint(const std::filesystem::path& folder);
void remove_checkpoint(const std::filesystem::path& folder);

}  // namespace tensorlite::detail
