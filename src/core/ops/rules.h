#pragma once

// The rules that `structured.def` and `elementwise.def` give to the ops.

#include "core/ops/op.h"

namespace tensorlite::detail {

namespace shapes {
ShapeRule listed, permute, resize_axis, cast, broadcast, compare, reduce, position, linear,
    outer_sum, bmm, concat, gather, scatter_add, take_rows, scatter_rows, random, host, window,
    recurrence, ctc, attention, cross_entropy, argsort;
}

namespace later_shapes {
LaterShapeRule recurrence, ctc, attention, normalize, cross_entropy;
}

namespace rows {
RowPlanRule broadcast, reshape, permute, other_axes, leading_axes, reduce, linear, outer_sum, bmm,
    gather, take_rows, scatter_rows, source, host, samples, attention;
}

namespace counts {
CountRule elements, product, outer_sum, scatter, convolution, recurrence, attention;
}

namespace decompositions {
Decomposition recurrence, attention, attention_back, normalize, cross_entropy, argsort;
}

}  // namespace tensorlite::detail
