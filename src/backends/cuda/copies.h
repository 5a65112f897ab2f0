#pragma once

// Where a storage's values are on the GPUs. All of this needs the Lock.

#include <memory>

#include "backends/cuda/gpu.h"
#include "backends/cuda/monitor.h"
#include "core/layout.h"
#include "core/storage.h"

namespace tensorlite::detail::cuda {

/// The bytes from a layout's first element to the end of its last.
[[nodiscard]] std::int64_t extent_bytes(const Layout& layout);

/// A number for `stays_on`, new for each op or step.
[[nodiscard]] std::uint64_t next_use();

/// Whether `storage` should be read through `values_on`; if not, the caller sends what it needs of
/// the host's values, this once. Values that are used a second time unchanged stay, if they fit.
/// So a batch passes through, and a table or a frozen weight is sent once.
[[nodiscard]] bool stays_on(Gpu& gpu, Storage& storage, std::uint64_t use);

/// The storage's memory on `gpu`, with its current values. Not for borrowed memory.
[[nodiscard]] std::byte* values_on(Gpu& gpu, Storage& storage);
/// The same without them, for a caller that is about to write it all.
[[nodiscard]] std::byte* memory_on(Gpu& gpu, Storage& storage);

/// Says that work is queued which leaves the storage's values on `gpus` alone.
void mark_written(Storage& storage, std::span<Gpu* const> gpus, const std::shared_ptr<Monitor>& by);

/// The monitor of the work that last wrote it on a GPU, or null.
[[nodiscard]] const std::shared_ptr<Monitor>* writer_of(const Storage& storage);

/// The storage's values on `gpu`, which from now on another library may change at any time.
[[nodiscard]] std::byte* lend_values(Gpu& gpu, Storage& storage);
/// A storage whose values are in such a block already.
[[nodiscard]] Ref<Storage> borrow_values(DeviceBlock block);

/// Waits for the stream, and copies to the host.
void download(Gpu& gpu, std::byte* to, const std::byte* from, std::int64_t bytes);

}  // namespace tensorlite::detail::cuda
