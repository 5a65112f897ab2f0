#include "train/step_runner.h"

#include <algorithm>

#include "backends/hardware.h"
#include "core/thread_state.h"
#include "io/hash.h"

namespace tensorlite::detail {
namespace {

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
  if (options.gpus.empty() && options.precision == Precision::tf32) {
    fail("Trainer: only GPUs have TF32. Name a GPU, or use float32 or bfloat16.");
  }
  return options;
}

std::string precision_note(const EngineOptions& options) {
  if (options.precision == Precision::tf32) {
    return "Products and convolutions round their operands to TF32, as asked.";
  }
  const std::string obstacle = options.gpus.empty() ? bfloat16_obstacle() : "";
  return text("Large products and convolutions take and give bfloat16, as asked.{}",
              obstacle.empty()
                  ? ""
                  : text(" That gains nothing here, since {}: float32 is faster.", obstacle));
}

std::int64_t count_blocks(RowTree tree, RowRange subtree) {
  return tree.is_block(subtree) ? 1
                                : count_blocks(tree, subtree.halves().first) +
                                      count_blocks(tree, subtree.halves().second);
}

std::string gathering_note(const Node& node, std::span<const HostKernelPtr> host_kernels) {
  const bool is_host = node.op == Op::host;
  return text(
      "The op '{}' needs all the rows of the batch at once, so the replicas gather them and it "
      "runs whole.{}",
      is_host ? host_kernels[node.attributes[HostAttributes::kernel]]->name : name_of(node.op),
      is_host ? " Give the HostOp a row rule if it has one." : "");
}

}  // namespace

void check_loss(const Tensor& loss) {
  if (!loss.defined() || loss.numel() != 1 || !is_floating(loss.dtype())) {
    fail(
        "Trainer: the loss returned {}, not one floating-point element. Reduce it with mean or "
        "sum.",
        loss);
  }
}

StepRunner::StepRunner(const Strategy& strategy, TrainedModel& model, Training& training,
                       Journal& journal)
    : model_(model),
      training_(training),
      journal_(journal),
      recorder_([this] { run_so_far(); }),
      never_records_(recording_is_off()) {
  use(strategy);
}

void StepRunner::use(const Strategy& strategy) {
  EngineOptions options = hardware_for(StrategyImpl::of(strategy), model_.parameters());
  options.on_held_back = [&training = training_](std::int64_t step) {
    training.optimizer.take_back(training.steps + 1 - step);
    training.steps = std::min(training.steps, step - 1);
  };
  if (options.precision != Precision::float32) {
    training_.note(precision_note(options));
  }
  gradients_.clear();
  misses_in_a_row_ = 0;
  table_.reset();
  programs_ = std::make_unique<Programs>(strategy, std::move(options), recorder_);
  training_.device = hardware().device;
  if (is_gpu(training_.device)) {
    table_.emplace(hardware().gpus);
    if (training_.accumulator.length() > 1) {
      training_.note(
          "With accumulate_steps, each step waits for the GPU. A larger batch does not.");
    }
  }
}

Computed StepRunner::run(const Loss& loss, const Task& task, bool is_step, StepFacts& facts) {
  task_ = task;
  is_step_ = is_step;
  facts_ = &facts;
  // A worker loads only its share of each batch, and so has no table.
  if (!table_ || task.piece.count > 1) {
    return run_on(loss, *task.batch);
  }
  if (const std::optional<Tensor> rows = table_->rows_of(*task.batch)) {
    return run_on([&](const Batch& numbers) { return loss(table_->gather(numbers[0])); }, {*rows});
  }
  Computed computed = run_on(loss, *task.batch);
  table_->offer_room(*task.batch);
  return computed;
}

Computed StepRunner::run_on(const Loss& loss, const Batch& batch) {
  batch_ = &batch;
  is_updated_ = false;
  programs_->begin(batch, task_.piece);
  if (never_records_ && task_.exchange == nullptr) {
    training_.note("TENSORLITE_EAGER is set, so steps run op by op, unfused and on one replica.");
    facts_->eager_rows = batch.rows();
    facts_->threads = StrategyImpl::of(hardware().strategy).threads();
    Tensor value = run_eagerly(loss);
    return {std::move(value), gradients_, facts_->threads, false};
  }
  if (never_records_) {
    training_.note(
        "TENSORLITE_EAGER is set, but the steps of a cluster's job are always recorded.");
  }

  Tensor value = run_recorded(loss);
  facts_->programs_built += programs_->built;
  facts_->planning_seconds += programs_->planning_seconds;
  // Running op by op would be quicker then, but would sum in another order.
  constexpr int patience = 48;
  misses_in_a_row_ = programs_->built > 0 ? misses_in_a_row_ + 1 : 0;
  if (misses_in_a_row_ == patience) {
    training_.note(
        "The loss kept changing its ops or shapes, so steps could not be replayed and each built a "
        "program. Pad batches to a few shapes.");
  }
  return {std::move(value), gradients_, facts_->threads, is_updated_};
}

Tensor StepRunner::run_eagerly(const Loss& loss) {
  const Override<Journal*> journalled(this_thread.journal, &journal_);
  const Tensor value = loss(*batch_);
  check_loss(value);
  gradients_ = backward(value);
  const PlainOps plain;
  for (Gradient& gradient : gradients_) {
    for (Tensor* part : {&gradient.values, &gradient.rows}) {
      if (part->defined()) {  // A user's gradient may be a parameter itself.
        *part = is_private(*part) ? *part : part->clone();
      }
    }
  }
  return value.detach();
}

Tensor StepRunner::run_recorded(const Loss& loss) {
  recorder_.begin(Tensors(batch_->begin(), batch_->size()));
  lost_changes_ = nullptr;
  Tensor value;
  Entry* entry = nullptr;
  try {
    const Override<Recorder*> recording(this_thread.recorder, &recorder_);
    const Override<Journal*> journalled(this_thread.journal, &journal_);
    const Tensor result = loss(*batch_);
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
  if (!programs_->has_work()) {
    return;
  }
  training_.note(
      "The loss reads values (with item(), by printing, in a HostOp or after a change in place), "
      "so "
      "each step runs as several programs.");
  programs_->start_key(so_far);
  Entry* const entry = programs_->find();
  try {
    execute(entry != nullptr ? *entry : programs_->add(), nullptr);
  } catch (...) {
    if (recorder_.has_assignments()) {
      lost_changes_ = std::current_exception();
    }
    throw;
  }
}

void StepRunner::note_limits(const Compiled& compiled) {
  // A short last batch is not worth a word, so only the first is looked at.
  if (const std::optional<Cut> cut = compiled.cut(); !std::exchange(has_built_, true) && cut) {
    const int named = StrategyImpl::of(hardware().strategy).named_replicas();
    const int sharers = cut->processes * std::max(named, 1);
    if (const std::int64_t blocks = count_blocks(cut->tree, cut->tree.all()); blocks < sharers) {
      training_.note(text(
          "A batch of {} rows is {} block{}, so some of the {} {} get no rows. Use a larger batch.",
          cut->tree.rows, blocks, blocks == 1 ? "" : "s", sharers,
          named > 1 ? "replicas" : "workers"));
    }
  }
  for (const Node& node : compiled.gathered) {
    training_.note(gathering_note(node, recorder_.host_kernels()));
  }
  for (const std::string& note : programs_->way().executable->notes()) {
    training_.note(note);
  }
}

std::uint64_t StepRunner::hash_inputs(std::size_t count) const {
  const PlainOps plain;
  std::uint64_t hash = 0;
  for (const Recorder::Input& input : recorder_.inputs().first(count)) {
    const auto holds_it = [&](const Tensor& own) {
      return impl(own).storage.get() == input.storage.get();
    };
    hash = std::ranges::any_of(*batch_, holds_it) ? hash : hash_of(input.tensor, hash);
  }
  return hash;
}

void StepRunner::execute(Entry& entry, const Tensor* loss) {
  const int built = programs_->built;
  const Programs::Variant& variant = programs_->prepare(entry);
  const Compiled& compiled = variant.compiled;
  const Compiled::Way& way = programs_->way();
  if (programs_->built > built) {
    note_limits(compiled);
  }
  if (task_.exchange != nullptr) {
    // Replicas that the clock chooses come and go, so to the job they are one.
    const std::int64_t own = rows_of(compiled.piece, batch_->rows()).count;
    task_.exchange->before_program(
        {variant.fingerprint, loss != nullptr, entry.gradients, entry.graph, entry.goals.results,
         compiled, compiled.is_tuned() ? std::span(&own, 1) : std::span(way.rows_per_replica),
         [this, loss] {
           return hash_inputs(loss != nullptr ? loss_inputs_ : recorder_.inputs().size());
         }});
  }
  Bindings bindings = programs_->bindings();
  bindings.exchange = task_.exchange;
  bindings.step = task_.step + 1;
  // A user's gradient that read values has had the loss computed already. And a GPU that finds a
  // fault later holds back only this program's changes, so any others need the outcome now.
  is_updated_ = loss != nullptr && task_.may_update && is_gpu(training_.device) &&
                training_.optimizer.may_be_queued() && !training_.accumulator.is_in_use() &&
                batch_->rows() > 0 && impl(*loss).storage->is_pending() && !journal_.has_saved();
  if (is_updated_) {
    const PlainOps plain;
    bindings.update = &training_.optimizer.device_update(entry.gradients);
    bindings.loss = &impl(*loss);
  } else {
    journal_.save_noted();
  }
  programs_->run(bindings);
  if (is_updated_) {
    training_.optimizer.count_queued(entry.gradients);
  }
  if (task_.exchange != nullptr) {
    task_.exchange->ran_program(way.executable->waits().for_weights);
  }
  if (loss == nullptr || task_.exchange != nullptr) {
    programs_->stop_clock();
  }
  ++facts_->programs_run;
  facts_->flops += compiled.flops;
  facts_->fused_kernels += compiled.fused_kernels;
  facts_->crowding = way.crowding;
  facts_->threads = way.threads;
  facts_->rows_per_replica = way.rows_per_replica;
}

}  // namespace tensorlite::detail
