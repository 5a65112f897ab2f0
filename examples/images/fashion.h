#pragma once

// Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): grey images of ten kinds of clothes.

#include <tensorlite/data/dataset.h>

#include <cstdint>
#include <filesystem>
#include <string>

namespace examples::images {

constexpr std::int64_t classes = 10;
/// Where Debian's and Ubuntu's package puts it.
constexpr const char* packaged_folder = "/usr/share/datasets/fashion-mnist";

/// The rows of `part`, "train" or "t10k": an image [1, height, width] of bytes,
/// and its label. Throws std::runtime_error if a file is missing or damaged.
[[nodiscard]] tensorlite::Dataset read_images(const std::filesystem::path& folder,
                                              const std::string& part);

}  // namespace examples::images
