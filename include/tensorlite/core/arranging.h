#pragma once

// Ops that move, repeat and replace elements. All but `chunk` give a copy.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <vector>

namespace tensorlite {

/// At most `count` views of one size along `axis`; the last may be shorter.
[[nodiscard]] std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis = 0);
/// Reverses the named axes, or all of them.
[[nodiscard]] Tensor flip(const Tensor& x, const Axes& axes);
/// Moves the elements on by `shift` along `axis`; those that pass the end come in at the start.
[[nodiscard]] Tensor roll(const Tensor& x, std::int64_t shift, std::int64_t axis);
/// Lays copies of `x` end to end, `counts[i]` along axis i. Further counts add axes in front.
[[nodiscard]] Tensor repeat(const Tensor& x, const Shape& counts);
/// Has each position of `axis` `count` times in a row.
[[nodiscard]] Tensor repeat_interleave(const Tensor& x, std::int64_t count, std::int64_t axis);
/// The same with a count for each position. The shape depends on values, as `item` does.
[[nodiscard]] Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::int64_t axis);

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;
};

/// `amounts` has what goes before and after the last axis, then the one before it, and so on. A
/// negative amount cuts elements off.
[[nodiscard]] Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options = {});

/// These zero what is above, or below, a diagonal of the last two axes. The main one is 0, and
/// those above it are positive.
[[nodiscard]] Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
[[nodiscard]] Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// `x`, with `value` where the bool `mask` holds. Both broadcast to `x`.
[[nodiscard]] Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// The same with the elements of `source` in turn. Throws Error if it has too few.
[[nodiscard]] Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

/// `x`, with `out[i][index[i][j]] = source[i][j]` for axis 1, and likewise. Of several values for
/// one place, the last wins and gets the gradient.
[[nodiscard]] Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index,
                             const Operand& source);

enum class ScatterReduction : std::uint8_t { sum, prod, amax, amin };

/// The same, but each place gets the `reduction` of its own value and all that are sent to it.
[[nodiscard]] Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index,
                                    const Operand& source, ScatterReduction reduction);

}  // namespace tensorlite
