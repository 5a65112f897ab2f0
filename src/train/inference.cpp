#include "train/inference.h"

#include <algorithm>

#include "core/journal.h"
#include "core/thread_state.h"
#include "train/programs.h"

namespace tensorlite::detail {
namespace {

/// It takes about this many replays to repay building a program. Once so many more are owed, the
/// next calls run op by op.
constexpr int replays_to_repay = 3;
constexpr int most_owed = 48;
constexpr int eager_spell = 250;

EngineOptions options_for(const Strategy& strategy, Device device) {
  const EngineOptions training = StrategyImpl::of(strategy).engine_options();
  EngineOptions options;
  options.gpus.assign(is_gpu(device) ? 1 : 0, device);
  options.memory_limit = training.memory_limit;
  options.keeps_weights = true;
  return options;
}

}  // namespace

/// What one thread at a time uses.
class Inference::Lane {
 public:
  Lane(const Strategy& strategy, Device device)
      : recorder_([this] { run_so_far(); }),
        programs_(strategy, options_for(strategy, device), recorder_) {}

  Tensor run(const Batch& batch, const std::function<Tensor()>& call, bool may_run_eagerly) {
    if (may_run_eagerly && eager_calls_left_ > 0) {
      --eager_calls_left_;
      return call();
    }
    journal_ = this_thread.journal;
    programs_.begin(batch, {});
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
    owed_ = programs_.built > 0 ? owed_ + replays_to_repay : std::max(owed_ - 1, 0);
    if (owed_ > most_owed) {
      owed_ = 0;
      eager_calls_left_ = eager_spell;
    }
    return result;
  }

 private:
  void run_so_far() {
    if (!programs_.has_work()) {
      return;
    }
    programs_.start_key(0);
    Programs::Entry* const entry = programs_.find();
    programs_.prepare(entry != nullptr ? *entry : programs_.add());
    if (journal_ != nullptr) {
      journal_->save_noted();
    }
    programs_.run(programs_.bindings());
    programs_.stop_clock();
  }

  Recorder recorder_;
  Programs programs_;
  int owed_ = 0;
  int eager_calls_left_ = 0;
  Journal* journal_ = nullptr;  // Of the call in progress.
};

Inference::Inference() : never_records_(recording_is_off()) {}
Inference::~Inference() = default;
void Inference::clear() { idle_.clear(); }

Tensor Inference::run(const Strategy& strategy, Device device, const Batch& batch,
                      const std::function<Tensor()>& call, bool may_run_eagerly) {
  if (this_thread.recorder != nullptr || never_records_) {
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
  Tensor result = lane->run(batch, call, may_run_eagerly);  // An error takes the lane with it.
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
  return result;
}

}  // namespace tensorlite::detail
