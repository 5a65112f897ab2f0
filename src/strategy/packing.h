#pragma once

// Values as bytes, for processes of one version to send each other.

#include <tensorlite/io/checkpoint.h>

#include <optional>
#include <span>
#include <string_view>

namespace tensorlite::detail {

/// The bytes of an array of numbers, and the way back.
[[nodiscard]] std::string_view as_text(const auto& values) {
  return {reinterpret_cast<const char*>(std::data(values)), std::size(values) * sizeof values[0]};
}
template <class T>
[[nodiscard]] std::vector<T> values_in(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

/// Appends `field`, after its length.
void pack_field(std::string& bytes, std::string_view field);
/// Takes a field off the front of `bytes`, if a whole one is there.
[[nodiscard]] std::optional<std::string_view> take_field(std::string_view& bytes);

[[nodiscard]] std::string pack(const Checkpoint& checkpoint);
/// Throws Error for anything that `pack` did not give.
[[nodiscard]] Checkpoint unpack_checkpoint(std::string_view bytes);

}  // namespace tensorlite::detail
