#pragma once

#include <tensorlite/core/row_rule.h>
#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tensorlite {

/// Gives one gradient per input, written in ops; an undefined one stands for zero.
using BackwardFunction = std::function<std::vector<Tensor>(
    const std::vector<Tensor>& inputs, const Tensor& output, const Tensor& grad_output)>;

/// An op made of other ops, with a gradient of its own. It is fused and split like any others.
struct CustomOp {
  std::string name{};
  /// Runs with gradients off, unless there is no `backward`.
  std::function<Tensor(const std::vector<Tensor>& inputs)> forward{};
  BackwardFunction backward{};

  Tensor operator()(const std::vector<Tensor>& inputs) const;
};

struct TensorSpec {
  Shape shape{};
  DType dtype = float32;
};

/// An op computed by the caller's own C++ code.
struct HostOp {
  std::string name{};
  /// The output's shape and dtype; throw Error to refuse the inputs. Default: the first input's.
  std::function<TensorSpec(const std::vector<TensorSpec>& inputs)> shape{};
  /// Writes every element of `output`. All tensors are contiguous and valid for the call alone.
  ///
  /// It has run when the op returns, also under a Trainer, so it can keep values for `backward`.
  /// With a row rule it is called for a part of the rows at a time, on several threads at once.
  std::function<void(const std::vector<Tensor>& inputs, const Tensor& output)> kernel{};
  /// Without one, differentiating through the op throws Error.
  BackwardFunction backward{};
  RowRule rows = RowRule::unknown;
  /// The positions of the inputs that have no rows, such as weights.
  std::vector<std::int64_t> shared_inputs{};

  Tensor operator()(const std::vector<Tensor>& inputs) const;
};

}  // namespace tensorlite
