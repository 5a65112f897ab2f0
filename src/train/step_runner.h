#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "core/journal.h"
#include "strategy/team.h"
#include "train/gpu_table.h"
#include "train/programs.h"
#include "train/report/meter.h"
#include "train/trained_model.h"

namespace tensorlite::detail {

/// Computes a loss and its gradients: records the loss, finds or builds the program for that
/// recording, and runs it.
class StepRunner {
 public:
  using Loss = std::function<Tensor(const Batch&)>;

  /// It enters in `journal` what the loss changes.
  StepRunner(const Strategy& strategy, TrainedModel& model, Training& training, Journal& journal);

  /// Goes on with `strategy`'s hardware, and forgets the programs and the work of the last.
  void use(const Strategy& strategy);
  [[nodiscard]] const Hardware& hardware() const { return programs_->hardware(); }
  [[nodiscard]] Engine& engine() const { return *hardware().engine; }

  /// For a step, or else a probe. It adds what it finds out to `facts`.
  Computed run(const Loss& loss, const Task& task, bool is_step, StepFacts& facts);
  /// The last run's update has been made. Its time counts in the choice of how to use the cores.
  void stop_clock() { programs_->stop_clock(); }

 private:
  using Entry = Programs::Entry;
  enum KeyKind : std::uint8_t { so_far, loss_alone, loss_and_backward };

  Computed run_on(const Loss& loss, const Batch& batch);
  Tensor run_eagerly(const Loss& loss);
  Tensor run_recorded(const Loss& loss);
  void run_so_far();
  /// With `loss`, it is the step's last program.
  void execute(Entry& entry, const Tensor* loss);
  void note_limits(const Compiled& compiled);
  [[nodiscard]] std::uint64_t hash_inputs(std::size_t count) const;

  // In step_gradients.cpp.
  [[nodiscard]] std::vector<Gradient> backward(const Tensor& loss);
  void inspect(const Tensor& loss, bool has_parameter, std::span<const Tensor> other_leaves);
  Entry& entry_with_backward(const Tensor& loss);
  void list_results(std::vector<Gradient> gradients, Entry& entry);
  void collect_gradients(const Entry& entry);

  TrainedModel& model_;
  Training& training_;
  Journal& journal_;
  Recorder recorder_;
  std::unique_ptr<Programs> programs_;
  std::optional<GpuTable> table_;
  bool never_records_;
  bool has_built_ = false;
  int misses_in_a_row_ = 0;

  // Of the run in progress, or the last.
  Task task_;
  std::size_t loss_inputs_ = 0;   // The backward pass adds more, in the steps that record it.
  const Batch* batch_ = nullptr;  // The task's, or the numbers of its rows in the table.
  bool is_step_ = false;
  StepFacts* facts_ = nullptr;
  bool is_updated_ = false;
  /// Has ended a program before its changes in place. The step fails even if the loss catches it.
  std::exception_ptr lost_changes_;
  std::vector<Gradient> gradients_;
};

/// Throws Error unless `loss` is one floating-point element.
void check_loss(const Tensor& loss);

}  // namespace tensorlite::detail
