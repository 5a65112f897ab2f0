#pragma once

// The suite that every synchronous strategy must pass: its results are one replica's, bit for
// bit on CPUs.
//
// A strategy within one process needs `conforms(name, run_scenario(name, strategy))` for each of
// `scenario_names()`. One across processes calls `run_scenario` in each, and has the chief save its
// outcome as safetensors for the test to load and judge.

#include <gtest/gtest.h>
#include <tensorlite/core/tensor.h>
#include <tensorlite/strategy/strategy.h>

#include <string>
#include <vector>

namespace tensorlite::test {

/// A bug to plant, to show that the suite notices: in the replica that gets the first row, or, with
/// `other_order`, by summing that row last.
enum class Fault : std::uint8_t { none, scaled_gradient, dropped_row, other_order };

[[nodiscard]] std::vector<std::string> scenario_names();
/// Those that are quick enough for the GPUs' stand-in, if `strategy` has GPUs.
[[nodiscard]] std::vector<std::string> scenario_names_for(const Strategy& strategy);

/// The first step's gradients as `gradient.*`, the model and its optimizer after a dozen steps as
/// `state.*`, and every step's loss as `losses`. It seeds the calling thread, so every process
/// makes the same data.
[[nodiscard]] StateDict run_scenario(const std::string& name, const Strategy& strategy,
                                     Fault fault = Fault::none);

/// Whether it has every bit of one replica's.
[[nodiscard]] ::testing::AssertionResult conforms(const std::string& name,
                                                  const StateDict& outcome);
/// For GPUs: whether the gradients are those to 1e-5 of their whole norm, and the rest to 1e-4.
[[nodiscard]] ::testing::AssertionResult conforms_closely(const std::string& name,
                                                          const StateDict& outcome);
/// Whichever of the two `strategy` promises.
[[nodiscard]] ::testing::AssertionResult conforms_as(const Strategy& strategy,
                                                     const std::string& name,
                                                     const StateDict& outcome);

}  // namespace tensorlite::test
