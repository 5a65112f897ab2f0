#pragma once

#include <tensorlite/train/step_report.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tensorlite::detail {

/// What a process knows of its cluster's steps.
struct ClusterTimings {
  std::int64_t workers = 1;
  bool has_servers = false;
  std::string compression = "none";
  double bytes_sent = 0;
  double bytes_received = 0;
  double network_seconds = 0;  // The part of the communication that is with other processes.
  double update_seconds = 0;   // The part of the computing that every worker repeats.
  std::vector<double> seconds_late{};  // By worker: how far it lagged behind the fastest.
  double gradient_elements = 0;
  double powersgd_share = 1;  // Of the gradients' bytes, what PowerSGD would send.
  bool is_on_one_host = false;
};

/// All that the step report is made from. Times are in seconds, and summed over `steps`, which
/// leave out a trainer's first unless it was the only one.
struct Timings {
  std::int64_t steps = 0;
  double input = 0;
  double compute = 0;
  double communication = 0;
  double planning = 0;
  double other = 0;  // The rest of the run, with the first step.
  InputKind input_kind = InputKind::own_loop;

  double flops = 0;
  double peak_flops = 0;   // Per second.
  double gpu_seconds = 0;  // For how long the GPUs worked. 0 on the CPU, or if it is not known.

  /// Steps that built a program or ran op by op, and their time, with the planning.
  std::int64_t unreplayed_steps = 0;
  double unreplayed_seconds = 0;
  /// Steps that ran a program, and what is left of their time without making it.
  std::int64_t program_steps = 0;
  double program_seconds = 0;
  double backward_seconds = 0;  // Of the making: recording their backward pass.
  double eager_seconds = 0;     // Of all the other steps, which ran op by op.
  /// Steps whose loss read values, and what they spent on recording the backward pass again.
  std::int64_t reading_steps = 0;
  double reading_seconds = 0;

  std::int64_t cores = 1;
  std::int64_t cpu_replicas = 1;
  std::int64_t cpu_threads = 1;  // That a step uses.
  double crowding = 1;  // By estimate, how many times as long a step is as with one a core.
  double seconds_without_core = 0;  // The stepping thread was ready, and others had the cores.

  ClusterTimings cluster{};

  /// Goes on with a later trainer's, whose settings hold.
  void add(const Timings& later);
};

/// The shares, rates and advice. It reads no clock and nothing of the machine.
void explain(const Timings& timings, StepReport& report);

/// To two or three digits, without an exponent.
[[nodiscard]] std::string rough(double number);
/// "12 µs", "3.4 ms" or "1.2 s".
[[nodiscard]] std::string duration_text(double seconds);

}  // namespace tensorlite::detail
