#include "tables/estimator/onnx_export.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/detail/outputs.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "io/files.h"
#include "io/onnx_graph.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

using Kind = Feature::Kind;
using Value = OnnxGraph::Value;
using Values = std::vector<Value>;
using Type = OnnxGraph::Type;

void require_expressible(const Encoder& encoder) {
  if (encoder.columns().empty()) {
    fail("export_onnx: no column varied in training, so the model has no input. Train another.");
  }
  std::map<std::string, ColumnKind> kinds;
  for (const InputColumn& column : encoder.columns()) {
    kinds[column.name] = column.kind;
  }
  for (const FittedFeature& fitted : encoder.features()) {
    each_leaf(fitted.feature, [&](const Feature& leaf) {
      const ColumnKind kind = kinds[leaf.column];
      const char* const obstacle =
          kind == ColumnKind::date || leaf.kind == Kind::calendar ? "holds dates"
          : fitted.feature.kind == Kind::crossed                  ? "is crossed with another"
          : leaf.kind == Kind::hashed                             ? "is hashed"
          : kind == ColumnKind::categorical && !reads_text(leaf) ? "is both a number and a category"
                                                                 : nullptr;
      if (obstacle != nullptr) {
        fail(
            "export_onnx: the column {} {}, which ONNX cannot express. Train without it "
            "(--ignore), or with it as a plain number or category.",
            shown(leaf.column), obstacle);
      }
    });
  }
}

/// Every value in the graph is [rows, width], but for the inputs and row numbers, which are [rows].
class Exporter {
 public:
  explicit Exporter(const FittedModel& model) : model_(model) {
    for (const InputColumn& column : model.encoder.columns()) {
      graph_.add_input(column.name,
                       column.kind == ColumnKind::categorical ? Type::string : Type::float64);
    }
    for (const InputColumn& column : model.encoder.columns()) {
      if (column.kind != ColumnKind::categorical) {
        numbers_[column.name] = with_missing(column);
      }
    }
    for (const Slot& slot : model.encoder.slots()) {
      add_slot(slot, model.encoder.features()[slot.feature]);
    }
    Values parts;
    for (const FittedModel::Member& member : model.members) {
      parts.push_back(op("Mul", {answer(member.network), number(member.share)}));
    }
    if (model.linear_share > 0) {
      parts.push_back(op("Mul", {linear_answer(), number(model.linear_share)}));
    }
    const Value blend = op("Sum", parts);
    model.target.is_class() ? add_classes(blend) : add_numbers(blend);
  }

  [[nodiscard]] std::string bytes() const { return graph_.model(); }

 private:
  Value op(std::string_view type, const Values& inputs, const OnnxGraph::Attributes& with = {}) {
    return graph_.add_node(type, inputs, with);
  }
  template <class T>
  Value list(const std::vector<T>& values) {
    return graph_.add_constant(tensor(values));
  }
  Value number(double value) { return graph_.add_constant(full({}, value, float64)); }
  Value cast(const Value& x, Type type) {
    return op("Cast", {x}, {{"to", static_cast<int>(type)}});
  }
  Value joined(const Values& parts) { return op("Concat", parts, {{"axis", 1}}); }
  Value as_column(const Value& x) { return op("Unsqueeze", {x, list<std::int64_t>({1})}); }
  Value clipped(const Value& x, const Value& low, const Value& high) {
    return op("Min", {op("Max", {x, low}), high});
  }

  /// NaN for each number that `predict` takes as missing.
  Value with_missing(const InputColumn& column) {
    Value is_missing = op("Greater", {op("Abs", {column.name}), number(largest_number)});
    for (const double missing : column.reader.missing().numbers()) {
      is_missing = op("Or", {is_missing, op("Equal", {column.name, number(missing)})});
    }
    return op("Where", {is_missing, number(NAN), column.name});
  }

  Value filled(const FittedFeature& fitted) {
    const Value& x = numbers_[fitted.feature.column];
    return as_column(op("Where", {op("IsNaN", {x}), number(fitted.median), x}));
  }

  Value scaled(const FittedFeature& fitted) {
    const std::pair<double, double> range = followed_range(fitted);
    const Value near = clipped(filled(fitted), number(range.first), number(range.second));
    return clipped(op("Div", {op("Sub", {near, number(fitted.median)}), number(fitted.scale)}),
                   number(-largest_scaled), number(largest_scaled));
  }

  Value bins(const FittedFeature& fitted) {
    std::vector<double> starts = fitted.feature.boundaries;
    std::vector<double> widths(starts.size() - 1);
    std::transform(starts.begin() + 1, starts.end(), starts.begin(), widths.begin(), std::minus());
    starts.pop_back();
    const Value passed = op("Div", {op("Sub", {filled(fitted), list(starts)}), list(widths)});
    return op("Sub", {clipped(passed, number(0), number(1)), list(fitted.bin_means)});
  }

  Value category(const Slot& slot, const Feature& feature) {
    if (feature.kind == Kind::vocabulary) {
      return graph_.add_lookup(feature.column, feature.vocabulary, slot.other);
    }
    const Value& x = numbers_[feature.column];
    const Value above = op("GreaterOrEqual", {as_column(x), list(feature.boundaries)});
    const Value passed =
        op("ReduceSum", {cast(above, Type::int64), list<std::int64_t>({1})}, {{"keepdims", 0}});
    return op("Where", {op("IsNaN", {x}), list<std::int64_t>({slot.other}), passed});
  }

  void add_slot(const Slot& slot, const FittedFeature& fitted) {
    if (slot.kind == Slot::Kind::bins) {
      bins_.push_back(bins(fitted));
    } else if (slot.kind == Slot::Kind::embedded) {
      row_numbers_.push_back(category(slot, fitted.feature));
    } else if (slot.kind == Slot::Kind::number) {
      const Value z = linear_inputs_.emplace_back(scaled(fitted));
      const Value square = op("Div", {op("Mul", {z, z}), number(9)});
      unbinned_.push_back(op("Div", {z, op("Sqrt", {op("Add", {square, number(1)})})}));
    } else {
      const Value flags = slot.is_missing_flag
                              ? as_column(op("IsNaN", {numbers_[fitted.feature.column]}))
                              : op("Equal", {as_column(category(slot, fitted.feature)),
                                             list(all_rows(slot.width))});
      linear_inputs_.push_back(unbinned_.emplace_back(cast(flags, Type::float64)));
    }
  }

  Value answer(const Network& network) {
    Values dense = unbinned_;
    if (network.with_bins()) {
      dense.insert(dense.end(), bins_.begin(), bins_.end());
    }
    Values inputs;
    std::vector<Tensor> first;
    if (!dense.empty()) {
      inputs.push_back(cast(joined(dense), Type::float32));
      // A network without numbers or categories has a first input that is always 0.
      first.push_back(network.weights()[0].slice(1, unbinned_.empty() ? 1 : 0));
    }
    for (std::size_t i = 0; i < row_numbers_.size(); ++i) {
      inputs.push_back(
          op("Gather", {graph_.add_constant(network.embeddings()[i]), row_numbers_[i]}));
    }
    if (!row_numbers_.empty()) {
      first.push_back(network.embedded_weight());
    }
    if (first.empty()) {
      fail("export_onnx: one of the model's networks has no input. Train the model again.");
    }
    Value x = joined(inputs);
    for (std::size_t i = 0; i < network.weights().size(); ++i) {
      x = op("Gemm",
             {i == 0 ? x : op("Relu", {x}),
              graph_.add_constant(i == 0 ? cat(first, 1) : network.weights()[i]),
              graph_.add_constant(network.biases()[i])},
             {{"transB", 1}});
    }
    x = cast(x, Type::float64);
    if (model_.target.is_class()) {
      return op("Softmax", {x});
    }
    return clipped(x, per_output([](const TargetScale& s) { return s.standardised(s.minimum); }),
                   per_output([](const TargetScale& s) { return s.standardised(s.maximum); }));
  }

  Value linear_answer() {
    const Tensor weights = tensor(model_.linear.weights, {-1, model_.target.outputs()});
    std::int64_t next = 0;
    const auto take = [&](std::int64_t count) {
      next += count;
      return graph_.add_constant(weights.slice(0, next - count, next));
    };
    Values terms;
    if (!linear_inputs_.empty()) {
      terms.push_back(op("MatMul", {joined(linear_inputs_), take(model_.encoder.width(false))}));
    }
    auto row_numbers = row_numbers_.begin();
    for (const Slot& slot : model_.encoder.slots()) {
      if (slot.kind == Slot::Kind::embedded) {
        terms.push_back(op("Gather", {take(slot.width), *row_numbers++}));
      }
    }
    if (terms.empty()) {  // The bias alone would not have a row for each row.
      terms.push_back(op("Mul", {op("ReduceSum", {bins_[0], list<std::int64_t>({1})}), number(0)}));
    }
    terms.push_back(take(1));
    const Value sum = op("Sum", terms);
    return model_.target.is_class() ? op("Softmax", {sum}) : sum;
  }

  template <class Pick>
  Value per_output(Pick pick) {
    std::vector<double> values(model_.target.outputs());
    for (std::int64_t k = 0; k < std::ssize(values); ++k) {
      values[k] = std::invoke(pick, model_.target.scale_of(k));
    }
    return list(values);
  }

  void add_numbers(const Value& blend) {
    const FittedTarget& target = model_.target;
    Value y = op("Add", {op("Mul", {blend, per_output(&TargetScale::scale)}),
                         per_output(&TargetScale::centre)});
    y = op("Max", {y, per_output(&TargetScale::lowest)});
    // Each quantile is at least those before it, over a reach that doubles.
    for (std::int64_t reach = 1; reach < target.per_target(); reach *= 2) {
      std::vector<std::int64_t> before = all_rows(target.outputs());
      for (std::int64_t& k : before) {
        k -= std::min(reach, k % target.per_target());
      }
      y = op("Max", {y, op("Gather", {y, list(before)}, {{"axis", 1}})});
    }
    if (target.outputs() == 1) {
      graph_.add_output("prediction", op("Squeeze", {y, list<std::int64_t>({1})}), Type::float64);
    } else {
      graph_.add_output("prediction", y, Type::float64, target.outputs());
    }
  }

  void add_classes(const Value& blend) {
    const FittedTarget& target = model_.target;
    Value probabilities = blend;
    if (!target.class_weights.empty()) {
      const Value odds = op("Div", {blend, list(target.class_weights)});
      probabilities = op("Div", {odds, op("ReduceSum", {odds, list<std::int64_t>({1})})});
    }
    // The blend is the probabilities times the class weights.
    Value chosen = op("ArgMax", {blend}, {{"axis", 1}, {"keepdims", 0}});
    if (target.threshold) {
      const Value second = op("Gather", {probabilities, list<std::int64_t>({1})}, {{"axis", 1}});
      const Value is_first = op("Less", {second, number(*target.threshold)});
      chosen = op("Squeeze", {cast(op("Not", {is_first}), Type::int64), list<std::int64_t>({1})});
    }
    graph_.add_output("prediction", op("Gather", {graph_.add_constant(target.classes), chosen}),
                      Type::string);
    graph_.add_output("probabilities", probabilities, Type::float64, target.outputs());
  }

  const FittedModel& model_;
  OnnxGraph graph_;
  std::map<std::string, Value> numbers_;  // Of each column that has them.
  Values unbinned_;
  Values linear_inputs_;  // The same, before the numbers are clipped.
  Values bins_;
  Values row_numbers_;
};

}  // namespace

void export_onnx(const FittedModel& model, const std::string& path) {
  require_expressible(model.encoder);
  require_replaceable(path, Output::onnx);
  write_durably(path, Exporter(model).bytes());
}

}  // namespace tensorlite::detail
