#pragma once

#include <list>

#include "core/layout.h"
#include "core/storage.h"

namespace tensorlite::detail::cpu {

/// The float32 weights of linear layers as products read them, for as long as they do not change.
class PackedWeights {
 public:
  /// Forgets those that are gone, or that no run has asked for in a while.
  void begin_run();
  /// For memory that a run has changed after it was packed.
  void forget(const Storage& storage);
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
    std::int64_t last_run = 0;
  };

  std::list<Entry> entries_;
  std::int64_t runs_ = 0;
};

}  // namespace tensorlite::detail::cpu
