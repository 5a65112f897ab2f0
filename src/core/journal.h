#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/tensor_impl.h"

namespace tensorlite::detail {

/// What one call of a user's loss changes besides its result, so that all of it can be undone.
/// Code that changes a tensor, a module or an optimizer tells `this_thread.journal`, if there is
/// one, beforehand. Once its lists have grown, saving values allocates nothing.
class Journal {
 public:
  /// While the journal is the thread's, `parameters` have a `grad()` of their own, which starts
  /// undefined. They must outlive it.
  explicit Journal(std::span<const Tensor> parameters = {}) : parameters_(parameters) { clear(); }

  /// Lets the changes stand, and starts afresh.
  void clear();
  /// Puts back all that was saved. It can do so again later.
  void restore() const;
  void undo() {
    restore();
    clear();
  }
  /// Also restores what `later` has saved, which is left empty.
  void take_over(Journal& later);

  /// Distinct for every start of every journal.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// Whether `storage` was made since the start, and so has no earlier values.
  [[nodiscard]] bool is_new(const Storage& storage) const { return storage.journal == id_; }

  /// Saves values that the host is about to write to.
  void save_on_host(const TensorImpl& tensor);
  /// Notes values that an op will write to. `save_noted` saves them, on the thread's GPU if it has
  /// one; without that call they are not restored.
  void note(const TensorImpl& tensor);
  void save_noted();
  /// Whether there is anything to restore.
  [[nodiscard]] bool has_saved() const;
  /// For any other change. These are called last to first.
  void on_restore(std::function<void()> action) { actions_.push_back(std::move(action)); }

  /// Where `leaf` has its `grad()` here, or null unless it is one of the parameters.
  [[nodiscard]] Gradient* gradient_of(const Tensor& leaf);
  /// By parameter, or empty if the loss has not asked for any.
  [[nodiscard]] std::vector<Gradient> take_gradients() { return std::exchange(gradients_, {}); }

  /// The loss has called `grad`, `backward` or `set_requires_grad`.
  bool takes_gradients = false;

 private:
  struct Values {
    Ref<Storage> storage;
    Layout layout;
    Device device;
    Block on_host{};  // From the first element to the last.
    Tensor on_gpu{};
  };

  [[nodiscard]] bool covers(const Storage& storage, const Layout& layout) const;
  static void copy_to_host(Values& values);

  std::span<const Tensor> parameters_;
  std::uint64_t id_ = 0;
  std::vector<Values> values_;
  std::size_t saved_ = 0;  // Those from here on may be only noted.
  std::vector<std::function<void()>> actions_;
  std::vector<Gradient> gradients_;
};

/// What `leaf.grad()` holds for the calling thread.
[[nodiscard]] const Gradient& gradient_to_read(const Tensor& leaf);
[[nodiscard]] Gradient& gradient_to_write(const Tensor& leaf);

}  // namespace tensorlite::detail
