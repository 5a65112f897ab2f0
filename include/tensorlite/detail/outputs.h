#pragma once

#include <cstdint>
#include <filesystem>

namespace tensorlite::detail {

enum class Output : std::uint8_t { safetensors, onnx, page, trace };

/// Throws Error if `path` is a file of another kind, both by its name and by its contents. So a
/// slip in a command or a call cannot replace somebody's data.
void require_replaceable(const std::filesystem::path& path, Output output);
/// The same, and throws unless the file could be written now. For a check before long work.
void require_writable(const std::filesystem::path& path, Output output);

}  // namespace tensorlite::detail
