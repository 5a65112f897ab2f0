#include "pictures.h"

#include <tensorlite/detail/outputs.h>
#include <tensorlite/detail/paths.h>
#include <tensorlite/train/report_page.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <system_error>

#include "compare/contest.h"

namespace tensorlite::cli {
namespace {

namespace fs = std::filesystem;
using detail::is_within;
using detail::Output;

void check_file(const std::string& flag, const std::string& path, Output output,
                const Arguments& arguments) {
  if (path.empty()) {
    return;
  }
  if (std::ranges::any_of(arguments.inputs(),
                          [&](const std::string& file) { return is_within(path, file); })) {
    throw UsageError(flag + " would replace the data in " + path + ". Give another file.");
  }
  if (is_within(path, arguments.model_dir)) {
    throw UsageError(flag +
                     " is inside --model-dir, which may hold only the model. Put it beside.");
  }
  detail::require_writable(path, output);
}

}  // namespace

void check_picture_files(const Arguments& arguments) {
  if (is_within(arguments.report, arguments.trace)) {
    throw UsageError("--report and --trace name the same file. Give each its own.");
  }
  if (const std::string& logs = arguments.training.tensorboard;
      !is_within(logs, arguments.model_dir)) {
    std::error_code error;  // Training reports it. The files may be meant to lie in that folder.
    fs::create_directories(logs, error);
  }
  check_file("--report", arguments.report, Output::page, arguments);
  check_file("--trace", arguments.trace, Output::trace, arguments);
}

const Profiler& Pictures::profiler() {
  constexpr std::int64_t timed_steps = 50;
  return profiler_ ? *profiler_ : profiler_.emplace(timed_steps);
}

void Pictures::after_step(const TrainProgress& progress) {
  constexpr std::int64_t warm_steps = 100;
  if (profiles() && (++steps_ == warm_steps || progress.fraction >= 0.1)) {
    profiler();
  }
}

void Pictures::add_profile(Json& report) {
  if (!arguments_->profile) {
    return;
  }
  Json& list = report["profile"] = Json::array();
  for (const OpProfile& op : profiler().ops()) {
    list.push_back({{"name", op.name},
                    {"shapes", op.shapes},
                    {"calls", op.calls},
                    {"seconds", op.seconds},
                    {"share", op.share},
                    {"flops", op.flops}});
  }
}

void Pictures::finish(const Estimator& model, const TrainResult& result,
                      const std::optional<Table>& test) {
  if (arguments_->profile && !arguments_->json) {
    std::cout << '\n' << profiler().table();
  }
  if (!arguments_->trace.empty() && profiler().steps() == 0) {
    warn("no step was replayed, so " + arguments_->trace + " was not written.");
  } else if (!arguments_->trace.empty()) {
    profiler().save_trace(arguments_->trace);
  }
  if (result.training_losses.empty() && fs::exists(arguments_->report)) {
    warn("no step was taken, so " + arguments_->report + " is left as it was.");
  } else if (!arguments_->report.empty()) {
    save_report(arguments_->report, model, result,
                {.test = test ? &*test : nullptr,
                 .profiler = profiles() ? &profiler() : nullptr,
                 .warnings = printed_warnings()});
  }
}

void ComparisonPage::offer(const Estimator& model, const TrainResult& result) {
  if (!model_) {
    model_ = model;
  }
  runs_.push_back(result);
}

void ComparisonPage::save(const Arguments& arguments, const Comparison& comparison,
                          const std::optional<Table>& test) const {
  if (!arguments.report.empty()) {
    const auto from_best = [&](const TrainResult& run) {
      return std::abs(speed_of({run, run.steps, run.examples_per_s * run.seconds, run.seconds}) -
                      comparison.candidates[comparison.best].examples_per_s);
    };
    save_report(arguments.report, model_.value(), *std::ranges::min_element(runs_, {}, from_best),
                {.test = test ? &*test : nullptr,
                 .comparison = &comparison,
                 .warnings = printed_warnings()});
  }
}

}  // namespace tensorlite::cli
