#pragma once

// The passes from a recording to a back end's instructions, in the order in which they run. Each
// has a file of its own. Between the last two, `row_split.h` and `shard.h` share out the rows.

#include "compiler/backend.h"

namespace tensorlite::detail {

/// Replaces a product, masks, softmax, dropout and a product with the attention op, and their
/// derivatives with its own, if nothing else reads what lies between them.
void recognise_attention(Program& program, const Backend& backend);
/// Replaces each op that has a decomposition with that, unless it `is_supported`.
void decompose(Program& program, const std::function<bool(const OpCall&)>& is_supported);
/// Joins the gradients of a tensor's slices side by side, in place of adding them among zeros.
void join_slices(Program& program);
/// Lets images keep their channels last from one convolution to the next.
void keep_channels_last(Program& program);
/// Gates the gradient of a ReLU that is pooled before it is spread over the larger image.
void gate_pooled(Program& program);
/// Gives large products, convolutions and the attention between them bfloat16 operands, of which
/// each is cast once. Their results stay bfloat16 too, except for sums over the batch's `rows`.
void mix_precision(Program& program, std::int64_t rows);

/// Computes a large, cheap value again where it is used much later, so that it is not stored.
void recompute(Program& program);
/// Runs all of the above.
void rewrite(Program& program, const Backend& backend, Precision precision, std::int64_t rows);

/// Turns the live nodes of a program that has its schedule into instructions.
void fuse(Program& program, const std::vector<bool>& live, FusionLimits limits);

}  // namespace tensorlite::detail
