#pragma once

#include <algorithm>
#include <vector>

#include "core/state_check.h"
#include "optim/gradients.h"
#include "optim/optimizer_state.h"

namespace tensorlite::detail {

/// Adds up the gradients of a window of steps, each weighted by its batch's rows, into those of one
/// large batch. The bookkeeping follows from the batches' sizes alone, so all workers have the
/// same.
class Accumulator {
 public:
  struct Window {
    std::int64_t steps = 0;  // These three are of the open window.
    std::int64_t rows = 0;
    /// The rows that the window was expected to have, by which the sum has been divided. It is 0
    /// where a checkpoint of version 1 has left that unknown.
    std::int64_t unit = 0;
    std::int64_t absorbed = 0;  // The steps of earlier windows that made no update.
  };
  struct State {
    Window window;
    std::vector<Gradient> sums;  // By parameter.
  };

  Accumulator(OptimizerState& optimizer, std::int64_t length);

  [[nodiscard]] std::int64_t length() const { return length_; }
  /// Whether the next step's gradients go through here, and not straight to the optimizer.
  [[nodiscard]] bool is_in_use() const { return length_ > 1 || is_open(); }
  [[nodiscard]] bool is_open() const { return state_.window.steps > 0; }
  [[nodiscard]] std::vector<Gradient>& sums() { return state_.sums; }

  /// Has the next step end its window, however short that is.
  void set_ends_next(bool ends) { ends_next_ = ends; }
  [[nodiscard]] Portion portion(std::int64_t rows) const;
  /// Adds the next step's gradients and, if it is due, calls `update(gradients)`, which returns
  /// whether they were finite. So does this, and changes nothing unless they are.
  template <class Update>
  [[nodiscard]] bool take(std::span<const Gradient> gradients, std::int64_t rows,
                          const Update& update) {
    if (!is_in_use()) {
      return update(gradients);
    }
    const Portion own = portion(rows);
    join(gradients, own);
    return settle(own.is_due ? update(std::span(std::as_const(next_sums_)))
                             : std::ranges::all_of(next_sums_, is_finite),
                  own.is_due);
  }
  /// Counts a step, wherever its gradients were added. `steps` includes it.
  void count(std::int64_t rows, std::int64_t steps);
  /// Updates from the open window as it is, if that is finite.
  [[nodiscard]] bool finish(std::int64_t steps, int threads);

  /// These use the names of a trainer's state.
  void save(StateDict& state) const;
  /// Throws Error unless what `check` reads fits. For a state of version 1, `updates` gives the
  /// optimizer's count.
  [[nodiscard]] State read(StateCheck& check, const StateDict& state, std::int64_t steps,
                           std::optional<std::int64_t> updates) const;
  void load(State state, std::int64_t steps);

 private:
  [[nodiscard]] Window with(std::int64_t rows) const;
  void join(std::span<const Gradient> more, const Portion& portion);
  bool settle(bool is_finite, bool has_updated);
  void close(std::int64_t steps);
  void set_pace(std::int64_t steps);

  OptimizerState* optimizer_;
  std::int64_t length_;
  State state_;
  bool ends_next_ = false;
  std::vector<Gradient> next_sums_;  // Kept so that its memory is.
};

}  // namespace tensorlite::detail
