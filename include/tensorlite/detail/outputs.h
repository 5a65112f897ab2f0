#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace tensorlite::detail {

enum class Output : std::uint8_t { safetensors, onnx, page, trace, predictions };

/// Throws Error if `path` is a file of another kind, both by its name and by its contents. So a
/// slip in a command or a call cannot replace somebody's data.
void require_replaceable(const std::filesystem::path& path, Output output);
/// The same, and throws unless the file could be written now. For a check before long work.
void require_writable(const std::filesystem::path& path, Output output);

using WriteText = std::function<void(std::string_view text)>;
/// Replaces the file with all that `fill` writes. If that throws, the old file stays as it is.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const WriteText& write)>& fill);

}  // namespace tensorlite::detail
