#pragma once

// The optimizers' settings. Formulas and defaults are PyTorch's.

#include <tensorlite/core/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>

namespace tensorlite::optim {

struct SGD {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< Added to the gradient, as in Adagrad, RMSProp and Adam.
  bool nesterov = false;
};

struct Adagrad {
  double learning_rate = 1e-2;
  double epsilon = 1e-10;
  double weight_decay = 0;
  double initial_accumulator = 0;
};

struct RMSProp {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
};

struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;  ///< Shrinks the weights directly, by this times the rate.
};

/// One parameter's update, as an optimizer of your own sees it.
struct Update {
  std::string name{};  ///< The parameter's, in its module.
  Tensor weight{};     ///< To be read only.
  Tensor gradient{};   ///< Of the whole batch, after any accumulation and clipping.
  /// What `Custom::state` has asked for. Assign the new values to its entries.
  StateDict state{};
  std::int64_t step = 1;     ///< This update's number among the parameter's, from 1.
  double learning_rate = 0;  ///< With its group and the schedule worked in.
};

/// An optimizer of your own, written in ops. Each weight shrinks as in AdamW, and then moves
/// against its `direction` by the learning rate. A Trainer compiles the ops of all parameters into
/// one program, under any strategy, and saves the state in its checkpoints.
struct Custom {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  /// The names and shapes of what is kept for a parameter between updates. It starts as zeros.
  std::function<std::map<std::string, Shape>(const std::string& name, const Shape& weight)> state{};
  /// It must follow from `update` alone, as any worker may be the one to call it.
  std::function<Tensor(Update& update)> direction{};
};

using Algorithm = std::variant<SGD, Adagrad, RMSProp, Adam, AdamW, Custom>;

}  // namespace tensorlite::optim
