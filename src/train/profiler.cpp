#include <tensorlite/detail/outputs.h>
#include <tensorlite/train/profiler.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/timeline.h"
#include "core/fail.h"
#include "io/files.h"
#include "io/utf8.h"

namespace tensorlite {
namespace {

using detail::text;
using detail::Timeline;

constexpr double microseconds = 1e6;

std::string json_string(std::string_view words) {
  std::string json = "\"";
  for (const char c : detail::escaped(words)) {
    if (c == '<' || c == '>' || c == '&') {  // Some viewers paste a trace into a page.
      json += text("\\u{:04x}", static_cast<int>(c));
    } else {
      json.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
    }
  }
  return json + '"';
}

/// A "complete" event of the Trace Event format.
std::string trace_event(std::string_view name, std::int64_t thread, double start, double end,
                        const std::string& arguments) {
  // Both ends are rounded alike, so that an event never reaches into the next.
  const auto rounded = [](double seconds) { return std::round(seconds * 1e9) / 1e3; };
  return text(
      R"(,{}{{"name":{},"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})", '\n',
      json_string(name), thread, rounded(start), rounded(end) - rounded(start), arguments);
}

std::string trace_arguments(const Timeline::Call& call) {
  std::string arguments =
      text(R"("shapes":{},"flops":{:.0f})", json_string(call.label->shapes), call.flops);
  return call.rows > 0
             ? text(R"({},"first_row":{},"rows":{})", arguments, call.first_row, call.rows)
             : arguments;
}

}  // namespace

Profiler::Profiler(std::int64_t steps) : timeline_(std::make_unique<Timeline>(steps)) {}
Profiler::~Profiler() = default;

std::int64_t Profiler::steps() const { return std::ssize(timeline_->steps()); }

std::vector<OpProfile> Profiler::ops() const {
  std::map<Timeline::Label, OpProfile> sums;
  double total = 0;
  for (const Timeline::Step& step : timeline_->steps()) {
    for (const Timeline::Call& call : step.calls) {
      OpProfile& sum = sums[*call.label];
      sum.calls += 1;
      sum.seconds += call.end - call.start;
      sum.flops += call.flops;
      total += call.end - call.start;
    }
  }
  const auto count = static_cast<double>(steps());
  std::vector<OpProfile> ops;
  ops.reserve(sums.size());
  for (const auto& [label, sum] : sums) {
    ops.push_back({label.name, label.shapes, sum.calls / count, sum.seconds / count,
                   sum.seconds / total, sum.flops / count});
  }
  std::stable_sort(ops.begin(), ops.end(),
                   [](const OpProfile& a, const OpProfile& b) { return a.seconds > b.seconds; });
  return ops;
}

std::string Profiler::table() const {
  if (steps() == 0) {
    return "No step was timed: those that build a program or run op by op are left out.\n";
  }
  double seconds = 0;
  for (const Timeline::Step& step : timeline_->steps()) {
    seconds += step.end - step.start;
  }
  constexpr std::size_t widest_name = 40;
  std::string lines = text(
      "A step took {:.1f} us, as the mean of {}. Times below are summed over replicas.\n"
      " share        us   calls  GFLOP/s  {:<{}}  shapes\n",
      seconds * microseconds / static_cast<double>(steps()), steps(), "op", widest_name);
  for (const OpProfile& op : ops()) {
    const bool has_rate = op.flops > 0 && op.seconds > 0;
    lines += text("{:5.1f}% {:9.2f} {:7.4g} {:>8}  {:<{}}  {}", op.share * 100,
                  op.seconds * microseconds, op.calls,
                  has_rate ? text("{:.1f}", op.flops / op.seconds / 1e9) : "",
                  detail::escaped(op.name, widest_name - 3), widest_name, op.shapes);
    lines.erase(lines.find_last_not_of(' ') + 1).push_back('\n');
  }
  return lines;
}

void Profiler::save_trace(const std::filesystem::path& path) const {
  detail::require_replaceable(path, detail::Output::trace);
  detail::DurableFile file(path);
  file.write(R"({"displayTimeUnit":"ns","otherData":{"format":"tensorlite.trace","version":1},)"
             R"("traceEvents":[)"
             "\n"
             R"({"name":"process_name","ph":"M","pid":1,"args":{"name":"tensorlite"}})");
  std::map<std::string, std::int64_t> threads;
  const auto thread_of = [&](const std::string& track) {
    const auto [thread, is_new] = threads.try_emplace(track, std::ssize(threads) + 1);
    if (is_new) {
      file.write(
          text(R"(,{}{{"name":"thread_name","ph":"M","pid":1,"tid":{},"args":{{"name":{}}}}})",
               '\n', thread->second, json_string(track)));
    }
    return thread->second;
  };
  for (const Timeline::Step& step : timeline_->steps()) {
    std::string events = trace_event("step", thread_of(Timeline::host_track), step.start, step.end,
                                     text(R"("step":{})", step.number));
    for (const Timeline::Call& call : step.calls) {
      events += trace_event(call.label->name, thread_of(*call.track), call.start, call.end,
                            trace_arguments(call));
    }
    file.write(events);
  }
  file.write("\n]}\n");
  file.commit();
}

}  // namespace tensorlite
