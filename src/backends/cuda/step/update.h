#pragma once

#include <vector>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/step/addends.h"
#include "backends/cuda/step/ends.h"
#include "core/storage.h"
#include "core/update.h"

namespace tensorlite::detail::cuda {

/// A DeviceUpdateItem's addresses on one GPU.
struct PlacedItem {
  std::byte* weights = nullptr;
  std::byte* first = nullptr;
  std::byte* second = nullptr;
  std::byte* average = nullptr;
  Addends gradient;
  std::byte* rows = nullptr;
  std::int64_t row_count = 0;
  int rule = 0;  // Among the distinct ones.

  friend bool operator==(const PlacedItem&, const PlacedItem&) = default;
};

/// Sets `items` but for their gradients, and `rules`.
void place_update(Gpu& gpu, const DeviceUpdate& update, std::vector<PlacedItem>& items,
                  std::vector<UpdateRule>& rules);
/// Calls `visit` with each storage that the update writes.
void for_each_updated(const DeviceUpdate& update, const std::function<void(Storage&)>& visit);

/// A kernel that makes one contiguous array of `count` elements from `addends`.
[[nodiscard]] KernelPtr make_total(Gpu& gpu, const Addends& addends, std::int64_t count,
                                   DType dtype);

/// The launches of an update on one GPU, for fixed addresses.
class UpdatePlan {
 public:
  UpdatePlan(Gpu& gpu, const DeviceUpdate& update, std::span<const PlacedItem> items);

  /// Without it, `finish` needs the gradients to be known to be finite.
  [[nodiscard]] bool needs_check() const {
    return ending_.squares != nullptr || !merges_.empty() || ending_.chunk_count == 0;
  }
  /// `rest` has the status, the rules, the loss and the deliveries.
  void check(const Ending& rest) const;
  void finish(const Ending& rest) const;

 private:
  /// Adds up the rows of a gradient that have the same number.
  struct Merge {
    PlacedItem item;
    std::int64_t table_rows;
    DeviceBlock owners;
    DeviceBlock leaders;
    DeviceBlock sums;
    DeviceBlock scratch;
    KernelPtr scatter;
    DeviceBlock whole{};  // For values that come in parts, as they do when all rows use one index.
    KernelPtr add_parts{};
  };

  const Merge& add_merge(const PlacedItem& item, const Layout& table);
  [[nodiscard]] Ending with(const Ending& rest) const;

  Gpu* gpu_;
  Ending ending_;
  int average_chunks_ = 0;  // They follow the others, and move the averages of whole tables.
  DeviceBlock chunks_;
  DeviceBlock squares_;
  std::vector<Merge> merges_;
};

/// As `update_on_gpu`.
[[nodiscard]] bool update_now(Gpu& gpu, const DeviceUpdate& update);

}  // namespace tensorlite::detail::cuda
