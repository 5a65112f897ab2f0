#include "tables/estimator/linear_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tables/estimator/lbfgs.h"

namespace tensorlite::detail {
namespace {

/// From strong to weak, so that each fit starts from the last.
constexpr std::array penalties = {1000.0, 100.0, 20.0, 5.0, 1.0, 0.2, 0.03, 0.001};
/// These bound the products in one evaluation of the loss, and in all those of one penalty.
constexpr double evaluation_budget = 2e6;
constexpr double penalty_budget = 3e7;

/// The penalised loss on some rows, whose numbers it standardises so that one penalty suits all.
class LinearProblem {
 public:
  LinearProblem(const TrainingSet& set, RowSpan rows)
      : set_(set),
        outputs_(set.model.target.outputs()),
        inputs_(linear_inputs(set.model.encoder)),
        weights_(inputs_ * outputs_),
        squares_(inputs_) {
    const auto& slots = set.model.encoder.slots();
    numbers_ = std::ranges::count(slots, Slot::Kind::number, &Slot::kind);
    const auto affordable = static_cast<std::size_t>(
        evaluation_budget / static_cast<double>(outputs_ * (std::ssize(slots) + 10)));
    rows = rows.first(std::min(rows.size(), std::max<std::size_t>(affordable, 5000)));
    rows_.assign(rows.begin(), rows.end());
    measure_numbers();
    for (const std::int64_t row : rows_) {
      each_linear_input(
          set.model.encoder, set.held.encoded.row(row), [&](std::int64_t input, double x) {
            x = input < numbers_ ? (x - means_[input]) / deviations_[input] : x;
            entries_.push_back({static_cast<std::int32_t>(input), static_cast<float>(x)});
            squares_[input] += set.held.weight(row) * x * x;
          });
      row_ends_.push_back(entries_.size());
    }
  }

  [[nodiscard]] double cost() const {
    return static_cast<double>((std::ssize(entries_) + 10 * std::ssize(rows_) + 30 * inputs_) *
                               outputs_);
  }

  /// Goes on from the last solution.
  LinearModel solve(double penalty, int evaluations) {
    std::vector<double> curvature;
    for (const double square : squares_) {
      curvature.insert(curvature.end(), outputs_,
                       square / (set_.model.target.is_class() ? 4 : 1) + penalty);
    }
    minimise([&](const auto& at, auto& gradient) { return evaluate(at, penalty, gradient); },
             curvature, evaluations, weights_);
    LinearModel model{weights_};
    for (std::int64_t i = 0; i < numbers_ * outputs_; ++i) {
      model.weights[i] /= deviations_[i / outputs_];
      model.weights[(inputs_ - 1) * outputs_ + i % outputs_] -=
          model.weights[i] * means_[i / outputs_];
    }
    return model;
  }

 private:
  struct Entry {
    std::int32_t input;
    float value;
  };

  void measure_numbers() {
    const auto count = static_cast<double>(rows_.size());
    means_.resize(numbers_);
    deviations_.resize(numbers_);
    for (const std::int64_t row : rows_) {
      for (std::int64_t i = 0; i < numbers_; ++i) {
        const double x = set_.held.encoded.row(row)[i];
        means_[i] += x / count;
        deviations_[i] += x * x / count;
      }
    }
    for (std::int64_t i = 0; i < numbers_; ++i) {
      const double variance = deviations_[i] - means_[i] * means_[i];
      deviations_[i] = variance > 1e-12 * deviations_[i] ? std::sqrt(variance) : 1;
    }
  }

  /// Turns a row's outputs into the derivatives of its loss, which it returns.
  double differentiate(std::span<double> outputs, std::int64_t row) const {
    if (!set_.model.target.is_class()) {
      double loss = 0;
      for (std::int64_t k = 0; k < outputs_; ++k) {
        const ErrorLoss::Smooth smooth =
            set_.error_loss.smoothed(outputs[k], set_.label(row, k), k);
        loss += smooth.value;
        outputs[k] = smooth.slope;
      }
      return loss;
    }
    softmax_in_place(outputs);
    double& truth = outputs[static_cast<std::size_t>(set_.label(row, 0))];
    const double loss = -std::log(std::max(truth, std::numeric_limits<double>::min()));
    truth -= 1;
    return loss;
  }

  double evaluate(const std::vector<double>& at, double penalty,
                  std::vector<double>& gradient) const {
    double value = 0;
    std::ranges::fill(gradient, 0);
    for (std::int64_t i = 0; i < (inputs_ - 1) * outputs_; ++i) {
      value += penalty * at[i] * at[i] / 2;
      gradient[i] = penalty * at[i];
    }
    std::vector<double> outputs(outputs_);
    std::size_t first = 0;
    for (std::size_t i = 0; i < rows_.size(); first = row_ends_[i++]) {
      const auto entries = std::span(entries_).subspan(first, row_ends_[i] - first);
      for (std::int64_t k = 0; k < outputs_; ++k) {
        double sum = 0;
        for (const Entry& entry : entries) {
          sum += entry.value * at[entry.input * outputs_ + k];
        }
        outputs[k] = sum;
      }
      const double weight = set_.held.weight(rows_[i]);
      value += weight * differentiate(outputs, rows_[i]);
      for (std::int64_t k = 0; k < outputs_; ++k) {
        const double slope = weight * outputs[k];
        for (const Entry& entry : entries) {
          gradient[entry.input * outputs_ + k] += entry.value * slope;
        }
      }
    }
    return value;
  }

  const TrainingSet& set_;
  std::int64_t outputs_;
  std::int64_t inputs_;
  std::int64_t numbers_ = 0;  // They are the first inputs.
  std::vector<double> weights_;
  std::vector<double> squares_;
  std::vector<double> means_;
  std::vector<double> deviations_;
  std::vector<std::int64_t> rows_;
  std::vector<Entry> entries_;
  std::vector<std::size_t> row_ends_;
};

int affordable_evaluations(double budget, double cost) {
  return static_cast<int>(std::clamp(budget / cost, 12.0, 200.0));
}

}  // namespace

LinearChoice choose_linear(const TrainingSet& set, const std::vector<Fold>& folds) {
  std::vector<LinearProblem> problems;
  problems.reserve(folds.size());
  for (const Fold& fold : folds) {
    problems.emplace_back(set, fold.training);
  }
  const std::vector<std::int64_t> held_out = validation_rows_of(folds);
  const int evaluations = affordable_evaluations(
      penalty_budget, problems[0].cost() * static_cast<double>(folds.size()));
  LinearChoice choice;
  double best_loss = std::numeric_limits<double>::infinity();
  std::size_t best = 0;
  for (std::size_t p = 0; p < penalties.size() && p <= best + 2; ++p) {
    std::vector<double> outcomes;
    for (std::size_t f = 0; f < folds.size(); ++f) {
      const LinearModel model = problems[f].solve(penalties[p], evaluations);
      std::ranges::copy(set.outcomes(model, folds[f].validation), std::back_inserter(outcomes));
    }
    const double loss = set.loss(outcomes, held_out);
    if (p == 0 || loss < best_loss) {
      best_loss = loss;
      best = p;
      choice = {penalties[p], std::move(outcomes)};
    }
  }
  return choice;
}

LinearModel fit_linear(const TrainingSet& set, double penalty) {
  std::vector<std::int64_t> rows = all_rows(set.own_rows());
  shuffle_rows(rows, hash_text("baseline"));
  LinearProblem problem(set, rows);
  return problem.solve(penalty, 4 * affordable_evaluations(penalty_budget, problem.cost()));
}

}  // namespace tensorlite::detail
