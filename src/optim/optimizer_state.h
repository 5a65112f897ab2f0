#pragma once

#include <tensorlite/optim/optimizer.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor_impl.h"
#include "core/update.h"

namespace tensorlite::detail {

class OptimizerState : public std::enable_shared_from_this<OptimizerState> {
 public:
  /// Which step the schedule is asked for, where updates are not one to a step.
  struct Pace {
    std::int64_t first_step = 0;  // That of the update that has `first_update` before it.
    std::int64_t first_update = 0;
    std::int64_t steps_per_update = 1;
  };

  /// `names` may be null.
  OptimizerState(const std::vector<Tensor>& parameters, const nn::Parameters* names,
                 const optim::Algorithm& algorithm, const OptimizerOptions& options);
  static OptimizerState& of(const Optimizer& optimizer) { return *optimizer.state_; }

  /// Each parameter once, in the order given.
  [[nodiscard]] const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Theirs in the module, or "#" and the position.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Throws Error for a parameter that was neither told to train nor frozen.
  void require_decided() const;
  /// For messages: "the gradient of 'NAME'" for the first that is not finite, or "a gradient".
  [[nodiscard]] std::string culprit(std::span<const Gradient> gradients) const;

  /// One update, from a gradient per parameter; one without values leaves its parameter alone. It
  /// is made on the GPU if the thread or the parameters have one. False, with nothing changed but
  /// the gradients, unless they are finite.
  [[nodiscard]] bool update(std::span<const Gradient> gradients, int threads);
  /// The two halves of that on the host, between which workers add up the squares. A sliced
  /// parameter's gradient may be just the slice. The others' count only `with_whole`.
  [[nodiscard]] ExactSum measure(std::span<const Gradient> gradients, int threads, bool with_whole);
  [[nodiscard]] bool apply(std::span<const Gradient> gradients, double squares);
  /// The norm of the last update's gradients before clipping, once, if it was taken.
  [[nodiscard]] std::optional<double> take_norm() { return std::exchange(norm_, std::nullopt); }
  void set_norm(double norm) { norm_ = norm; }
  /// On GPUs that takes a pass of its own, and a wait.
  void measure_on_gpus(bool measures) { measures_on_gpus_ = measures; }
  /// Whether GPUs can make an update without the host's help.
  [[nodiscard]] bool may_be_queued() const { return !is_custom() && !measures_on_gpus_; }
  /// The time spent so far on adding the replicas' parts.
  [[nodiscard]] double summing_seconds() const { return summing_seconds_; }

  /// The next update, for GPUs to make at the end of a program. Once it is queued, `count_queued`.
  [[nodiscard]] const DeviceUpdate& device_update(std::span<const GradientResults> gradients);
  void count_queued(std::span<const GradientResults> gradients);
  /// Uncounts the last updates that were queued, which the GPUs have held back.
  void take_back(std::int64_t updates);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] bool has_updated_any() const {
    return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.steps > 0; });
  }
  [[nodiscard]] double learning_rate() const;
  [[nodiscard]] double unscheduled_rate() const;
  void set_learning_rate(double rate);
  void set_pace(const Pace& pace) { pace_ = pace; }
  /// Of the settings that shape the next update, the schedule apart.
  [[nodiscard]] std::uint64_t fingerprint() const;
  [[nodiscard]] Tensor average(const Tensor& parameter) const;
  [[nodiscard]] StateDict state_dict() const;
  /// The name in `state_dict` of a parameter's "steps", or of one of its `kept_names`.
  [[nodiscard]] std::string key_of(std::size_t index, std::string_view what) const;
  /// Takes version 1 too, whose entries go by position. Throws Error, changing nothing, unless
  /// `saved` fits.
  void load(const StateDict& saved);

  // For optim::Custom.

  /// What its update comes to, by parameter. Nothing has been changed yet.
  struct Directions {
    std::vector<Gradient> directions;
    std::vector<StateDict> states;
  };
  /// Calls a function whose ops are then run as one program.
  using Compile = std::function<void(const std::function<void()>&)>;

  [[nodiscard]] bool is_custom() const { return std::holds_alternative<optim::Custom>(algorithm_); }
  void compile_with(Compile compile) { compile_ = std::move(compile); }
  /// For gradients without parts, whose squares add up to `squares`.
  [[nodiscard]] Directions directions(std::span<const Gradient> gradients, double squares) const;
  [[noreturn]] void refuse_directions(std::span<const Gradient> directions) const;
  [[nodiscard]] const StateDict& custom_state(std::size_t index) const {
    return slots_[index].custom;
  }

  // For workers that each keep a slice of the state.

  /// By parameter: `first`, `second` and `average`, where they are kept.
  using Arrays = std::vector<std::array<Tensor, 3>>;
  /// Gives all workers' slices end to end, or only those of the averages.
  using Fetch = std::function<Arrays(bool only_averages)>;

  void fetch_with(Fetch fetch) { fetch_ = std::move(fetch); }
  /// Lets go of all but these elements of a parameter's state, until a `load` or an `update`. The
  /// last `spare` of them are a second copy of another worker's, and do not count in the norm.
  void keep_slice(std::size_t index, RowRange elements, std::int64_t spare);
  /// Has all of the state here again.
  void fetch_slices();
  [[nodiscard]] const std::optional<RowRange>& slice_of(std::size_t index) const {
    return slots_[index].slice;
  }

  // For a strategy that keeps the state, and makes the updates, elsewhere.

  /// The names of UpdateItem's `first`, `second` and `average`, or null for one that is not kept.
  [[nodiscard]] std::array<const char*, 3> kept_names() const;
  [[nodiscard]] std::array<Tensor*, 3> kept_of(std::size_t index);
  [[nodiscard]] double initial_second() const;
  [[nodiscard]] std::optional<double> clip_norm() const { return clip_norm_; }
  [[nodiscard]] std::optional<double> clip_value() const { return clip_value_; }
  /// The updates that have reached a parameter.
  [[nodiscard]] std::int64_t steps_of(std::size_t index) const { return slots_[index].steps; }
  void set_counts(std::int64_t steps, std::span<const std::int64_t> by_parameter);
  /// The schedule's factor after so many updates, and a parameter's update number `step` with it.
  [[nodiscard]] double schedule_factor(std::int64_t steps) const;
  [[nodiscard]] UpdateRule rule_at(std::size_t index, std::int64_t step, double factor) const;
  /// How often `load` has replaced the state.
  [[nodiscard]] std::int64_t loads() const { return loads_; }

 private:
  /// A parameter's settings and state. The tensors are made at its first update.
  struct Slot {
    std::optional<double> learning_rate;
    std::optional<double> weight_decay;
    std::int64_t steps = 0;
    Tensor first;
    Tensor second;
    Tensor average;
    std::optional<RowRange> slice;
    std::int64_t spare = 0;
    StateDict custom;  // Made at once, though its zeros take no memory until they are read.
  };
  struct Kept {
    const char* name;
    Tensor Slot::*tensor;
  };

  /// Queued updates in a row that changed the same parameters.
  struct Streak {
    std::vector<bool> changed;
    std::int64_t updates = 0;
  };

  [[nodiscard]] UpdateRule next_rule(std::size_t index, double factor, const Slot* previous,
                                     const UpdateRule* previous_rule);
  [[nodiscard]] std::size_t index_of(std::string_view op, const Tensor& parameter) const;
  [[nodiscard]] bool update_on(Device gpu, std::span<const Gradient> gradients);
  [[nodiscard]] bool is_reached(std::size_t index, const Gradient& gradient) const {
    return gradient.values.defined() && parameters_[index].requires_grad();
  }
  /// The slots with their whole state, or at least with their whole averages.
  [[nodiscard]] std::vector<Slot> whole_slots(bool only_averages) const;
  void make_state(Slot& slot, const Tensor& parameter) const;
  [[nodiscard]] bool update_by_rule(std::span<const Gradient> gradients, int threads);
  [[nodiscard]] bool update_custom(std::span<const Gradient> gradients, int threads);
  [[nodiscard]] StateDict first_custom_state(std::size_t index) const;
  [[nodiscard]] double squares_on_gpu(std::span<const Gradient> gradients) const;
  void save_in_journal();
  [[nodiscard]] StateDict migrated(const StateDict& state) const;
  void check_fits(const StateDict& state) const;

  std::vector<Tensor> parameters_;
  std::vector<std::string> names_;
  std::vector<Slot> slots_;
  std::vector<Kept> kept_;  // The tensors of a slot that this optimizer uses.
  optim::Algorithm algorithm_;
  optim::Schedule schedule_;
  Pace pace_;
  std::optional<double> average_decay_;
  std::optional<double> replaced_rate_;
  std::int64_t steps_ = 0;
  std::int64_t loads_ = 0;
  Update update_;
  DeviceUpdate device_update_;
  std::deque<Streak> queued_;
  double summing_seconds_ = 0;
  Fetch fetch_;
  Compile compile_ = [](const std::function<void()>& call) { call(); };
  std::optional<double> clip_norm_;  // An own optimizer clips before its rule, and not in it.
  std::optional<double> clip_value_;
  std::optional<double> norm_;
  bool measures_on_gpus_ = false;
  mutable std::vector<Slot> with_averages_;  // Once they have been fetched, until the next update.
  std::unique_ptr<Updater> updater_;
};

}  // namespace tensorlite::detail
