#pragma once

#include <tensorlite/io/safetensors.h>

namespace tensorlite::detail {

/// All the tensors that the JSON file `index` lists in its `weight_map`. `load` reads one of the
/// files that it names, which lie beside it.
[[nodiscard]] Safetensors load_indexed(const std::filesystem::path& index,
                                       Safetensors (*load)(const std::filesystem::path&));

}  // namespace tensorlite::detail
