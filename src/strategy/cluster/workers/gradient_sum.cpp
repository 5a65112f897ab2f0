#include "strategy/cluster/workers/gradient_sum.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <tuple>

#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

Tensor copy_like(const Tensor& tensor, const void* values) {
  const Tensor copy = empty(tensor.shape(), tensor.dtype());
  const std::span<std::byte> memory = bytes_to_write(copy);
  std::copy_n(static_cast<const std::byte*>(values), memory.size(), memory.begin());
  return copy.to(tensor.device());
}

}  // namespace

GradientSum::GradientSum(const Job& job, const Training& training, Feedback& feedback,
                         Slices& slices)
    : training_(training),
      feedback_(feedback),
      slices_(slices),
      rounds_(job.options.compression == "bfloat16"),
      factors_(job.options.compression == "powersgd"),
      buckets_(feedback) {}

void GradientSum::plan(const ProgramInfo& program, Piece piece, bool in_slices) {
  piece_ = piece;
  const std::vector<Tensor>& parameters = training_.optimizer.parameters();
  is_overlapping_ = false;
  order_.clear();
  for (std::size_t parameter = 0; parameter < program.gradients.size(); ++parameter) {
    const int result = program.gradients[parameter].values;
    if (result < 0) {
      continue;
    }
    // The only worker of a job still compresses, as it was asked to.
    const bool is_part =
        program.compiled.is_incomplete[result] || (piece_.count == 1 && (rounds_ || factors_));
    slices_.settle(parameter, is_part);
    if (is_part) {
      order_.push_back(parameter);
    }
  }
  const auto size_of = [&](std::size_t parameter) {
    return program.graph[program.results[program.gradients[parameter].values]].layout.numel();
  };
  std::ranges::sort(order_, {}, [&](std::size_t parameter) {
    return std::tuple(Buckets::is_small(size_of(parameter)),
                      program.results[program.gradients[parameter].values], parameter);
  });

  items_.clear();
  factored_.clear();
  item_of_result_.assign(program.results.size(), -1);
  for (const std::size_t parameter : order_) {
    const DType dtype = parameters[parameter].dtype();
    const bool is_sparse = program.gradients[parameter].rows >= 0;
    const bool may_compress = dtype == float32 && !is_sparse;
    if (may_compress && factors_ && feedback_.has_low_rank(parameter)) {
      factored_.push_back({parameter});
    } else {
      item_of_result_[program.gradients[parameter].values] = static_cast<int>(items_.size());
      items_.push_back({parameter, size_of(parameter), dtype, may_compress && rounds_,
                        in_slices ? slices_.of(parameter) : std::span<const RowRange>()});
    }
  }
  follows_tree_ = program.compiled.cut().has_value();
  buckets_.plan(items_, piece, program.compiled.cut());
}

bool GradientSum::may_overlap() const {
  return buckets_.count() > 1 && !is_gpu(training_.device) && piece_.count > 1;
}

void GradientSum::start(Group& group, const Topic& topic) {
  is_overlapping_ = true;
  buckets_.start(group, topic);
}

void GradientSum::result_is_ready(std::size_t result, std::span<const Part> parts) {
  if (is_overlapping_ && item_of_result_[result] >= 0) {
    buckets_.supply(item_of_result_[result], parts);
  }
}

Computed GradientSum::finish(Computed computed, Channel& channel, const Topic& topic) {
  const PlainOps plain;
  const bool on_gpu = is_gpu(training_.device);
  gradients_.assign(computed.gradients.begin(), computed.gradients.end());
  wholes_.resize(items_.size());
  for (std::size_t item = 0; item < items_.size(); ++item) {
    const Gradient& gradient = gradients_[items_[item].parameter];
    buckets_.supply(item, follows_tree_ ? gradient.parts : parts_of(gradient, wholes_[item]));
  }
  if (!std::exchange(is_overlapping_, false)) {
    buckets_.sum(channel, topic);
  } else if (const std::exception_ptr error = buckets_.join()) {
    std::rethrow_exception(error);
  }
  for (std::size_t item = 0; item < items_.size(); ++item) {
    const std::span<const RowRange> slices = items_[item].slices;
    Gradient& gradient = gradients_[items_[item].parameter];
    const Shape shape =
        slices.empty() ? gradient.values.shape() : Shape{slices[piece_.index].count};
    gradient.values = on_gpu ? copy_like(gradient.values, buckets_.sum_of(item))
                             : make_tensor(contiguous_layout(shape, items_[item].dtype),
                                           Storage::borrowed(buckets_.sum_of(item)));
    gradient.parts = {};
  }
  if (!factored_.empty()) {
    sum_factors(channel, topic);
  }
  computed.gradients = gradients_;
  return computed;
}

Tensor GradientSum::own_part(std::size_t parameter) const {
  const Gradient& gradient = gradients_[parameter];
  if (is_gpu(training_.device) || gradient.parts.size() <= 1) {
    return gradient.values;
  }
  const Tensor sum = empty(gradient.values.shape());
  add_for_compression(gradient.parts, float32, sum.numel(), bytes_to_write(sum).data());
  return sum;
}

void GradientSum::sum_factors(Channel& channel, const Topic& topic) {
  for (Factored& each : factored_) {
    each.factor = feedback_.left(each.parameter, own_part(each.parameter));
  }
  sum_each_factor(channel, topic);
  for (Factored& each : factored_) {
    each.factor = feedback_.right(each.parameter, each.factor);
  }
  sum_each_factor(channel, topic);
  for (const Factored& each : factored_) {
    gradients_[each.parameter] = {feedback_.finish(each.parameter, each.factor), {}};
  }
}

void GradientSum::sum_each_factor(Channel& channel, const Topic& topic) {
  packed_.clear();
  for (const Factored& each : factored_) {
    const std::vector<float> values = each.factor.to_vector<float>();
    packed_.insert(packed_.end(), values.begin(), values.end());
  }
  channel.sum(topic, nullptr, reinterpret_cast<std::byte*>(packed_.data()), std::ssize(packed_),
              float32);
  const float* next = packed_.data();
  for (Factored& each : factored_) {
    each.factor = copy_like(each.factor, next);
    next += each.factor.numel();
  }
}

}  // namespace tensorlite::detail
