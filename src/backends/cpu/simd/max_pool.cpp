// Max pooling and its transpose, a vector of channels at a time.

#include "backends/cpu/simd/max_pool.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/max_pool.cpp"
#include <hwy/foreach_target.h>
// These come after the line above, which includes this file again for each instruction set.
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorlite::detail::cpu::HWY_NAMESPACE {
namespace {

/// A vector of channels in the part of a window that is in the image, which is never empty.
/// With a `Side` it is a square of that side, whose loops are unrolled.
template <int Side>
struct Patch {
  std::int64_t first;
  std::int64_t height;
  std::int64_t width;
  std::int64_t line;
  std::int64_t pixel;
  std::int64_t count;  // Of channels.

  template <class Visit>
  HWY_INLINE void for_taps(Visit visit) const {
    for (std::int64_t y = 0; y < (Side > 0 ? Side : height); ++y) {
      for (std::int64_t x = 0; x < (Side > 0 ? Side : width); ++x) {
        visit(first + y * line + x * pixel);
      }
    }
  }
};

/// Calls `visit(patch, place in the output)` for each vector of a pixel's channels.
template <class T, int Side, class Visit>
HWY_INLINE void for_channels(Patch<Side> whole, std::int64_t out, Visit visit) {
  for_vectors<T>(
      whole.count, [&](std::int64_t at, std::int64_t count) HWY_ATTR
      __attribute__((always_inline)) {
        visit(Patch<Side>{whole.first + at, whole.height, whole.width, whole.line, whole.pixel,
                          count},
              out + at);
      });
}

template <class T, class Visit>
HWY_INLINE void for_patches(const Window& window, std::int64_t channels, Visit visit) {
  const Slide down = window.down;
  const Slide across = window.across;
  const std::int64_t width = across.outputs();
  std::int64_t out = 0;
  for (std::int64_t y = 0, height = down.outputs(); y < height; ++y) {
    const std::int64_t top = std::max<std::int64_t>(down.position(y, 0), 0);
    const std::int64_t bottom = std::min(down.position(y, 0) + down.taps, down.size);
    for (std::int64_t x = 0; x < width; ++x, out += channels) {
      const std::int64_t left = std::max<std::int64_t>(across.position(x, 0), 0);
      const std::int64_t right = std::min(across.position(x, 0) + across.taps, across.size);
      const std::int64_t first = (top * across.size + left) * channels;
      const std::int64_t line = across.size * channels;
      if (bottom - top == 2 && right - left == 2) {
        for_channels<T, 2>({first, 2, 2, line, channels, channels}, out, visit);
      } else {
        for_channels<T, 0>({first, bottom - top, right - left, line, channels, channels}, out,
                           visit);
      }
    }
  }
}

template <class T, int Side>
HWY_INLINE auto largest_of(const Patch<Side>& patch, const T* x) {
  auto largest = load(x + patch.first, patch.count);
  patch.for_taps([&](std::int64_t at) HWY_ATTR {
    const auto value = load(x + at, patch.count);
    largest = hn::IfThenElse(hn::Or(hn::Gt(value, largest), hn::IsNaN(value)), value, largest);
  });
  return largest;
}

/// Calls `visit(place, channels whose largest is there)` for each tap.
template <class T, int Side, class Visit>
HWY_INLINE void for_winners(const Patch<Side>& patch, const T* x, Visit visit) {
  const auto largest = largest_of(patch, x);
  auto found = hn::FirstN(hn::ScalableTag<T>(), 0);
  patch.for_taps([&](std::int64_t at) HWY_ATTR {
    const auto value = load(x + at, patch.count);
    const auto wins = hn::Or(hn::Eq(value, largest), hn::IsNaN(value));
    visit(at, hn::AndNot(found, wins));
    found = hn::Or(found, wins);
  });
}

}  // namespace

template <class T>
HWY_FLATTEN void max_pool(const Window& window, std::int64_t channels, const T* x, const T* values,
                          T* out) {
  for_patches<T>(window, channels, [=](const auto& patch, std::int64_t to) HWY_ATTR {
    if (values == nullptr) {
      store(largest_of(patch, x), out + to, patch.count);
      return;
    }
    auto chosen = hn::Zero(hn::ScalableTag<T>());
    for_winners(patch, x, [&](std::int64_t at, auto wins) HWY_ATTR {
      chosen = hn::IfThenElse(wins, load(values + at, patch.count), chosen);
    });
    store(chosen, out + to, patch.count);
  });
}

template <class T>
HWY_FLATTEN void max_pool_back(const Window& window, std::int64_t channels, const T* x,
                               const T* gradient, T* out) {
  for_patches<T>(window, channels, [=](const auto& patch, std::int64_t from) HWY_ATTR {
    const auto share = load(gradient + from, patch.count);
    for_winners(patch, x, [&](std::int64_t at, auto wins) HWY_ATTR {
      store(hn::Add(load(out + at, patch.count), hn::IfThenElseZero(wins, share)), out + at,
            patch.count);
    });
  });
}

}  // namespace tensorlite::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorlite::detail::cpu::simd {

template <class T>
void max_pool(const Window& window, std::int64_t channels, const T* x, const T* values, T* out) {
  TENSORLITE_FOR_ISA(max_pool<T>)(window, channels, x, values, out);
}

template <class T>
void max_pool_back(const Window& window, std::int64_t channels, const T* x, const T* gradient,
                   T* out) {
  TENSORLITE_FOR_ISA(max_pool_back<T>)(window, channels, x, gradient, out);
}

template void max_pool(const Window&, std::int64_t, const float*, const float*, float*);
template void max_pool(const Window&, std::int64_t, const double*, const double*, double*);
template void max_pool_back(const Window&, std::int64_t, const float*, const float*, float*);
template void max_pool_back(const Window&, std::int64_t, const double*, const double*, double*);

}  // namespace tensorlite::detail::cpu::simd
#endif
