#include "strategy/server/round.h"

#include "core/thread_state.h"
#include "data/batch_origin.h"
#include "strategy/cluster/quiet_thread.h"
#include "strategy/peers.h"

namespace tensorlite::detail::ps {
namespace {

/// What is worth a message, and a thread, of its own.
constexpr std::int64_t bucket_bytes = 128 << 10;

}  // namespace

Round::Round(Learner& learner, const Session& session, const Turn& turn, Compression* compression,
             double factor)
    : learner_(learner),
      session_(session),
      turn_(turn),
      index_(static_cast<int>(std::ranges::find(turn.members, session.client().job().task) -
                              turn.members.begin())),
      factor_(factor),
      outbox_(session, turn.attempt, compression),
      is_own_(learner.parameters().size()),
      is_added_(learner.parameters().size()) {}

Tensor Round::compute(const Batch& batch) {
  const Clock::time_point start = Clock::now();
  const int members = static_cast<int>(turn_.members.size());
  if (turn_.is_first && members > 1) {
    settings_ = learner_.optimizer_state().fingerprint();
    for (const Tensor& tensor : batch) {
      settings_ = tensor.defined() ? hash_of(tensor, settings_) : 0;
    }
  }
  // As a float, since the last bits of a schedule depend on the machine's C library.
  const auto rate = static_cast<float>(learner_.optimizer_state().learning_rate());
  settings_ = derive_key(settings_, std::bit_cast<std::uint32_t>(rate));
  Share share = Share{0, batch.rows()}.piece(index_, members);
  share.spreads_results = true;
  BatchOrigin::ask_for(batch, {index_, members});
  const Computed& computed = computed_ = learner_.compute(
      batch, {members > 1 ? &share : nullptr, this, /*reads_own_rows_only=*/members > 1});
  learner_.check_finite(computed.loss, batch);
  computing_seconds_ += seconds_since(start);
  stop_pushing();
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  for (std::size_t index = 0; index < is_added_.size(); ++index) {
    const GradientView gradient =
        learner_.on_gpu() ? view_of(computed.tensors[index]) : computed.gradients[index];
    if (gradient.values.data != nullptr) {
      reached_.push_back(static_cast<std::int64_t>(index));
      add(index, gradient);
    }
  }
  return computed.loss;
}

void Round::add(std::size_t parameter, const GradientView& gradient) {
  if (!is_added_[parameter] && (is_own_[parameter] || is_first())) {
    outbox_.add(static_cast<std::int64_t>(parameter), learner_.parameters()[parameter], gradient,
                factor_, is_first(), true);
  }
  is_added_[parameter] = true;
}

double Round::finish(bool is_probe) {
  Client& client = session_.client();
  Client::Patience patience(client.job());
  return outbox_.finish(turn_.members, is_probe, [&] {
    patience.waits_for(client.ask(0, session_.id(), Check{{}, turn_.attempt}));
  });
}

void Round::before_program(const ProgramInfo& program) {
  fingerprint_ = derive_key(program.fingerprint, settings_);
  if (!program.is_last) {
    return;
  }
  pushed_as_.assign(program.results.size(), -1);
  std::int64_t bytes = 0;
  for (std::int64_t index = 0; index < std::ssize(program.gradients); ++index) {
    const GradientResults& gradient = program.gradients[index];
    is_own_[index] =
        gradient.values >= 0 && !program.is_part.empty() && program.is_part[gradient.values];
    if (gradient.values >= 0 && gradient.rows < 0) {
      pushed_as_[gradient.values] = index;
      bytes += session_.stripe(index).bytes();
    }
  }
  if (bytes > 2 * bucket_bytes && !learner_.on_gpu()) {
    pusher_ = start_quiet_thread([this] { push_as_ready(); });
  }
}

void Round::all_sum(std::byte* values, std::int64_t count, DType dtype) {
  const Clock::time_point start = Clock::now();
  std::span rest(values, turn_.members.size() > 1 ? count * element_size(dtype) : 0);
  while (!rest.empty()) {
    const std::span some = rest.first(std::min<std::size_t>(rest.size(), block_bytes));
    const Sum sum{{}, turn_.attempt, sums_++, fingerprint_, dtype, some};
    const Message reply =
        session_.client().call(0, request(session_.id(), sum, std::ssize(some)), [&] {
          return request(session_.id(), Sum{{}, sum.attempt, sum.sequence, 0, dtype, {}, true});
        });
    const Blob total = body_of<Sum>(reply);
    require(total.size() == some.size(), "a reply has the wrong size");
    std::ranges::copy(total, some.begin());
    rest = rest.subspan(some.size());
  }
  computing_seconds_ -= seconds_since(start);
}

void Round::result_is_ready(std::size_t index, const Addends& values) {
  if (pusher_.joinable() && pushed_as_[index] >= 0) {
    const std::lock_guard lock(mutex_);
    ready_.emplace_back(pushed_as_[index], values);
    ready_bytes_ += session_.stripe(pushed_as_[index]).bytes();
    if (ready_bytes_ >= bucket_bytes) {
      has_work_.notify_one();
    }
  }
}

void Round::push_as_ready() {
  const Override<int> one_thread(this_thread.thread_limit, 1);
  try {
    for (;;) {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [this] { return is_computed_ || ready_bytes_ >= bucket_bytes; });
      if (is_computed_) {
        return;
      }
      const auto ready = std::exchange(ready_, {});
      ready_bytes_ = 0;
      lock.unlock();
      for (const auto& each : ready) {
        add(each.first, {each.second});
      }
      outbox_.flush();
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Round::stop_pushing() {
  if (pusher_.joinable()) {
    std::unique_lock lock(mutex_);
    is_computed_ = true;
    lock.unlock();
    has_work_.notify_one();
    pusher_.join();
  }
}

}  // namespace tensorlite::detail::ps
