#pragma once

#include <tensorlite/train/trainer.h>

#include <chrono>
#include <exception>
#include <list>
#include <vector>

#include "compiler/backend.h"
#include "core/journal.h"
#include "core/recorder.h"
#include "optim/optimizer_state.h"
#include "strategy/compile.h"
#include "strategy/team.h"
#include "train/gpu_table.h"
#include "train/report/meter.h"

namespace tensorlite::detail {

/// Computes a loss and its gradients: records the loss, finds or builds the program for that
/// recording, and runs it.
class StepRunner {
 public:
  using Loss = std::function<Tensor(const Batch&)>;

  /// What a run is part of.
  struct Step {
    std::int64_t number = 0;
    /// On GPUs, the optimizer whose update is to end the program, with no wait in between.
    OptimizerState* optimizer = nullptr;
    Work work{};
  };

  /// Where a loss's gradient goes.
  struct Reach {
    const Batch& batch;
    bool has_parameter = false;  // To at least one that is being trained.
    bool is_cut_off = false;     // Nowhere, though the loss is known to be computed from one.
    std::span<const Tensor> other_leaves;
  };

  struct Hooks {
    /// Called before a loss that may be new is acted on, and may throw to refuse it.
    std::function<void(const Reach&)> inspect;
    std::function<void(std::int64_t step)> on_held_back;  // As in EngineOptions.
  };

  /// Counts what it does in `report`, and enters in `journal` what the loss changes.
  StepRunner(const Strategy& strategy, std::vector<Tensor> parameters, TrainerReport& report,
             Journal& journal, Hooks hooks);

  /// Goes on with `strategy`'s hardware, and forgets the programs and the work of the last.
  void use(const Strategy& strategy);

  /// The first GPU that it computes on, or the CPU.
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] Engine& engine() const { return *engine_; }

  Computed run(const Loss& loss, const Batch& batch, const Step& step);
  /// Enters the last run in the report, as a step.
  void count_step();
  /// Of the runs since they were last cleared.
  [[nodiscard]] StepFacts& facts() { return facts_; }

 private:
  /// A gradient's values in a graph, or -1.
  struct GradientValues {
    int values = -1;
    int rows = -1;
  };
  struct Variant {
    std::vector<int> kept;
    Compiled compiled;
    std::vector<int> results;
    std::uint64_t fingerprint = 0;
  };
  /// A recording that has been seen, with its backward pass if it has one.
  struct Entry {
    std::vector<std::int64_t> key;
    Graph graph;
    std::vector<GradientValues> gradients;
    std::vector<GradientResults> results;  // Where those are among a program's results.
    std::size_t recorded_inputs = 0;
    std::vector<Tensor> constants;  // The inputs after those, which the backward pass brought.
    std::list<Variant> variants;    // By which results outlive the step.
  };

  [[nodiscard]] static double seconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Computed run_on(const Loss& loss, const Batch& batch, const Step& step);
  Tensor run_eagerly(const Loss& loss, const Batch& batch);
  Tensor run_recorded(const Loss& loss, const Batch& batch);
  void run_so_far();
  [[nodiscard]] std::vector<Gradient> backward(const Tensor& loss);
  Entry& entry_with_backward(const Tensor& loss);
  [[nodiscard]] std::vector<GradientValues> as_results(std::vector<Gradient> gradients);

  // In step_programs.cpp.
  enum class KeyKind : std::uint8_t { so_far, loss, loss_and_backward };
  void start_key(KeyKind kind);
  void mark_own_rows();
  Entry* find_entry();
  Entry& add_entry(std::vector<GradientValues> gradients);
  void count_planning(double seconds);
  Variant& variant_for(Entry& entry);
  /// With `loss`, it is the step's last program.
  void execute(Entry& entry, const Tensor* loss);
  void bind_inputs(const Entry& entry, const Compiled& compiled);
  void collect_gradients(const Entry& entry);

  Strategy strategy_;
  std::vector<Tensor> parameters_;
  TrainerReport* report_;
  Journal* journal_;
  std::function<void(const Reach&)> inspect_;
  std::function<void(std::int64_t step)> on_held_back_;
  Device device_;
  int gpus_ = 0;
  std::unique_ptr<Engine> engine_;
  std::optional<GpuTable> table_;
  Recorder recorder_;
  std::list<Entry> entries_;  // The most recently used first.
  bool never_records_;
  int misses_in_a_row_ = 0;
  int eager_steps_left_ = 0;

  // Of the run in progress, or the last.
  Step step_;
  const Batch* batch_ = nullptr;
  Share share_;  // The step's, for the recording in progress.
  std::int64_t rows_ = 0;
  bool is_updated_ = false;
  bool has_built_ = false;
  /// Has ended a program before its changes in place. The step fails even if the loss catches it.
  std::exception_ptr lost_changes_;
  StepFacts facts_;
  const Variant* variant_ = nullptr;  // Null: it was eager.
  std::vector<GradientView> views_;
  std::vector<Gradient> tensors_;

  // Kept so that their memory is.
  std::vector<std::int64_t> key_;
  std::vector<int> kept_;
  std::vector<Memory> inputs_;
  std::vector<Storage*> kept_storages_;
};

/// Adds `note` to the report unless it is there.
void add_note(TrainerReport& report, std::string_view note);

/// Throws Error unless `loss` is one floating-point element.
void check_loss(const Tensor& loss);

}  // namespace tensorlite::detail
