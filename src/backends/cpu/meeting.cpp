#include "backends/cpu/meeting.h"

#include <algorithm>

#include "backends/cpu/parts.h"

namespace tensorlite::detail::cpu {

Meeting::Meeting(const Schedule& schedule)
    : cut_{schedule.tree(), schedule.piece.count},
      own_(schedule.own()),
      subtrees_(cut_.tree.subtrees(own_)) {}

void Meeting::sum(Exchange& exchange, std::span<const Sum> sums) {
  for (const DType dtype : {float32, float64, int64}) {
    const auto for_each = [&](auto visit) {
      std::int64_t offset = 0;
      for (const Sum& sum : sums) {
        if (sum.layout->dtype == dtype) {
          visit(sum, offset);
          offset += sum.layout->bytes();
        }
      }
      return offset;
    };
    const std::int64_t bytes = for_each([](const Sum&, std::int64_t) {});
    if (bytes == 0) {
      continue;
    }
    staging_.reserve(bytes * std::max<std::int64_t>(std::ssize(subtrees_), 1));
    for (std::int64_t index = 0; index < std::ssize(subtrees_); ++index) {
      for_each([&](const Sum& sum, std::int64_t offset) {
        add_parts(sum.parts, subtrees_[index], dtype, {0, sum.layout->numel()},
                  staging_.data() + index * bytes + offset);
      });
    }
    exchange.sum(&cut_, staging_.data(), bytes / element_size(dtype), dtype);
    for_each([&](const Sum& sum, std::int64_t offset) {
      std::copy_n(staging_.data() + offset, sum.layout->bytes(), sum.total);
    });
  }
}

/// Each process puts its rows among zeros. Added as integers, any bits arrive as they are.
void Meeting::gather(Exchange& exchange, std::span<const Gathered> values) {
  std::int64_t bytes = 0;
  for (const Gathered& value : values) {
    bytes += value.layout->bytes();
  }
  const std::int64_t words = ceil_div(bytes, sizeof(std::int64_t));
  if (words == 0) {
    return;
  }
  staging_.reserve(words * sizeof(std::int64_t));
  std::fill_n(staging_.data(), words * sizeof(std::int64_t), std::byte{0});
  std::byte* to = staging_.data();
  for (const Gathered& value : values) {
    const Shape& shape = value.layout->shape;
    const std::int64_t all_rows =
        Shape(shape.begin() + value.axis, shape.end()).numel() * element_size(value.layout->dtype);
    const std::int64_t per_row = all_rows / cut_.tree.rows;
    for (std::int64_t at = own_.first * per_row; at < value.layout->bytes(); at += all_rows) {
      std::copy_n(value.values + at, own_.count * per_row, to + at);
    }
    to += value.layout->bytes();
  }
  exchange.sum(nullptr, staging_.data(), words, int64);
  const std::byte* from = staging_.data();
  for (const Gathered& value : values) {
    std::copy_n(from, value.layout->bytes(), value.values);
    from += value.layout->bytes();
  }
}

}  // namespace tensorlite::detail::cpu
