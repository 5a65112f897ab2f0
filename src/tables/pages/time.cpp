#include <array>

#include "core/fail.h"
#include "tables/pages/html.h"
#include "tables/pages/sections.h"

namespace tensorlite::detail::page {
namespace {

constexpr std::array<std::pair<const char*, double TimeShares::*>, 4> parts{{
    {"compute", &TimeShares::compute},
    {"input", &TimeShares::input},
    {"communication", &TimeShares::communication},
    {"other", &TimeShares::other},
}};

std::string arithmetic(const StepReport& report) {
  if (!(report.gflops > 0)) {
    return "";
  }
  const std::string rate = text("The steps ran at {} GFLOP/s", number(report.gflops));
  return report.peak_gflops > 0
             ? text(
                   "{}, {:.0f}% of the hardware's peak of {}. Products with zeros count, though "
                   "the CPU skips some.",
                   rate, 100 * report.gflops / report.peak_gflops, number(report.peak_gflops))
             : rate + ".";
}

}  // namespace

std::string time_bar(const TimeShares& time) {
  std::string html;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (const double share = time.*parts[index].second; share > 0) {
      html += text(R"(<i class="{0}" style="width:{1}" title="{2} {1}"></i>)", colour(index),
                   percent(share), parts[index].first);
    }
  }
  return text("<div class=\"bar\">{}</div>", html);
}

std::string time_legend(const TimeShares* time) {
  std::vector<std::string> words;
  words.reserve(parts.size());
  for (const auto& [name, share] : parts) {
    words.push_back(time != nullptr ? text("{} {}", name, percent(time->*share)) : name);
  }
  words.resize(time != nullptr ? parts.size() : parts.size() - 1);
  return legend(words);
}

std::string time_section(const StepReport& report, const std::vector<std::string>& notes) {
  std::string html = text("<figure>{}{}<figcaption>{}</figcaption></figure>\n",
                          time_bar(report.time), time_legend(&report.time),
                          "Other is fitting features, planning, validation and checkpoints.");
  for (const Advice& advice : report.advice) {
    html += paragraph(advice.text, "advice");
  }
  html += paragraph(arithmetic(report)) + paragraph(report.choice);
  for (const std::string& note : notes) {
    html += paragraph(note);
  }
  return section("Where the time went", html);
}

std::string profile_section(const Profiler& profiler) {
  constexpr std::size_t most_rows = 30;
  const std::vector<OpProfile> ops = profiler.ops();
  if (ops.empty()) {
    return "";
  }
  std::string rows = R"(<tr><th class="left">Op</th><th class="left">Shapes</th><th>&#181;s</th>)"
                     "<th>GFLOP/s</th><th>Share</th><th></th></tr>\n";
  for (std::size_t index = 0; index < std::min(ops.size(), most_rows); ++index) {
    const OpProfile& op = ops[index];
    rows +=
        text(R"(<tr><td class="left">{}</td><td class="left"><code>{}</code></td><td>{:.1f}</td>)"
             "<td>{}</td><td>{}</td><td>{}</td></tr>\n",
             escape(op.name, 32), escape(op.shapes), op.seconds * 1e6,
             op.flops > 0 ? text("{:.1f}", op.flops / op.seconds / 1e9) : "", percent(op.share),
             meter(op.share / ops[0].share));
  }
  const std::string caption =
      text("Means of {} steps, summed over the replicas.{}", profiler.steps(),
           ops.size() > most_rows ? text(" The slowest {} of {}.", most_rows, ops.size()) : "");
  return section("Inside a step", table(rows) + paragraph(caption, "soft"));
}

}  // namespace tensorlite::detail::page
