#include "core/journal.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "core/snapshot.h"
#include "core/thread_state.h"

namespace tensorlite::detail {

void Journal::clear() {
  // Numbers are taken in runs, so that threads seldom meet at the counter.
  constexpr std::uint64_t run = 1 << 16;
  static constinit std::atomic<std::uint64_t> reserved = 0;
  id_ = (id_ % run == 0 ? reserved.fetch_add(run, std::memory_order_relaxed) : id_) + 1;
  values_.clear();
  saved_ = 0;
  actions_.clear();
  gradients_.clear();
  takes_gradients = false;
}

void Journal::restore() const {
  const PlainOps plain;
  std::for_each(actions_.rbegin(), actions_.rend(), [](const auto& action) { action(); });
  std::for_each(values_.rbegin(), values_.rend(), [](const Values& values) {
    if (values.on_gpu.defined()) {
      make_tensor(values.layout, values.storage, values.device).copy_(values.on_gpu);
    } else if (values.on_host.data() != nullptr) {
      values.storage->mark_changed();
      copy_elements(values.layout, values.on_host.data(),
                    values.storage->data_to_write() + values.layout.offset_bytes());
    }
  });
}

void Journal::take_over(Journal& later) {
  for (Values& values : later.values_) {
    if (!covers(*values.storage, values.layout)) {
      values_.push_back(std::move(values));
    }
  }
  saved_ = values_.size();
  std::ranges::move(later.actions_, std::back_inserter(actions_));
  later.clear();
}

bool Journal::covers(const Storage& storage, const Layout& layout) const {
  return std::any_of(values_.rbegin(), values_.rend(), [&](const Values& values) {
    const Layout& saved = values.layout;
    return values.storage.get() == &storage &&
           (saved.is_contiguous()
                ? saved.offset <= layout.offset && layout.offset_bytes() + span_bytes(layout) <=
                                                       saved.offset_bytes() + saved.bytes()
                : saved.offset == layout.offset && saved.shape == layout.shape &&
                      saved.strides == layout.strides);
  });
}

void Journal::note(const TensorImpl& tensor) {
  if (!is_new(*tensor.storage) && tensor.layout.numel() > 0 &&
      !covers(*tensor.storage, tensor.layout)) {
    values_.push_back({tensor.storage, tensor.layout, tensor.device});
  }
}

void Journal::copy_to_host(Values& values) {
  const std::byte* const first = values.storage->data() + values.layout.offset_bytes();
  values.on_host = Block(span_bytes(values.layout));
  copy_elements(values.layout, first, values.on_host.data());
}

void Journal::save_on_host(const TensorImpl& tensor) {
  const std::size_t before = values_.size();
  note(tensor);
  if (values_.size() > before) {
    copy_to_host(values_.back());
  }
}

void Journal::save_noted() {
  for (; saved_ < values_.size(); ++saved_) {
    Values& values = values_[saved_];
    if (values.on_host.data() != nullptr) {
      continue;
    }
    if (!values.storage->is_borrowed() && (is_gpu(this_thread.gpu) || values.storage->is_away())) {
      const PlainOps plain;
      values.on_gpu = make_tensor(values.layout, values.storage, values.device).clone();
    } else {
      copy_to_host(values);
    }
  }
}

bool Journal::has_saved() const {
  return !actions_.empty() || std::ranges::any_of(values_, [](const Values& values) {
    return values.on_host.data() != nullptr || values.on_gpu.defined();
  });
}

Gradient* Journal::gradient_of(const Tensor& leaf) {
  const auto found = std::ranges::find_if(
      parameters_, [&](const Tensor& parameter) { return parameter.is_same(leaf); });
  if (found == parameters_.end()) {
    return nullptr;
  }
  gradients_.resize(parameters_.size());
  return &gradients_[found - parameters_.begin()];
}

const Gradient& gradient_to_read(const Tensor& leaf) {
  Journal* const journal = this_thread.journal;
  const Gradient* const own = journal != nullptr ? journal->gradient_of(leaf) : nullptr;
  return own != nullptr ? *own : impl(leaf).gradient;
}

Gradient& gradient_to_write(const Tensor& leaf) {
  if (Journal* const journal = this_thread.journal) {
    if (Gradient* const own = journal->gradient_of(leaf)) {
      return *own;
    }
    if (!journal->is_new(*impl(leaf).storage)) {
      journal->on_restore([leaf, old = impl(leaf).gradient] { impl(leaf).gradient = old; });
    }
  }
  return impl(leaf).gradient;
}

}  // namespace tensorlite::detail
