// An entry is two files: DIGEST.cu has the source, and DIGEST.code the digest of source and code
// together, and then the code.

#include "backends/cuda/generated/disk_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <vector>

#include "core/fail.h"

namespace tensorlite::detail::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_entries = 8192;
constexpr std::size_t digest_length = 16;

/// Empty for none.
fs::path cache_folder() {
  if (const char* const named = std::getenv("TENSORLITE_KERNEL_CACHE")) {
    return named;
  }
  const char* const caches = std::getenv("XDG_CACHE_HOME");
  const char* const home = std::getenv("HOME");
  return caches != nullptr && *caches == '/' ? fs::path(caches) / "tensorlite/kernels"
         : home != nullptr && *home == '/'   ? fs::path(home) / ".cache/tensorlite/kernels"
                                             : fs::path();
}

/// Readers see the whole file or none.
void put(const fs::path& path, const std::string& bytes) {
  const fs::path draft = text("{}.{}", path.string(), gettid());
  std::ofstream(draft, std::ios::binary) << bytes;
  std::error_code ignored;
  fs::rename(draft, path, ignored);
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  return text("{:016x}", std::hash<std::string_view>()(bytes));
}

std::optional<std::string> find_cached_code(const std::string& source) {
  const fs::path folder = cache_folder();
  std::string stored;
  if (!folder.empty()) {
    std::ifstream file(folder / (digest_of(source) + ".code"), std::ios::binary);
    std::error_code error;
    const auto size = fs::file_size(folder / (digest_of(source) + ".code"), error);
    stored.resize(error ? 0 : size);
    file.read(stored.data(), std::ssize(stored));
  }
  std::string image = stored.substr(std::min(digest_length, stored.size()));
  return stored.starts_with(digest_of(source + image)) ? std::optional(std::move(image))
                                                       : std::nullopt;
}

void cache_code(const std::string& source, const std::string& image) {
  if (const fs::path folder = cache_folder(); !folder.empty()) {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    put(folder / (digest_of(source) + ".cu"), source);
    put(folder / (digest_of(source) + ".code"), digest_of(source + image) + image);
  }
}

void prune_kernel_cache() {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator file(cache_folder(), error); !error && file != fs::end(file);
       file.increment(error)) {
    if (file->path().extension() == ".code" &&
        file->path().stem().native().size() == digest_length) {
      entries.push_back(file->path());
    }
  }
  if (entries.size() <= most_entries) {
    return;
  }
  std::vector<std::pair<fs::file_time_type, fs::path>> by_age;
  by_age.reserve(entries.size());
  for (fs::path& path : entries) {
    by_age.emplace_back(fs::last_write_time(path, error), std::move(path));
  }
  std::ranges::sort(by_age);
  by_age.resize(by_age.size() - most_entries / 2);
  for (auto& [time, path] : by_age) {
    fs::remove(path, error);
    fs::remove(path.replace_extension(".cu"), error);
  }
}

}  // namespace tensorlite::detail::cuda
