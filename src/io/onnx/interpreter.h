#pragma once

#include <list>
#include <mutex>

#include "io/onnx/operators/operator.h"
#include "io/onnx/plan.h"

namespace tensorlite::detail::onnx {

/// Runs a plan. What follows from constants and shapes alone is computed on the host, once for each
/// shape of the inputs, so a recording gets only the other steps. Any threads may use it at once.
class Interpreter {
 public:
  explicit Interpreter(Plan plan);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const std::vector<std::string>& input_names() const { return input_names_; }
  [[nodiscard]] std::vector<Tensor> run(std::span<const Tensor> inputs,
                                        std::span<const Tensor> weights, bool is_training) const;

 private:
  /// The fixed values of one run.
  struct Memo {
    std::vector<Shape> input_shapes;
    std::vector<Datum> values;                    // By slot.
    std::vector<std::pair<Shape, DType>> probed;  // What the fixed steps have seen of the others.

    /// Whether `value` shares its memory with one of them.
    [[nodiscard]] bool holds(const Tensor& value) const;
  };
  class Run;

  [[nodiscard]] Tensor checked(std::size_t index, const Tensor& input,
                               std::span<const Tensor> weights) const;
  [[nodiscard]] std::shared_ptr<const Memo> memo_for(std::span<const Tensor> inputs) const;
  void keep(std::shared_ptr<const Memo> memo) const;

  Plan plan_;
  std::vector<std::string> input_names_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Memo>> memos_;  // The most recently used first.
};

}  // namespace tensorlite::detail::onnx
