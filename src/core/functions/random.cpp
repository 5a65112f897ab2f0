#include "core/functions/random.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/ordering.h>
#include <tensorlite/core/random.h>

#include <atomic>
#include <numeric>

#include "core/elements.h"
#include "core/functions/promotion.h"
#include "core/source.h"
#include "core/thread_state.h"

namespace tensorlite {

using detail::fail;
using detail::Op;
using detail::this_thread;

namespace {

/// What threads that are never seeded take their seeds from: the last seed given in any thread, and
/// how many threads have a generator that stems from it.
constinit std::atomic<std::uint64_t> last_seed = 0;
constinit std::atomic<std::uint64_t> threads_since = 0;

/// Sets `attributes`, keeping their memory.
const detail::Attributes& draw_attributes(const Shape& shape, DType dtype,
                                          detail::Attributes& attributes) {
  attributes.resize(detail::RandomAttributes::shape);
  attributes[detail::RandomAttributes::dtype] = static_cast<std::int64_t>(dtype);
  attributes[detail::RandomAttributes::axis] = detail::no_axis;
  for (const std::int64_t size : shape) {
    attributes.push_back(size);
  }
  return attributes;
}

detail::Attributes& recorded_attributes() {
  thread_local detail::Attributes attributes;
  return attributes;
}

std::uint64_t draw_key() {
  if (this_thread.in_host_kernel) {
    fail(
        "a HostOp's kernel drew random numbers, which would depend on how the rows are split. Draw "
        "them outside, and pass them in as an input.");
  }
  return detail::next_random_key();
}

Tensor draw_with(const Tensor& key, Op op, const Shape& shape, DType dtype, Device device) {
  // They are too long to lie inline, and a recorded step must not allocate.
  detail::Attributes own;
  detail::Attributes& attributes = this_thread.recorder != nullptr ? recorded_attributes() : own;
  return apply_on(device, op, std::array{key}, draw_attributes(shape, dtype, attributes));
}

Tensor draw(std::string_view name, Op op, const Shape& shape, DType dtype, Device device) {
  detail::check_shape(name, shape);
  if (!is_floating(dtype)) {
    fail("{}: {} is not floating-point. Use randint for integers.", name, dtype);
  }
  const Tensor values =
      draw_with(detail::next_draw_key(), op, shape, detail::arithmetic_dtype(dtype), device);
  // Rounding to bfloat16 could reach 1; multiples of 1/256 need none.
  return (dtype == bfloat16 && op == Op::uniform ? floor(values * 256) / 256 : values).to(dtype);
}

Tensor lazy_draw(Op op, const Shape& shape, double scale, double shift) {
  detail::check_shape("parameter", shape);
  const detail::Layout layout = detail::contiguous_layout(shape, float32);
  const detail::Draw draw{op == Op::normal, draw_key(), static_cast<float>(scale),
                          static_cast<float>(shift)};
  Tensor tensor = make_tensor(layout, detail::Storage::lazy(layout.bytes(), source_of(draw)));
  detail::impl(tensor).add(detail::Mark::in_module);
  detail::impl(tensor).add(detail::Mark::drawn);
  return tensor;
}

}  // namespace

std::uint64_t detail::next_random_key() {
  if (this_thread.generator.draws == not_seeded) {
    const std::uint64_t earlier = threads_since++;
    this_thread.generator = {earlier == 0 ? 0 : derive_key(~last_seed, earlier), 0};
  }
  return this_thread.generator.next_key();
}

Tensor detail::next_draw_key() { return literal(draw_key(), int64); }

Tensor detail::draw_uniform(const Tensor& key, const Shape& shape, Device device) {
  return draw_with(key, Op::uniform, shape, float32, device);
}

void manual_seed(std::uint64_t seed) {
  this_thread.generator = {seed, 0};
  last_seed = seed;
  threads_since = 1;
}

Tensor rand(const Shape& shape, DType dtype, Device device) {
  return draw("rand", Op::uniform, shape, dtype, device);
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return draw("randn", Op::normal, shape, dtype, device);
}

Tensor rand_like(const Tensor& like) { return rand(like.shape(), like.dtype(), like.device()); }
Tensor randn_like(const Tensor& like) { return randn(like.shape(), like.dtype(), like.device()); }

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype,
               Device device) {
  const auto range = static_cast<double>(static_cast<long double>(high) - low);
  if (range <= 0 || range > 0x1p53) {
    fail("randint: cannot draw from {} up to {}. Give a range of 1 to 2^53 values.", low, high);
  }
  if (detail::is_short_integer(dtype) && !(detail::holds(dtype, static_cast<double>(low)) &&
                                           detail::holds(dtype, static_cast<double>(high - 1)))) {
    fail("randint: {} up to {} does not fit {}. Ask for int64.", low, high, dtype);
  }
  const Tensor offsets = draw("randint", Op::uniform, shape, float64, device) * range;
  return (offsets.to(int64) + low).to(dtype);
}

Tensor randperm(std::int64_t count, Device device) {
  detail::check_shape("randperm", {count});
  const Tensor result = empty({count}, int64);
  auto* const order = detail::elements_to_fill<std::int64_t>(result);
  std::iota(order, order + count, 0);
  const std::uint64_t key = draw_key();
  for (std::int64_t last = count - 1; last > 0; --last) {
    const double share = detail::uniform_double(key, last);
    std::swap(order[last], order[static_cast<std::int64_t>(share * static_cast<double>(last + 1))]);
  }
  return result.to(device);
}

Tensor bernoulli(const Tensor& probabilities) {
  detail::require_floating("bernoulli", probabilities);
  const DType dtype = probabilities.dtype();
  return (rand(probabilities.shape(), dtype == float64 ? float64 : float32,
               probabilities.device()) < probabilities)
      .to(dtype);
}

Tensor multinomial(const Tensor& weights, std::int64_t count, bool replacement) {
  detail::require_floating("multinomial", weights);
  if (weights.dim() == 0 || count < 1 || weights.size(-1) < (replacement ? 1 : count)) {
    fail("multinomial: cannot draw {} of the last axis of {}. Draw fewer, or with replacement.",
         count, weights);
  }
  const Tensor w = weights.detach().to(float64);
  const Tensor is_valid =
      all(isfinite(w) & (w >= 0), -1, true) & (sum(w > 0, -1, true) >= (replacement ? 1 : count));
  if (this_thread.recorder == nullptr && !all(is_valid).item<bool>()) {
    fail(
        "multinomial: the weights {} must be finite and not negative, with {} or more above 0 in "
        "each row. Look for NaN, or pass the softmax of logits.",
        weights, replacement ? 1 : count);
  }
  Shape shape = w.shape();
  shape.back() = replacement ? count : shape.back();
  const Tensor draws = rand(shape, float64, w.device());
  const Tensor totals = replacement ? cumsum(w, -1) : Tensor();
  // Without replacement, each weight is the rate of a clock, and the first to ring are drawn.
  Tensor drawn = replacement ? searchsorted(totals, draws * totals.slice(-1, -1), true)
                             : topk(w / -log(draws), count).indices;
  if (this_thread.recorder == nullptr) {
    return drawn;
  }
  // A recorded step reads no value, so bad weights fail it by an index that is out of range.
  return drawn + gather(zeros(is_valid.shape(), int64, w.device()), -1, where(is_valid, 0, -1));
}

Tensor dropout(const Tensor& x, double p, bool training) {
  if (!(p >= 0 && p <= 1)) {
    fail("dropout: {} is no probability. Give one from 0 to 1.", p);
  }
  detail::require_floating("dropout", x);
  if (!training || p == 0) {
    return x;
  }
  return detail::in_full_precision(x, [p](const Tensor& v) {
    // The probability is a float32 in any case, as the draw is.
    return v *
           detail::apply(Op::dropout_factor, {rand(v.shape(), float32, v.device()).to(v.dtype()),
                                              detail::literal(static_cast<float>(p), v.dtype()),
                                              detail::literal(detail::kept_scale(p), v.dtype())});
  });
}

Tensor detail::lazy_uniform(const Shape& shape, double low, double high) {
  return lazy_draw(Op::uniform, shape, high - low, low);
}

Tensor detail::lazy_normal(const Shape& shape, double deviation) {
  return lazy_draw(Op::normal, shape, deviation, 0);
}

}  // namespace tensorlite
