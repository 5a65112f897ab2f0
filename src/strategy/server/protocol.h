#pragma once

// What workers and servers need beside the messages of control.proto.

#include "core/update.h"
#include "strategy/control/line.h"
#include "strategy/server/stripe.h"

namespace tensorlite::detail::ps {

using namespace wire;
using Numbers = std::vector<std::int64_t>;

inline constexpr std::int64_t most_workers = 1 << 12;
inline constexpr std::size_t most_seen = 1024;
inline constexpr std::int64_t word_bytes = 8;

template <class T>
[[nodiscard]] Blob blob_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

template <class T>
[[nodiscard]] std::span<const T> elements_of(Blob blob) {
  return {reinterpret_cast<const T*>(blob.data()), blob.size() / sizeof(T)};
}

/// From a repeated field, and to one.
[[nodiscard]] Numbers numbers(const auto& field) { return {field.begin(), field.end()}; }
void assign(auto* field, const auto& values) { field->Assign(values.begin(), values.end()); }

enum class Slot : std::uint8_t { weights, first, second, average };
inline constexpr int slot_count = 4;

struct Array {
  std::int64_t entry = 0;
  Slot slot = Slot::weights;
  std::uint64_t snapshot = 0;  // 0: the values of the moment.
};

/// A term of an entry's gradient, or its new weights. Its bytes belong to the sender or a message.
struct Part {
  enum class Form : std::uint8_t {
    plain,
    bfloat16,
    low_rank,  // `values` [count, rank] times `right` [rank, width].
    carried,   // Of the gradient that had been accumulated before the session.
    weights,
  };
  std::int64_t entry = 0;
  Form form = Form::plain;
  RowRange subtree{0, 1};  // Of the batch: what it is the sum over, unless it has `rows`.
  std::int64_t first = 0;  // It covers `count` rows of one block from here, or else `rows`.
  std::int64_t count = 0;
  Blob rows{};
  Blob values{};
  Blob right{};
};

// To messages and back. The way back throws Error for what is out of range.
[[nodiscard]] Segment segment_of(const Array& array, std::int64_t first = 0,
                                 std::int64_t bytes = 0);
[[nodiscard]] Array array_of(const Segment& segment);
[[nodiscard]] Entry entry_of(const Stripe& stripe);
[[nodiscard]] Stripe stripe_of(const Entry& entry, int servers);
[[nodiscard]] Rule rule_of(std::int64_t entry, UpdateRule rule);
[[nodiscard]] UpdateRule rule_of(const Rule& rule);
void add_part(Parcel& push, const Part& part);
[[nodiscard]] std::vector<Part> parts_of(const Parcel& push);
[[nodiscard]] DType dtype_of(int number);

}  // namespace tensorlite::detail::ps
