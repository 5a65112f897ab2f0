#pragma once

// A small Inception-style network (Szegedy et al., 2015) for grey images of 4 x 4 pixels or more.

#include <tensorlite/tensorlite.h>

#include <cstdint>

namespace examples::images {

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

/// A convolution that keeps the image's size. It needs no bias, as a BatchNorm follows it.
inline nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t kernel) {
  return {in, out, kernel, {.padding = kernel / 2, .bias = false}};
}

inline nn::Sequential unit(std::int64_t in, std::int64_t out, std::int64_t kernel) {
  return {convolution(in, out, kernel), nn::BatchNorm(out), nn::ReLU()};
}

/// Halves height and width. Pooling first leaves a quarter of the values to normalise.
inline nn::Sequential halving_unit(std::int64_t in, std::int64_t out) {
  return {convolution(in, out, 3), nn::MaxPool2d(2), nn::BatchNorm(out), nn::ReLU()};
}

/// Looks at its input on several scales at once. Each of four branches gives `width` channels.
struct Inception : nn::Module<Inception> {
  Inception(std::int64_t in, std::int64_t width)
      : point(unit(in, width, 1)),
        near{unit(in, width, 1), unit(width, width, 3)},
        far{unit(in, width / 2, 1), unit(width / 2, width, 3), unit(width, width, 3)},
        pooled{nn::MaxPool2d(3, {.stride = 1, .padding = 1}), unit(in, width, 1)} {}

  [[nodiscard]] tl::Tensor forward(const tl::Tensor& x) const {
    return tl::cat({point(x), near(x), far(x), pooled(x)}, 1);
  }
  void members(nn::Members& members) {
    members.module("point", point);
    members.module("near", near);
    members.module("far", far);
    members.module("pooled", pooled);
  }

  nn::Sequential point;
  nn::Sequential near;
  nn::Sequential far;
  nn::Sequential pooled;
};

/// Pixels as values from -1 to 1.
inline tl::Tensor scaled(const tl::Tensor& pixels) { return pixels.to(tl::float32) / 127.5 - 1; }

/// Maps [rows, 1, height, width], once `scaled`, to logits [rows, classes]. Every layer's channels
/// are a multiple of `width`.
inline nn::Sequential make_model(std::int64_t classes, std::int64_t width = 16) {
  return {halving_unit(1, width),
          halving_unit(width, 3 * width),
          Inception(3 * width, 2 * width),
          Inception(8 * width, 2 * width),
          nn::GlobalAvgPool(),
          nn::Linear(8 * width, classes)};
}

/// For a batch of {scaled images, labels}.
inline tl::Tensor loss(const nn::Sequential& model, const tl::Batch& batch) {
  return tl::cross_entropy(model(batch[0]), batch[1], {.label_smoothing = 0.05});
}

}  // namespace examples::images
