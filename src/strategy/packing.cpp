#include "strategy/packing.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

void require_intact(bool holds) {
  if (!holds) {
    fail("a message from another process is damaged. Check the network between them.");
  }
}

std::string_view next_field(std::string_view& bytes) {
  const std::optional<std::string_view> field = take_field(bytes);
  require_intact(field.has_value());
  return *field;
}

}  // namespace

void pack_field(std::string& bytes, std::string_view field) {
  const std::uint64_t size = field.size();
  bytes += as_text(std::as_bytes(std::span(&size, 1)));
  bytes += field;
}

std::optional<std::string_view> take_field(std::string_view& bytes) {
  std::uint64_t size = 0;
  if (bytes.size() < sizeof size) {
    return std::nullopt;
  }
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size > bytes.size() - sizeof size) {
    return std::nullopt;
  }
  const std::string_view field = bytes.substr(sizeof size, size);
  bytes.remove_prefix(sizeof size + size);
  return field;
}

std::string pack(const Checkpoint& checkpoint) {
  const PlainOps plain;
  std::string bytes;
  pack_field(bytes, checkpoint.payload);
  for (const auto& entry : checkpoint.tensors) {
    const Tensor values = entry.second.detach().to(Device()).contiguous();
    std::vector<std::int64_t> kind(values.shape().begin(), values.shape().end());
    kind.push_back(static_cast<std::int64_t>(values.dtype()));
    pack_field(bytes, entry.first);
    pack_field(bytes, as_text(std::as_bytes(std::span(kind))));
    pack_field(bytes, as_text(bytes_to_read(values)));
  }
  return bytes;
}

Checkpoint unpack_checkpoint(std::string_view bytes) {
  const PlainOps plain;
  Checkpoint checkpoint{.payload = std::string(next_field(bytes))};
  while (!bytes.empty()) {
    const std::string name(next_field(bytes));
    const std::string_view kind = next_field(bytes);
    require_intact(!kind.empty() && kind.size() % sizeof(std::int64_t) == 0);
    std::vector<std::int64_t> numbers(kind.size() / sizeof(std::int64_t));
    std::memcpy(numbers.data(), kind.data(), kind.size());
    require_intact(numbers.back() >= 0 && numbers.back() < std::ssize(dtype_table));
    const Tensor values =
        empty(Shape(numbers.begin(), numbers.end() - 1), dtype_table[numbers.back()].dtype);
    const std::span<std::byte> memory = bytes_to_write(values);
    const std::string_view sent = next_field(bytes);
    require_intact(sent.size() == memory.size());
    std::ranges::copy(std::as_bytes(std::span(sent)), memory.begin());
    checkpoint.tensors[name] = values;
  }
  return checkpoint;
}

}  // namespace tensorlite::detail
