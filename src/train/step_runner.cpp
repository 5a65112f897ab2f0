#include "train/step_runner.h"

#include <algorithm>
#include <chrono>

#include "autograd/engine.h"
#include "core/thread_state.h"
#include "train/inference.h"

namespace tensorlite::detail {
namespace {

/// After this many steps in a row that each needed a new program, this many run op by op.
constexpr int patience = 48;
constexpr int eager_spell = 500;

/// The strategy's GPUs or, if it names no device, the one that the model is on.
EngineOptions hardware_for(const StrategyImpl& strategy, const std::vector<Tensor>& parameters) {
  EngineOptions options = strategy.engine_options();
  const auto on_gpu = std::find_if(parameters.begin(), parameters.end(),
                                   [](const Tensor& tensor) { return is_gpu(tensor.device()); });
  if (options.gpus.empty() && on_gpu != parameters.end()) {
    if (strategy.named_replicas() > 0) {
      fail("Trainer: the strategy names CPUs, and the model is on {}. Train model.to(\"cpu\").",
           on_gpu->device());
    }
    options.gpus.push_back(on_gpu->device());
  }
  if (options.gpus.empty() && options.precision != Precision::float32) {
    fail("Trainer: the CPU computes in float32 only. Name a GPU, or leave the precision alone.");
  }
  return options;
}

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

}  // namespace

void add_note(TrainerReport& report, std::string_view note) {
  if (std::find(report.notes.begin(), report.notes.end(), note) == report.notes.end()) {
    report.notes.emplace_back(note);
  }
}

void check_loss(const Tensor& loss) {
  if (!loss.defined() || loss.numel() != 1 || !is_floating(loss.dtype())) {
    fail(
        "Trainer: the loss returned {}, not one floating-point element. Reduce it with mean or "
        "sum.",
        loss);
  }
}

StepRunner::StepRunner(const Strategy& strategy, std::vector<Tensor> parameters,
                       TrainerReport& report, Journal& journal, Hooks hooks)
    : strategy_(strategy),
      parameters_(std::move(parameters)),
      report_(&report),
      journal_(&journal),
      inspect_(std::move(hooks.inspect)),
      on_held_back_(std::move(hooks.on_held_back)),
      recorder_([this] { run_so_far(); }),
      never_records_(recording_is_off()) {
  use(strategy);
}

void StepRunner::use(const Strategy& strategy) {
  TrainerReport& report = *report_;
  variant_ = nullptr;
  tensors_.clear();
  entries_.clear();
  misses_in_a_row_ = eager_steps_left_ = 0;
  strategy_ = strategy;
  EngineOptions options = hardware_for(StrategyImpl::of(strategy_), parameters_);
  options.on_held_back = on_held_back_;
  report.devices = options.gpus;
  gpus_ = static_cast<int>(options.gpus.size());
  device_ = gpus_ > 0 ? options.gpus[0] : Device();
  if (options.precision != Precision::float32) {
    add_note(report, text("Products and convolutions round their operands to {}, as asked.",
                          options.precision == Precision::tf32 ? "TF32" : "bfloat16"));
  }
  table_.reset();
  if (gpus_ > 0) {
    table_.emplace(options.gpus);
  }
  engine_ = backend_for(device_).make_engine(std::move(options));
  report.strategy = strategy_.name();
  report.replicas = std::max(StrategyImpl::of(strategy_).named_replicas(), 1);
  report.rows_per_replica.resize(std::max(report.replicas, std::ssize(report.rows_per_replica)));
}

Computed StepRunner::run(const Loss& loss, const Batch& batch, const Step& step) {
  // A worker loads only its share of each batch, and so has no table.
  if (table_ && step.work.share == nullptr) {
    if (const std::optional<Tensor> rows = table_->rows_of(batch)) {
      return run_on([&](const Batch& numbers) { return loss(table_->gather(numbers[0])); }, {*rows},
                    step);
    }
    Computed computed = run_on(loss, batch, step);
    table_->offer_room(batch);
    return computed;
  }
  return run_on(loss, batch, step);
}

Computed StepRunner::run_on(const Loss& loss, const Batch& batch, const Step& step) {
  step_ = step;
  batch_ = &batch;
  is_updated_ = false;
  rows_ = batch.rows();
  has_built_ = false;
  variant_ = nullptr;
  views_.assign(parameters_.size(), {});
  tensors_.clear();
  if (step.work.share == nullptr && (never_records_ || eager_steps_left_ > 0)) {
    if (never_records_) {
      add_note(*report_,
               "TENSORLITE_EAGER is set, so steps run op by op, unfused and on one replica.");
    }
    eager_steps_left_ = std::max(eager_steps_left_ - 1, 0);
    facts_.is_unreplayed = true;
    Tensor value = run_eagerly(loss, batch);
    return {std::move(value), views_, tensors_, StrategyImpl::of(strategy_).threads(), false};
  }

  Tensor value = run_recorded(loss, batch);
  misses_in_a_row_ = has_built_ ? misses_in_a_row_ + 1 : 0;
  if (misses_in_a_row_ == patience && step.work.share == nullptr) {
    misses_in_a_row_ = 0;
    eager_steps_left_ = eager_spell;
    add_note(*report_,
             "The loss kept changing its ops or shapes, so steps could not be replayed and ran op "
             "by op, unfused and on one replica. Pad batches to a few shapes.");
  }
  return {std::move(value), views_, tensors_, variant_->compiled.threads, is_updated_};
}

void StepRunner::count_step() {
  TrainerReport& report = *report_;
  const StrategyImpl& strategy = StrategyImpl::of(strategy_);
  if (variant_ == nullptr) {
    ++report.eager_steps;
    report.strategy = "single";
    report.replicas = 1;
    report.threads = strategy.threads();
    report.rows_per_replica[0] += rows_;
    return;
  }
  const Compiled& compiled = variant_->compiled;
  const std::size_t replicas = compiled.rows_per_replica.size();
  report.replayed_steps += has_built_ ? 0 : 1;
  report.strategy = compiled.is_mirrored ? "mirrored" : "single";
  report.replicas = std::max(static_cast<int>(replicas), strategy.named_replicas());
  report.threads = compiled.threads;
  report.rows_per_replica.resize(std::max(report.rows_per_replica.size(), replicas));
  for (std::size_t replica = 0; replica < replicas; ++replica) {
    report.rows_per_replica[replica] += compiled.rows_per_replica[replica];
  }
}

std::vector<Gradient> StepRunner::backward(const Tensor& loss) {
  std::vector<Gradient> gradients(parameters_.size());
  std::vector<Tensor> others;
  if (loss.requires_grad()) {
    gradients = gradients_of(loss, literal(1, loss.dtype()).reshape(loss.shape()), parameters_, {},
                             &others);
  }
  const std::vector<Gradient> earlier = journal_->take_gradients();  // From the loss's `backward`.
  const Override<bool> off(this_thread.grad_enabled, false);
  bool any = false;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (!parameters_[index].requires_grad()) {
      gradients[index] = {};
    } else if (!earlier.empty()) {
      accumulate(gradients[index], earlier[index], parameters_[index].shape());
    }
    any = any || gradients[index].values.defined();
  }
  const bool is_cut_off = !any && !loss.requires_grad() && this_thread.recorder != nullptr &&
                          comes_from_parameter(recorder_.graph(), recorder_.find(loss));
  inspect_({*batch_, any, is_cut_off, others});
  return gradients;
}

Tensor StepRunner::run_eagerly(const Loss& loss, const Batch& batch) {
  const Override<Journal*> journalled(this_thread.journal, journal_);
  const Tensor value = loss(batch);
  check_loss(value);
  tensors_ = backward(value);
  const PlainOps plain;
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    Gradient& gradient = tensors_[index];
    for (Tensor* part : {&gradient.values, &gradient.rows}) {
      if (part->defined()) {  // A user's gradient may be a parameter itself.
        *part = is_private(*part) ? *part : part->clone();
      }
    }
    views_[index] = gpus_ == 0 ? view_of(gradient) : GradientView();
  }
  return value.detach();
}

Tensor StepRunner::run_recorded(const Loss& loss, const Batch& batch) {
  recorder_.begin(Tensors(batch.begin(), batch.size()));
  lost_changes_ = nullptr;
  Tensor value;
  Entry* entry = nullptr;
  try {
    const Override<Recorder*> recording(this_thread.recorder, &recorder_);
    const Override<Journal*> journalled(this_thread.journal, journal_);
    const Tensor result = loss(batch);
    if (lost_changes_) {
      std::rethrow_exception(lost_changes_);
    }
    check_loss(result);
    value = impl(result).storage->is_pending() ? result.detach() : result.detach().clone();
    entry = &entry_with_backward(result);
  } catch (...) {
    value = {};
    recorder_.end_after_error();
    throw;
  }

  recorder_.release_tape();
  try {
    execute(*entry, &value);
  } catch (...) {
    recorder_.end();
    throw;
  }
  recorder_.end();
  if (!is_updated_) {
    collect_gradients(*entry);
  }
  return value;
}

void StepRunner::run_so_far() {
  recorder_.find_kept(kept_);
  if (kept_.empty() && !recorder_.has_assignments()) {
    return;
  }
  add_note(*report_,
           "The loss reads values (with item(), by printing, in a HostOp or after a change in "
           "place), so each step runs as several programs.");
  start_key(KeyKind::so_far);
  Entry* const entry = find_entry();
  try {
    execute(entry != nullptr ? *entry : add_entry({}), nullptr);
  } catch (...) {
    if (recorder_.has_assignments()) {
      lost_changes_ = std::current_exception();
    }
    throw;
  }
}

StepRunner::Entry& StepRunner::entry_with_backward(const Tensor& loss) {
  const std::size_t loss_inputs = recorder_.inputs().size();
  std::vector<std::int64_t> loss_key;
  if (recorder_.tape_is_implied()) {
    start_key(KeyKind::loss);
    key_.push_back(recorder_.find(loss));
    for (const Tensor& parameter : parameters_) {
      key_.push_back(parameter.requires_grad() ? recorder_.find(parameter) : -1);
    }
    if (Entry* const entry = find_entry()) {
      return *entry;
    }
    loss_key = key_;
  }

  const auto start = std::chrono::steady_clock::now();
  std::vector<GradientValues> gradients = as_results(backward(loss));
  facts_.backward_seconds += seconds_since(start);
  if (recorder_.tape_is_implied()) {
    const std::span<const Recorder::Input> added = recorder_.inputs().subspan(loss_inputs);
    if (std::all_of(added.begin(), added.end(),
                    [](const Recorder::Input& input) { return input.storage->is_literal; })) {
      key_ = std::move(loss_key);
      Entry& entry = add_entry(std::move(gradients));
      entry.recorded_inputs = loss_inputs;
      for (const Recorder::Input& input : added) {
        entry.constants.push_back(input.tensor);
      }
      return entry;
    }
  }
  start_key(KeyKind::loss_and_backward);
  for (const GradientValues& gradient : gradients) {
    key_.insert(key_.end(), {gradient.values, gradient.rows});
  }
  Entry* const entry = find_entry();
  return entry != nullptr ? *entry : add_entry(std::move(gradients));
}

std::vector<StepRunner::GradientValues> StepRunner::as_results(std::vector<Gradient> gradients) {
  // A result is read in the workspace and summed in place, so each needs memory of its own there.
  const Override<bool> off(this_thread.grad_enabled, false);
  for (Gradient& gradient : gradients) {
    for (Tensor* part : {&gradient.values, &gradient.rows}) {
      if (part->defined()) {
        *part = is_private(*part) && impl(*part).storage->is_pending() ? *part : part->clone();
      }
    }
  }
  std::vector<GradientValues> results;
  results.reserve(gradients.size());
  for (const Gradient& gradient : gradients) {
    results.push_back({gradient.values.defined() ? recorder_.find(gradient.values) : -1,
                       gradient.rows.defined() ? recorder_.find(gradient.rows) : -1});
  }
  return results;
}

}  // namespace tensorlite::detail
