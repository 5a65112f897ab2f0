#pragma once

// The parts of the report pages, as HTML.

#include <tensorlite/train/comparison.h>
#include <tensorlite/train/profiler.h>
#include <tensorlite/train/step_report.h>

#include <string>

#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail::page {

/// The scores on `test`, and the predictions against the targets.
[[nodiscard]] std::string predictions_section(const FittedModel& model, const Table& test);

[[nodiscard]] std::string time_bar(const TimeShares& time);
/// What a bar's colours mean, with its shares; or without `time`, those of bars of steps alone.
[[nodiscard]] std::string time_legend(const TimeShares* time);
[[nodiscard]] std::string time_section(const StepReport& report,
                                       const std::vector<std::string>& notes);
[[nodiscard]] std::string profile_section(const Profiler& profiler);

/// The fastest, all the candidates and the sweep. Throws Error if they do not fit each other.
[[nodiscard]] std::string comparison_sections(const Comparison& comparison);

}  // namespace tensorlite::detail::page
