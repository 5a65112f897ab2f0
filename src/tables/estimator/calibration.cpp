#include "tables/estimator/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "data/shuffle.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t most_scores = 500;
constexpr std::size_t most_terms = 6;
constexpr std::int64_t most_steps = 16;
constexpr std::int64_t rows_per_step = 100;
/// A spread is fitted on no more rows than have this many slots in all.
constexpr std::int64_t most_cells = 2'000'000;
/// Each step has so many imaginary rows of the usual error, so that a few cannot move it far.
constexpr double prior_rows = 10;
/// An error counts as no more than this many spreads.
constexpr double wildest_ratio = 6;

/// A term whose factors are still to be found, with the step of each row.
struct Candidate {
  Spread::Term term;
  std::vector<std::uint8_t> steps;
};

/// Between all the `values` if they are few, and otherwise between equal shares of them.
std::vector<double> edges_among(std::vector<double> values) {
  std::ranges::sort(values);
  std::vector<double> edges;
  std::ranges::unique_copy(values, std::back_inserter(edges));
  const std::int64_t count = std::ssize(values);
  const std::int64_t steps = std::clamp<std::int64_t>(count / rows_per_step, 2, most_steps);
  if (std::ssize(edges) > std::max<std::int64_t>(steps, most_steps / 2)) {
    edges.clear();
    for (std::int64_t step = 0; step < steps; ++step) {
      edges.push_back(values[count * step / steps]);
    }
    edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  }
  edges.erase(edges.begin());
  return edges;
}

std::vector<Candidate> candidates_for(std::span<const std::int64_t> slots,
                                      std::span<const HeldOutRow> rows) {
  std::vector<Candidate> candidates;
  std::vector<double> values(rows.size());
  for (const std::int64_t slot : slots) {
    std::ranges::transform(rows, values.begin(), [&](const HeldOutRow& row) {
      return slot >= 0 ? row.slots[slot] : row.prediction;
    });
    Candidate candidate{{slot, edges_among(values)}, {}};
    for (const HeldOutRow& row : rows) {
      candidate.steps.push_back(candidate.term.step(row.slots, row.prediction));
    }
    if (!candidate.term.edges.empty()) {
      candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

/// Gives the candidate its factors for errors that are `ratios` of their spreads, whose mean is 1.
/// Returns what they add to the likelihood, as a logarithm, if errors follow Laplace's law.
double fit_factors(Candidate& candidate, std::span<const double> ratios) {
  std::array<double, most_steps> counts{};
  std::array<double, most_steps> sums{};
  for (std::size_t row = 0; row < ratios.size(); ++row) {
    ++counts[candidate.steps[row]];
    sums[candidate.steps[row]] += ratios[row];
  }
  std::vector<double>& factors = candidate.term.factors;
  factors.resize(candidate.term.edges.size() + 1);
  double gain = 0;
  for (std::size_t step = 0; step < factors.size(); ++step) {
    factors[step] = (sums[step] + prior_rows) / (counts[step] + prior_rows);
    gain += sums[step] * (1 - 1 / factors[step]) - counts[step] * std::log(factors[step]);
  }
  return gain;
}

/// Scales `spread` so that the `ratios` of the errors to it have a mean of 1. Returns their
/// variance.
double rescale(Spread& spread, std::span<const HeldOutRow> rows, std::vector<double>& ratios) {
  const auto count = static_cast<double>(rows.size());
  double mean = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    ratios[i] =
        std::min(rows[i].error / spread.at(rows[i].slots, rows[i].prediction), wildest_ratio);
    mean += ratios[i] / count;
  }
  spread.base *= mean;
  double variance = 0;
  for (double& ratio : ratios) {
    ratio /= mean;
    variance += (ratio - 1) * (ratio - 1) / count;
  }
  return variance;
}

/// Takes the term that gains most, for as long as one gains more than chance would give it.
Spread fit_spread(const Spread& unit, std::span<const std::int64_t> slots,
                  std::span<const HeldOutRow> rows) {
  rows = rows.first(std::min<std::size_t>(
      rows.size(), std::max(most_cells / std::ssize(slots), 2 * rows_per_step)));
  Spread spread = unit;
  spread.base = 0;
  for (const HeldOutRow& row : rows) {
    spread.base +=
        row.error / unit.at(row.slots, row.prediction) / static_cast<double>(rows.size());
  }
  if (!std::isnormal(spread.base)) {
    return unit;
  }
  std::vector<Candidate> candidates = candidates_for(slots, rows);
  std::vector<double> ratios(rows.size());
  const double choices = std::log(static_cast<double>(candidates.size()) + 1);
  while (spread.terms.size() < most_terms) {
    const double variance = rescale(spread, rows, ratios);
    const Candidate* best = nullptr;
    double most = 0;
    for (Candidate& candidate : candidates) {
      const double chance = variance * (static_cast<double>(candidate.term.edges.size()) + choices);
      if (const double gain = fit_factors(candidate, ratios) - chance; gain > most) {
        most = gain;
        best = &candidate;
      }
    }
    if (best == nullptr) {
      break;
    }
    spread.terms.push_back(best->term);
  }
  return spread;
}

}  // namespace

std::size_t Spread::Term::step(const float* row, double prediction) const {
  return std::ranges::upper_bound(edges, slot == of_prediction ? prediction : row[slot]) -
         edges.begin();
}

double Spread::at(const float* row, double prediction) const {
  double product = base;
  if (exposure >= 0) {
    const double share = row[exposure] / largest_exposure;
    product *= std::max(share, std::sqrt(share));
  }
  for (const Term& term : terms) {
    product *= term.factors[term.step(row, prediction)];
  }
  return product;
}

double Calibration::multiple(double level) const {
  if (std::isnan(level) || level <= 0 || level >= 1) {
    fail("The level of an interval is {}. Give a share between 0 and 1, such as 0.9.", level);
  }
  const auto count = static_cast<double>(rows);
  const double rank = std::max(std::ceil((count + 1) * level - 1e-9), 1.0);
  if (rank > count) {
    fail(
        "Training held out {} rows, too few for an interval of level {}. Ask for {:.4} or "
        "less, or train with more rows to hold out.",
        rows, level, std::floor(1e4 * count / (count + 1)) / 1e4);
  }
  const double position = std::ceil(rank * static_cast<double>(scores.size()) / count);
  return scores[static_cast<std::size_t>(position) - 1];
}

Calibration calibrate(const Encoder& encoder, std::span<const HeldOutRow> rows,
                      const std::string& ignored) {
  std::vector<std::int64_t> slots{Spread::Term::of_prediction};
  Spread unit;
  for (std::int64_t index = 0; index < std::ssize(encoder.slots()); ++index) {
    const Slot& slot = encoder.slots()[index];
    const auto value = [index](const HeldOutRow& row) { return row.slots[index]; };
    if (slot.kind == Slot::Kind::exposure && value(std::ranges::max(rows, {}, value)) > 0) {
      unit = {.exposure = index, .largest_exposure = value(std::ranges::max(rows, {}, value))};
    }
    if (slot.kind != Slot::Kind::embedded &&
        (ignored.empty() || encoder.features()[slot.feature].feature.column != ignored)) {
      slots.push_back(index);
    }
  }
  const Permutation order(std::ssize(rows), hash_text("calibration"));
  std::vector<HeldOutRow> all;
  all.reserve(rows.size());
  for (std::int64_t position = 0; position < std::ssize(rows); ++position) {
    if (const HeldOutRow& row = rows[order(position)]; unit.at(row.slots, row.prediction) > 0) {
      all.push_back(row);
    }
  }
  const std::int64_t count = std::ssize(all);
  // Each half is scored against a spread that has not seen it.
  const std::array<std::span<const HeldOutRow>, 2> halves{std::span(all).first(count / 2),
                                                          std::span(all).subspan(count / 2)};
  Calibration result{fit_spread(unit, slots, all), count};
  std::vector<double> scores;
  scores.reserve(count);
  for (const int half : {0, 1}) {
    const Spread spread =
        result.spread.terms.empty() ? result.spread : fit_spread(unit, slots, halves[1 - half]);
    for (const HeldOutRow& row : halves[half]) {
      scores.push_back(row.error / spread.at(row.slots, row.prediction));
    }
  }
  std::ranges::sort(scores);
  const std::int64_t kept = std::min(count, most_scores);
  for (std::int64_t run = 1; run <= kept; ++run) {
    result.scores.push_back(scores[(run * count + kept - 1) / kept - 1]);
  }
  return result;
}

}  // namespace tensorlite::detail
