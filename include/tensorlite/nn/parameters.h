#pragma once

#include <tensorlite/core/tensor.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tensorlite::nn {

/// A module's parameters: a list of tensors that also knows their names, under which an Optimizer
/// keeps their state.
class Parameters : public std::vector<Tensor> {
 public:
  /// A tensor with several names is listed once, and goes by the one that sorts first.
  explicit Parameters(const std::vector<std::pair<std::string, Tensor>>& named);
  using std::vector<Tensor>::operator=;

  /// Empty for a tensor that was added to the list later.
  [[nodiscard]] std::string_view name_of(const Tensor& parameter) const;

 private:
  std::vector<std::pair<std::string, Tensor>> named_;
};

}  // namespace tensorlite::nn
