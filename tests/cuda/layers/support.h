#pragma once

#include <functional>
#include <string>

#include "cuda/step/support.h"
#include "networks/support.h"

namespace tensorlite::test {

using Tensors = std::vector<Tensor>;

inline const Device gpu(Device::Kind::cuda, 0);

inline Tensors on_host(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    tensor = tensor.detach().to(Device());
  }
  return tensors;
}

/// The gradients of half the output's square, and then the output, computed eagerly on `device`.
inline Tensors results_on(Device device, const std::function<Tensor(const Tensors&)>& function,
                          Tensors inputs) {
  for (Tensor& input : inputs) {
    input = leaf(input.to(device), input.dtype());
  }
  const Tensor output = function(inputs);
  Tensors results = grad(output, inputs, {.grad_output = output.detach()});
  results.push_back(output);
  return on_host(results);
}

inline void expect_as_on_cpu(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, double share = 2e-5) {
  expect_all_near(results_on(gpu, function, inputs), results_on({}, function, inputs), share);
}

/// The gradients of each of `batches` in turn, on one GPU and on replicas, against the CPU's.
template <class Model, class Loss>
void expect_steps_as_on_cpu(const Model& model, Loss loss, const std::vector<Batch>& batches,
                            std::initializer_list<int> counts = {1, 2, 4}) {
  const auto gradients = [&](const Strategy& strategy) {
    Trainer trainer(model, loss, {.strategy = strategy, .seed = 1});
    Tensors all;
    for (const Batch& batch : batches) {
      const Tensors own = on_host(trainer.gradients(batch));
      all.insert(all.end(), own.begin(), own.end());
      manual_seed(2);  // For a loss that draws.
      all.push_back(trainer.evaluate(batch).to(Device()));
    }
    return all;
  };
  const Tensors expected = gradients(one_thread());
  for (const int replicas : counts) {
    SCOPED_TRACE("replicas: " + std::to_string(replicas));
    expect_all_near(gradients(on_gpus(replicas)), expected, 1e-4);
  }
}

}  // namespace tensorlite::test
