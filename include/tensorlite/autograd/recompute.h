#pragma once

#include <tensorlite/core/tensor.h>

#include <type_traits>
#include <utility>

namespace tensorlite {

namespace detail {

class Replay;

/// While it lives, the tape keeps what the thread's ops were, in place of their results.
class ReplayScope {
 public:
  ReplayScope();
  ReplayScope(const ReplayScope&) = delete;
  ReplayScope& operator=(const ReplayScope&) = delete;
  ~ReplayScope();

  /// The same values, as an input of the block.
  [[nodiscard]] Tensor enter(const Tensor& input) const;
  template <class Other>
  [[nodiscard]] const Other& enter(const Other& other) const {
    return other;
  }

 private:
  Replay* replay_ = nullptr;  // Null without gradients, and within another.
};

}  // namespace detail

/// Calls `block(inputs...)`, and saves memory by keeping none of the values that it computes on the
/// way: the backward pass computes them again. PyTorch calls this `checkpoint`.
///
///     for (const Block& block : blocks) {
///       x = recompute(block, x);
///     }
///
/// Results and gradients keep their bits. `block` itself is called only once, so dropout draws the
/// same numbers, running statistics move once, and it may capture local variables.
template <class Block, class... Inputs>
[[nodiscard]] auto recompute(const Block& block, const Inputs&... inputs) {
  const detail::ReplayScope scope;
  return block(scope.enter(inputs)...);
}

}  // namespace tensorlite
