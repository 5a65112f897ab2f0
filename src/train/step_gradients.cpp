// A StepRunner's backward pass, and where a program leaves its gradients.

#include <algorithm>

#include "autograd/engine.h"
#include "core/clock.h"
#include "core/thread_state.h"
#include "train/step_runner.h"

namespace tensorlite::detail {
namespace {

/// Whether `value` is computed from a leaf that requires a gradient.
bool comes_from_parameter(const Graph& graph, int value) {
  std::vector<bool> does;
  for (const Node& node : graph) {
    does.push_back(node.is_parameter || std::ranges::any_of(node.inputs, [&](int input) -> bool {
                     return does[input];
                   }));
  }
  return value >= 0 && does[value];
}

/// Has `tensor` be `result`. One that is already is left alone, so that a replay allocates nothing.
void point_to(const Result& result, const Layout& layout, Device device, Tensor& tensor) {
  if (result.copy) {
    tensor = make_tensor(contiguous_layout(layout.shape, layout.dtype), result.copy, device);
  } else if (!tensor.defined() || impl(tensor).address() != result.values ||
             tensor.shape() != layout.shape) {
    tensor = make_tensor(contiguous_layout(layout.shape, layout.dtype),
                         Storage::borrowed(result.values));
  }
}

}  // namespace

std::vector<Gradient> StepRunner::backward(const Tensor& loss) {
  const std::vector<Tensor>& parameters = model_.parameters();
  std::vector<Gradient> gradients(parameters.size());
  std::vector<Tensor> others;
  if (loss.requires_grad()) {
    gradients =
        gradients_of(loss, literal(1, loss.dtype()).reshape(loss.shape()), parameters, {}, &others);
  }
  const std::vector<Gradient> earlier = journal_.take_gradients();  // From the loss's `backward`.
  const Override<bool> off(this_thread.grad_enabled, false);
  bool any = false;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (!parameters[index].requires_grad()) {
      gradients[index] = {};
    } else if (!earlier.empty()) {
      accumulate(gradients[index], earlier[index], parameters[index].shape());
    }
    any = any || gradients[index].values.defined();
  }
  inspect(loss, any, others);
  return gradients;
}

/// Throws Error to refuse a loss that may be new, before it is acted on.
void StepRunner::inspect(const Tensor& loss, bool has_parameter,
                         std::span<const Tensor> other_leaves) {
  model_.require_unchanged_by_loss();
  training_.optimizer.require_decided();
  model_.require_on_purpose(other_leaves, journal_, *batch_);
  if (has_parameter) {
    return;
  }
  const bool is_cut_off = !loss.requires_grad() && this_thread.recorder != nullptr &&
                          comes_from_parameter(recorder_.graph(), recorder_.find(loss));
  // Later steps may well skip a batch so. A run that begins so has most likely lost its model.
  if (is_step_ && task_.step == 0 && (is_cut_off || !other_leaves.empty()) &&
      std::ranges::any_of(model_.parameters(), &Tensor::requires_grad)) {
    fail(
        "Trainer: the loss's gradient reaches none of the model's parameters, so nothing would be "
        "trained. {}",
        is_cut_off ? "Look for a detach(), no_grad() or argmax on the way."
                   : "Use the model that the loss is called with, and not a clone of it.");
  }
  training_.note("In some steps the loss depended on no trainable parameter.");
}

StepRunner::Entry& StepRunner::entry_with_backward(const Tensor& loss) {
  loss_inputs_ = recorder_.inputs().size();
  std::vector<std::int64_t>* key = nullptr;
  if (recorder_.tape_is_implied()) {
    key = &programs_->start_key(loss_alone);
    key->insert(key->end(), {task_.takes_own_rows ? 1 : 0, recorder_.find(loss)});
    for (const Tensor& parameter : model_.parameters()) {
      key->push_back(parameter.requires_grad() ? recorder_.find(parameter) : -1);
    }
    if (Entry* const entry = programs_->find()) {
      return *entry;
    }
  }

  const Clock::time_point start = Clock::now();
  Entry found;
  list_results(backward(loss), found);
  facts_->backward_seconds += seconds_since(start);
  // If the backward pass follows from the loss alone, it need not be recorded again.
  const std::span<const Recorder::Input> added =
      recorder_.tape_is_implied() ? recorder_.inputs().subspan(loss_inputs_) : recorder_.inputs();
  const bool follows =
      recorder_.tape_is_implied() && std::ranges::all_of(added, [](const Recorder::Input& input) {
        return input.storage->is_literal;
      });
  if (!follows) {
    key = &programs_->start_key(loss_and_backward);
    key->push_back(task_.takes_own_rows ? 1 : 0);
    key->insert(key->end(), found.goals.results.begin(), found.goals.results.end());
    for (const GradientResults& gradient : found.gradients) {
      key->insert(key->end(), {gradient.values, gradient.rows});
    }
    if (Entry* const entry = programs_->find()) {
      return *entry;
    }
  }
  Entry& entry = programs_->add();
  entry.goals = std::move(found.goals);
  entry.gradients = std::move(found.gradients);
  if (follows) {
    entry.recorded_inputs = loss_inputs_;
    for (const Recorder::Input& input : added) {
      entry.constants.push_back(input.tensor);
    }
  }
  return entry;
}

void StepRunner::list_results(std::vector<Gradient> gradients, Entry& entry) {
  // A result is read in the workspace and summed in place, so each needs memory of its own there.
  const Override<bool> off(this_thread.grad_enabled, false);
  for (Gradient& gradient : gradients) {
    for (Tensor* part : {&gradient.values, &gradient.rows}) {
      if (part->defined()) {
        *part = is_private(*part) && impl(*part).storage->is_pending() ? *part : part->clone();
      }
    }
  }
  const auto add = [&](const Tensor& tensor, ResultUse use) {
    if (!tensor.defined()) {
      return -1;
    }
    entry.goals.results.push_back(recorder_.find(tensor));
    entry.goals.uses.push_back(use);
    return static_cast<int>(entry.goals.results.size()) - 1;
  };
  const ResultUse for_rows = task_.takes_own_rows ? ResultUse::own_rows : ResultUse::whole;
  for (const Gradient& gradient : gradients) {
    entry.gradients.push_back(
        {add(gradient.values, gradient.rows.defined() ? for_rows : ResultUse::parts),
         add(gradient.rows, ResultUse::whole)});
  }
}

void StepRunner::collect_gradients(const Entry& entry) {
  const Executable& executable = *programs_->way().executable;
  gradients_.resize(entry.gradients.size());
  for (std::size_t index = 0; index < gradients_.size(); ++index) {
    const auto take = [&](int number, Tensor& tensor) {
      if (number < 0) {
        tensor = {};
        return std::span<const Part>();
      }
      const Result result = executable.result(number);
      point_to(result, entry.graph[entry.goals.results[number]].layout,
               model_.parameters()[index].device(), tensor);
      return result.parts;
    };
    Gradient& gradient = gradients_[index];
    gradient.parts = take(entry.gradients[index].values, gradient.values);
    take(entry.gradients[index].rows, gradient.rows);
  }
}

}  // namespace tensorlite::detail
