#include "strategy/cluster/workers/worker_team.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <unordered_map>

#include "core/fail.h"
#include "core/thread_state.h"
#include "data/batch_origin.h"
#include "strategy/cluster/workers/agreement.h"
#include "strategy/cluster/workers/gradient_sum.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

using Clock = std::chrono::steady_clock;
using RowCounts = std::vector<std::vector<std::int64_t>>;  // By worker, and then by replica.

/// Adds the time for which it lives to `seconds`.
class Timed {
 public:
  explicit Timed(double& seconds) : seconds_(seconds) {}
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() { seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  double& seconds_;
  Clock::time_point start_ = Clock::now();
};

class WorkerTeam final : public Team, private StepExchange {
 public:
  WorkerTeam(const Job& job, std::vector<Device> gpus, Learner& learner)
      : job_(job),
        gpus_(std::move(gpus)),
        learner_(learner),
        compresses_(job.options.compression != "none"),
        feedback_(std::make_shared<Feedback>(learner.parameters(), job.options.compression_rank)),
        sum_(job_, learner, *feedback_),
        rows_(job.workers.size()) {
    report_.cluster.workers = std::ssize(job.workers);
    report_.cluster.compression = job.options.compression;
    report_.cluster.seconds_waited.resize(job.workers.size());
    for (const Tensor& parameter : learner.parameters()) {
      if (gpus_.empty() && is_gpu(parameter.device())) {
        gpus_.push_back(parameter.device());
      }
    }
    if (compresses_) {
      learner.note(job.options.compression == "bfloat16"
                       ? "Gradients travel as bfloat16, with error feedback, as asked."
                       : text("Gradients travel compressed by PowerSGD of rank {}, with error "
                              "feedback, as asked.",
                              job.options.compression_rank));
    }
  }

  Tensor step(const Batch& batch) override {
    Tensor loss;
    together(batch, [&] {
      compare_paces();
      const Computed computed = compute(batch, true);
      if (!computed.is_updated) {
        learner_.update(computed, batch);
      }
      loss = computed.loss;
    });
    feedback_->commit();
    loaded_.reset();
    count_rows();
    report_.communication_seconds += exchange_seconds_;
    first_exchange_seconds_ = ++steps_ == 1 ? exchange_seconds_ : first_exchange_seconds_;
    return loss;
  }

  std::vector<Gradient> gradients(const Batch& batch) override {
    std::vector<Gradient> gradients(learner_.parameters().size());
    together(batch, [&] {
      const Computed computed = compute(batch, false);
      for (std::size_t index = 0; index < gradients.size(); ++index) {
        gradients[index] = learner_.gradient_of(computed, index);
      }
    });
    return gradients;
  }

  void save(StateDict& state) override {
    if (compresses_) {
      state.merge(loaded_ ? StateDict(*loaded_) : group_->collect(entry_));
    }
  }

  void check_fits(const StateDict& state) const override {
    if (compresses_) {
      feedback_->check_fits(state);
    }
  }

  void load(const StateDict& state) override {
    has_agreed_ = false;
    if (compresses_) {
      feedback_->load(state, job_.task, static_cast<int>(job_.workers.size()));
      loaded_.emplace();
      for (const auto& entry : state) {
        if (entry.first.starts_with(team_prefix)) {
          loaded_->emplace(entry.first, entry.second.clone());
        }
      }
    }
  }

  [[nodiscard]] TeamReport report() const override {
    TeamReport report = report_;
    for (const std::vector<std::int64_t>& rows : rows_) {
      report.rows_per_replica.insert(report.rows_per_replica.end(), rows.begin(), rows.end());
    }
    return report;
  }

 private:
  [[nodiscard]] bool uses_nccl() const { return learner_.on_gpu() && sums_by_nccl(job_); }
  [[nodiscard]] Topic topic() const { return {purpose_, derive_key(fingerprint_, rate_bits_)}; }

  /// Runs `work` so that it fails in all workers if it does in one.
  template <class Function>
  void together(const Batch& batch, const Function& work) {
    exchange_seconds_ = 0;
    if (!group_) {
      const Timed timed(exchange_seconds_);
      group_ = Group::join(job_, job_.workers.size() > 1 ? step_facts(job_, learner_, batch) : "");
    }
    count_traffic(-1);
    const auto attempt = [&] {
      try {
        agree(batch);
        work();
      } catch (...) {
        sum_.give_up();  // Before the others are told, as they may be waiting for a bucket.
        throw;
      }
    };
    try {
      group_->guard(std::ref(attempt));
    } catch (...) {
      sum_.settle();
      count_traffic(1);
      learner_.wait();  // Where the GPUs have held back a step, that is the error to give.
      throw;
    }
    count_traffic(1);
  }

  void agree(const Batch& batch) {
    if (!has_agreed_) {
      const Timed timed(exchange_seconds_);
      check_agreement(*group_, job_, learner_, batch, gpus_);
      entry_ = compresses_ ? group_->enter(feedback_) : 0;
      has_agreed_ = true;
    }
  }

  /// Now and then, tells the others how long this worker's own part of a step takes. Who is waited
  /// for in a sum does not show that, as a slow link looks the same.
  void compare_paces() {
    constexpr std::uint64_t interval = 256;
    if (steps_ < 4 || group_->count() < 2 ||
        (steps_ % interval != 0 && !std::has_single_bit(steps_))) {
      return;
    }
    const Timed timed(exchange_seconds_);
    const double own =
        (learner_.seconds_in_steps() - report_.communication_seconds + first_exchange_seconds_) /
        static_cast<double>(steps_ - 1);
    std::vector<double> paces;
    const std::string purpose = text("at step {}", learner_.steps() + 1);
    for (const std::string& bytes :
         group_->channel().gather({purpose}, as_text(std::as_bytes(std::span(&own, 1))))) {
      std::memcpy(&paces.emplace_back(), bytes.data(), std::min(bytes.size(), sizeof own));
    }
    const double fastest = std::ranges::min(paces);
    for (double& pace : paces) {
      pace -= fastest;
    }
    report_.seconds_late = std::move(paces);
  }

  Computed compute(const Batch& batch, bool is_step) {
    const Piece piece{group_->index(), group_->count()};
    BatchOrigin::ask_for(batch, piece);
    const RowRange own = rows_of(piece, batch.rows());
    const Share share{own.first, own.count, piece.index == 0};
    purpose_ = text("at step {}", learner_.steps() + 1);
    rate_bits_ = std::bit_cast<std::uint32_t>(
        static_cast<float>(learner_.optimizer_state().learning_rate()));
    feedback_->discard();
    const bool needs_sums = !learner_.on_gpu() || compresses_;
    is_queuing_ = false;
    Computed computed;
    try {
      computed = learner_.compute(batch, {&share, this, piece.count > 1, is_step && !needs_sums});
    } catch (const std::exception& error) {
      if (is_queuing_) {  // The others' GPUs are waiting for a sum that will never come.
        group_->abandon(error.what());
      }
      throw;
    }
    if (!needs_sums) {
      return computed;
    }
    const Timed timed(exchange_seconds_);
    const ThreadLimit threads(computed.threads);
    const Override<Device> gpu(this_thread.gpu, gpus_.empty() ? Device() : gpus_[0]);
    return sum_.finish(computed, group_->channel(), topic());
  }

  void before_program(const ProgramInfo& program) override {
    const Timed timed(exchange_seconds_);
    is_queuing_ = false;
    fingerprint_ = program.fingerprint;
    const bool is_new = program.is_last && !known_rows_.contains(fingerprint_);
    if (program.is_last) {
      sum_.plan(program);
    }
    const bool overlaps = program.is_last && sum_.may_overlap();
    // A GPU and the background channel cannot be called back, so all have to be sure to go on.
    if (is_new || overlaps || learner_.on_gpu()) {
      const std::vector<std::string> all =
          group_->channel().gather(topic(), as_text(std::as_bytes(program.rows_per_replica)));
      if (is_new) {
        remember_rows(all);
      }
    }
    if (overlaps) {
      sum_.start(group_->background(), topic());
    }
    is_queuing_ = uses_nccl();
  }

  void all_sum(std::byte* values, std::int64_t count, DType dtype) override {
    const Timed timed(exchange_seconds_);
    group_->channel().sum(topic(), values, count, dtype);
  }

  void check_peers() override { group_->check(); }

  void result_is_ready(std::size_t index, const Addends& values) override {
    sum_.result_is_ready(index, values);
  }

  void remember_rows(const std::vector<std::string>& all) {
    constexpr std::size_t most_programs = 1024;
    if (known_rows_.size() == most_programs) {
      known_rows_.clear();
    }
    RowCounts& rows = known_rows_[fingerprint_];
    for (const std::string& bytes : all) {
      rows.emplace_back(bytes.size() / sizeof(std::int64_t));
      std::memcpy(rows.back().data(), bytes.data(), bytes.size());
    }
  }

  void count_rows() {
    const RowCounts& rows = known_rows_.at(fingerprint_);
    report_.replicas = 0;
    for (std::size_t worker = 0; worker < rows.size(); ++worker) {
      std::vector<std::int64_t>& total = rows_[worker];
      total.resize(std::max(total.size(), rows[worker].size()));
      std::transform(rows[worker].begin(), rows[worker].end(), total.begin(), total.begin(),
                     std::plus());
      report_.replicas += std::ssize(rows[worker]);
    }
  }

  /// The channels' counts are the process's, so they are subtracted before a step and added after.
  void count_traffic(int sign) {
    ClusterReport& cluster = report_.cluster;
    for (const Channel* channel : {&group_->channel(), &group_->background()}) {
      const Traffic& traffic = channel->traffic();
      cluster.bytes_sent += sign * traffic.bytes_sent;
      cluster.bytes_received += sign * traffic.bytes_received;
    }
    for (std::size_t worker = 0; worker < cluster.seconds_waited.size(); ++worker) {
      cluster.seconds_waited[worker] += sign * group_->channel().traffic().seconds_waited[worker];
    }
  }

  Job job_;
  std::vector<Device> gpus_;
  Learner& learner_;
  bool compresses_;
  std::shared_ptr<Group> group_;  // From the first step on.
  bool has_agreed_ = false;
  std::uint64_t steps_ = 0;  // Taken by this team.
  double first_exchange_seconds_ = 0;

  std::shared_ptr<Feedback> feedback_;
  std::uint64_t entry_ = 0;  // Its place in the group.
  /// All workers' feedback as it was loaded, until a step has changed it.
  std::optional<StateDict> loaded_{std::in_place};

  // Of the step in progress.
  std::string purpose_;
  std::uint64_t fingerprint_ = 0;
  std::uint32_t rate_bits_ =
      0;                     // Of the learning rate, as schedules cannot be compared beforehand.
  bool is_queuing_ = false;  // Every worker's GPUs have been promised this one's part.
  double exchange_seconds_ = 0;
  GradientSum sum_;

  std::unordered_map<std::uint64_t, RowCounts> known_rows_;  // By fingerprint.
  RowCounts rows_;
  TeamReport report_;
};

}  // namespace

std::unique_ptr<Team> make_worker_team(const Job& job, std::vector<Device> gpus, Learner& learner) {
  return std::make_unique<WorkerTeam>(job, std::move(gpus), learner);
}

}  // namespace tensorlite::detail
