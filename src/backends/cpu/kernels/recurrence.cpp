// LSTM and GRU through time, forwards and backwards. `core/ops/sequences.h` gives the layouts.
// Threads take whole rows, so they never wait for each other between steps.

#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/thread_pool.h"
#include "core/ops/sequence_errors.h"
#include "core/ops/sequences.h"

namespace tensorlite::detail::cpu {
namespace {

/// One step of one row. `gates` are the step's own in the trace.
template <class T>
class Cells {
 public:
  explicit Cells(std::int64_t width) : n_(width) {}

  /// `sums` holds the hidden state's share of the gates, and `from_input` the input's.
  void lstm(const T* from_input, T* sums, const T* before, T* gates, T* after) const {
    add_(sums, from_input, nullptr, sums, 4 * n_);
    sigmoid_(sums, nullptr, nullptr, gates, 2 * n_);
    tanh_(sums + 2 * n_, nullptr, nullptr, gates + 2 * n_, n_);
    sigmoid_(sums + 3 * n_, nullptr, nullptr, gates + 3 * n_, n_);
    each([&, n = n_](std::int64_t i) {
      after[n + i] = gates[n + i] * before[n + i] + gates[i] * gates[2 * n + i];
    });
    tanh_(after + n_, nullptr, nullptr, after, n_);
    mul_(after, gates + 3 * n_, nullptr, after, n_);
  }

  void gru(const T* from_input, T* sums, const T* before, T* gates, T* after) const {
    add_(sums, from_input, nullptr, sums, 2 * n_);
    sigmoid_(sums, nullptr, nullptr, gates, 2 * n_);
    each([&, n = n_](std::int64_t i) {
      gates[3 * n + i] = sums[2 * n + i];
      sums[i] = from_input[2 * n + i] + gates[i] * sums[2 * n + i];
    });
    tanh_(sums, nullptr, nullptr, gates + 2 * n_, n_);
    each([&, n = n_](std::int64_t i) {
      after[i] = gates[2 * n + i] + gates[n + i] * (before[i] - gates[2 * n + i]);
    });
  }

  /// `states` holds the gradients of the states after the step. It is left with what passes to
  /// those before it other than through the hidden weights.
  void lstm_back(const T* before, const T* gates, const T* after, T* states, T* sums) const {
    tanh_(after + n_, nullptr, nullptr, sums, n_);
    each([&, n = n_](std::int64_t i) {
      const T input = gates[i];
      const T forget = gates[n + i];
      const T candidate = gates[2 * n + i];
      const T output = gates[3 * n + i];
      const T squashed = sums[i];
      const T cell = states[n + i] + states[i] * output * (1 - squashed * squashed);
      sums[i] = cell * candidate * input * (1 - input);
      sums[n + i] = cell * before[n + i] * forget * (1 - forget);
      sums[2 * n + i] = cell * input * (1 - candidate * candidate);
      sums[3 * n + i] = states[i] * squashed * output * (1 - output);
      states[i] = 0;
      states[n + i] = cell * forget;
    });
  }

  void gru_back(const T* before, const T* gates, T* states, T* sums) const {
    each([&, n = n_](std::int64_t i) {
      const T reset = gates[i];
      const T update = gates[n + i];
      const T candidate = gates[2 * n + i];
      const T of_candidate = states[i] * (1 - update) * (1 - candidate * candidate);
      sums[i] = of_candidate;
      sums[n + i] = of_candidate * gates[3 * n + i] * reset * (1 - reset);
      sums[2 * n + i] = states[i] * (before[i] - candidate) * update * (1 - update);
      sums[3 * n + i] = of_candidate * reset;
      states[i] *= update;
    });
  }

  void add(const T* from, T* to) const { add_(to, from, nullptr, to, n_); }

 private:
  /// For a body in which no unit touches another's elements, which lets it be vectorised.
  template <class Body>
  void each(Body body) const {
    const std::int64_t count = n_;
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (std::int64_t unit = 0; unit < count; ++unit) {
      body(unit);
    }
  }

  std::int64_t n_;
  Loop<T> add_ = loop_for<T>(Op::add, dtype_of<T>);
  Loop<T> mul_ = loop_for<T>(Op::mul, dtype_of<T>);
  Loop<T> sigmoid_ = loop_for<T>(Op::sigmoid, dtype_of<T>);
  Loop<T> tanh_ = loop_for<T>(Op::tanh, dtype_of<T>);
};

template <class T>
class RecurrenceKernel final : public Kernel {
 public:
  explicit RecurrenceKernel(const KernelSpec& spec)
      : settings_(RecurrenceAttributes::from(spec.attributes)),
        is_lstm_(settings_.cell == Cell::lstm),
        is_back_(spec.op == Op::recurrence_back),
        rows_(spec.inputs[0].shape[0]),
        steps_(spec.inputs[0].shape[1] - (is_back_ ? 1 : 0)),
        width_(spec.inputs[1].shape[1]),
        all_gates_(settings_.gates() * width_),
        states_((is_lstm_ ? 2 : 1) * width_),
        entry_(settings_.slots() * width_),
        stride_(round_up(6 * width_, 32) + 16),
        threads_(
            threads_for(rows_ * steps_ * all_gates_ * width_, products_per_thread,
                        static_cast<int>(std::clamp<std::int64_t>(rows_ / 2, 1, spec.threads)))),
        cells_(width_),
        multiply_(is_back_ ? width_ : all_gates_, is_back_ ? all_gates_ : width_),
        thread_size_(multiply_.scratch() + ceil_div(rows_, threads_) * stride_) {
    scratch_bytes = threads_ * thread_size_ * sizeof(T);
  }

  void run(const Call& call) const override {
    const auto* const lengths = call.input<std::int64_t>(is_back_ ? 2 : 5);
    for (std::int64_t row = 0; row < rows_; ++row) {
      if (lengths[row] < 1 || lengths[row] > steps_) {
        fail_recurrent_length(call.first_row + row, lengths[row], steps_, is_lstm_);
      }
    }
    parallel(threads_, threads_, [&](int thread) {
      T* const scratch = reinterpret_cast<T*>(call.scratch) + thread * thread_size_;
      const Range rows = share(rows_, threads_, thread);
      is_back_ ? backward(call, rows, lengths, scratch) : forward(call, rows, lengths, scratch);
    });
  }

 private:
  /// Where a step's parts lie in a row's trace.
  struct Step {
    std::int64_t time;
    std::int64_t before;
    std::int64_t after;
    std::int64_t gates;
  };

  [[nodiscard]] Step step(std::int64_t number) const {
    const std::int64_t time = settings_.reverse ? steps_ - 1 - number : number;
    const std::int64_t early = time * entry_;
    return {time, settings_.reverse ? early + entry_ : early,
            settings_.reverse ? early : early + entry_, early + states_};
  }

  void forward(const Call& call, Range rows, const std::int64_t* lengths, T* scratch) const {
    const Matrix<T> trace{reinterpret_cast<T*>(call.result(3)), (steps_ + 1) * entry_};
    const Matrix<T> sums{scratch + multiply_.scratch(), stride_};
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      std::fill_n(trace.at(row, steps_ * entry_), entry_, T{0});
      for (std::int64_t state = 0; state * width_ < states_; ++state) {
        std::copy_n(call.input<T>(3 + state) + row * width_, width_,
                    trace.at(row, step(0).before + state * width_));
      }
    }
    for (std::int64_t number = 0; number < steps_; ++number) {
      const Step at = step(number);
      multiply_({rows.size(),
                 all_gates_,
                 width_,
                 {trace.at(rows.begin, at.before), trace.row_stride},
                 {call.input<T>(1), 1, width_},
                 sums,
                 {call.input<T>(2)},
                 {}},
                number == 0, scratch);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        T* const own = trace.at(row, 0);
        T* const output = call.output_as<T>() + (row * steps_ + at.time) * width_;
        if (at.time >= lengths[row]) {
          std::fill_n(output, width_, T{0});
          std::copy_n(own + at.before, states_, own + at.after);
          std::fill_n(own + at.gates, entry_ - states_, T{0});
          continue;
        }
        const auto cell = is_lstm_ ? &Cells<T>::lstm : &Cells<T>::gru;
        (cells_.*cell)(call.input<T>(0) + (row * steps_ + at.time) * all_gates_,
                       sums.at(row - rows.begin, 0), own + at.before, own + at.gates,
                       own + at.after);
        std::copy_n(own + at.after, width_, output);
      }
    }
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      give_states(call, row, trace.at(row, step(steps_ - 1).after));
    }
  }

  /// Sets a row of the second and third results.
  void give_states(const Call& call, std::int64_t row, const T* states) const {
    std::copy_n(states, width_, reinterpret_cast<T*>(call.result(1)) + row * width_);
    T* const cell = reinterpret_cast<T*>(call.result(2)) + row * width_;
    if (is_lstm_) {
      std::copy_n(states + width_, width_, cell);
    } else {
      std::fill_n(cell, width_, T{0});
    }
  }

  void backward(const Call& call, Range rows, const std::int64_t* lengths, T* scratch) const {
    const Matrix<const T> trace{call.input<T>(0), (steps_ + 1) * entry_};
    const Matrix<T> states{scratch + multiply_.scratch(), stride_};
    const Matrix<T> sums = states.from(0, 2 * width_);
    for (std::int64_t own = 0; own < rows.size(); ++own) {
      for (std::int64_t state = 0; state < 2; ++state) {
        std::copy_n(call.input<T>(4 + state) + (rows.begin + own) * width_, width_,
                    states.at(own, state * width_));
      }
    }
    for (std::int64_t number = steps_ - 1; number >= 0; --number) {
      const Step at = step(number);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t position = row * steps_ + at.time;
        T* const own_sums = sums.at(row - rows.begin, 0);
        if (at.time < lengths[row]) {
          step_back(trace.at(row, 0), at, call.input<T>(3) + position * width_,
                    states.at(row - rows.begin, 0), own_sums);
        } else {
          std::fill_n(own_sums, 4 * width_, T{0});
        }
        std::copy_n(own_sums, 4 * width_, call.output_as<T>() + position * 4 * width_);
      }
      multiply_({rows.size(),
                 width_,
                 all_gates_,
                 {sums.at(0, 4 * width_ - all_gates_), stride_},
                 {call.input<T>(1), width_},
                 states,
                 {},
                 {},
                 false,
                 true},
                number == steps_ - 1, scratch);
    }
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      give_states(call, row, states.at(row - rows.begin, 0));
    }
  }

  void step_back(const T* trace, const Step& at, const T* of_output, T* states, T* sums) const {
    cells_.add(of_output, states);
    if (is_lstm_) {
      cells_.lstm_back(trace + at.before, trace + at.gates, trace + at.after, states, sums);
    } else {
      cells_.gru_back(trace + at.before, trace + at.gates, states, sums);
    }
  }

  RecurrenceAttributes settings_;
  bool is_lstm_;
  bool is_back_;
  std::int64_t rows_;
  std::int64_t steps_;
  std::int64_t width_;
  std::int64_t all_gates_;
  std::int64_t states_;
  std::int64_t entry_;
  std::int64_t stride_;  // Of a row's working values: an odd number of cache lines.
  int threads_;
  Cells<T> cells_;
  RepeatedMultiplier<T> multiply_;
  std::int64_t thread_size_;
};

}  // namespace

KernelPtr make_recurrence(const KernelSpec& spec) { return make_real<RecurrenceKernel>(spec); }

KernelPtr make_length_check(const KernelSpec& spec) {
  return kernel_from(
      [check = LengthCheck::from(spec.attributes), rows = spec.output.numel()](const Call& call) {
        for (std::int64_t row = 0; row < rows; ++row) {
          const std::int64_t length = call.input<std::int64_t>(0)[row];
          if (length < 1 || length < check.shortest || length > check.longest) {
            fail_checked_length(check, length);
          }
          call.output_as<std::int64_t>()[row] = length;
        }
      });
}

}  // namespace tensorlite::detail::cpu
