#pragma once

#include <tensorlite/data/batch.h>

#include <list>
#include <vector>

#include "core/clock.h"
#include "core/recorder.h"
#include "strategy/compile.h"

namespace tensorlite::detail {

/// Finds, builds and runs the program for what a Recorder holds. It keeps the latest.
class Programs {
 public:
  struct Variant {
    Variant(const Hardware& hardware, Program program, std::int64_t rows, Piece piece);

    std::vector<int> kept;
    std::uint64_t fingerprint;  // The same in all processes that compute the same.
    Compiled compiled;
  };
  /// A recording that has been seen, with its backward pass if it has one.
  struct Entry {
    std::vector<std::int64_t> key;
    Graph graph;
    std::size_t recorded_inputs = 0;
    std::vector<Tensor> constants{};  // The inputs after those, which the backward pass brought.
    Goals goals{};                    // Without those that are kept.
    std::vector<GradientResults> gradients{};  // By parameter: where it is among the results.
    std::list<Variant> variants{};             // By which values outlive the run.
  };

  Programs(const Strategy& strategy, EngineOptions options, Recorder& recorder)
      : hardware_(strategy, std::move(options)), recorder_(recorder) {}

  [[nodiscard]] const Hardware& hardware() const { return hardware_; }

  /// The programs that follow read this piece of `batch`.
  void begin(const Batch& batch, Piece piece);
  /// Whether anything outside the recorder needs what it holds.
  [[nodiscard]] bool has_work();
  /// The key for `find` and `add`, to which the caller may append.
  std::vector<std::int64_t>& start_key(int kind);
  [[nodiscard]] Entry* find();
  Entry& add();
  /// Builds it if need be, and binds its inputs.
  Variant& prepare(Entry& entry);
  /// The way that `prepare` has chosen, and what it has bound.
  [[nodiscard]] Compiled::Way& way() const { return *way_; }
  [[nodiscard]] Bindings bindings() const { return {inputs_, results_, recorder_.host_kernels()}; }
  /// Runs that. It is timed until `stop_clock`, for the choice among its ways.
  void run(const Bindings& bindings);
  void stop_clock();

  /// Since `begin`.
  int built = 0;
  double planning_seconds = 0;

 private:
  void bind_own_rows(const Compiled& compiled, std::size_t recorded_inputs);

  Hardware hardware_;
  Recorder& recorder_;
  std::list<Entry> entries_;  // The most recently used first.

  const Batch* batch_ = nullptr;
  Piece piece_;
  Compiled* compiled_ = nullptr;
  Compiled::Way* way_ = nullptr;
  std::optional<Clock::time_point> started_;

  // Kept so that their memory is.
  std::vector<std::int64_t> key_;
  std::vector<int> kept_;
  std::vector<Memory> inputs_;
  std::vector<Storage*> results_;
};

/// Whether TENSORLITE_EAGER asks that everything runs op by op.
[[nodiscard]] bool recording_is_off();

}  // namespace tensorlite::detail
