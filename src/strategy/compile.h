#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/backend.h"
#include "compiler/row_split.h"
#include "strategy/tuner.h"

namespace tensorlite::detail {

/// What a process runs its programs on.
struct Hardware {
  Hardware(const Strategy& chosen, EngineOptions options);

  Strategy strategy;
  std::vector<Device> gpus;
  Device device;  // The first of those, or the CPU.
  Precision precision;
  std::unique_ptr<Engine> engine;
};

/// A recording, ready to run on this process's hardware.
class Compiled {
 public:
  struct Way {
    std::unique_ptr<Executable> executable;
    std::vector<std::int64_t> rows_per_replica;
    int threads = 1;
    double crowding = 1;  // As in Cost.
  };

  /// If `share` is one of several, only its rows of the batch's are computed here, and running
  /// needs an Exchange. The hardware must outlive it.
  Compiled(const Hardware& hardware, Program program, std::int64_t rows, Piece share);

  /// For the next run. On the CPU there may be several, among which it chooses by the clock.
  [[nodiscard]] Way& way();
  [[nodiscard]] bool is_tuned() const { return tuner_.has_value(); }
  void observe(double seconds) { tuner_.value().observe(seconds); }

  /// To be bound after the recording's inputs.
  [[nodiscard]] const std::vector<Tensor>& constants() const { return whole_.constants; }
  /// How the sums that are left in parts are shared out. None on GPUs and with compression, where
  /// the order is free, and all of a process's parts count as one.
  [[nodiscard]] std::optional<Cut> cut() const;

  Piece piece;                 // With the program's blocks.
  std::vector<Node> gathered;  // The nodes for which replicas have to bring their rows together.
  /// On the CPU: its distinct row programs, each of which a GPU would have to compile.
  std::int64_t fused_kernels = 0;
  double flops = 0;                 // Of one run, on all of the process's replicas.
  std::vector<bool> reads_whole;    // By input, for a share: it reads other processes' rows too.
  std::vector<bool> is_incomplete;  // By result, for a share: it is only this process's part.

 private:
  [[nodiscard]] Program shard_of(RowRange own, bool is_first);
  void plan_for_cpu();
  void build_for_gpus();
  void build(std::size_t index);

  const Hardware& hardware_;
  Program whole_;
  std::int64_t rows_;
  bool follows_tree_;
  Piece scheduled_;  // The piece of `whole_` that is computed here.
  std::vector<bool> live_;
  RowSplit split_;
  std::optional<Cost> cost_;
  std::vector<Arrangement> arrangements_;
  std::vector<Way> ways_;
  std::optional<Tuner> tuner_;
};

}  // namespace tensorlite::detail
