#pragma once

// The parts of the report pages, as HTML.

#include <tensorlite/train/comparison.h>
#include <tensorlite/train/profiler.h>
#include <tensorlite/train/step_report.h>

#include <string>

#include "tables/pages/test_rows.h"

namespace tensorlite::detail::page {

/// Of a regressor's targets, so many are shown.
inline constexpr std::size_t most_targets = 8;

/// The scores on all of `test`, with their standard errors and the baselines.
[[nodiscard]] std::string scores_section(const DNNRegressor& model, const Table& test);
[[nodiscard]] std::string scores_section(const DNNClassifier& model, const Table& test);
/// The columns' importance, and then the effects of the leading ones.
[[nodiscard]] std::string columns_sections(const Estimator& model, const TestRows& rows);
[[nodiscard]] std::string effects_section(const Estimator& model, const TestRows& rows,
                                          const std::vector<std::string>& columns);
[[nodiscard]] std::string coverage_section(const DNNRegressor& model, const TestRows& rows);
/// The predictions against the targets.
[[nodiscard]] std::string predictions_section(const DNNRegressor& model, const TestRows& rows);
[[nodiscard]] std::string predictions_section(const DNNClassifier& model, const TestRows& rows);

[[nodiscard]] std::string time_bar(const TimeShares& time);
/// What a bar's colours mean, with its shares; or without `time`, those of bars of steps alone.
[[nodiscard]] std::string time_legend(const TimeShares* time);
[[nodiscard]] std::string time_section(const StepReport& report,
                                       const std::vector<std::string>& notes);
[[nodiscard]] std::string profile_section(const Profiler& profiler);

/// The fastest, all the candidates and the sweep. Throws Error if they do not fit each other.
[[nodiscard]] std::string comparison_sections(const Comparison& comparison);

}  // namespace tensorlite::detail::page
