// The CTC loss and its gradient, by the forward-backward recursion of Graves and others (2006).
//
// The states are a row's labels with a blank before, between and after them. Their log
// probabilities are kept in double, as they grow with the length; only the differences between
// them go through the vectorised exponential.

#include <cmath>
#include <limits>

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/thread_pool.h"
#include "core/ops/sequence_errors.h"

namespace tensorlite::detail::cpu {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

template <class T>
class Ctc final : public Kernel {
 public:
  explicit Ctc(const KernelSpec& spec)
      : rows_(spec.inputs[0].shape[0]),
        steps_(spec.inputs[0].shape[1]),
        classes_(spec.inputs[0].shape[2]),
        longest_(spec.inputs[1].shape[1]),
        blank_(spec.attributes[0]),
        wants_gradient_(spec.attributes[1] != 0),
        threads_(threads_for(rows_ * steps_ * (2 * longest_ + 1), elements_per_thread / 16,
                             spec.threads)),
        thread_bytes_(round_up((steps_ + 5) * (2 * longest_ + 1) * sizeof(double), cache_line)) {
    scratch_bytes = threads_ * thread_bytes_;
  }

  void run(const Call& call) const override {
    parallel(threads_, threads_, [&](int thread) {
      const Range rows = share(rows_, threads_, thread);
      for (std::int64_t index = rows.begin; index < rows.end; ++index) {
        const Row row{call.input<T>(0) + index * steps_ * classes_,
                      call.input<std::int64_t>(1) + index * longest_,
                      call.input<std::int64_t>(2)[index], call.input<std::int64_t>(3)[index]};
        check(row, call.first_row + index);
        call.output_as<T>()[index] =
            run_row(row, reinterpret_cast<T*>(call.result(1)) + index * gradient_size(),
                    reinterpret_cast<double*>(call.scratch + thread * thread_bytes_));
      }
    });
  }

 private:
  struct Row {
    const T* log_probs;
    const std::int64_t* labels;
    std::int64_t steps;
    std::int64_t length;

    [[nodiscard]] std::int64_t states() const { return 2 * length + 1; }
  };

  void check(const Row& row, std::int64_t number) const {
    if (row.steps < 1 || row.steps > steps_) {
      fail_ctc_input_length(number, row.steps, steps_);
    }
    if (row.length < 0 || row.length > longest_) {
      fail_ctc_label_length(number, row.length, longest_);
    }
    std::int64_t needed = row.length;
    for (std::int64_t index = 0; index < row.length; ++index) {
      const std::int64_t label = row.labels[index];
      if (label < 0 || label >= classes_ || label == blank_) {
        fail_ctc_label(number, label, classes_, blank_);
      }
      needed += index > 0 && label == row.labels[index - 1] ? 1 : 0;
    }
    if (needed > row.steps) {
      fail_ctc_label_too_long(number, row.length, needed, row.steps);
    }
  }

  [[nodiscard]] std::int64_t symbol(const Row& row, std::int64_t state) const {
    return state % 2 == 0 ? blank_ : row.labels[state / 2];
  }

  /// Sets `to[s]` to the log of the summed probabilities of the states that are next to s:
  /// before it if `direction` is -1, after it if 1.
  void spread(const Row& row, const double* from, std::int64_t direction, double* to,
              T* work) const {
    const std::int64_t states = row.states();
    for (std::int64_t state = 0; state < states; ++state) {
      const std::int64_t near = state + direction;
      const std::int64_t far = near + direction;
      const bool skips = far >= 0 && far < states && symbol(row, far) != symbol(row, state);
      const std::array terms{from[state], near >= 0 && near < states ? from[near] : impossible,
                             skips ? from[far] : impossible};
      to[state] = std::max({terms[0], terms[1], terms[2]});
      const double shift = to[state] == impossible ? 0 : to[state];
      for (std::int64_t term = 0; term < 3; ++term) {
        work[term * states + state] = static_cast<T>(terms[term] - shift);
      }
    }
    exp_(work, nullptr, nullptr, work, 3 * states);
    for (std::int64_t state = 0; state < states; ++state) {
      work[state] += work[states + state] + work[2 * states + state];
    }
    log_(work, nullptr, nullptr, work, states);
    for (std::int64_t state = 0; state < states; ++state) {
      to[state] += work[state];
    }
  }

  void emit(const Row& row, std::int64_t step, double* values) const {
    for (std::int64_t state = 0; state < row.states(); ++state) {
      values[state] += row.log_probs[step * classes_ + symbol(row, state)];
    }
  }

  [[nodiscard]] std::int64_t gradient_size() const {
    return wants_gradient_ ? steps_ * classes_ : 0;
  }

  /// Returns the loss. `out` gets its gradient.
  T run_row(const Row& row, T* out, double* scratch) const {
    const std::int64_t states = row.states();
    double* behind = scratch;  // The probability of the steps after this one.
    double* next = behind + states;
    T* const work = reinterpret_cast<T*>(next + states);
    const Matrix<double> ahead{scratch + 5 * states, states};  // Of the steps up to this one.

    std::fill_n(ahead.data, states, impossible);
    std::fill_n(ahead.data, std::min<std::int64_t>(states, 2), 0.0);
    for (std::int64_t step = 0; step < row.steps; ++step) {
      if (step > 0) {
        spread(row, ahead.at(step - 1, 0), -1, ahead.at(step, 0), work);
      }
      emit(row, step, ahead.at(step, 0));
    }
    spread(row, ahead.at(row.steps - 1, 0), -1, next, work);
    const double total = next[states - 1];
    std::fill_n(out, gradient_size(), T{0});
    if (!wants_gradient_ || total == impossible) {
      return static_cast<T>(-total);
    }

    std::fill_n(behind, states, impossible);
    std::fill(behind + std::max<std::int64_t>(states - 2, 0), behind + states, 0.0);
    for (std::int64_t step = row.steps - 1; step >= 0; --step) {
      for (std::int64_t state = 0; state < states; ++state) {
        work[state] = static_cast<T>(*ahead.at(step, state) + behind[state] - total);
      }
      exp_(work, nullptr, nullptr, work, states);
      for (std::int64_t state = 0; state < states; ++state) {
        out[step * classes_ + symbol(row, state)] -= work[state];
      }
      emit(row, step, behind);
      spread(row, behind, 1, next, work);
      std::swap(behind, next);
    }
    return static_cast<T>(-total);
  }

  std::int64_t rows_;
  std::int64_t steps_;
  std::int64_t classes_;
  std::int64_t longest_;
  std::int64_t blank_;
  bool wants_gradient_;
  int threads_;
  std::int64_t thread_bytes_;
  Loop<T> exp_ = loop_for<T>(Op::exp, dtype_of<T>);
  Loop<T> log_ = loop_for<T>(Op::log, dtype_of<T>);
};

}  // namespace

KernelPtr make_ctc(const KernelSpec& spec) { return make_real<Ctc>(spec); }

}  // namespace tensorlite::detail::cpu
