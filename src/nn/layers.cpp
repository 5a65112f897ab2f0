#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/init.h>
#include <tensorlite/nn/layers.h>

#include <cmath>

#include "core/fail.h"

namespace tensorlite::nn {
namespace {

double checked_probability(std::string_view layer, double p) {
  if (std::isnan(p) || p < 0 || p > 1) {
    detail::fail("{}: the probability is {}. Give one from 0 to 1.", layer, p);
  }
  return p;
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  if (in_features < 0 || out_features < 0) {
    detail::fail("Linear: cannot map {} features to {}. Give sizes that are not negative.",
                 in_features, out_features);
  }
  const double bound = in_features > 0 ? 1 / std::sqrt(static_cast<double>(in_features)) : 0;
  weight = detail::lazy_uniform({out_features, in_features}, -bound, bound).set_requires_grad();
  if (options.bias) {
    bias = detail::lazy_uniform({out_features}, -bound, bound).set_requires_grad();
  }
}

Embedding::Embedding(std::int64_t rows, std::int64_t width, const EmbeddingOptions& options)
    : options_(options) {
  if (rows < 0 || width < 0) {
    detail::fail("Embedding: cannot hold {} rows of width {}. Give sizes that are not negative.",
                 rows, width);
  }
  weight = detail::lazy_normal({rows, width}, 1).set_requires_grad();
  if (std::optional<std::int64_t>& padding = options_.padding_idx) {
    if (*padding < -rows || *padding >= rows) {
      detail::fail("Embedding: padding_idx is {}. Give one of the {} rows.", *padding, rows);
    }
    *padding += *padding < 0 ? rows : 0;
    init::zeros_(weight.detach()[*padding]);
  }
}

Tensor Embedding::forward(const Tensor& index) const {
  const Tensor rows = embedding(index, weight, options_.sparse);
  return options_.padding_idx && rows.requires_grad()
             ? where((index == *options_.padding_idx).unsqueeze(-1), rows.detach(), rows)
             : rows;
}

Dropout::Dropout(double p) : p_(checked_probability("Dropout", p)) {}

Dropout2d::Dropout2d(double p) : p_(checked_probability("Dropout2d", p)) {}

Tensor Dropout2d::forward(const Tensor& x) const {
  if (x.dim() != 4) {
    detail::fail("Dropout2d: the input is {}. Pass [rows, channels, height, width].", x);
  }
  return is_training() ? x * dropout(ones({x.size(0), x.size(1), 1, 1}, x.dtype(), x.device()), p_)
                       : x;
}

}  // namespace tensorlite::nn
