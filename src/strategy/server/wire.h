#pragma once

// How a message becomes bytes: a run of 8-byte little-endian words. A list or a text is its length
// and then its contents, padded to a word, so that a tensor is copied whole and read in place.

#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::ps {

using Message = std::shared_ptr<const std::string>;
/// Bytes that belong to the sender or, once read, to the message.
using Blob = std::span<const std::byte>;

template <class T>
[[nodiscard]] Blob blob_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}
template <class T>
[[nodiscard]] std::span<const T> elements_of(Blob blob) {
  return {reinterpret_cast<const T*>(blob.data()), blob.size() / sizeof(T)};
}

/// Throws the Error of a malformed message unless it `holds`.
inline void require(bool holds, std::string_view otherwise) {
  if (!holds) {
    fail("a message is malformed: {}. Run one version of tensorlite in all processes.", otherwise);
  }
}

inline constexpr std::int64_t word_bytes = 8;

/// Takes numbers, enums, texts, blobs, arrays, vectors, and structs whose `fields(value)` ties the
/// members.
template <class T>
void write(std::string& bytes, const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    write(bytes, std::bit_cast<std::int64_t>(double{value}));
  } else if constexpr (std::is_scalar_v<T>) {
    const auto word = static_cast<std::int64_t>(value);
    bytes.append(reinterpret_cast<const char*>(&word), word_bytes);
  } else if constexpr (std::is_same_v<T, Blob> || std::is_same_v<T, std::string>) {
    write(bytes, value.size());
    if (!value.empty()) {
      bytes.append(reinterpret_cast<const char*>(value.data()), value.size());
    }
    bytes.resize(round_up(std::ssize(bytes), word_bytes));
  } else if constexpr (requires { value.size(); }) {
    write(bytes, value.size());
    for (const auto& each : value) {
      write(bytes, each);
    }
  } else {
    std::apply([&](const auto&... field) { (write(bytes, field), ...); }, T::fields(value));
  }
}

/// `room` is a guess at the size, which saves copying a large message as it grows.
template <class... T>
[[nodiscard]] Message encode(std::int64_t room, const T&... values) {
  std::string bytes;
  bytes.reserve(room + 256);
  (write(bytes, values), ...);
  return std::make_shared<const std::string>(std::move(bytes));
}

/// Reads what `write` wrote, taking no length on trust.
class Reader {
 public:
  explicit Reader(const Message& message) : rest_(*message) {}

  template <class T>
  [[nodiscard]] T next() {
    T value{};
    read(value);
    return value;
  }
  /// The same, for what has to end the message.
  template <class T>
  [[nodiscard]] T last() {
    T value = next<T>();
    require(rest_.empty(), "it is too long");
    return value;
  }

 private:
  const char* take(std::uint64_t bytes) {
    require(bytes <= rest_.size() && round_up(bytes, word_bytes) <= std::ssize(rest_),
            "it is too short");
    const char* const start = rest_.data();
    rest_.remove_prefix(round_up(bytes, word_bytes));
    return start;
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(std::bit_cast<double>(next<std::int64_t>()));
    } else if constexpr (std::is_scalar_v<T>) {
      std::int64_t word = 0;
      std::memcpy(&word, take(word_bytes), word_bytes);
      value = static_cast<T>(word);
    } else if constexpr (std::is_same_v<T, Blob> || std::is_same_v<T, std::string>) {
      const auto size = next<std::uint64_t>();
      value = T(reinterpret_cast<const typename T::value_type*>(take(size)), size);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      require(next<std::uint64_t>() == value.size(), "an array has the wrong size");
      for (auto& each : value) {
        read(each);
      }
    } else if constexpr (requires { value.size(); }) {
      for (auto count = next<std::uint64_t>(); count > 0; --count) {
        read(value.emplace_back());
      }
    } else {
      std::apply([this](auto&... field) { (this->read(field), ...); }, T::fields(value));
    }
  }

  std::string_view rest_;
};

}  // namespace tensorlite::detail::ps
