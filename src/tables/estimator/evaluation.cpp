#include "tables/estimator/evaluation.h"

#include <tensorlite/strategy/peers.h>

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "io/hash.h"
#include "tables/cells/conformed.h"
#include "tables/features/input_check.h"
#include "tables/stream_data.h"

namespace tensorlite::detail {
namespace {

std::uint64_t hash_of_cells(const Table& table) {
  std::uint64_t hash = 0;
  for (const Column& column : table.columns()) {
    if (column.kind() != ColumnKind::categorical) {
      hash = hash_of(std::as_bytes(std::span(column.numbers())), hash);
      continue;
    }
    hash = hash_of(std::as_bytes(std::span(column.codes())), hash);
    for (const std::string& category : column.categories()) {
      hash = hash_of(std::as_bytes(std::span(category)), hash);
    }
  }
  return hash;
}

/// The predictions for some rows, of which each of the `peers`, if there are any, computes some.
std::vector<double> shared_predictions(const FittedModel& model, const EncodedRows& encoded,
                                       RowRange some, Peers* peers) {
  const auto predict = [&](std::int64_t first, std::int64_t count) {
    return model.predict(encoded, {some.first + first, count});
  };
  return peers == nullptr ? predict(0, some.count)
                          : peers->share_rows("evaluating", some.count, predict);
}

void score_baselines(const FittedModel& model, const Examples& examples, const EncodedRows& encoded,
                     RowRange some, Scores& scores) {
  std::vector<std::int64_t> rows(some.count);
  std::iota(rows.begin(), rows.end(), some.first);
  std::vector<double> answers = model.answers(model.linear, encoded, rows);
  model.add_trends(encoded.row(some.first), answers);
  model.target.finish(answers);
  model.expose(encoded.row(some.first), answers);
  scores.linear.add(examples, answers, some.first);
  for (auto row = answers.begin(); row != answers.end(); row += std::ssize(model.constant)) {
    std::ranges::copy(model.constant, row);
  }
  if (!model.target.is_class()) {  // The classes' shares were taken without their weights.
    model.target.finish(answers);
    model.expose(encoded.row(some.first), answers);
  }
  scores.constant.add(examples, answers, some.first);
}

/// With the targets and the weights as training read them. The encoder does so for the inputs.
Table with_read_targets(const FittedModel& model, const Table& table) {
  std::vector<Column> columns = table.columns();
  for (const ColumnFormat& format : model.formats) {
    if (format.name == model.options.weight_column ||
        format.name == model.options.exposure_column ||
        std::ranges::count(model.options.targets, format.name) > 0) {
      const Column read = conformed(table, CellReader(format));
      *std::ranges::find(columns, format.name, &Column::name) = read;
    }
  }
  return TableAccess::make_table(std::move(columns), table.rows(), TableAccess::origin(table));
}

/// By the loss that the model was trained for, or the nearest score to it.
void warn_if_beaten(const FittedModel& model, const Scores& scores, const WarningCallback& warn) {
  constexpr double least_ratio = 1.005;
  constexpr std::int64_t least_rows = 20;
  const RegressionLoss loss = model.options.loss;
  const bool is_robust = loss == RegressionLoss::mae || loss == RegressionLoss::huber;
  const auto score_of = [&](const Scorer& scorer) {
    return is_robust ? scorer.regression().mae : scorer.main_score();
  };
  const double own = score_of(scores.model);
  const double constant = score_of(scores.constant);
  const double best = std::min(constant, score_of(scores.linear));
  if (own > least_ratio * best && scores.facts.examples >= least_rows) {
    warn(
        text("The model loses to {} on these rows: its {} is {:.4g}, against {:.4g}. They may be "
             "few, or unlike training's, or the model may have learnt noise.",
             best == constant ? "a constant" : "a linear model",
             model.target.is_class()            ? "log loss"
             : is_robust                        ? "MAE"
             : loss == RegressionLoss::quantile ? "pinball loss"
             : model.target.power > 0           ? "deviance"
                                                : "RMSE",
             own, best));
  }
}

Scores score_parts(const FittedModel& model, const EachPart& parts, const WarningCallback& warn,
                   Peers* peers) {
  Scores scores{Scorer(model.target), Scorer(model.target), Scorer(model.target)};
  ExampleSelector selector(model.options, model.target.classes);
  InputCheck check(model.encoder);
  parts([&](const Table& part) {
    const Examples examples = selector.select(with_read_targets(model, part));
    const EncodedRows encoded = model.encoder.encode(examples.table);
    if (warn) {
      check.add(examples.table);
    }
    if (peers != nullptr) {
      peers->require_same(
          "evaluating",
          text("the number of test rows\t{}\nthe fingerprint of the test data\t{:016x}\n",
               encoded.rows, hash_of_cells(examples.table)));
    }
    for (const RowRange block : model.blocks(encoded.rows)) {
      scores.model.add(examples, shared_predictions(model, encoded, block, peers), block.first);
      score_baselines(model, examples, encoded, block, scores);
    }
  });
  selector.conclude(warn);
  scores.facts = selector.facts();
  if (warn) {
    check.conclude(warn);
    warn_if_beaten(model, scores, warn);
  }
  return scores;
}

Scores evaluate(const FittedModel& model, const EachPart& parts, const EvaluateOptions& options) {
  if (!options.strategy) {
    return score_parts(model, parts, options.on_warning, nullptr);
  }
  Peers& peers = Peers::of(*options.strategy);
  std::optional<Scores> scores;
  peers.guard([&] { scores.emplace(score_parts(model, parts, options.on_warning, &peers)); });
  return std::move(scores).value();
}

double main_score(const FittedModel& model, const Examples& examples, const Table& table) {
  Scorer scorer(model.target);
  const EncodedRows encoded = model.encoder.encode(table);
  for (const RowRange block : model.blocks(encoded.rows)) {
    scorer.add(examples, model.predict(encoded, block), block.first);
  }
  return scorer.main_score();
}

}  // namespace

RegressionMetrics Scores::regression() const {
  RegressionMetrics metrics{model.regression(),
                            facts.examples,
                            constant.regression(),
                            linear.regression(),
                            {},
                            model.regression(Scorer::Figure::error)};
  for (std::size_t t = 0; t < facts.targets.size() && facts.targets.size() > 1; ++t) {
    metrics.per_target.push_back({model.of_target(t),
                                  facts.examples,
                                  constant.of_target(t),
                                  linear.of_target(t),
                                  {},
                                  model.of_target(t, Scorer::Figure::error)});
  }
  return metrics;
}

ClassificationMetrics Scores::classification() const {
  return {model.classification(),    facts.examples,
          constant.classification(), linear.classification(),
          facts.unknown_classes,     model.classification(Scorer::Figure::error)};
}

Scores evaluate(const FittedModel& model, const Table& table, const EvaluateOptions& options) {
  return evaluate(model, as_one_part(model.with_own_names(table, options.on_warning)), options);
}

Scores evaluate(const FittedModel& model, const TableStream& table,
                const EvaluateOptions& options) {
  if (table.fits_in_memory()) {
    return evaluate(model, table.load(), options);
  }
  return evaluate(model, StreamData::of(table).parts(), options);
}

std::vector<ColumnImportance> permutation_importance(const FittedModel& model, const Table& table,
                                                     const ImportanceOptions& options) {
  if (options.rows < 2 || options.repeats < 1) {
    fail("importance: rows is {} and repeats is {}. Give at least 2 and 1.", options.rows,
         options.repeats);
  }
  const std::uint64_t key = mix(options.seed, hash_text("importance"));
  std::vector<std::int64_t> order = all_rows(std::min(table.rows(), options.rows));
  std::ranges::transform(order, order.begin(), Permutation(table.rows(), key));
  ExampleSelector selector(model.options, model.target.classes);
  const Examples examples =
      selector.select(with_read_targets(model, model.with_own_names(table.take(order), nullptr)));
  selector.conclude(nullptr);
  const double usual = main_score(model, examples, examples.table);
  std::vector<Column> columns;
  for (const InputColumn& column : model.encoder.columns()) {
    columns.push_back(examples.table.column(column.name));
  }
  order = all_rows(examples.table.rows());
  std::vector<ColumnImportance> result;
  for (Column& column : columns) {
    const Table own{column};
    ColumnImportance importance{column.name()};
    for (std::int64_t repeat = 0; repeat < options.repeats; ++repeat) {
      shuffle_rows(order, mix(key, repeat));
      column = own.take(order).columns()[0];
      importance.increase += (main_score(model, examples, Table(columns)) - usual) /
                             static_cast<double>(options.repeats);
    }
    column = own.columns()[0];
    result.push_back(std::move(importance));
  }
  std::ranges::stable_sort(result, std::greater(), &ColumnImportance::increase);
  return result;
}

}  // namespace tensorlite::detail
