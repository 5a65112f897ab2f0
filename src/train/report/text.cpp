// Reports and comparisons, for people.

#include <tensorlite/train/comparison.h>

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "train/report/timings.h"

namespace tensorlite {

using detail::rough;
using detail::text;

namespace {

using Rows = std::vector<std::vector<std::string>>;

std::array<std::pair<const char*, double>, 4> named(const TimeShares& time) {
  return {{{"input", time.input},
           {"compute", time.compute},
           {"communication", time.communication},
           {"other", time.other}}};
}

/// The first and the last column are words, and the others numbers.
std::string as_table(const Rows& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    table += text("{:<{}}", row[0], widths[0]);
    for (std::size_t column = 1; column + 1 < row.size(); ++column) {
      table += text("  {:>{}}", row[column], widths[column]);
    }
    table += "  " + row.back() + '\n';
  }
  return table;
}

/// Of the steps alone: starting and planning weigh much in a short run, and little in a real one.
std::string bottleneck(const Candidate& candidate) {
  TimeShares time = candidate.time;
  const double stepping = 1 - std::exchange(time.other, 0);
  return text("{} {:.0f}%", time.bound(),
              100 * std::max({time.input, time.compute, time.communication}) / stepping);
}

std::string candidates_table(const Comparison& comparison) {
  Rows rows{{"", "examples/s", "relative", "loss", "GFLOP/s", "bottleneck"}};
  const Candidate& best = comparison.candidates.at(comparison.best);
  for (const Candidate& each : comparison.candidates) {
    if (each.error.empty()) {
      rows.push_back({each.name, rough(each.examples_per_s),
                      text("{:.2f}", each.examples_per_s / best.examples_per_s),
                      text("{:.5g}", each.train_loss), rough(each.gflops), bottleneck(each)});
    } else {
      rows.push_back({each.name, "failed: " + each.error});
    }
  }
  return as_table(rows) +
         text("Fastest over {} steps: {} ({})\n", comparison.steps, best.name, best.flags);
}

std::string sweep_table(const Comparison& comparison) {
  Rows rows{{"width x batch"}};
  std::vector<std::size_t> shown;
  for (std::size_t index = 0; index < comparison.candidates.size(); ++index) {
    if (std::ranges::any_of(comparison.sweep, [index](const SweepPoint& point) {
          return point.examples_per_s.at(index) > 0;
        })) {
      shown.push_back(index);
      rows[0].push_back(comparison.candidates[index].name);
    }
  }
  rows[0].emplace_back("fastest");
  for (const SweepPoint& point : comparison.sweep) {
    rows.push_back({text("{:>5} x {}", point.width, point.batch_size)});
    for (const std::size_t index : shown) {
      const double speed = point.examples_per_s[index];
      rows.back().push_back(speed > 0 ? rough(speed) : "-");
    }
    rows.back().push_back(comparison.candidates.at(point.best).name);
  }
  return "\nExamples/s at other sizes:\n" + as_table(rows);
}

}  // namespace

std::string detail::rough(double number) {
  return number >= 9.95     ? text("{:.0f}", number)
         : number >= 0.995  ? text("{:.1f}", number)
         : number >= 0.0001 ? text("{:.2g}", number)
                            : "0";
}

std::string detail::duration_text(double seconds) {
  return seconds >= 1      ? rough(seconds) + " s"
         : seconds >= 1e-3 ? rough(seconds * 1e3) + " ms"
                           : rough(seconds * 1e6) + " µs";
}

std::string TimeShares::bound() const {
  const auto shares = named(*this);
  return std::ranges::max_element(shares, {}, &std::pair<const char*, double>::second)->first;
}

std::string to_string(const StepReport& report) {
  std::string lines = report.choice.empty() ? "" : report.choice + '\n';
  const char* before = "Time: ";
  for (const auto& share : named(report.time)) {
    lines += text("{}{} {:.0f}%", std::exchange(before, ", "), share.first, 100 * share.second);
  }
  lines += '\n';
  if (report.gflops > 0) {
    lines += text("Arithmetic: {} GFLOP/s", rough(report.gflops));
    if (report.peak_gflops > 0) {
      lines += text(", {}% of a float32 peak of {}",
                    rough(100 * report.gflops / report.peak_gflops), rough(report.peak_gflops));
    }
    const bool on_cpu = report.devices.empty() || report.devices[0].kind() == Device::Kind::cpu;
    lines += on_cpu ? " (products with zeros count, though the CPU skips some)\n" : "\n";
  }
  if (!report.fingerprint.empty()) {
    lines += text("Fingerprint of the weights: {}\n", report.fingerprint);
  }
  for (const Advice& advice : report.advice) {
    lines += advice.text + '\n';
  }
  return lines;
}

std::string to_string(const Comparison& comparison) {
  if (comparison.candidates.empty()) {
    return {};
  }
  return candidates_table(comparison) + (comparison.sweep.empty() ? "" : sweep_table(comparison));
}

}  // namespace tensorlite
