#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "core/ref.h"

namespace tensorlite::detail {

class Source;
class Storage;
struct TensorImpl;

/// A storage's values in the memory of GPUs, as their back end keeps them.
class DeviceCopies : public Pooled {
 public:
  virtual ~DeviceCopies() = default;
  /// Waits for the values and brings them to the host, where it publishes them unless another
  /// library may change them. Throws Error if computing them failed.
  virtual void download(Storage& storage) = 0;
  /// The host's values are about to change. The memory is kept for the next ones.
  virtual void discard() = 0;
};

/// The memory that a tensor and its views share. The values are where they were last written,
/// on the host or on GPUs, and are copied when they are read elsewhere.
class Storage : public Counted {
 public:
  using Initialiser = std::function<void(std::byte*)>;

  [[nodiscard]] static Ref<Storage> allocated(std::int64_t bytes);
  /// Memory that belongs to the caller.
  [[nodiscard]] static Ref<Storage> borrowed(void* memory);
  /// Allocated and initialised at first use, once, whichever threads get there.
  [[nodiscard]] static Ref<Storage> lazy(std::int64_t bytes, Initialiser initialise);
  [[nodiscard]] static Ref<Storage> lazy(std::int64_t bytes, std::shared_ptr<const Source> source);
  /// The result of a recorded op, which has memory once the recording has run.
  [[nodiscard]] static Ref<Storage> pending(std::int64_t bytes);

  /// The host's memory. For a pending result, first runs the calling thread's recording.
  [[nodiscard]] std::byte* data() {
    std::byte* memory = data_.load(std::memory_order_acquire);
    return memory != nullptr ? memory : materialise();
  }
  /// The same, for a caller that is about to change it.
  [[nodiscard]] std::byte* data_to_write() {
    std::byte* const memory = data();
    if (copies) {
      copies->discard();
      data_.store(memory, std::memory_order_release);
    }
    return memory;
  }
  [[nodiscard]] bool is_pending() const {
    return data_.load(std::memory_order_acquire) == nullptr && !lazy_ && !has_left_host_;
  }
  /// Whether only `copies` have the current values.
  [[nodiscard]] bool is_away() const {
    return has_left_host_ && data_.load(std::memory_order_acquire) == nullptr;
  }
  /// Says that `copies` have been written. Not for borrowed memory.
  void leave_host() {
    has_left_host_ = true;
    is_exposed = false;
    data_.store(nullptr, std::memory_order_release);
  }
  /// Where the values will come from, if they are still to be read from a Source.
  [[nodiscard]] std::shared_ptr<const Source> source() const;
  /// Drops the values and becomes lazy. Not for borrowed memory, nor while another thread reads.
  void defer_to(std::shared_ptr<const Source> source);
  /// Says that new values are on their way, which `complete` waits for and puts in their place when
  /// they are first read. Not if it `is_watched`, nor while another thread reads.
  void await(Initialiser complete);
  /// If so, `reserve` gives the address that they will have.
  [[nodiscard]] bool is_awaited() const {
    return data_.load(std::memory_order_acquire) == nullptr && !has_left_host_ && lazy_ &&
           lazy_->is_awaited;
  }
  /// Whether the caller has a pointer through which it may read the values at any time.
  [[nodiscard]] bool is_watched() const {
    return is_exposed || was_lent.load(std::memory_order_relaxed);
  }
  /// Negative for borrowed memory.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] bool is_borrowed() const { return bytes_ < 0; }
  /// Whether the values can change without `version` doing so.
  [[nodiscard]] bool may_change_unseen() const { return is_exposed && !is_snapshot; }

  /// The two halves of giving a pending result its value: memory to write it to, then the word
  /// that it is there.
  [[nodiscard]] std::byte* reserve();
  void publish() { data_.store(block_.data(), std::memory_order_release); }

  /// Counts changes in place, so that the tape can tell whether what it saved still stands.
  [[nodiscard]] std::uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  void mark_changed() { version_.store(version() + 1, std::memory_order_relaxed); }

  /// The tensors that view this memory. References from the tape and recorder are not counted.
  std::atomic<std::int32_t> tensors = 0;
  /// The start of their list, and its lock.
  TensorImpl* first_tensor = nullptr;
  std::atomic_flag is_listing{};
  /// The recording that made it, for pending results.
  std::uint64_t recording = 0;
  /// The `Journal::id` under which it was made, or 0.
  std::uint64_t journal = 0;
  /// Made from a C++ number for one op, and never changed.
  bool is_literal = false;
  /// The caller has a pointer through which it may change the values at any time.
  bool is_exposed = false;
  /// It has one through which it may read them.
  std::atomic<bool> was_lent = false;
  /// A copy of exposed memory, which back ends treat as they would the original.
  bool is_snapshot = false;
  /// The function that made it, if that is easily taken to give a view.
  const char* selected_by = nullptr;
  /// Keeps borrowed memory alive, if the caller does not.
  std::shared_ptr<void> owner;
  /// The CUDA back end's, under its lock.
  std::unique_ptr<DeviceCopies> copies;

 private:
  struct Lazy {
    std::mutex mutex;
    Initialiser initialise;  // Both are let go of once the values are there.
    std::shared_ptr<const Source> source;
    bool is_awaited = false;
  };

  explicit Storage(std::int64_t bytes);
  std::byte* materialise();

  std::atomic<std::uint32_t> version_ = 0;
  std::atomic<std::byte*> data_ = nullptr;
  std::int64_t bytes_;
  bool has_left_host_ = false;
  Block block_;
  std::unique_ptr<Lazy> lazy_;
};

inline void destroy(Storage* storage) { delete storage; }

/// A place in a storage.
struct Memory {
  Storage* storage = nullptr;
  std::int64_t offset_bytes = 0;
};

}  // namespace tensorlite::detail
