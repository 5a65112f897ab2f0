#pragma once

// What a Vocabulary finds, as nodes of an ONNX graph.

#include "io/onnx/graph.h"
#include "tables/features/encoder.h"

namespace tensorlite::detail::onnx {

/// Each cell's position in the vocabulary of `fitted`, or -1, as a float64.
Value positions_of_texts(const Value& texts, const FittedFeature& fitted,
                         const NamedMissing& missing);
/// The same for cells that have been read as numbers, dates or times, with NaN for missing.
Value positions_of_numbers(const Value& numbers, const FittedFeature& fitted, ColumnKind kind);

}  // namespace tensorlite::detail::onnx
