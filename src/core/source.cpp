#include "core/source.h"

#include <tensorlite/core/row_rule.h>

#include "core/op_runner.h"
#include "core/recorder.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

class DrawSource final : public Source {
 public:
  explicit DrawSource(const Draw& draw) : draw_(draw) {}

  void read(std::int64_t first, std::span<std::byte> values) const override {
    const std::int64_t start = first / element_size(float32);
    const std::int64_t count = std::ssize(values) / element_size(float32);
    const Attributes part{static_cast<std::int64_t>(float32), 0, start, start + count, count};
    const Tensor key = literal(draw_.key, int64);
    runner_for({}).run({},
                       {draw_.is_normal ? Op::normal : Op::uniform, part,
                        std::array{&layout_of(key)}, contiguous_layout({count}, float32)},
                       std::array{impl(key).storage.get()},
                       std::array{Storage::borrowed(values.data()).get()}, {});
    for (float& value : std::span(reinterpret_cast<float*>(values.data()), count)) {
      value = value * draw_.scale + draw_.shift;
    }
  }
  [[nodiscard]] const Draw* draw() const override { return &draw_; }

 private:
  Draw draw_;
};

}  // namespace

std::shared_ptr<const Source> source_of(const Draw& draw) {
  return std::make_shared<DrawSource>(draw);
}

bool fills_storage(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return self.layout.is_contiguous() && self.layout.bytes() == self.storage->bytes();
}

std::shared_ptr<const Source> source_of(const Tensor& tensor) {
  std::shared_ptr<const Source> source = impl(tensor).storage->source();
  return source && fills_storage(tensor) ? source : nullptr;
}

Tensor lazy_tensor(const Shape& shape, DType dtype, std::shared_ptr<const Source> source) {
  const Layout layout = contiguous_layout(shape, dtype);
  return make_tensor(layout, Storage::lazy(layout.bytes(), std::move(source)));
}

Tensor look_up(const Tensor& table, const Tensor& index, const HostKernelPtr& kernel) {
  const RowRule rule = index.dim() > 0 ? RowRule::kept : RowRule::unknown;
  Attributes attributes{0, static_cast<std::int64_t>(rule), 0,
                        static_cast<std::int64_t>(table.dtype())};
  for (const std::int64_t size : index.shape()) {
    attributes.push_back(size);
  }
  attributes.push_back(table.size(1));
  Tensor rows = apply(Op::host, std::array{index}, attributes, kernel);
  if (this_thread.grad_enabled && table.requires_grad()) {
    add_to_tape(Op::take_rows, std::array{table, index}, {1}, {&rows, 1});
    if (this_thread.recorder != nullptr) {  // The table is no part of the recording.
      this_thread.recorder->note_custom_tape();
    }
  }
  return rows;
}

Tensor lazy_clone(const Tensor& from) {
  const std::shared_ptr<const Source> source = source_of(from);
  if (!source) {
    return from.detach().clone();
  }
  const std::shared_ptr<const Source> frozen = source->frozen();
  Tensor copy = lazy_tensor(from.shape(), from.dtype(), frozen ? frozen : source);
  if (!frozen) {
    static_cast<void>(impl(copy).address());
  }
  impl(copy).device = from.device();
  return copy;
}

void lazy_assign(const Tensor& to, const Tensor& from) {
  const std::shared_ptr<const Source> source = fills_storage(to) ? source_of(from) : nullptr;
  std::shared_ptr<const Source> frozen = source ? source->frozen() : nullptr;
  if (!frozen) {
    to.copy_(from);
    return;
  }
  impl(to).storage->defer_to(std::move(frozen));
  impl(to).storage->mark_changed();
}

}  // namespace tensorlite::detail
