#include "train/inference.h"

#include <algorithm>
#include <cstdlib>
#include <list>

#include "core/journal.h"
#include "core/recorder.h"
#include "core/thread_state.h"
#include "strategy/compile.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_programs = 64;
/// It takes about this many replays to repay building a program. Once so many more are owed, the
/// next calls run op by op.
constexpr int replays_to_repay = 3;
constexpr int most_owed = 48;
constexpr int eager_spell = 250;

std::unique_ptr<Engine> engine_for(const Strategy& strategy, Device device) {
  const EngineOptions training = StrategyImpl::of(strategy).engine_options();
  EngineOptions options;
  options.gpus.assign(is_gpu(device) ? 1 : 0, device);
  options.memory_limit = training.memory_limit;
  options.keeps_weights = true;
  return backend_for(device).make_engine(std::move(options));
}

}  // namespace

/// What one thread at a time uses.
class Inference::Lane {
 public:
  Lane(const Strategy& strategy, Device device)
      : strategy_(strategy),
        device_(device),
        engine_(engine_for(strategy, device)),
        recorder_([this] { run_so_far(); }) {}

  Tensor run(const Batch& batch, const std::function<Tensor()>& call) {
    if (eager_calls_left_ > 0) {
      --eager_calls_left_;
      return call();
    }
    rows_ = batch.rows();
    journal_ = this_thread.journal;
    has_built_ = false;
    recorder_.begin(Tensors(batch.begin(), batch.size()));
    Tensor result;
    try {
      const Override<Recorder*> recording(this_thread.recorder, &recorder_);
      result = call();
    } catch (...) {
      recorder_.end_after_error();
      throw;
    }
    recorder_.release_tape();
    recorder_.flush();
    owed_ = has_built_ ? owed_ + replays_to_repay : std::max(owed_ - 1, 0);
    if (owed_ > most_owed) {
      owed_ = 0;
      eager_calls_left_ = eager_spell;
    }
    return result;
  }

 private:
  struct Entry {
    std::vector<std::int64_t> key;
    Compiled compiled;
  };

  const Compiled& program() {
    key_.assign(recorder_.structure().begin(), recorder_.structure().end());
    key_.insert(key_.end(), kept_.begin(), kept_.end());
    key_.insert(key_.end(), {std::ssize(kept_), rows_});
    const auto found = std::ranges::find(entries_, key_, &Entry::key);
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->compiled;
    }
    if (entries_.size() == most_programs) {
      entries_.pop_back();
    }
    has_built_ = true;
    entries_.push_front(
        {key_, compile(StrategyImpl::of(strategy_), backend_for(device_), *engine_,
                       is_gpu(device_) ? 1 : 0, recorder_.graph(), {kept_, {}}, rows_, nullptr)});
    return entries_.front().compiled;
  }

  void run_so_far() {
    recorder_.find_kept(kept_);
    if (kept_.empty() && !recorder_.has_assignments()) {
      return;
    }
    const Compiled& compiled = program();
    inputs_.clear();
    for (const Recorder::Input& input : recorder_.inputs()) {
      inputs_.push_back(input.memory());
    }
    for (const Tensor& constant : compiled.constants) {
      inputs_.push_back(impl(constant).memory());
    }
    results_.clear();
    for (const int value : kept_) {
      results_.push_back(&recorder_.result(value));
    }
    if (journal_ != nullptr) {
      journal_->save_noted();
    }
    compiled.executable->run({inputs_, results_, recorder_.host_kernels()});
  }

  Strategy strategy_;
  Device device_;
  std::unique_ptr<Engine> engine_;
  Recorder recorder_;
  std::list<Entry> entries_;  // The most recently used first.
  int owed_ = 0;
  int eager_calls_left_ = 0;

  // Of the call in progress.
  std::int64_t rows_ = 0;
  Journal* journal_ = nullptr;
  bool has_built_ = false;
  std::vector<std::int64_t> key_;
  std::vector<int> kept_;
  std::vector<Memory> inputs_;
  std::vector<Storage*> results_;
};

Inference::Inference() = default;
Inference::~Inference() = default;
void Inference::clear() { idle_.clear(); }

Tensor Inference::run(const Strategy& strategy, Device device, const Batch& batch,
                      const std::function<Tensor()>& call) {
  if (this_thread.recorder != nullptr || recording_is_off()) {
    return call();
  }
  std::unique_ptr<Lane> lane;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    lane = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!lane) {
    lane = std::make_unique<Lane>(strategy, device);
  }
  Tensor result = lane->run(batch, call);  // An error takes the lane with it.
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
  return result;
}

bool recording_is_off() {
  const char* const setting = std::getenv("TENSORLITE_EAGER");
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

}  // namespace tensorlite::detail
