#pragma once

// ONNX's operators, written in our ops.

#include <tensorlite/core/arranging.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <span>

#include "core/fail.h"
#include "core/layout.h"
#include "io/onnx/plan.h"

namespace tensorlite::detail::onnx {

/// A tensor, or a sequence of them.
struct Datum {
  Tensor tensor;
  std::shared_ptr<const std::vector<Tensor>> items;
};

/// The values of one run of a plan.
struct Frame {
  const Plan& plan;
  std::span<const Tensor> weights;
  bool is_training;
  Device device;
  std::vector<Datum> computed;      // These two are by slot.
  const std::vector<Datum>* fixed;  // With the constants.

  [[nodiscard]] const Datum& operator[](int slot) const {
    return (plan.slots[slot].is_fixed() ? *fixed : computed)[slot];
  }
};

/// A step with its inputs. It reads a value on the host only where it says so.
class Call {
 public:
  Call(const Frame& frame, const Step& own, std::vector<Datum>& results)
      : step(own), frame_(frame), results_(results) {}

  [[nodiscard]] bool has(std::size_t index) const { return step.input(index) != absent; }
  /// Throws Error if it is absent.
  [[nodiscard]] const Datum& datum(std::size_t index) const;
  [[nodiscard]] Tensor operator[](std::size_t index) const;
  /// Undefined if it is absent.
  [[nodiscard]] Tensor optional(std::size_t index) const {
    return has(index) ? (*this)[index] : Tensor();
  }
  [[nodiscard]] std::vector<Tensor> all() const;
  /// Whether reading it costs nothing.
  [[nodiscard]] bool is_fixed(std::size_t index) const {
    return has(index) && frame_.plan.slots[step.inputs[index]].is_fixed();
  }
  [[nodiscard]] bool is_buffer(std::size_t index) const;
  [[nodiscard]] bool is_training() const { return frame_.is_training; }

  /// These read an input on the host. One that is absent is empty, or `otherwise`.
  [[nodiscard]] Shape integers(std::size_t index) const;
  [[nodiscard]] std::vector<double> reals(std::size_t index) const;
  [[nodiscard]] std::int64_t integer(std::size_t index, std::int64_t otherwise) const;
  [[nodiscard]] double real(std::size_t index, double otherwise) const;
  /// The input, or the attribute that it was in earlier operator sets.
  [[nodiscard]] Shape integers(std::size_t index, std::string_view attribute) const {
    return has(index) ? integers(index) : step.list(attribute);
  }

  /// Sets an output. The first is usually the operator's result instead.
  void give(std::size_t index, Datum value) const;
  void give(std::size_t index, Tensor value) const { give(index, Datum{std::move(value), {}}); }

  const Step& step;

 private:
  const Frame& frame_;
  std::vector<Datum>& results_;
};

struct Operator {
  /// The kinds of inputs.
  static constexpr char none = ' ';
  static constexpr char plain = 'x';
  static constexpr char passed = 'p';  // It is to later steps what the result is.
  static constexpr char weight = 'w';
  static constexpr char statistic = 'r';
  static constexpr char setting = 's';
  static constexpr char probed = 't';  // Only its shape and dtype are read.
  static constexpr std::size_t any_number = std::size_t{1} << 30;

  std::string_view name;
  /// A letter for each input. After a "*", the last goes on.
  std::string_view inputs;
  /// The names of those that it understands, each with any limit, as in "axis mode=edge|wrap".
  std::string_view attributes;
  /// Returns the first output, unless it has given that.
  Tensor (*run)(const Call& call);
  std::size_t outputs = 1;
  /// What else it cannot do of a step, as in "along three axes", or nothing.
  std::string (*lacks)(const Plan& plan, const Step& step) = nullptr;
  std::int64_t since = 1;
  bool follows_mode = false;

  [[nodiscard]] char kind_of_input(std::size_t index) const {
    if (inputs.ends_with('*')) {
      return inputs[std::min(index, inputs.size() - 2)];
    }
    return index < inputs.size() ? inputs[index] : none;
  }
};

using Operators = std::span<const Operator>;
using In = const Call&;

/// Each has a file of its own.
Operators elementwise_operators();
Operators reduction_operators();
Operators shape_operators();
Operators indexing_operators();
Operators image_operators();
Operators layer_operators();
Operators attention_operators();
Operators recurrent_operators();

/// Null if there is none.
[[nodiscard]] const Operator* find_operator(std::string_view type);

/// `axis`, which may count from the end, as one of `rank`. Throws Error if it is none.
[[nodiscard]] std::int64_t axis_among(std::int64_t rank, std::int64_t axis);
/// Throws Error, saying that the node's `what` does not fit, unless it `holds`.
void require(bool holds, std::string_view what);
/// The sizes of the axes from `first` up to `end`.
[[nodiscard]] inline Shape sizes(const Tensor& x, std::int64_t first, std::int64_t end) {
  return {x.shape().begin() + first, x.shape().begin() + end};
}
[[nodiscard]] Shape operator+(Shape a, const Shape& b);
[[nodiscard]] Axes axes_from(std::int64_t first, std::int64_t end);
/// `x` with axis `from` moved to the place `to`.
[[nodiscard]] Tensor moved(const Tensor& x, std::int64_t from, std::int64_t to);

}  // namespace tensorlite::detail::onnx
