#pragma once

#include <array>

namespace tensorlite::detail {

/// How one kind of network is shaped and trained. The defaults are those of a run of fixed length.
struct Setting {
  /// Bins follow steps and fine detail. A network without them suits smooth functions.
  bool with_bins = true;
  double width = 1;  ///< A share of the hidden units that the options give.
  double dropout = 0;
  /// AdamW's. Most bins carry only noise, so their gates move fast and decay hard.
  double rate = 0.004;
  double decay = 0.2;
  double gate_rate = 0.12;
  double gate_decay = 0.3;
};

/// In the order in which a budget takes them. The first two suit rows with little noise, and the
/// next two those with much.
inline constexpr std::array ensemble_settings = {
    Setting{.width = 0.5},
    Setting{.with_bins = false, .rate = 0.01, .decay = 0.15, .gate_rate = 0.04, .gate_decay = 0.03},
    Setting{.width = 0.25, .rate = 0.001, .gate_rate = 0.03, .gate_decay = 1},
    Setting{.with_bins = false,
            .width = 0.25,
            .rate = 0.02,
            .decay = 0.3,
            .gate_rate = 0.15,
            .gate_decay = 0.8},
    Setting{.dropout = 0.1},
    Setting{.width = 0.25, .rate = 0.01, .decay = 0.05, .gate_rate = 0.1, .gate_decay = 0.1}};

}  // namespace tensorlite::detail
