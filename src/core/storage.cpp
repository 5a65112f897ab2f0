#include "core/storage.h"

#include "core/fail.h"
#include "core/journal.h"
#include "core/recorder.h"
#include "core/source.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

Storage::Storage(std::int64_t bytes)
    : journal(this_thread.journal != nullptr ? this_thread.journal->id() : 0), bytes_(bytes) {}

Ref<Storage> Storage::pending(std::int64_t bytes) { return Ref(new Storage(bytes)); }

Ref<Storage> Storage::allocated(std::int64_t bytes) {
  Ref storage = pending(bytes);
  storage->block_ = Block(bytes);
  storage->publish();
  return storage;
}

Ref<Storage> Storage::borrowed(void* memory) {
  if (memory == nullptr) {  // As an empty vector's is.
    return allocated(0);
  }
  Ref storage(new Storage(-1));
  storage->is_exposed = true;
  storage->data_.store(static_cast<std::byte*>(memory), std::memory_order_relaxed);
  return storage;
}

Ref<Storage> Storage::lazy(std::int64_t bytes, Initialiser initialise) {
  Ref storage = pending(bytes);
  storage->lazy_ = std::make_unique<Lazy>();
  storage->lazy_->initialise = std::move(initialise);
  return storage;
}

Ref<Storage> Storage::lazy(std::int64_t bytes, std::shared_ptr<const Source> source) {
  Ref storage = pending(bytes);
  storage->defer_to(std::move(source));
  return storage;
}

std::shared_ptr<const Source> Storage::source() const {
  if (!lazy_ || has_left_host_ || data_.load(std::memory_order_acquire) != nullptr) {
    return nullptr;
  }
  const std::lock_guard lock(lazy_->mutex);
  return lazy_->source;
}

void Storage::defer_to(std::shared_ptr<const Source> source) {
  if (copies) {
    copies->discard();
  }
  has_left_host_ = false;
  data_.store(nullptr, std::memory_order_release);
  if (!is_exposed) {  // Otherwise the values come back to the same address.
    block_ = Block();
  }
  lazy_ = std::make_unique<Lazy>();
  lazy_->initialise = [from = source.get(), bytes = bytes_](std::byte* memory) {
    from->read(0, {memory, static_cast<std::size_t>(bytes)});
  };
  lazy_->source = std::move(source);
}

void Storage::await(Initialiser complete) {
  data_.store(nullptr, std::memory_order_release);
  lazy_ = std::make_unique<Lazy>();
  lazy_->initialise = std::move(complete);
  lazy_->is_awaited = true;
}

std::byte* Storage::reserve() {
  block_.reserve(bytes_);
  return block_.data();
}

std::byte* Storage::materialise() {
  if (has_left_host_) {
    copies->download(*this);
  } else if (lazy_) {
    const std::lock_guard lock(lazy_->mutex);
    if (lazy_->initialise) {
      lazy_->initialise(reserve());
      publish();
      lazy_->initialise = nullptr;
      lazy_->source = nullptr;
    }
  } else if (this_thread.recorder != nullptr && this_thread.recorder->id() == recording) {
    this_thread.recorder->flush();
    if (has_left_host_) {  // The recording ran on GPUs.
      copies->download(*this);
    }
  } else {
    fail(
        "this tensor has no value: it was made in a training step that failed, or that is still "
        "being recorded elsewhere. Read it on the loss's own thread, or after the step.");
  }
  return block_.data();
}

}  // namespace tensorlite::detail
