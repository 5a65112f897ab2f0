#pragma once

#include <tensorlite/core/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace tensorlite {

/// Free text by name, in UTF-8.
using Metadata = std::map<std::string, std::string>;

/// What a safetensors file holds.
struct Safetensors {
  StateDict tensors{};
  Metadata metadata{};
};

/// Writes the file beside `path`, syncs it and renames it: after an Error or a crash, `path` is
/// either as it was or whole. The same arguments give the same bytes. Throws Error rather than
/// replace a file of another kind.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata = {});

/// Writes the tensors into files of at most `shard_bytes` each, or one larger tensor, and lists
/// them in `index`, such as "model.safetensors.index.json". That is how Hugging Face stores large
/// models. After an Error or a crash, `index` gives either all the old tensors or all the new ones.
void save_sharded_safetensors(const std::filesystem::path& index, const StateDict& tensors,
                              std::int64_t shard_bytes, const Metadata& metadata = {});

/// Reads every tensor into CPU memory. Dtypes that tensorlite lacks are widened without loss:
/// float16 to float32, 8 and 16 bit integers to int32, and uint32 to int64.
/// `path` may be the `.safetensors.index.json` of a model in several files.
/// Throws Error, naming the file, if it is truncated or malformed.
[[nodiscard]] Safetensors load_safetensors(const std::filesystem::path& path);

}  // namespace tensorlite
