// How a StepRunner finds, builds and runs the program for a recording.

#include <algorithm>

#include "core/thread_state.h"
#include "data/batch_origin.h"
#include "train/step_runner.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_entries = 64;
constexpr std::size_t most_variants = 4;

std::string gathering_note(const Node& node, std::span<const HostKernelPtr> host_kernels) {
  const bool is_host = node.op == Op::host;
  return text(
      "The op '{}' needs all the rows of the batch at once, so the replicas gather them and it "
      "runs whole.{}",
      is_host ? host_kernels[node.attributes[HostAttributes::kernel]]->name : name_of(node.op),
      is_host ? " Give the HostOp a row rule if it has one." : "");
}

/// Leaves out strides, which may differ between processes that compute the same.
std::uint64_t fingerprint_of(const Graph& graph, const Goals& goals, std::int64_t rows) {
  std::uint64_t hash = rows;
  const auto add = [&hash](const auto& numbers) {
    hash = derive_key(hash, numbers.size());
    for (const auto number : numbers) {
      hash = derive_key(hash, static_cast<std::uint64_t>(number));
    }
  };
  for (const Node& node : graph) {
    add(std::array{static_cast<int>(node.op), static_cast<int>(node.layout.dtype)});
    add(node.attributes);
    add(node.inputs);
    add(node.layout.shape);
  }
  add(goals.kept);
  add(goals.results);
  return hash;
}

/// The position of `tensor` in `batch`, or the batch's size.
std::size_t position_in(const Batch& batch, const Tensor& tensor) {
  return std::find_if(batch.begin(), batch.end(),
                      [&](const Tensor& each) { return each.is_same(tensor); }) -
         batch.begin();
}

}  // namespace

void StepRunner::start_key(KeyKind kind) {
  const std::span<const std::int64_t> structure = recorder_.structure();
  key_.assign(structure.begin(), structure.end());
  key_.insert(key_.begin(), {static_cast<std::int64_t>(kind), rows_, std::ssize(structure)});
  if (step_.work.share != nullptr) {
    mark_own_rows();
    key_.insert(key_.end(), {share_.first, share_.rows, share_.is_first ? 1 : 0,
                             std::ssize(share_.own_rows_only)});
    key_.insert(key_.end(), share_.own_rows_only.begin(), share_.own_rows_only.end());
  }
}

void StepRunner::mark_own_rows() {
  share_.first = step_.work.share->first;
  share_.rows = step_.work.share->rows;
  share_.is_first = step_.work.share->is_first;
  share_.spreads_results = step_.work.share->spreads_results;
  share_.own_rows_only.clear();
  if (step_.work.reads_own_rows_only && rows_ >= 2) {
    for (const Recorder::Input& input : recorder_.inputs()) {
      share_.own_rows_only.push_back(!input.tensor.requires_grad() && input.tensor.dim() > 0 &&
                                     input.tensor.size(0) == rows_ &&
                                     position_in(*batch_, input.tensor) < batch_->size());
    }
  }
  // The backward pass adds inputs to a recording, but only the first time that it is seen.
  while (!share_.own_rows_only.empty() && !share_.own_rows_only.back()) {
    share_.own_rows_only.pop_back();
  }
}

StepRunner::Entry* StepRunner::find_entry() {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [this](const Entry& entry) { return entry.key == key_; });
  if (found == entries_.end()) {
    return nullptr;
  }
  entries_.splice(entries_.begin(), entries_, found);
  return &entries_.front();
}

StepRunner::Entry& StepRunner::add_entry(std::vector<GradientValues> gradients) {
  const auto start = std::chrono::steady_clock::now();
  if (entries_.size() == most_entries) {
    entries_.pop_back();
  }
  std::vector<GradientResults> results;
  results.reserve(gradients.size());
  int next = 0;
  for (const GradientValues& gradient : gradients) {
    results.push_back({gradient.values >= 0 ? next++ : -1, gradient.rows >= 0 ? next++ : -1});
  }
  entries_.push_front({key_,
                       recorder_.graph(),
                       std::move(gradients),
                       std::move(results),
                       recorder_.inputs().size(),
                       {},
                       {}});
  count_planning(seconds_since(start));
  return entries_.front();
}

void StepRunner::count_planning(double seconds) {
  report_->planning_seconds += seconds;
  facts_.planning_seconds += seconds;
}

StepRunner::Variant& StepRunner::variant_for(Entry& entry) {
  for (Variant& variant : entry.variants) {
    if (variant.kept == kept_) {
      return variant;
    }
  }
  const auto start = std::chrono::steady_clock::now();
  Goals goals{kept_, {}};
  for (const GradientValues& gradient : entry.gradients) {
    for (const int value : {gradient.values, gradient.rows}) {
      if (value >= 0) {
        goals.results.push_back(value);
      }
    }
  }
  Compiled compiled =
      compile(StrategyImpl::of(strategy_), backend_for(device_), *engine_, gpus_, entry.graph,
              goals, rows_, step_.work.share != nullptr ? &share_ : nullptr);
  for (const Node& node : compiled.gathered) {
    add_note(*report_, gathering_note(node, recorder_.host_kernels()));
  }
  for (const std::string& note : compiled.executable->notes()) {
    add_note(*report_, note);
  }
  if (entry.variants.size() == most_variants) {
    entry.variants.pop_back();
  }
  entry.variants.push_front(
      {kept_, std::move(compiled), goals.results, fingerprint_of(entry.graph, goals, rows_)});
  has_built_ = true;
  ++report_->programs_built;
  count_planning(seconds_since(start));
  facts_.is_unreplayed = true;
  return entry.variants.front();
}

void StepRunner::bind_inputs(const Entry& entry, const Compiled& compiled) {
  inputs_.clear();
  for (const Recorder::Input& input : recorder_.inputs().first(entry.recorded_inputs)) {
    inputs_.push_back(input.memory());
  }
  for (const std::vector<Tensor>* constants : {&entry.constants, &compiled.constants}) {
    for (const Tensor& constant : *constants) {
      inputs_.push_back(impl(constant).memory());
    }
  }
  for (std::size_t index = 0; step_.work.share != nullptr && index < share_.own_rows_only.size();
       ++index) {
    if (share_.own_rows_only[index]) {
      const std::size_t position = position_in(*batch_, recorder_.inputs()[index].tensor);
      inputs_[index] = BatchOrigin::find(*batch_, position, {share_.first, share_.rows})
                           .value_or(inputs_[index]);
    }
  }
}

void StepRunner::execute(Entry& entry, const Tensor* loss) {
  recorder_.find_kept(kept_);
  Variant& variant = variant_for(entry);
  bind_inputs(entry, variant.compiled);
  if (StepExchange* const exchange = step_.work.exchange) {
    exchange->before_program({variant.fingerprint, loss != nullptr, entry.graph, inputs_,
                              entry.results, variant.results, variant.compiled.is_part,
                              variant.compiled.rows_per_replica});
  }
  kept_storages_.clear();
  for (const int value : kept_) {
    kept_storages_.push_back(&recorder_.result(value));
  }
  Bindings bindings{inputs_, kept_storages_, recorder_.host_kernels(), step_.work.exchange,
                    step_.number};
  // A user's gradient that read values has had the loss computed already. And a GPU that finds a
  // fault later holds back only this program's changes, so any others need the outcome now.
  is_updated_ = loss != nullptr && step_.optimizer != nullptr &&
                impl(*loss).storage->is_pending() && !journal_->has_saved();
  if (is_updated_) {
    const PlainOps plain;
    bindings.update = &step_.optimizer->device_update(entry.results);
    bindings.loss = &impl(*loss);
  } else {
    journal_->save_noted();
  }
  variant.compiled.executable->run(bindings);
  if (is_updated_) {
    step_.optimizer->count_queued(entry.results);
  }
  variant_ = &variant;
  ++facts_.programs_run;
  facts_.flops += variant.compiled.flops;
  facts_.crowding = variant.compiled.crowding;
}

void StepRunner::collect_gradients(const Entry& entry) {
  const Executable& executable = *variant_->compiled.executable;
  tensors_.resize(gpus_ > 0 ? parameters_.size() : 0);
  const auto copy_of = [&](int result, int value, Device device) {
    const Layout& layout = entry.graph[value].layout;
    return make_tensor(contiguous_layout(layout.shape, layout.dtype),
                       executable.result(result).copy, device);
  };
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const GradientValues& gradient = entry.gradients[index];
    const GradientResults& results = entry.results[index];
    if (gradient.values >= 0 && gpus_ > 0) {
      const Device device = parameters_[index].device();
      tensors_[index] = {
          copy_of(results.values, gradient.values, device),
          gradient.rows >= 0 ? copy_of(results.rows, gradient.rows, device) : Tensor()};
    } else if (gradient.values >= 0) {
      views_[index].values = executable.result(results.values).addends;
      if (gradient.rows >= 0) {
        views_[index].rows =
            reinterpret_cast<std::int64_t*>(executable.result(results.rows).addends.data);
        views_[index].row_count = entry.graph[gradient.rows].layout.numel();
      }
    }
  }
}

}  // namespace tensorlite::detail
