// cuDNN has no op for attention. Its engines recognise these two graphs, op for op.

#include "backends/cuda/layers/attention_graph.h"

#include <limits>

#include "core/ops/attention.h"

namespace tensorlite::detail::cuda::layers {
namespace {

using In = AttentionInput;

Shape swapped(Shape axes) {
  std::swap(axes[2], axes[3]);
  return axes;
}

class AttentionGraph : public DnnGraph {
 public:
  explicit AttentionGraph(const KernelSpec& spec)
      : spec_(spec),
        is_back_(spec.op == Op::attention_back),
        scores_(scores_shape(spec.inputs[In::query].shape, spec.inputs[In::key].shape)),
        lines_{scores_[0], scores_[1], scores_[2], 1},
        query_(narrow(spec.inputs[In::query])),
        key_(narrow(spec.inputs[In::key], true)),
        value_(narrow(spec.inputs[In::value], is_back_)),
        scale_(stored({1, 1, 1, 1}, {}, CUDNN_DATA_FLOAT)),
        statistics_(stored(lines_, {}, CUDNN_DATA_FLOAT)),
        output_(narrow(is_back_ ? spec.inputs[In::output] : spec.output)) {
    const Value scores =
        on_scores(CUDNN_POINTWISE_MUL, {multiply(query_, key_, passing(scores_)), scale_});
    is_back_ ? backward(scores) : forward(scores);
  }

 private:
  Value narrow(const Layout& layout, bool is_transposed = false) {
    return stored(is_transposed ? swapped(layout.shape) : layout.shape,
                  is_transposed ? swapped(layout.strides) : layout.strides, CUDNN_DATA_BFLOAT16);
  }

  Value on_scores(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands) {
    return pointwise(mode, operands, passing(scores_));
  }

  Value masked(Value scores) {
    if (!AttentionAttributes::from(spec_.attributes).is_causal) {
      return scores;
    }
    const auto positions = [&](std::int64_t axis) {
      return pointwise(CUDNN_POINTWISE_GEN_INDEX, {scores}, passing(scores_, CUDNN_DATA_INT32),
                       axis);
    };
    const Value is_seen = pointwise(CUDNN_POINTWISE_CMP_GE, {positions(2), positions(3)},
                                    passing(scores_, CUDNN_DATA_BOOLEAN));
    return on_scores(CUDNN_POINTWISE_BINARY_SELECT,
                     {scores, number(-std::numeric_limits<float>::infinity()), is_seen});
  }

  void forward(Value all_scores) {
    const Value scores = masked(all_scores);
    const Value largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, passing(lines_));
    const Value powers =
        on_scores(CUDNN_POINTWISE_EXP, {on_scores(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Value total = reduce(CUDNN_REDUCE_TENSOR_ADD, powers, passing(lines_));
    pointwise(CUDNN_POINTWISE_ADD,
              {largest, pointwise(CUDNN_POINTWISE_LOG, {total}, passing(lines_))}, statistics_);
    multiply(pointwise(CUDNN_POINTWISE_DIV, {powers, total}, passing(scores_, CUDNN_DATA_BFLOAT16)),
             value_, output_);
  }

  void backward(Value scores) {
    const Value gradient = narrow(spec_.inputs[In::gradient]);
    const Value along = stored(lines_, {}, CUDNN_DATA_FLOAT);
    const Value of_query = narrow(spec_.output);
    const Value terms = pointwise(CUDNN_POINTWISE_MUL, {gradient, output_},
                                  passing(spec_.inputs[In::output].shape));
    pointwise(CUDNN_POINTWISE_MUL,
              {reduce(CUDNN_REDUCE_TENSOR_ADD, terms, passing(lines_)), number(1)}, along);

    const Value weights = on_scores(
        CUDNN_POINTWISE_EXP, {masked(on_scores(CUDNN_POINTWISE_SUB, {scores, statistics_}))});
    const Value of_weights =
        on_scores(CUDNN_POINTWISE_SUB, {multiply(gradient, value_, passing(scores_)), along});
    const Value of_scores = on_scores(
        CUDNN_POINTWISE_MUL, {on_scores(CUDNN_POINTWISE_MUL, {of_weights, weights}), scale_});
    sum_over_queries(of_scores, query_, spec_.later[0]);
    sum_over_queries(weights, gradient, spec_.later[1]);
    const Layout& key = spec_.inputs[In::key];
    multiply(of_scores, transpose(key_, passing(key.shape, CUDNN_DATA_BFLOAT16, key.strides)),
             of_query);
  }

  /// And over the heads that share a key.
  void sum_over_queries(Value weights, Value rows, const Layout& result) {
    const Value by_key =
        transpose(weights, passing(swapped(scores_), CUDNN_DATA_BFLOAT16,
                                   swapped(contiguous_layout(scores_, float32).strides)));
    const Value total = narrow(result);
    Shape by_head = result.shape;
    by_head[1] = scores_[1];
    if (by_head == result.shape) {
      multiply(by_key, rows, total);
    } else {
      reduce(CUDNN_REDUCE_TENSOR_ADD, multiply(by_key, rows, passing(by_head, CUDNN_DATA_BFLOAT16)),
             total);
    }
  }

  const KernelSpec& spec_;
  bool is_back_;
  Shape scores_;
  Shape lines_;
  Value query_;
  Value key_;
  Value value_;
  Value scale_;
  Value statistics_;
  Value output_;
};

}  // namespace

std::unique_ptr<DnnGraph> attention_graph(const KernelSpec& spec) {
  AttentionGraph built(spec);
  return std::make_unique<DnnGraph>(std::move(static_cast<DnnGraph&>(built)));
}

}  // namespace tensorlite::detail::cuda::layers
