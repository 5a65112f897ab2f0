#include "strategy/cluster/workers/worker_team.h"

#include <tensorlite/core/creation.h>

#include <bit>
#include <set>
#include <unordered_map>

#include "core/random_bits.h"
#include "core/thread_state.h"
#include "strategy/cluster/workers/agreement.h"
#include "strategy/cluster/workers/gradient_sum.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

using RowCounts = std::vector<std::vector<std::int64_t>>;  // By worker, and then by replica.
constexpr std::size_t most_programs = 1024;

/// Adds the time for which it lives to `seconds`.
class Timed {
 public:
  explicit Timed(double& seconds) : seconds_(seconds) {}
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() { seconds_ += seconds_since(start_); }

 private:
  double& seconds_;
  Clock::time_point start_ = Clock::now();
};

class WorkerTeam final : public Team, private StepExchange {
 public:
  WorkerTeam(const Job& job, std::vector<Device> gpus, Training& training)
      : job_(job),
        gpus_(std::move(gpus)),
        training_(training),
        compresses_(job.options.compression != "none"),
        feedback_(std::make_shared<Feedback>(training.optimizer.parameters(),
                                             job.options.compression_rank)),
        slices_(job_, training),
        sum_(job_, training, *feedback_, slices_),
        rows_(job.workers.size()) {
    report_.cluster.workers = std::ssize(job.workers);
    report_.cluster.compression = job.options.compression;
    report_.cluster.seconds_waited.resize(job.workers.size());
    if (gpus_.empty() && is_gpu(training.device)) {
      gpus_.push_back(training.device);
    }
    if (job.is_elastic() && !gpus_.empty()) {
      fail("multi-worker: only a job on CPUs can go on without a worker. Leave out min_workers.");
    }
    if (compresses_) {
      training.note(job.options.compression == "bfloat16"
                        ? "Gradients travel as bfloat16, with error feedback, as asked."
                        : text("Gradients travel compressed by PowerSGD of rank {}, with error "
                               "feedback, as asked.",
                               job.options.compression_rank));
    }
  }

  std::optional<Task> next(Errand& errand) override {
    if (errand.is_done || errand.batch == nullptr) {
      return {};
    }
    const Batch& batch = *errand.batch;
    is_step_ = errand.purpose == Errand::Purpose::step;
    exchange_seconds_ = 0;
    const Timed timed(exchange_seconds_);
    join(batch);
    purpose_ = text("at step {}", training_.steps + 1);
    if (const std::optional<std::string> taken = group_->pass(purpose_, is_step_)) {
      return pass(errand, *taken);
    }
    shared_errors_ = group_->channel().shared_errors();
    count_traffic(-1);
    agree(batch);
    if (is_step_) {
      compare_paces(errand.seconds_in_steps);
    }
    rate_bits_ =
        std::bit_cast<std::uint32_t>(static_cast<float>(training_.optimizer.learning_rate()));
    feedback_->discard();
    return Task{&batch, training_.steps, group_->piece(), this, is_step_ && !needs_sums()};
  }

  void finish(Errand& errand, const Computed& own) override {
    if (!shared_errors_) {  // A probe of a worker that is catching up.
      errand.gradients = summed(own.gradients);
      errand.is_done = true;
      return;
    }
    Computed computed = own;
    if (needs_sums()) {
      const Timed timed(exchange_seconds_);
      const ThreadLimit threads(computed.threads);
      computed = sum_.finish(computed, group_->channel(), topic());
    }
    if (!is_step_) {
      commit(computed.loss, nullptr);
      errand.gradients = summed(computed.gradients);
    } else if (!computed.is_updated) {
      update(computed, errand.batch->rows());
    }
    count_traffic(1);
    shared_errors_.reset();
    errand.loss = computed.loss;
    errand.is_done = true;
    if (is_step_) {
      feedback_->commit();
      loaded_.reset();
      count_rows();
      report_.communication_seconds += exchange_seconds_;
      first_exchange_seconds_ = ++steps_ == 1 ? exchange_seconds_ : first_exchange_seconds_;
    }
  }

  /// Makes the step fail in all workers, unless it is to be taken again with other members.
  bool recover() override {
    const std::optional<std::int64_t> before = std::exchange(shared_errors_, std::nullopt);
    if (!before) {
      return false;
    }
    if (std::exchange(is_queuing_, false)) {  // The others' GPUs are waiting for a sum.
      group_->abandon(message_of_current_exception());
    }
    sum_.give_up();  // Before the others are told, as they may be waiting for a bucket.
    bool is_retaken = false;
    try {
      throw;
    } catch (const Regroup&) {
      is_retaken = true;
    } catch (...) {
      group_->share_error(*before);
    }
    sum_.settle();
    count_traffic(1);
    return is_retaken;
  }

  void save(StateDict& state) override {
    if (compresses_) {
      state.merge(loaded_ ? StateDict(*loaded_)
                          : Feedback::joined(group_->collect(entry_, feedback_part)));
    }
  }

  void check_fits(const StateDict& state) const override {
    if (compresses_) {
      feedback_->check_fits(state);
    }
  }

  void load(const StateDict& state) override {
    agreed_.reset();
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

  [[nodiscard]] std::optional<TeamReport> report() const override {
    TeamReport report = report_;
    for (const std::vector<std::int64_t>& rows : rows_) {
      report.rows_per_replica.insert(report.rows_per_replica.end(), rows.begin(), rows.end());
    }
    return report;
  }

 private:
  /// What the workers can collect from each other.
  enum HeldPart : std::uint8_t { feedback_part, all_slices, average_slices };

  [[nodiscard]] bool on_gpu() const { return is_gpu(training_.device); }
  [[nodiscard]] bool needs_sums() const { return !on_gpu() || compresses_; }
  [[nodiscard]] Topic topic() const { return {purpose_, derive_key(fingerprint_, rate_bits_)}; }

  void join(const Batch& batch) {
    if (group_) {
      return;
    }
    group_ = Group::join(job_, job_.workers.size() > 1 ? step_facts(job_, training_, batch) : "");
    const auto holding = std::make_shared<const Group::Holding>([feedback = feedback_,
                                                                 held = slices_.held()](int part) {
      return part == feedback_part ? feedback->own_state() : held->named(part == average_slices);
    });
    entry_ = group_->enter(holding);
    // The optimizer may outlive the trainer, and keeps the holding for as long as it lives.
    training_.optimizer.fetch_with(
        [group = group_, entry = entry_, holding,
         parameters = training_.optimizer.parameters()](bool only_averages) {
          return Slices::joined(group->collect(entry, only_averages ? average_slices : all_slices),
                                parameters);
        });
  }

  /// For a step that the job took before this worker returned.
  std::optional<Task> pass(Errand& errand, const std::string& result) {
    if (!is_step_) {
      return Task{errand.batch, training_.steps};
    }
    wire::Taken taken;
    taken.ParseFromString(result);
    if (taken.is_sliced()) {
      static_cast<void>(group_->transact(Slices::sharing, {}));
    }
    const PlainOps plain;
    errand.loss = full({}, taken.loss(), static_cast<DType>(taken.dtype()));
    while (errand.loss.dim() < taken.axes()) {
      errand.loss = errand.loss.unsqueeze(0);
    }
    errand.is_done = has_passed_ = true;
    ++steps_;
    return {};
  }

  /// At the first step, after a load, and whenever the members have changed.
  void agree(const Batch& batch) {
    if (agreed_ && agreed_->generation() == group_->members().generation()) {
      return;
    }
    training_.optimizer.fetch_slices();
    if (!group_->members().returned().empty()) {
      hand_over(*group_, training_, *feedback_, has_passed_);
      has_passed_ = false;
    }
    check_agreement(*group_, job_, training_, batch, gpus_);
    slices_.deal(*group_);
    known_rows_.clear();
    compared_.clear();
    agreed_ = group_->members();
    if (const std::string& cause = group_->members().cause(); !cause.empty()) {
      training_.note(text("Before step {}: {}. The job went on with {} of its {} workers.",
                          training_.steps + 1, cause, group_->piece().count, group_->count()));
    }
  }

  /// From here on, the step is taken by all workers or by none. It adds up any `squares`.
  double commit(const Tensor& loss, const ExactSum* squares) {
    const Timed timed(exchange_seconds_);
    const auto add_up = [&] {
      ExactSum total = squares != nullptr ? *squares : ExactSum();
      group_->channel().sum(topic(), nullptr, reinterpret_cast<std::byte*>(total.digits.data()),
                            std::ssize(total.digits), int64);
      return total.value();
    };
    if (!group_->may_change()) {
      return squares != nullptr ? add_up() : 0;
    }
    wire::Taken taken;
    taken.set_loss(loss.item());
    taken.set_dtype(static_cast<int>(loss.dtype()));
    taken.set_axes(static_cast<int>(loss.dim()));
    taken.ParseFromString(group_->commit(purpose_, [&] {
      taken.set_squares(add_up());
      taken.set_is_sliced(squares != nullptr && std::isfinite(taken.squares()));
      return taken.SerializeAsString();
    }));
    return taken.squares();
  }

  void update(const Computed& computed, std::int64_t rows) {
    const bool in_slices = slices_.is_on() && training_.accumulator.portion(rows).is_due;
    if (!in_slices) {
      commit(computed.loss, nullptr);
    }
    const double waited_before = exchange_seconds_;
    double seconds = 0;
    const auto update_from = [&](std::span<const Gradient> gradients) {
      const Timed timed(seconds);
      return in_slices
                 ? slices_.update(gradients, computed.threads, *group_, report_.cluster,
                                  [&](const ExactSum& own) { return commit(computed.loss, &own); })
                 : training_.optimizer.update(gradients, computed.threads);
    };
    if (!training_.accumulator.take(computed.gradients, rows, update_from)) {
      refuse_gradients(training_, training_.steps, computed.gradients);
    }
    report_.update_seconds += seconds - (exchange_seconds_ - waited_before);
  }

  /// Now and then, tells the others how long this worker's own part of a step takes. Who is waited
  /// for in a sum does not show that, as a slow link looks the same.
  void compare_paces(double seconds_in_steps) {
    constexpr std::uint64_t interval = 256;
    if (steps_ < 4 || group_->count() < 2 || group_->piece().count < group_->count() ||
        !group_->members().returned().empty() ||
        (steps_ % interval != 0 && !std::has_single_bit(steps_))) {
      return;
    }
    const double own =
        (seconds_in_steps - report_.communication_seconds + first_exchange_seconds_) /
        static_cast<double>(steps_ - 1);
    std::vector<double> paces;
    for (const std::string& bytes :
         group_->channel().gather({purpose_}, as_text(std::array{own}))) {
      paces.push_back(values_in<double>(bytes).at(0));
    }
    const double fastest = std::ranges::min(paces);
    for (double& pace : paces) {
      pace -= fastest;
    }
    report_.seconds_late = std::move(paces);
  }

  void before_program(const ProgramInfo& program) override {
    const Timed timed(exchange_seconds_);
    fingerprint_ = program.fingerprint;
    // It has this trainer's state from the chief, but not that of another model, such as a teacher.
    if (!group_->members().returned().empty() && compared_.insert(fingerprint_).second) {
      require_alike(*group_,
                    text("the fingerprint of what the loss reads besides its batch\t{:016x}\n",
                         program.hash_inputs()));
    }
    const bool is_new = program.is_last && !known_rows_.contains(fingerprint_);
    if (program.is_last) {
      sum_.plan(program, group_->piece(), is_step_ && !training_.accumulator.is_in_use());
    }
    const bool overlaps = program.is_last && sum_.may_overlap();
    // A GPU and the background channel cannot be called back, so all have to be sure to go on.
    if (is_new || overlaps || on_gpu()) {
      const std::vector<std::string> all =
          group_->channel().gather(topic(), as_text(program.rows_per_replica));
      if (is_new) {
        if (known_rows_.size() == most_programs) {
          known_rows_.clear();
        }
        std::ranges::transform(all, std::back_inserter(known_rows_[fingerprint_]),
                               values_in<std::int64_t>);
      }
    }
    if (overlaps) {
      sum_.start(*group_, topic());
    }
    is_queuing_ = on_gpu() && sums_by_nccl(job_);
  }

  void sum(const Cut* cut, std::byte* values, std::int64_t count, DType dtype) override {
    const Timed timed(exchange_seconds_);
    group_->channel().sum(topic(), cut, values, count, dtype);
  }

  void ran_program(double seconds_awaiting) override {
    is_queuing_ = false;
    exchange_seconds_ += seconds_awaiting;
  }

  void check_peers() override {
    if (const Control* const control = group_->control()) {
      control->check();
    }
  }

  void result_is_ready(std::size_t index, std::span<const Part> parts) override {
    sum_.result_is_ready(index, parts);
  }

  void count_rows() {
    const RowCounts& rows = known_rows_.at(fingerprint_);
    report_.replicas = 0;
    for (std::size_t worker = 0; worker < rows.size(); ++worker) {
      std::vector<std::int64_t>& total = rows_[agreed_.value().indices(static_cast<int>(worker))];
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
  Training& training_;
  bool compresses_;
  std::shared_ptr<Group> group_;  // From the first step on.
  std::optional<wire::Members> agreed_;
  bool has_passed_ = false;
  std::set<std::uint64_t> compared_;  // The programs whose inputs a returned worker has shown.
  std::uint64_t steps_ = 0;           // Taken by this team.
  double first_exchange_seconds_ = 0;

  std::shared_ptr<Feedback> feedback_;
  Slices slices_;
  std::uint64_t entry_ = 0;  // Their place in the group.
  /// All workers' feedback as it was loaded, until a step has changed it.
  std::optional<StateDict> loaded_{std::in_place};

  // Of the step in progress.
  bool is_step_ = false;
  std::optional<std::int64_t> shared_errors_;  // The channel's, as it began.
  std::string purpose_;
  std::uint64_t fingerprint_ = 0;
  std::uint32_t rate_bits_ = 0;  // Schedules cannot be compared beforehand, so rates are.
  bool is_queuing_ = false;      // Every worker's GPUs have been promised this one's part.
  double exchange_seconds_ = 0;
  GradientSum sum_;

  std::unordered_map<std::uint64_t, RowCounts> known_rows_;  // By fingerprint.
  RowCounts rows_;
  TeamReport report_;
};

}  // namespace

std::unique_ptr<Team> make_worker_team(const Job& job, std::vector<Device> gpus,
                                       Training& training) {
  return std::make_unique<WorkerTeam>(job, std::move(gpus), training);
}

}  // namespace tensorlite::detail
