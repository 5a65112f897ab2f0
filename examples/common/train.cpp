#include <tensorlite/strategy/peers.h>
#include <tensorlite/train/fit.h>

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "common/program.h"
#include "signals.h"

namespace examples {

namespace tl = tensorlite;

namespace {

/// Prints the mean loss since its last line: after the first step, the last, and every few seconds.
class ProgressLines {
 public:
  void operator()(const tl::FitProgress& now) {
    constexpr double seconds_between_lines = 3;
    loss_sum_ += now.loss.value_or(0);
    ++losses_;
    if (now.seconds < next_line_at_ && now.steps < now.total_steps) {
      return;
    }
    const double steps_per_second =
        static_cast<double>(now.steps - now.resumed_steps) / now.seconds;
    std::cerr << std::fixed << "step " << now.steps << '/' << now.total_steps << "  loss "
              << std::setprecision(4) << loss_sum_ / losses_ << "  " << std::setprecision(0)
              << static_cast<double>(now.examples) / now.seconds << " examples/s  "
              << static_cast<double>(now.total_steps - now.steps) / steps_per_second << " s left\n";
    next_line_at_ = now.seconds + seconds_between_lines;
    loss_sum_ = 0;
    losses_ = 0;
  }

 private:
  double next_line_at_ = 0;
  double loss_sum_ = 0;
  int losses_ = 0;
};

void print_summary(const tl::FitProgress& done, const tl::TrainerReport& report) {
  if (done.resumed_steps > 0) {
    std::cerr << "resumed after step " << done.resumed_steps << '\n';
  }
  std::cerr << std::fixed << std::setprecision(1) << "trained " << done.steps - done.resumed_steps
            << " steps in " << done.seconds << " s\n";
  if (done.steps > done.resumed_steps) {
    std::cerr << "strategy " << report.strategy << ", replicas " << report.replicas << ", threads "
              << report.threads << ", programs " << report.programs_built << '\n'
              << to_string(report);
  }
  if (const auto& cluster = report.cluster) {
    std::cerr << "workers " << cluster->workers << ", servers " << cluster->servers
              << ", compression " << cluster->compression << ", "
              << static_cast<double>(cluster->bytes_sent) / 1e6 << " MB sent";
    if (cluster->asynchronous) {
      std::cerr << ", asynchronous with a staleness of " << cluster->mean_staleness << " (at most "
                << cluster->max_staleness << ')';
    }
    std::cerr << '\n';
  }
  for (const std::string& note : report.notes) {
    std::cerr << "note: " << note << '\n';
  }
}

/// A parameter server's workers may be gone after the training, so there the chief scores alone.
bool shares_scoring(const Flags& flags) {
  return flags.strategy.name() == "multi-worker" && !tl::Peers::of(flags.strategy).may_change();
}

}  // namespace

tl::FitProgress train(tl::Trainer& trainer, const tl::Dataset& data, const Flags& flags) {
  tl::FitOptions options{.steps = flags.total_steps(data), .checkpoint = flags.checkpoint};
  options.choose_hardware = true;
  options.tensorboard = flags.tensorboard;
  if (!flags.checkpoint.empty()) {
    options.checkpoint_every = flags.checkpoint_every.value_or(data.batches_per_epoch());
    options.resume = true;
  }
  ProgressLines show;
  std::optional<tl::cli::StopSignals> signals;
  options.progress = [&](const tl::FitProgress& now) {
    if (!signals && !flags.checkpoint.empty()) {
      signals.emplace();  // From the first step on there is something to lose.
    }
    if (flags.strategy.is_chief()) {
      show(now);
    }
    return !tl::cli::StopSignals::ask_to_stop();
  };
  const tl::FitProgress done = tl::fit(trainer, data, options);
  if (done.steps < done.total_steps) {
    throw tl::Error("interrupted at step " + std::to_string(done.steps) +
                    ". Repeat the command to go on from the checkpoint.");
  }
  if (flags.strategy.is_chief()) {
    print_summary(done, trainer.report());
  }
  return done;
}

void score_share(const tl::Dataset& data, const Flags& flags,
                 const std::function<void(const tl::Batch&)>& score) {
  const std::int64_t scorers =
      shares_scoring(flags) ? std::min(flags.strategy.worker_count(), data.batches_per_epoch()) : 1;
  if (flags.strategy.worker_index() < scorers) {
    for (const tl::Batch& batch : data.shard(scorers, flags.strategy.worker_index()).epoch(0)) {
      score(batch);
    }
  }
}

std::vector<double> total(const std::vector<double>& counts, const Flags& flags) {
  return shares_scoring(flags) ? flags.strategy.sum_over_workers(counts) : counts;
}

}  // namespace examples
