#include "compiler/passes.h"

#include "compiler/listing.h"

namespace tensorlite::detail {

void rewrite(Program& program, const Backend& backend, Precision precision, std::int64_t rows) {
  list_if_asked("record", program);
  recognise_attention(program, backend);
  list_if_asked("recognise attention", program);
  decompose(program, [&backend](const OpCall& call) { return backend.supports(call); });
  list_if_asked("decompose", program);
  join_slices(program);
  list_if_asked("join slices", program);
  keep_channels_last(program);
  list_if_asked("keep channels last", program);
  gate_pooled(program);
  list_if_asked("gate pooled", program);
  if (precision == Precision::bfloat16) {
    mix_precision(program, rows);
    list_if_asked("mix precision", program);
  }
  if (backend.fusion_limits().gains_by_repeats) {
    recompute(program);
    list_if_asked("recompute", program);
  }
}

}  // namespace tensorlite::detail
