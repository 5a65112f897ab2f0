#include "backends/cpu/packed_weights.h"

#include "backends/cpu/kernels/multiplier.h"

namespace tensorlite::detail::cpu {

void PackedWeights::begin_run() {
  constexpr std::int64_t patience = 16;  // An operand that is a slice of data is never seen again.
  ++runs_;
  entries_.remove_if([this](const Entry& entry) {
    return entry.storage->tensors == 0 || runs_ - entry.last_run > patience;
  });
}

void PackedWeights::forget(const Storage& storage) {
  entries_.remove_if([&](const Entry& entry) { return entry.storage.get() == &storage; });
}

const float* PackedWeights::get(const Memory& memory, const Layout& layout) {
  Storage& storage = *memory.storage;
  const float* const first =
      reinterpret_cast<const float*>(storage.data() + memory.offset_bytes) + layout.offset;
  const std::int64_t n = layout.shape[0];
  const std::int64_t k = layout.shape[1];
  // Runs ask in one order, and each entry moves to the back, so the one that is wanted comes first.
  auto entry = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& each) {
    return each.storage.get() == &storage && each.first == first && each.shape == layout.shape &&
           each.strides == layout.strides;
  });
  const bool is_current = entry != entries_.end() && entry->version == storage.version() &&
                          !storage.is_exposed && !storage.is_snapshot;
  if (entry == entries_.end()) {
    storage.add_reference();
    entry = entries_.insert(entry, {Ref<Storage>(&storage), first, layout.shape, layout.strides, 0,
                                    Block(packed_size<float>(n, k) * sizeof(float))});
  }
  auto* const packed = reinterpret_cast<float*>(entry->packed.data());
  if (!is_current) {
    pack({first, k > 1 ? layout.strides[1] : 1, n > 1 ? layout.strides[0] : 1}, n, k, packed);
    entry->version = storage.version();
  }
  entry->last_run = runs_;
  entries_.splice(entries_.end(), entries_, entry);
  return packed;
}

}  // namespace tensorlite::detail::cpu
