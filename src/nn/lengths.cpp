#include "nn/lengths.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <numeric>

#include "core/dispatch.h"
#include "core/fail.h"

namespace tensorlite::detail {

Tensor row_lengths(std::string_view layer, std::string_view what, const Tensor& x,
                   std::int64_t rows, const Tensor& lengths) {
  if (!lengths.defined()) {
    return {};
  }
  if (!is_index(lengths.dtype()) || lengths.shape() != Shape{rows}) {
    fail("{}: the input is {} and the {} are {}. Give one integer for each of the {} rows.", layer,
         x, what, lengths, rows);
  }
  return lengths.to(int64);
}

Tensor checked_lengths(const Tensor& lengths, const LengthCheck& check) {
  return apply(Op::check_lengths, {lengths}, check.attributes());
}

Tensor within_lengths(const Tensor& x, const Tensor& lengths) {
  Shape by_row = lengths.shape();
  by_row.resize(x.shape().size(), 1);
  // Made with a leading axis, so that a strategy never takes the steps for the batch's rows.
  const Tensor steps = empty({1, x.size(-1)}, int64);
  auto* first = elements_to_fill<std::int64_t>(steps);
  std::iota(first, first + steps.numel(), 0);
  return steps.to(x.device()) < lengths.reshape(by_row);
}

Padding::Padding(LengthUser user, const Tensor& x, const Tensor& lengths, std::int64_t shortest) {
  if (!lengths.defined()) {
    return;
  }
  const std::string_view layer = name_of(user);
  if (x.dim() < 3) {
    fail("{}: there are lengths, and the input {} has no steps. Pass [rows, channels, steps].",
         layer, x);
  }
  lengths_ = checked_lengths(row_lengths(layer, "lengths", x, x.size(0), lengths),
                             {user, shortest, x.size(-1)});
  within_ = within_lengths(x, lengths_);
}

Tensor Padding::fill(const Tensor& values, double filler) const {
  return within_.defined() ? where(within_, values, filler) : values;
}

}  // namespace tensorlite::detail
