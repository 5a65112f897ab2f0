#pragma once

#include <tensorlite/autograd/custom_op.h>

#include <memory>
#include <string>

#include "core/dispatch.h"

namespace tensorlite::detail {

/// An operand of an op on the tape: where its gradient goes, its shape and, if the derivative
/// needs them, its values. It is no Tensor, so the tape never refers to what refers to it.
struct TapeSlot {
  /// Without `with_values`, only the shape, strides and dtype of `tensor` are kept.
  TapeSlot(const Tensor& tensor, bool with_values);

  /// On the tape as it was. Throws Error, naming `user`, if it has been changed since.
  [[nodiscard]] Tensor values(std::string_view user) const;

  Ref<TapeEntry> producer;
  Tensor leaf;  // Set for a leaf that requires a gradient.
  Layout layout;
  Device device;
  Ref<Storage> storage;
  std::uint32_t version = 0;
  ValueTag tag;
  Ref<TapeEntry> replay;  // In place of the storage. The tag then has its number there.
};

struct UserGradient {
  std::string name;
  BackwardFunction backward;
};

/// One gradient per input; undefined where none is needed, or it is zero.
using Gradients = SmallVector<Tensor, 10>;

/// Which operands' values a derivative reads: bit i for input i. `saves_output` is all results.
using Saves = std::uint32_t;
inline constexpr Saves saves_output = Saves{1} << 31;
inline constexpr Saves saves_everything = ~Saves{0};

class TapeNode final : public TapeEntry {
 public:
  /// Makes a node, and makes it the producer of the first result. With `user`, `op` is ignored.
  static void attach(Op op, Tensors inputs, const Attributes& attributes, Tensors results,
                     std::unique_ptr<UserGradient> user);

  ~TapeNode() override { drop_slots(); }

  void release() override;
  [[nodiscard]] bool is_released() const { return slots_.empty(); }
  [[nodiscard]] std::string_view name() const { return user_ ? user_->name : name_of(op_); }
  [[nodiscard]] std::span<const TapeSlot> inputs() const { return slots_.first(input_count_); }
  /// Whether this is a sparse embedding of a leaf, whose gradient is kept as rows.
  [[nodiscard]] bool gives_rows() const;
  /// Which result of its input's op it stands for, if a later one. Else 0.
  [[nodiscard]] std::int64_t later_result() const {
    return !user_ && op_ == Op::later_result ? attributes_[0] : 0;
  }

  /// The gradients of the inputs that `wanted` marks, in the inputs' shapes and dtypes. `later` has
  /// those of the later results; if there are any, any of them and `grad` may be undefined.
  [[nodiscard]] Gradients differentiate(const Tensor& grad, Tensors later,
                                        std::span<const bool> wanted) const;

  /// What was saved, on the tape as it was, so that a derivative can be differentiated.
  [[nodiscard]] Tensor input(std::size_t index) const { return unpack(slots_[index]); }
  [[nodiscard]] Tensor output() const;
  /// A later result, off the tape.
  [[nodiscard]] Tensor result(std::size_t number) const { return input(input_count_ + number); }
  [[nodiscard]] Op op() const { return op_; }
  [[nodiscard]] const Attributes& attributes() const { return attributes_; }

 private:
  TapeNode(Op op, Tensors inputs, const Attributes& attributes, Tensors results,
           std::unique_ptr<UserGradient> user);
  void drop_slots();
  [[nodiscard]] Tensor unpack(const TapeSlot& slot) const { return slot.values(name()); }
  [[nodiscard]] Gradients call_user(const Tensor& grad) const;

  Op op_;
  Attributes attributes_;
  Block memory_;
  std::span<TapeSlot> slots_;  // The inputs, then the results if they are saved.
  std::size_t input_count_;
  std::unique_ptr<UserGradient> user_;
};

/// `grad` summed over the axes along which a tensor of `shape` was broadcast.
[[nodiscard]] Tensor sum_to_shape(const Tensor& grad, const Shape& shape);

}  // namespace tensorlite::detail
