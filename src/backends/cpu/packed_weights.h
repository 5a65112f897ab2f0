#pragma once

#include <list>

#include "core/layout.h"
#include "core/storage.h"

namespace tensorlite::detail::cpu {

/// The float32 weights of linear layers as products read them, for as long as they do not change.
class PackedWeights {
 public:
  /// Forgets those that nothing else refers to any more. Call it before a run's `get`s.
  void drop_unused();
  /// `layout` is [n, k], and its offset counts from `memory`. Valid until the next run.
  [[nodiscard]] const float* get(const Memory& memory, const Layout& layout);

 private:
  struct Entry {
    Ref<Storage> storage;
    const float* first;
    Shape shape;
    Shape strides;
    std::uint32_t version;
    Block packed;
  };

  std::list<Entry> entries_;
};

}  // namespace tensorlite::detail::cpu
