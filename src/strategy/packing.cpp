#include "strategy/packing.h"

#include <tensorlite/core/creation.h>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

void pack_field(std::string& bytes, std::string_view field) {
  bytes.append(as_text(std::array{field.size()})).append(field);
}

std::optional<std::string_view> take_field(std::string_view& bytes) {
  const std::vector size = values_in<std::size_t>(bytes.substr(0, sizeof(std::size_t)));
  if (size.empty() || size[0] > bytes.size() - sizeof(std::size_t)) {
    return std::nullopt;
  }
  const std::string_view field = bytes.substr(sizeof(std::size_t), size[0]);
  bytes.remove_prefix(sizeof(std::size_t) + size[0]);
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
    pack_field(bytes, as_text(kind));
    pack_field(bytes, as_text(bytes_to_read(values)));
  }
  return bytes;
}

Checkpoint unpack_checkpoint(std::string_view bytes) {
  const PlainOps plain;
  const auto require_intact = [](bool holds) {
    if (!holds) {
      fail("a message from another process is damaged. Check the network between them.");
    }
  };
  const auto next = [&] {
    const std::optional<std::string_view> field = take_field(bytes);
    require_intact(field.has_value());
    return field.value();
  };
  Checkpoint checkpoint{.payload = std::string(next())};
  while (!bytes.empty()) {
    Tensor& values = checkpoint.tensors[std::string(next())];
    const std::vector kind = values_in<std::int64_t>(next());
    require_intact(!kind.empty() && kind.back() >= 0 && kind.back() < std::ssize(dtype_table));
    values = empty(Shape(kind.begin(), kind.end() - 1), dtype_table[kind.back()].dtype);
    const std::string_view sent = next();
    require_intact(sent.size() == bytes_to_write(values).size());
    std::ranges::copy(std::as_bytes(std::span(sent)), bytes_to_write(values).begin());
  }
  return checkpoint;
}

}  // namespace tensorlite::detail
