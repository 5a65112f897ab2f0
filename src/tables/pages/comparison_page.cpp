#include <tensorlite/train/comparison.h>
#include <tensorlite/train/report_page.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "tables/pages/chart.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite {
namespace detail::page {
namespace {

void check(const Comparison& comparison) {
  const std::int64_t count = std::ssize(comparison.candidates);
  bool fits = comparison.best >= 0 && comparison.best < count;
  for (const SweepPoint& point : comparison.sweep) {
    fits = fits && std::ssize(point.examples_per_s) == count && point.best >= 0 &&
           point.best < count && point.batch_size > 0;
  }
  if (!fits) {
    fail(
        "save_report: the comparison does not fit its {} candidates. Each `best` must be one of "
        "them, and each point of the sweep needs a batch size and a speed for each.",
        count);
  }
}

/// Starting and planning weigh much in a short run, and little in a real one.
TimeShares of_steps(const TimeShares& time) {
  const double total = time.input + time.compute + time.communication;
  return {time.input / total, time.compute / total, time.communication / total, 0};
}

std::string candidates_section(const Comparison& comparison) {
  const Candidate& best = comparison.candidates[comparison.best];
  std::string rows =
      R"(<tr><th class="left" style="width:42%">Candidate</th><th>Examples/s</th><th></th>)"
      R"(<th>Loss</th><th class="left" colspan="2">Bottleneck</th></tr>)";
  std::string advice;
  for (const Candidate& each : comparison.candidates) {
    const TimeShares steps = of_steps(each.time);
    rows += text("\n<tr><td class=\"left\"><span class=\"{}\">{}</span><br><code>{}</code></td>",
                 &each == &best ? "best" : "", escape(each.name), escape(each.flags));
    rows +=
        each.error.empty()
            ? text(R"(<td>{}</td><td>{}</td><td>{}</td><td class="left">{}</td><td>{}</td></tr>)",
                   number(each.examples_per_s), meter(each.examples_per_s / best.examples_per_s),
                   number(each.train_loss, 4), steps.bound(), time_bar(steps))
            : text(R"(<td class="left soft" colspan="5">Did not run: {}</td></tr>)",
                   escape(each.error));
    for (const Advice& sentences : each.advice) {
      advice += paragraph(text("{}: {}", each.name, sentences.text), "advice");
    }
  }
  return section("Candidates", paragraph(text("Each trained the same model for {} steps.",
                                              number(comparison.steps)),
                                         "soft") +
                                   tiles({{best.name, "is the fastest"},
                                          {compact(best.examples_per_s), "examples a second"}}) +
                                   table(rows) + time_legend(nullptr) + advice);
}

using Sweep = std::vector<const SweepPoint*>;

std::string sweep_chart(std::int64_t width, const Sweep& sweep) {
  std::vector<std::vector<Point>> lines(sweep[0]->examples_per_s.size());
  std::vector<double> sizes;
  std::vector<double> speeds;
  for (const SweepPoint* point : sweep) {
    sizes.push_back(static_cast<double>(point->batch_size));
    for (std::size_t index = 0; index < lines.size(); ++index) {
      if (const double speed = point->examples_per_s[index]; speed > 0) {
        lines[index].push_back({sizes.back(), speed});
        speeds.push_back(speed);
      }
    }
  }
  const auto [slowest, fastest] = std::minmax_element(speeds.begin(), speeds.end());
  if (!speeds.empty() && *fastest <= 10 * *slowest) {
    speeds.push_back(0);  // Otherwise small differences would look large.
  }
  Chart chart(Axis::at("batch size", sizes), Axis("examples a second", speeds, true));
  for (std::size_t index = 0; index < lines.size(); ++index) {
    chart.line(lines[index], index);
    chart.marks(lines[index], index);
  }
  return chart.figure(text("Hidden layers of {} units.", number(width)));
}

/// "1.4x": the fastest against the next, if another ran.
std::string lead_of(const SweepPoint& point) {
  std::vector<double> others = point.examples_per_s;
  others[point.best] = 0;
  const double next = *std::max_element(others.begin(), others.end());
  return next > 0 ? text("{:.2f}&#215;", point.examples_per_s[point.best] / next) : "";
}

std::string sweep_section(const Comparison& comparison) {
  std::map<std::int64_t, Sweep> by_width;
  std::vector<std::string> names(comparison.candidates.size());  // Of those that ran.
  for (const SweepPoint& point : comparison.sweep) {
    by_width[point.width].push_back(&point);
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (point.examples_per_s[index] > 0) {
        names[index] = comparison.candidates[index].name;
      }
    }
  }
  std::string charts;
  std::string rows = R"(<tr><th>Width</th><th>Batch size</th><th class="left">Fastest</th>)"
                     "<th>Examples/s</th><th>Against the next</th></tr>\n";
  for (auto& [width, sweep] : by_width) {
    std::sort(sweep.begin(), sweep.end(), [](const SweepPoint* a, const SweepPoint* b) {
      return a->batch_size < b->batch_size;
    });
    charts += sweep_chart(width, sweep);
    for (const SweepPoint* point : sweep) {
      rows += text(
          R"(<tr><td>{}</td><td>{}</td><td class="left"><span class="key {}"></span>{}</td>)"
          "<td>{}</td><td>{}</td></tr>\n",
          number(width), number(point->batch_size), colour(point->best), escape(names[point->best]),
          number(point->examples_per_s[point->best]), lead_of(*point));
    }
  }
  return section("Other sizes of model and batch",
                 text("{}<div class=\"pair\">{}</div>\n{}", legend(names), charts, table(rows)));
}

}  // namespace

std::string comparison_sections(const Comparison& comparison) {
  check(comparison);
  return candidates_section(comparison) +
         (comparison.sweep.empty() ? "" : sweep_section(comparison));
}

}  // namespace detail::page

void save_report(const std::filesystem::path& path, const Comparison& comparison) {
  detail::page::save_page(path, "Which hardware is fastest",
                          detail::page::comparison_sections(comparison));
}

}  // namespace tensorlite
