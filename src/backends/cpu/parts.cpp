#include "backends/cpu/parts.h"

#include <algorithm>
#include <array>

#include "backends/cpu/isa.h"
#include "backends/cpu/simd/simd.h"
#include "core/memory.h"

namespace tensorlite::detail::cpu {
namespace {

constexpr std::int64_t run_bytes = 4096;

/// Takes a run of elements up the tree while it is in the first-level cache.
struct Climb {
  const Part* next;
  DType dtype;
  std::int64_t offset;
  std::int64_t count;

  /// Returns where the sum is: in a part, or else in `out`.
  const std::byte* sum(RowRange subtree, std::byte* out) {
    if (next->rows.count == subtree.count) {
      return next++->values + offset;
    }
    alignas(cache_line) std::array<std::byte, 2 * run_bytes> room;  // NOLINT(*-member-init)
    const std::byte* const left = sum(subtree.halves().first, room.data());
    const std::byte* const right = sum(subtree.halves().second, room.data() + run_bytes);
    add_halves(dtype, left, right, out, count);
    return out;
  }
};

}  // namespace

void add_halves(DType dtype, const std::byte* left, const std::byte* right, std::byte* out,
                std::int64_t count) {
  const auto add = [&]<class T>(T) {
    const auto* const a = reinterpret_cast<const T*>(left);
    const auto* const b = reinterpret_cast<const T*>(right);
    if constexpr (std::is_integral_v<T>) {
      std::transform(a, a + count, b, reinterpret_cast<T*>(out), std::plus());
    } else {
      simd::add_halves(a, b, reinterpret_cast<T*>(out), count);
    }
  };
  dtype == float32 ? add(float{}) : dtype == float64 ? add(double{}) : add(std::uint64_t{});
}

void add_parts(std::span<const Part> parts, RowRange subtree, DType dtype, RowRange elements,
               std::byte* out) {
  const FlushDenormals flush;
  const Part* const first =
      &*std::ranges::find(parts, subtree.first, [](const Part& part) { return part.rows.first; });
  const std::int64_t size = element_size(dtype);
  const std::int64_t most = first->rows == subtree ? elements.count : run_bytes / size;
  for (std::int64_t done = 0; done < elements.count; done += most) {
    Climb climb{first, dtype, (elements.first + done) * size,
                std::min(most, elements.count - done)};
    std::byte* const to = out + done * size;
    if (const std::byte* const sum = climb.sum(subtree, to); sum != to) {
      std::copy_n(sum, climb.count * size, to);
    }
  }
}

}  // namespace tensorlite::detail::cpu
