#pragma once

#include <deque>
#include <vector>

#include "autograd/tape.h"

namespace tensorlite::detail {

/// The ops of one call of `recompute`, from which the values that the tape wants are made again.
class Replay final : public TapeEntry {
 public:
  Replay();
  void release() override {}

  /// Notes an op that has run or been recorded.
  void add(Op op, Tensors inputs, const Attributes& attributes, Tensors results);
  /// The number under which `tensor` can be had again, or -1.
  [[nodiscard]] int promise(const Tensor& tensor);
  /// Off the tape. The first call computes all that were promised.
  [[nodiscard]] const Tensor& value(int number);

 private:
  struct Step {
    Op op;
    Attributes attributes;
    SmallVector<int, 4> inputs;  // A negative one is the complement of a place in `outside_`.
    int first_result;
    int end_result;
    Device device;
  };

  [[nodiscard]] int number_of(const Tensor& tensor) const;
  void compute();

  std::uint64_t id_;
  std::vector<Step> steps_;
  std::deque<TapeSlot> outside_;
  std::vector<bool> is_promised_;
  std::vector<Tensor> values_;
};

}  // namespace tensorlite::detail
