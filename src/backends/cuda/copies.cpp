#include "backends/cuda/copies.h"

#include <algorithm>
#include <array>

#include "backends/cuda/check.h"

namespace tensorlite::detail::cuda {
namespace {

class Copies final : public DeviceCopies {
 public:
  struct Copy {
    DeviceBlock block;
    bool is_current = false;
  };

  static Copies& of(Storage& storage) {
    if (!storage.copies) {
      storage.copies = std::make_unique<Copies>();
    }
    return static_cast<Copies&>(*storage.copies);
  }

  void download(Storage& storage) override {
    const Lock lock;
    if (!storage.is_away()) {
      return;  // Another thread has been here.
    }
    const DeviceBlock& block = any_current().block;
    writer->wait();
    cuda::download(*block.gpu(), storage.reserve(), block.data(), storage.bytes());
    if (shared_on == nullptr) {
      storage.publish();
    }
  }

  void discard() override {
    const Lock lock;
    for (Copy& copy : copies) {
      copy.is_current = false;
    }
    last_use = 0;
  }

  [[nodiscard]] Copy* find(const Gpu& gpu) {
    Copy* const found = std::find_if(copies.begin(), copies.end(),
                                     [&](const Copy& copy) { return copy.block.gpu() == &gpu; });
    return found != copies.end() ? found : nullptr;
  }

  [[nodiscard]] Copy& on(Gpu& gpu, std::int64_t bytes) {
    if (Copy* const found = find(gpu)) {
      return *found;
    }
    copies.push_back({DeviceBlock(gpu, bytes)});
    return copies.back();
  }

  [[nodiscard]] Copy& any_current() {
    return *std::find_if(copies.begin(), copies.end(),
                         [](const Copy& copy) { return copy.is_current; });
  }

  SmallVector<Copy, 2> copies;
  std::shared_ptr<Monitor> writer;
  std::uint64_t last_use = 0;  // In which the host's present values were sent and not kept.
  bool is_too_large = false;
  Gpu* shared_on = nullptr;  // Where another library has the address.
};

}  // namespace

std::int64_t extent_bytes(const Layout& layout) {
  std::int64_t last = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    last += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return layout.numel() == 0 ? 0 : (last + 1) * element_size(layout.dtype);
}

std::uint64_t next_use() {
  static std::uint64_t uses = 0;
  return ++uses;
}

bool stays_on(Gpu& gpu, Storage& storage, std::uint64_t use) {
  if (storage.is_exposed || storage.is_literal) {
    return false;
  }
  Copies& copies = Copies::of(storage);
  if (storage.is_away() || copies.find(gpu) != nullptr) {
    return true;
  }
  const std::uint64_t last = std::exchange(copies.last_use, use);
  if (last == 0 || last == use || copies.is_too_large) {
    return false;
  }
  constexpr std::int64_t always_fits = 1 << 20;
  copies.is_too_large = storage.bytes() > always_fits && storage.bytes() > gpu.room() / 2;
  return !copies.is_too_large;
}

std::byte* values_on(Gpu& gpu, Storage& storage) {
  Copies& copies = Copies::of(storage);
  Copies::Copy& copy = copies.on(gpu, storage.bytes());
  if (copy.is_current && !storage.is_exposed) {
    return copy.block.data();
  }
  if (!storage.is_away()) {
    gpu.upload(copy.block.data(), storage.data(), storage.bytes());
  } else if (storage.bytes() > 0) {
    const DeviceBlock& source = copies.any_current().block;
    const Gpu& other = *source.gpu();
    other.order(other.stream, gpu.stream);
    gpu.use();
    TENSORLITE_CUDA(cudaMemcpyPeerAsync, copy.block.data(), gpu.index, source.data(), other.index,
                    storage.bytes(), gpu.stream);
    gpu.order(gpu.stream, other.stream);  // Before the source is changed or freed.
  }
  copy.is_current = copies.shared_on == nullptr || copies.shared_on == &gpu;
  return copy.block.data();
}

std::byte* memory_on(Gpu& gpu, Storage& storage) {
  return Copies::of(storage).on(gpu, storage.bytes()).block.data();
}

void mark_written(Storage& storage, std::span<Gpu* const> gpus,
                  const std::shared_ptr<Monitor>& by) {
  Copies& copies = Copies::of(storage);
  for (Copies::Copy& copy : copies.copies) {
    copy.is_current = std::find(gpus.begin(), gpus.end(), copy.block.gpu()) != gpus.end();
  }
  if (copies.writer != by) {
    copies.writer = by;
  }
  storage.leave_host();
}

std::byte* lend_values(Gpu& gpu, Storage& storage) {
  std::byte* const values = values_on(gpu, storage);
  const std::shared_ptr<Monitor>* const writer = writer_of(storage);
  const std::shared_ptr<Monitor> monitor = writer != nullptr ? *writer : Monitor::of_this_thread();
  monitor->wait();
  gpu.wait();
  mark_written(storage, std::array{&gpu}, monitor);
  Copies::of(storage).shared_on = &gpu;
  return values;
}

Ref<Storage> borrow_values(DeviceBlock block) {
  Gpu* const gpu = block.gpu();
  Ref<Storage> storage = Storage::pending(block.bytes());
  Copies::of(*storage).copies.push_back({std::move(block)});
  mark_written(*storage, std::array{gpu}, Monitor::of_this_thread());
  Copies::of(*storage).shared_on = gpu;
  return storage;
}

const std::shared_ptr<Monitor>* writer_of(const Storage& storage) {
  return storage.is_away() ? &static_cast<const Copies&>(*storage.copies).writer : nullptr;
}

void download(Gpu& gpu, std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (!gpu.watchers.empty()) {
    gpu.wait();  // The copy blocks, and nothing could end that.
  }
  if (bytes > 0) {
    gpu.use();
    TENSORLITE_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToHost, gpu.stream);
    gpu.wait();
  }
}

}  // namespace tensorlite::detail::cuda
