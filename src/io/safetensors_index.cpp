#include "io/safetensors_index.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "io/files.h"
#include "io/limits.h"
#include "io/utf8.h"

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Parsed = json::parse_event_t;

[[noreturn]] void fail_for_other_json(const fs::path& index) {
  fail(
      "{}: this is JSON text, but no index of safetensors files, as it has no valid weight_map. "
      "Give a .safetensors file, or its .safetensors.index.json.",
      index.string());
}

/// The tensors' names, by file.
std::map<std::string, std::vector<std::string>> read_weight_map(const fs::path& index) {
  if (InputFile(index).size() > most_index_bytes) {
    fail(
        "{}: this is JSON, and too large for an index of safetensors files, which may have {} MiB.",
        index.string(), most_index_bytes >> 20);
  }
  // Nothing else is kept, since parsed JSON can take fifty times the memory of its text.
  const auto is_kept = [&, is_in_map = false](int depth, Parsed event, const json& value) mutable {
    constexpr int deepest_nesting = 32;
    is_in_map = depth == 1 && event == Parsed::key ? value == "weight_map" : is_in_map;
    if ((event == Parsed::object_start || event == Parsed::array_start) &&
        (depth > deepest_nesting || (is_in_map && (depth > 1 || event == Parsed::array_start)))) {
      fail_for_other_json(index);
    }
    return depth == 0 || is_in_map;
  };
  json parsed = json::parse(read_whole_file(index), is_kept, /*allow_exceptions=*/false);
  if (!parsed.is_object() || !parsed["weight_map"].is_object()) {
    fail_for_other_json(index);
  }
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& entry : parsed["weight_map"].items()) {
    const fs::path file = entry.value().is_string() ? entry.value().get<std::string>() : "";
    if (file.empty() || file.is_absolute() || std::count(file.begin(), file.end(), "..") > 0) {
      fail("{}: the file of '{}' is not one in the index's folder. Use another copy.",
           index.string(), escaped(entry.key(), 200));
    }
    names[file].push_back(entry.key());
  }
  return names;
}

}  // namespace

Safetensors load_indexed(const fs::path& index, Safetensors (*load)(const fs::path&)) {
  Safetensors all;
  for (const auto& entry : read_weight_map(index)) {
    const fs::path path = index.parent_path() / entry.first;
    Safetensors part = load(path);
    for (const std::string& name : entry.second) {
      if (!all.tensors.insert(part.tensors.extract(name)).inserted) {
        fail("{}: it lacks '{}', which {} lists there. Copy all the files of one version.",
             path.string(), escaped(name, 200), index.filename().string());
      }
    }
    all.metadata.merge(part.metadata);
  }
  return all;
}

}  // namespace tensorlite::detail

namespace tensorlite {

void save_sharded_safetensors(const std::filesystem::path& index, const StateDict& tensors,
                              std::int64_t shard_bytes, const Metadata& metadata) {
  constexpr std::string_view suffix = ".safetensors.index.json";
  const std::string name = index.filename().string();
  if (!name.ends_with(suffix) || shard_bytes < 1) {
    detail::fail("{}: give a name that ends in {}, and a positive size for each file.",
                 index.string(), suffix);
  }
  std::vector<StateDict> shards(1);
  std::int64_t total = 0;
  std::int64_t filled = 0;
  for (const auto& entry : tensors) {
    const std::int64_t bytes = entry.second.numel() * element_size(entry.second.dtype());
    if (!shards.back().empty() && filled + bytes > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().insert(entry);
    filled += bytes;
    total += bytes;
  }
  std::error_code error;
  const auto old = std::filesystem::exists(index, error)
                       ? detail::read_weight_map(index)
                       : std::map<std::string, std::vector<std::string>>();
  const std::string stem = name.substr(0, name.size() - suffix.size());
  nlohmann::json files = nlohmann::json::object();
  for (std::size_t number = 0; number < shards.size(); ++number) {
    std::string file = detail::text("{}-{:05}-of-{:05}", stem, number + 1, shards.size());
    // The old index needs its own files until it is replaced.
    file += old.contains(file + ".safetensors") ? "-b.safetensors" : ".safetensors";
    save_safetensors(index.parent_path() / file, shards[number], metadata);
    for (const auto& entry : shards[number]) {
      files[entry.first] = file;
    }
  }
  detail::write_durably(
      index, nlohmann::json{{"metadata", {{"total_size", total}}}, {"weight_map", files}}.dump(2));
  for (const auto& entry : old) {
    if (entry.first.starts_with(stem + "-") &&
        std::count(files.begin(), files.end(), entry.first) == 0) {
      std::filesystem::remove(index.parent_path() / entry.first, error);
    }
  }
}

}  // namespace tensorlite
