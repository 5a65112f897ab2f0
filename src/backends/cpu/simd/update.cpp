// The optimizers' passes over their arrays.

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/update.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

template <UpdateRule::Kind Kind, bool HasFirst, bool Adjusts, class T>
void update_as(const UpdateRule& rule, const UpdateSpan<T> span) {
  const auto set = [](double value)
                       HWY_ATTR { return hn::Set(hn::ScalableTag<T>(), static_cast<T>(value)); };
  const auto scale = set(span.gradient_scale);
  const auto limit = set(span.gradient_limit);
  const auto rate = set(rule.rate);
  const auto weight_decay = set(rule.weight_decay);
  const auto weight_factor = set(rule.weight_factor);
  const auto first_decay = set(rule.first_decay);
  const auto first_gain = set(1 - rule.first_decay);
  const auto second_decay = set(rule.second_decay);
  const auto second_gain = set(rule.second_gain);
  const auto second_scale = set(rule.second_scale);
  const auto epsilon = set(rule.epsilon);
  const bool nesterov = rule.nesterov;

  for_vectors<T>(span.count, [&](std::int64_t at, std::int64_t count) HWY_ATTR {
    const auto weight = load(span.weights + at, count);
    auto gradient = load(span.gradient + at, count);
    if constexpr (Adjusts) {
      gradient = hn::Min(hn::Max(hn::Mul(gradient, scale), hn::Neg(limit)), limit);
      gradient = hn::MulAdd(weight, weight_decay, gradient);
    }
    auto step = gradient;
    if constexpr (Kind == UpdateRule::Kind::adam) {
      step = hn::MulAdd(load(span.first + at, count), first_decay, hn::Mul(gradient, first_gain));
      store(step, span.first + at, count);
    }
    if constexpr (Kind != UpdateRule::Kind::sgd) {
      const auto second = hn::MulAdd(load(span.second + at, count), second_decay,
                                     hn::Mul(hn::Mul(gradient, second_gain), gradient));
      store(second, span.second + at, count);
      step = hn::Div(step, hn::MulAdd(hn::Sqrt(second), second_scale, epsilon));
    }
    if constexpr (Kind != UpdateRule::Kind::adam && HasFirst) {
      const auto momentum = hn::MulAdd(load(span.first + at, count), first_decay, step);
      store(momentum, span.first + at, count);
      step = nesterov ? hn::MulAdd(momentum, first_decay, step) : momentum;
    }
    store(hn::NegMulAdd(step, rate, hn::Mul(weight, weight_factor)), span.weights + at, count);
  });
}

template <UpdateRule::Kind Kind, bool HasFirst, class T>
void update_kind(const UpdateRule& rule, const UpdateSpan<T>& span) {
  if (span.gradient_scale != 1 || std::isfinite(span.gradient_limit) || rule.weight_decay != 0) {
    update_as<Kind, HasFirst, true>(rule, span);
  } else {
    update_as<Kind, HasFirst, false>(rule, span);
  }
}

}  // namespace

template <class T>
void add_halves(const T* left, const T* right, T* out, std::int64_t size) {
  for_vectors<T>(size, [=](std::int64_t at, std::int64_t count) HWY_ATTR {
    const auto sum = hn::Add(load(left + at, count), load(right + at, count));
    store(hn::Add(sum, hn::Zero(hn::ScalableTag<T>())), out + at, count);
  });
}

template <class T>
double sum_of_squares(const T* values, std::int64_t size) {
  constexpr hn::ScalableTag<T> tag;
  constexpr auto width = static_cast<std::int64_t>(hn::MaxLanes(tag));
  // As many sums whatever a vector's width, which are then folded in halves.
  constexpr std::int64_t sums = 64;
  constexpr std::int64_t vectors = sums / width;
  hn::Vec<decltype(tag)> squares[vectors];
  const auto add_squares = [&](std::int64_t at, std::int64_t left) HWY_ATTR {
#pragma GCC unroll 16
    for (std::int64_t v = 0; v < vectors; ++v) {
      const auto value =
          left > v * width ? load(values + at + v * width, left - v * width) : hn::Zero(tag);
      squares[v] = hn::MulAdd(value, value, squares[v]);
    }
  };
  for (auto& square : squares) {
    square = hn::Zero(tag);
  }
  for (std::int64_t at = 0; at + sums <= size; at += sums) {
    add_squares(at, sums);
  }
  add_squares(size / sums * sums, size % sums);
  std::array<T, sums> folded;  // NOLINT(*-member-init)
  for (std::int64_t v = 0; v < vectors; ++v) {
    store(squares[v], folded.data() + v * width);
  }
#pragma GCC unroll 6
  for (std::int64_t half = sums / 2; half > 0; half /= 2) {
    for (std::int64_t index = 0; index < half; ++index) {
      folded[index] += folded[index + half];
    }
  }
  if (!std::isinf(folded[0])) {
    return folded[0];
  }
  double total = 0;  // Finite gradients whose squares overflow can still be clipped.
  for (std::int64_t at = 0; at < size; ++at) {
    total += static_cast<double>(values[at]) * values[at];
  }
  return total;
}

template <class T>
void update(const UpdateRule& rule, const UpdateSpan<T>& span) {
  using Kind = UpdateRule::Kind;
  const bool has_first = span.first != nullptr;
  if (rule.kind == Kind::adam) {
    update_kind<Kind::adam, true>(rule, span);
  } else if (rule.kind == Kind::sgd) {
    (has_first ? update_kind<Kind::sgd, true, T> : update_kind<Kind::sgd, false, T>)(rule, span);
  } else {
    (has_first ? update_kind<Kind::adaptive, true, T>
               : update_kind<Kind::adaptive, false, T>)(rule, span);
  }
}

template <class T>
void move_average(T* average, const T* weights, T rate, std::int64_t size) {
  const auto share = hn::Set(hn::ScalableTag<T>(), rate);
  for_vectors<T>(size, [=](std::int64_t at, std::int64_t count) HWY_ATTR {
    const auto old = load(average + at, count);
    store(hn::MulAdd(hn::Sub(load(weights + at, count), old), share, old), average + at, count);
  });
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

template <class T>
void add_halves(const T* left, const T* right, T* out, std::int64_t count) {
  TENSORLITE_FOR_ISA(add_halves<T>)(left, right, out, count);
}

template <class T>
double sum_of_squares(const T* values, std::int64_t size) {
  return TENSORLITE_FOR_ISA(sum_of_squares<T>)(values, size);
}

template <class T>
void update(const UpdateRule& rule, const UpdateSpan<T>& span) {
  TENSORLITE_FOR_ISA(update<T>)(rule, span);
}

template <class T>
void move_average(T* average, const T* weights, T rate, std::int64_t count) {
  TENSORLITE_FOR_ISA(move_average<T>)(average, weights, rate, count);
}

template void add_halves(const float*, const float*, float*, std::int64_t);
template void add_halves(const double*, const double*, double*, std::int64_t);
template double sum_of_squares(const float*, std::int64_t);
template double sum_of_squares(const double*, std::int64_t);
template void update(const UpdateRule&, const UpdateSpan<float>&);
template void update(const UpdateRule&, const UpdateSpan<double>&);
template void move_average(float*, const float*, float, std::int64_t);
template void move_average(double*, const double*, double, std::int64_t);

}  // namespace tensorlite::detail::cpu::simd
#endif
