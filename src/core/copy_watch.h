#pragma once

#include <atomic>
#include <vector>

#include "core/tensor_impl.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

struct ModuleMode;

/// Lists the tensors and modules whose handles this thread copies while it lives. Copying an object
/// under one thus finds all that the object holds, which C++ has no other way to enumerate.
class CopyWatch {
 public:
  struct Held {
    const TensorImpl* tensor;  // To compare with. It may have been a temporary.
    bool requires_grad;
    const ModuleMode* module;  // The last one before it.
  };

  CopyWatch() : outer_(current_, this) { count_.fetch_add(1, std::memory_order_relaxed); }
  CopyWatch(const CopyWatch&) = delete;
  CopyWatch& operator=(const CopyWatch&) = delete;
  ~CopyWatch() { count_.fetch_sub(1, std::memory_order_relaxed); }

  static void saw(const TensorImpl& tensor) {
    if (count_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      add(tensor);
    }
  }
  static void saw(const ModuleMode* module) {
    if (current_ != nullptr) {
      current_->modules.push_back(module);
    }
  }

  std::vector<Held> tensors;
  std::vector<const ModuleMode*> modules;

 private:
  [[gnu::noinline]] static void add(const TensorImpl& tensor) {
    if (current_ != nullptr) {
      current_->tensors.push_back({&tensor, tensor.requires_grad,
                                   current_->modules.empty() ? nullptr : current_->modules.back()});
    }
  }

  // In all threads, as that is quicker to read than a thread's own variable.
  static constinit inline std::atomic<int> count_ = 0;
  static constinit inline thread_local CopyWatch* current_ = nullptr;
  Override<CopyWatch*> outer_;
};

}  // namespace tensorlite::detail
