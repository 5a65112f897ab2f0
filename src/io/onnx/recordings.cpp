#include "io/onnx/recordings.h"

#include <tensorlite/core/creation.h>

#include <cmath>

#include "compiler/passes.h"
#include "core/fail.h"
#include "core/recorder.h"
#include "core/thread_state.h"
#include "io/onnx/expressions.h"

namespace tensorlite::detail::onnx {
namespace {

constexpr std::int64_t shortest_example = 6;

[[noreturn]] void fail_for_sizes(std::string_view what) {
  fail(
      "export_onnx: {} with the number of rows or the length in a way that ONNX cannot follow. "
      "Export it for the example's sizes, with any_length or any_rows off, and with no random op.",
      what);
}

Recording record(const Exported& exported, std::int64_t rows, std::int64_t length,
                 const std::function<bool(const OpCall&)>& is_kept) {
  // They have no values, so that none can be read and end up in the file as a constant.
  std::vector<Tensor> inputs;
  for (const Tensor& example : exported.examples) {
    Shape shape = example.shape();
    if (exported.has_rows(inputs.size())) {
      shape[0] = rows;
    }
    if (exported.has_length(inputs.size())) {
      shape[1] = length;
    }
    const Layout layout = contiguous_layout(shape, example.dtype());
    inputs.push_back(make_tensor(layout, Storage::pending(layout.bytes()), example.device()));
  }
  Recorder recorder([] {
    fail(
        "export_onnx: the model reads a value on the host (with item(), nonzero, a HostOp or a "
        "change in place), which a file cannot do. Write that part with ops such as where, or keep "
        "the weights alone, with save_safetensors.");
  });
  const PlainOps plain;
  Program program;
  Recording recording{rows, length, {}, {}, {}};
  {
    const Override<Recorder*> recorded(this_thread.recorder, &recorder);
    recorder.begin(inputs);
    for (const Tensor& input : inputs) {
      impl(input).storage->recording = recorder.id();
    }
    for (const Tensor& weight : exported.weights) {
      static_cast<void>(recorder.value_of(weight));
    }
    for (const Tensor& output : exported.call(inputs)) {
      program.goals.results.push_back(recorder.value_of(output));
    }
  }
  program.graph = recorder.graph();
  for (const Recorder::Input& input : recorder.inputs()) {
    recording.sources.push_back(
        make_tensor(layout_of(input.tensor), input.storage, input.tensor.device()));
  }
  program.recorded_inputs = static_cast<int>(recording.sources.size());
  recorder.end();
  decompose(program, is_kept);
  recording.sources.insert(recording.sources.end(), program.constants.begin(),
                           program.constants.end());
  recording.graph = std::move(program.graph);
  recording.outputs = program.goals.results;
  return recording;
}

bool are_alike(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs && a.input == b.input &&
         a.attributes.size() == b.attributes.size() && a.layout.rank() == b.layout.rank();
}

bool have_same_ops(const Recording& a, const Recording& b) {
  return std::ranges::equal(a.graph, b.graph, are_alike) && a.outputs == b.outputs;
}

/// Called while the `error` of a recording at other sizes than the example's is being handled.
[[noreturn]] void fail_for_trial(const Exported& exported, const Error& error) {
  const std::string_view cause = error.what();
  if ((!exported.any_rows && !exported.any_length) || cause.starts_with("export_onnx")) {
    throw;
  }
  fail(
      "export_onnx: to write a file for any sizes, it tried the model on others than the "
      "example's, and got: {} If it takes only the example's, turn any_rows and any_length off.",
      cause);
}

bool are_same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all((a == b) | (isnan(a) & isnan(b))).item<bool>();
}

/// The start of `values`, as far as `shape` reaches.
Tensor cut_to(Tensor values, const Shape& shape) {
  for (std::int64_t axis = 0; axis < values.dim(); ++axis) {
    values = values.slice(axis, 0, shape[axis]);
  }
  return values;
}

}  // namespace

bool Exported::has_rows(std::size_t input) const {
  return any_rows && examples[0].dim() > 0 && examples[input].dim() > 0 &&
         examples[input].size(0) == examples[0].size(0);
}

bool Exported::has_length(std::size_t input) const {
  return any_length && examples[0].dim() > 1 && examples[input].dim() > 1 &&
         examples[input].size(1) == examples[0].size(1);
}

Recordings::Recordings(const Exported& exported,
                       const std::function<bool(const OpCall&)>& is_kept) {
  const bool has_inputs = !exported.examples.empty();
  const std::int64_t length =
      has_inputs && exported.has_length(0) ? exported.examples[0].size(1) : 0;
  if (exported.any_length && length < shortest_example) {
    fail(
        "export_onnx: for any_length, give a first input of [rows, length, ...] that is as long as "
        "any will be, and at least {}.",
        shortest_example);
  }
  const std::int64_t own_rows =
      has_inputs && exported.has_rows(0) ? exported.examples[0].size(0) : 0;
  const auto add = [&](std::int64_t rows, std::int64_t shorter, bool is_needed) {
    rows = has_inputs && exported.has_rows(0) ? rows : 0;
    shorter = exported.any_length ? shorter : 0;
    if (std::ranges::any_of(
            all_, [&](const Recording& r) { return r.rows == rows && r.length == shorter; })) {
      return;
    }
    try {
      all_.push_back(record(exported, rows, shorter, is_kept));
    } catch (const Error& error) {
      if (is_needed) {
        fail_for_trial(exported, error);
      }
    }
    if (!have_same_ops(first(), all_.back())) {
      fail_for_sizes("the model's ops change");
    }
  };
  // Two of each give the formulas. None is as long as the example, since a slice of all of a
  // table's positions is no op.
  for (const std::int64_t shorter : {length - 1, length - 2}) {
    add(7, shorter, true);
    add(11, shorter, true);
  }
  // The rest test them, at sizes near and far that the model takes.
  add(13, length - 4, true);
  add(std::max<std::int64_t>(own_rows, 2), length / 2 + 1, false);
  add(2, 2, false);
  add(own_rows + 257, length / 8 + 2, false);
  longest_ = exported.any_length ? record(exported, first().rows, length, is_kept) : first();
  if (longest_.sources.size() != first().sources.size()) {
    fail_for_sizes("the model's ops change");
  }
  if (exported.any_length && have_same_ops(first(), longest_)) {
    all_.push_back(longest_);
  }
}

std::optional<Recordings::Formula> Recordings::fit(
    const std::function<double(const Recording&)>& number) const {
  const Recording& base = first();
  const auto at = [&](std::int64_t more_rows, std::int64_t less_length) {
    const auto found = std::ranges::find_if(all_, [&](const Recording& each) {
      return each.rows == (base.rows > 0 ? base.rows + more_rows : 0) &&
             each.length == (base.length > 0 ? base.length - less_length : 0);
    });
    return number(*found);
  };
  const auto rows = static_cast<double>(base.rows);
  const auto length = static_cast<double>(base.length);
  const double by_rows = (at(4, 0) - at(0, 0)) / 4;
  const double by_both = by_rows - (at(4, 1) - at(0, 1)) / 4;
  const double by_length = at(0, 0) - at(0, 1) - by_both * rows;
  const Formula formula{at(0, 0) - by_rows * rows - by_length * length, by_rows - by_both * length,
                        by_length, by_both};
  const bool holds = std::ranges::all_of(all_, [&](const Recording& each) {
    const auto r = static_cast<double>(each.rows);
    const auto l = static_cast<double>(each.length);
    return number(each) == formula[0] + formula[1] * r + formula[2] * l + formula[3] * r * l;
  });
  const bool is_whole = std::ranges::all_of(formula, [](double f) { return f == std::round(f); });
  return holds && is_whole ? std::optional(formula) : std::nullopt;
}

Value Recordings::computed(const Formula& formula) {
  Value& known = formulas_[formula];
  if (known.graph != nullptr) {
    return known;
  }
  const auto size = [&](int axis) {
    return op("Shape", {input_}, {{"start", axis}, {"end", axis + 1}});
  };
  for (std::size_t term = formula.size(); term-- > 0;) {
    if (formula[term] != 0 || (term == 0 && known.graph == nullptr)) {
      Value own = onnx::list<std::int64_t>(input_, {std::llround(formula[term])});
      own = (term & 1U) != 0 ? own * size(0) : own;
      own = (term & 2U) != 0 ? own * size(1) : own;
      known = known.graph != nullptr ? known + own : own;
    }
  }
  return known;
}

Dimensions Recordings::dimensions(int value) const {
  Dimensions shape;
  for (int axis = 0; axis < first().graph[value].layout.rank(); ++axis) {
    const auto size = [&](const Recording& each) { return each.graph[value].layout.shape[axis]; };
    const std::optional<Formula> formula =
        fit([&](const Recording& each) { return static_cast<double>(size(each)); });
    if (formula == Formula{static_cast<double>(size(first()))}) {
      shape.emplace_back(size(first()));
    } else {
      shape.emplace_back(formula == Formula{0, 1}      ? "rows"
                         : formula == Formula{0, 0, 1} ? "length"
                                                       : "");
    }
  }
  return shape;
}

Value Recordings::list(const Numbers& numbers) {
  const Shape own = numbers(first());
  if (std::ranges::all_of(all_, [&](const Recording& each) { return numbers(each) == own; })) {
    return onnx::list(input_, std::vector(own.begin(), own.end()));
  }
  Values parts;
  for (std::size_t index = 0; index < own.size(); ++index) {
    const std::optional<Formula> formula =
        fit([&](const Recording& each) { return static_cast<double>(numbers(each)[index]); });
    if (!formula) {
      fail_for_sizes("a size in the model changes");
    }
    parts.push_back(computed(*formula));
  }
  return op("Concat", parts, {{"axis", 0}});
}

/// A few numbers such as the count in a mean.
Value Recordings::computed_constant(int source) {
  constexpr std::int64_t most_numbers = 64;
  const Tensor& own = first().sources[source];
  const auto is_whole = [&](const Recording& each) {
    return own.numel() <= most_numbers && equal(each.sources[source], round(each.sources[source]));
  };
  if (!std::ranges::all_of(all_, is_whole)) {
    fail_for_sizes("a number in the model changes");
  }
  const Value numbers = list(
      [&](const Recording& each) { return Shape(each.sources[source].to_vector<std::int64_t>()); });
  return op("Reshape", {cast(numbers, type_of(own.dtype())),
                        list([&](const Recording& /*each*/) { return own.shape(); })});
}

/// Along the length it is the start of the longest. Along the rows it repeats, or counts up.
Value Recordings::grown_constant(int source) {
  const Numbers shape = [source](const Recording& each) { return each.sources[source].shape(); };
  const Tensor longest = longest_.sources[source];
  const Shape sizes = shape(first());
  const Shape with_more = shape(first().rows > 0 ? all_[1] : first());
  const std::int64_t axis = std::ranges::mismatch(sizes, with_more).in1 - sizes.begin();
  const bool has_rows = axis < std::ssize(sizes);
  const Tensor start = has_rows ? longest.slice(axis, 0, 1) : longest;
  const bool repeats = !has_rows || are_same(start.expand(longest.shape()), longest);
  const Tensor rise =
      repeats || longest.dtype() == boolean ? Tensor() : longest.slice(axis, 1, 2) - start;
  Shape column;
  column.resize(has_rows ? longest.dim() - axis : 0, 1);
  for (const Recording& each : all_) {
    Tensor grown = start;
    if (rise.defined()) {
      column[0] = -1;
      grown = start + rise * arange(shape(each)[axis]).reshape(column).to(start.device());
    } else if (has_rows) {
      Shape spread = start.shape();
      spread[axis] = shape(each)[axis];
      grown = start.expand(spread);
    }
    if (!are_same(cut_to(grown, shape(each)), each.sources[source])) {
      fail_for_sizes("a table in the model changes");
    }
  }
  Graph& graph = *input_.graph;
  Value value = graph.add_constant(start);
  if (rise.defined()) {
    const Value count =
        op("Squeeze", {list([&](const Recording& each) { return Shape{shape(each)[axis]}; })});
    const Value steps =
        op("Range", {graph.add_constant(tensor(0)), count, graph.add_constant(tensor(1))});
    value = value + graph.add_constant(rise) *
                        op("Reshape", {cast(steps, type_of(rise.dtype())),
                                       list([&](const Recording& /*each*/) { return column; })});
  }
  const Value wanted = list(shape);
  const Value origin = graph.add_constant(zeros({longest.dim()}, int64));
  return op("Expand", {op("Slice", {value, origin, wanted}), wanted});
}

Value Recordings::constant(int source) {
  const PlainOps plain;
  const Tensor& own = first().sources[source];
  if (std::ranges::all_of(
          all_, [&](const Recording& each) { return are_same(each.sources[source], own); })) {
    return input_.graph->add_constant(own);
  }
  const bool keeps_shape = std::ranges::all_of(
      all_, [&](const Recording& each) { return each.sources[source].shape() == own.shape(); });
  return keeps_shape ? computed_constant(source) : grown_constant(source);
}

}  // namespace tensorlite::detail::onnx
