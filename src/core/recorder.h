#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/dispatch.h"
#include "core/graph.h"
#include "core/snapshot.h"

namespace tensorlite::detail {

/// Notes down ops in place of running them, without allocating once its lists have grown.
///
/// The structure of a recording is a flat list of integers, so two recordings are the same
/// program exactly when those lists are equal. What may differ between them (tensors, numbers,
/// users' kernels) is kept apart, as the program's inputs.
class Recorder {
 public:
  struct Input {
    Tensor tensor;
    Ref<Storage> storage;  // The tensor itself may be given other memory by a change in place.
    std::int64_t offset_bytes;
    int value;
    Snapshot snapshot{};  // Of memory that may change unseen, from when an op first read it.

    /// What the program is to read.
    [[nodiscard]] Memory memory() const {
      return snapshot ? Memory{snapshot.storage().get(), 0} : Memory{storage.get(), offset_bytes};
    }
  };

  /// `run` computes the results that are still referred to, and the changes in place.
  explicit Recorder(std::function<void()> run) : run_(std::move(run)) {}

  /// Starts the first recording of a step. `batch` become its first inputs.
  void begin(Tensors batch);
  /// Runs what has been recorded, and starts another recording.
  void flush();
  /// Drops the recording, and everything that the step put on the tape.
  void end();
  /// The same when the recorded code has thrown. The tensors that it has kept get their values, as
  /// they would have op by op.
  void end_after_error();

  /// Distinct for every recording of the process, and rising.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] bool was_flushed() const { return id_ != first_id_; }

  /// Notes an op, and gives `output` its tag and, unless it is a view, pending storage.
  void record(Op op, Tensors inputs, const Attributes& attributes, const HostKernelPtr& host,
              bool needs_gradient, TensorImpl& output);
  /// The same for each further result of the op that was just noted.
  void record_later_result(TensorImpl& output) { add_result(output, -1, true); }
  /// Whether the op is better run at once than recorded; if so, its inputs now have their values.
  /// That is a look-up in a table that would otherwise need a large snapshot.
  [[nodiscard]] bool makes_way_for(Op op, Tensors inputs) {
    return (op == Op::take_rows || op == Op::gather) && makes_way_for_look_up(inputs);
  }
  /// Notes a copy into a tensor that already has memory.
  void record_assignment(const Tensor& target, const Tensor& source);
  /// Notes that the caller has a pointer to `storage`, through which a change must show at once.
  void note_pointer(const Storage& storage) { pointed_to_.push_back(&storage); }
  [[nodiscard]] bool has_pointer_to(const Storage& storage) const {
    return std::find(pointed_to_.begin(), pointed_to_.end(), &storage) != pointed_to_.end();
  }
  /// Flush if the recording has yet to write to `storage`, or also to read it.
  void before_reading(const Storage& storage);
  void before_writing(const Storage& storage);

  /// The value that `tensor` is, or -1.
  [[nodiscard]] int find(const Tensor& tensor) const;
  /// The same, making it an input if need be.
  [[nodiscard]] int value_of(const Tensor& tensor);
  /// For a tensor whose memory may change unseen: the values that recorded ops read for it.
  [[nodiscard]] Snapshot snapshot_of(const Tensor& tensor);

  void keep_until_end(Ref<TapeEntry> entry) { tape_.push_back(std::move(entry)); }
  void release_tape();
  /// Whether the backward pass follows from the recording's structure alone. Users' gradients
  /// and tape that the recording did not make are reasons that it may not.
  [[nodiscard]] bool tape_is_implied() const { return tape_is_implied_ && !was_flushed(); }
  void note_custom_tape() { tape_is_implied_ = false; }

  [[nodiscard]] std::span<const std::int64_t> structure() const { return structure_; }
  [[nodiscard]] Graph graph() const;
  [[nodiscard]] std::span<const Input> inputs() const { return inputs_; }
  [[nodiscard]] std::span<const HostKernelPtr> host_kernels() const { return host_kernels_; }
  [[nodiscard]] bool has_assignments() const { return !assigned_.empty(); }
  /// Sets `values` to the results that something outside the recorder refers to.
  void find_kept(std::vector<int>& values) const;
  [[nodiscard]] Storage& result(int value) const { return *results_[value]; }

 private:
  void restart();
  int add_input(const Tensor& tensor);
  void add_result(TensorImpl& output, int viewed_input, bool has_memory);
  [[nodiscard]] std::size_t slot_for(const Tensor& tensor) const;
  void append(const Shape& numbers);
  [[nodiscard]] bool makes_way_for_look_up(Tensors inputs);
  /// The input whose memory `tensor` is or views, or null.
  [[nodiscard]] Input* input_behind(const Tensor& tensor);
  void watch(Tensors inputs);

  std::function<void()> run_;
  std::uint64_t id_ = 0;
  std::uint64_t first_id_ = 0;
  std::uint64_t last_reserved_id_ = 0;
  bool tape_is_implied_ = true;
  std::vector<std::int64_t> structure_;
  std::vector<Ref<Storage>> results_;  // By value; null for inputs and views.
  std::vector<int> viewed_inputs_;     // By value: whose memory it is in, or -1.
  std::vector<Input> inputs_;
  std::vector<int> input_slots_ = std::vector<int>(64, -1);  // An open hash table into inputs_.
  std::vector<const Storage*> assigned_;
  std::vector<const Storage*> pointed_to_;  // In the whole step.
  std::vector<HostKernelPtr> host_kernels_;
  std::vector<Ref<TapeEntry>> tape_;
};

}  // namespace tensorlite::detail
