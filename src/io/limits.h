#pragma once

// What a file may hold. docs/data.md and docs/formats.md state these.

#include <cstdint>

namespace tensorlite::detail {

inline constexpr std::int64_t most_cell_bytes = 16 << 20;
inline constexpr std::int64_t most_line_bytes = 32 << 20;
inline constexpr std::int64_t most_columns = 100'000;
inline constexpr std::int64_t most_record_bytes = 1 << 30;
inline constexpr std::int64_t most_npy_header_bytes = 1 << 16;
/// Packed data may unpack to this much, and beyond it to so many times the bytes that it took.
inline constexpr std::int64_t free_unpacked_bytes = 64 << 20;
inline constexpr std::int64_t most_expansion = 200;
inline constexpr std::int64_t most_onnx_bytes = (std::int64_t{1} << 31) - 1;
/// Nodes, attributes and names, with every call of a function written out.
inline constexpr std::int64_t most_onnx_parts = 1 << 20;
inline constexpr int most_onnx_nesting = 32;
inline constexpr int most_onnx_axes = 64;

inline constexpr std::int64_t most_index_bytes = 64 << 20;
inline constexpr std::int64_t most_model_header_bytes = 256 << 20;
inline constexpr std::int64_t most_model_values = 1 << 25;
inline constexpr std::int64_t most_model_containers = 1 << 20;
inline constexpr std::int64_t most_networks = 32;
inline constexpr std::int64_t most_hidden_layers = 1024;

}  // namespace tensorlite::detail
