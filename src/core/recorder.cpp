#include "core/recorder.h"

#include <algorithm>
#include <atomic>

#include "core/journal.h"
#include "core/thread_state.h"

// The structure is a list of entries, one for each input and op:
//   an input:  Op::input, dtype, flags, then shape and strides as lists
//   an op:     the op, whether it is on the tape, then input values and attributes as lists
// where a list is its length followed by its numbers.

namespace tensorlite::detail {
namespace {

constexpr std::int64_t requires_grad_flag = 1;
constexpr std::int64_t parameter_flag = 2;

/// A GPU trains a parameter in memory of its own, to which the user has no pointer.
bool needs_snapshot(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return self.storage->may_change_unseen() &&
         !(is_gpu(this_thread.gpu) && self.requires_grad && !self.storage->is_borrowed());
}

}  // namespace

void Recorder::begin(Tensors batch) {
  restart();
  first_id_ = id_;
  tape_is_implied_ = true;
  pointed_to_.clear();
  for (const Tensor& tensor : batch) {
    static_cast<void>(value_of(tensor));
  }
}

void Recorder::restart() {
  if (id_ == last_reserved_id_) {  // Taken in runs, so that threads seldom meet at the counter.
    constexpr std::uint64_t run = 1 << 16;
    static constinit std::atomic<std::uint64_t> reserved = 0;
    id_ = reserved.fetch_add(run, std::memory_order_relaxed);
    last_reserved_id_ = id_ + run;
  }
  ++id_;
  structure_.clear();
  results_.clear();
  viewed_inputs_.clear();
  if (!inputs_.empty()) {
    inputs_.clear();
    std::fill(input_slots_.begin(), input_slots_.end(), -1);
  }
  assigned_.clear();
  host_kernels_.clear();
}

void Recorder::flush() {
  try {
    const PlainOps plain;
    run_();
  } catch (...) {
    restart();
    throw;
  }
  restart();
}

void Recorder::end() {
  release_tape();
  restart();
}

void Recorder::end_after_error() {
  release_tape();
  try {
    flush();
  } catch (...) {  // The first error is the one to report.
  }
}

void Recorder::release_tape() {
  for (; !tape_.empty(); tape_.pop_back()) {
    if (!tape_.back()->is_unique()) {
      tape_.back()->release();
    }
  }
}

void Recorder::append(const Shape& numbers) {
  structure_.push_back(static_cast<std::int64_t>(numbers.size()));
  for (const std::int64_t number : numbers) {
    structure_.push_back(number);
  }
}

std::size_t Recorder::slot_for(const Tensor& tensor) const {
  const std::size_t mask = input_slots_.size() - 1;
  std::size_t slot = mix64(reinterpret_cast<std::uintptr_t>(&impl(tensor))) & mask;
  while (input_slots_[slot] >= 0 && !inputs_[input_slots_[slot]].tensor.is_same(tensor)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

int Recorder::find(const Tensor& tensor) const {
  const ValueTag tag = impl(tensor).tag;
  if (tag.recording == id_) {
    return tag.value;
  }
  const int input = input_slots_[slot_for(tensor)];
  return input >= 0 ? inputs_[input].value : -1;
}

int Recorder::value_of(const Tensor& tensor) {
  const int value = find(tensor);
  return value >= 0 ? value : add_input(tensor);
}

int Recorder::add_input(const Tensor& tensor) {
  const TensorImpl& input = impl(tensor);
  const auto value = static_cast<int>(results_.size());
  results_.emplace_back();
  viewed_inputs_.push_back(static_cast<int>(inputs_.size()));
  if (2 * inputs_.size() >= input_slots_.size()) {
    input_slots_.assign(2 * input_slots_.size(), -1);
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      input_slots_[slot_for(inputs_[index].tensor)] = static_cast<int>(index);
    }
  }
  input_slots_[slot_for(tensor)] = static_cast<int>(inputs_.size());
  inputs_.push_back({tensor, input.storage, input.layout.offset_bytes(), value});
  if (input.producer) {
    note_custom_tape();
  }

  structure_.push_back(static_cast<std::int64_t>(Op::input));
  structure_.push_back(static_cast<std::int64_t>(input.layout.dtype));
  structure_.push_back(!input.requires_grad ? 0
                       : input.producer     ? requires_grad_flag
                                            : requires_grad_flag | parameter_flag);
  append(input.layout.shape);
  append(input.layout.strides);
  return value;
}

void Recorder::record(Op op, Tensors inputs, const Attributes& attributes,
                      const HostKernelPtr& host, bool needs_gradient, TensorImpl& output) {
  const bool is_view = kind_of(op) == OpKind::view;
  if (is_view && !needs_gradient && find(inputs[0]) < 0) {
    return;  // It becomes an input itself, so a slice that moves each step is no new program.
  }
  if (!assigned_.empty()) {
    for (const Tensor& input : inputs) {
      before_reading(*impl(input).storage);
    }
  }
  if (!is_view && std::ranges::any_of(inputs, needs_snapshot)) {
    watch(inputs);
  }
  SmallVector<int, 16> values;
  for (const Tensor& input : inputs) {
    values.push_back(value_of(input));
  }
  structure_.push_back(static_cast<std::int64_t>(op));
  structure_.push_back(needs_gradient ? 1 : 0);
  structure_.push_back(std::ssize(values));
  for (const int value : values) {
    structure_.push_back(value);
  }
  append(attributes);
  if (host) {
    structure_[structure_.size() - attributes.size() + HostAttributes::kernel] =
        static_cast<std::int64_t>(host_kernels_.size());
    host_kernels_.push_back(host);
  }
  add_result(output, is_view ? viewed_inputs_[values[0]] : -1, !is_view && op != Op::assign);
}

void Recorder::add_result(TensorImpl& output, int viewed_input, bool has_memory) {
  output.tag = {id_, static_cast<int>(results_.size())};
  results_.emplace_back();
  viewed_inputs_.push_back(viewed_input);
  if (has_memory) {
    output.set_storage(Storage::pending(output.layout.bytes()));
    output.storage->recording = id_;
    results_.back() = output.storage;
  }
}

Recorder::Input* Recorder::input_behind(const Tensor& tensor) {
  const int value = find(tensor);
  return value >= 0 && viewed_inputs_[value] >= 0 ? &inputs_[viewed_inputs_[value]] : nullptr;
}

Snapshot Recorder::snapshot_of(const Tensor& tensor) {
  Input* const input = input_behind(tensor);
  if (input == nullptr) {
    return Snapshot(impl(tensor));
  }
  if (!input->snapshot && needs_snapshot(tensor)) {
    input->snapshot = Snapshot(impl(input->tensor));
  }
  return input->snapshot;
}

/// Has the next op read its inputs as they are now. An input has one set of values in a recording,
/// so one that has changed since an earlier op starts another.
void Recorder::watch(Tensors inputs) {
  const auto has_changed = [this](const Tensor& tensor) {
    const Input* const input = input_behind(tensor);
    return input != nullptr && input->snapshot && !input->snapshot.matches(impl(tensor));
  };
  if (std::ranges::any_of(inputs, has_changed)) {
    flush();
  }
  for (const Tensor& tensor : inputs) {
    static_cast<void>(value_of(tensor));
    if (needs_snapshot(tensor)) {
      static_cast<void>(snapshot_of(tensor));
    }
  }
}

bool Recorder::makes_way_for_look_up(Tensors inputs) {
  constexpr std::int64_t large_bytes = 1 << 20;
  if (!needs_snapshot(inputs[0]) || span_bytes(layout_of(inputs[0])) <= large_bytes) {
    return false;
  }
  Storage& index = *impl(inputs[1]).storage;
  before_reading(index);
  if (index.is_pending()) {
    flush();
  }
  return true;
}

void Recorder::record_assignment(const Tensor& target, const Tensor& source) {
  TensorImpl unused;
  record(Op::assign, std::array{target, source}, {}, {}, false, unused);
  assigned_.push_back(impl(target).storage.get());
  if (this_thread.journal != nullptr) {
    this_thread.journal->note(impl(target));
  }
  impl(target).storage->mark_changed();
}

void Recorder::before_reading(const Storage& storage) {
  if (std::find(assigned_.begin(), assigned_.end(), &storage) != assigned_.end()) {
    flush();
  }
}

void Recorder::before_writing(const Storage& storage) {
  if (std::any_of(inputs_.begin(), inputs_.end(),
                  [&](const Input& input) { return input.storage.get() == &storage; })) {
    flush();
  }
}

void Recorder::find_kept(std::vector<int>& values) const {
  values.clear();
  for (std::size_t value = 0; value < results_.size(); ++value) {
    if (results_[value] && !results_[value]->is_unique()) {
      values.push_back(static_cast<int>(value));
    }
  }
}

Graph Recorder::graph() const {
  const std::int64_t* next = structure_.data();
  const auto read_list = [&next] {
    const std::int64_t* first = next + 1;
    next = first + *next;
    return Shape(first, next);
  };
  Graph graph;
  graph.reserve(results_.size());
  int input_count = 0;
  while (graph.size() < results_.size()) {
    const auto op = static_cast<Op>(*next++);
    if (op == Op::input) {
      Node node;
      node.root = static_cast<int>(graph.size());
      node.input = input_count++;
      node.layout.dtype = static_cast<DType>(*next++);
      node.is_parameter = (*next++ & parameter_flag) != 0;
      node.layout.shape = read_list();
      node.layout.strides = read_list();
      graph.push_back(std::move(node));
      continue;
    }
    ++next;
    Values inputs;
    for (const std::int64_t value : read_list()) {
      inputs.push_back(plainest(graph, static_cast<int>(value)));
    }
    append_node(graph, op, read_list(), inputs);
  }
  return graph;
}

}  // namespace tensorlite::detail
