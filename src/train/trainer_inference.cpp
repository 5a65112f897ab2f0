// A trainer's `evaluate` and `predict`.

#include <algorithm>

#include "nn/mode.h"
#include "train/trainer_state.h"

namespace tensorlite::detail {

/// A tape would keep every layer's output for all the rows, so there is one only for code that
/// turns out to take gradients itself.
Tensor TrainerState::in_evaluation_mode(const Batch& batch, bool may_run_eagerly,
                                        const std::function<Tensor()>& call) {
  MemberList members;
  static_cast<void>(settle(Errand::Purpose::settle, members));
  const OnHardware hardware(*this);
  std::optional<TrainedModel::Contents> contents;
  const auto holds = [&](const ModuleMode& mode) {
    if (!contents) {
      contents = model_.contents();
    }
    return std::ranges::count(contents->modules, &mode) > 0;
  };
  const auto run = [&](bool with_tape) {
    const ModeScope mode(false, members, std::ref(holds));
    const GradMode gradients(with_tape);
    return inference_.run(
        strategy_, training_.device, batch,
        [&] {
          const Tensor result = call();
          return result.requires_grad() ? result.detach() : result;
        },
        may_run_eagerly);
  };
  if (this_thread.journal != nullptr) {  // Within a loss, whose changes these are too.
    return run(true);
  }

  Journal journal(model_.parameters());
  const Generator generator = this_thread.generator;
  for (bool with_tape = takes_gradients_.load(std::memory_order_relaxed);; with_tape = true) {
    try {
      const Override<Journal*> journalled(this_thread.journal, &journal);
      return run(with_tape);
    } catch (...) {
      const bool lacked_tape = !with_tape && journal.takes_gradients;
      journal.undo();
      if (!lacked_tape) {
        throw;
      }
    }
    takes_gradients_.store(true, std::memory_order_relaxed);
    this_thread.generator = generator;
  }
}

Tensor TrainerState::evaluate(const Batch& batch) {
  check_batch(batch);
  return in_evaluation_mode(batch, false, [&] {
    Tensor loss = model_.objective().loss(batch);
    check_loss(loss);
    return loss;
  });
}

Tensor TrainerState::predict(const Batch& inputs) {
  check_batch(inputs);
  return in_evaluation_mode(inputs, true, [&] {
    // No loss runs here, so every module that is called is the model's, even through a pointer.
    const MemberList none;
    const ModeScope whole_model(false, none, [](const ModuleMode&) { return true; });
    const Tensor output = model_.objective().forward(inputs);
    if (!output.defined()) {
      fail(
          "predict: the model's forward does not take {} and return one. Pass the 1 to {} tensors "
          "that it takes, or call the model itself, after eval() and under no_grad().",
          inputs.size() == 1 ? "one tensor" : text("{} tensors", inputs.size()),
          most_forward_inputs);
    }
    return output.contiguous();
  });
}

}  // namespace tensorlite::detail
