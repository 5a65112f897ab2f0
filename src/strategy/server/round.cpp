#include "strategy/server/round.h"

#include "backends/cpu/parts.h"
#include "core/raw_bytes.h"
#include "core/thread_state.h"
#include "strategy/facts.h"

namespace tensorlite::detail::ps {
namespace {

/// What is worth a message, and a thread, of its own.
constexpr std::int64_t bucket_bytes = 128 << 10;

}  // namespace

Round::Round(const Training& training, const Session& session, Turn turn, const Batch& batch,
             Compression* compression)
    : training_(training),
      session_(session),
      turn_(std::move(turn)),
      batch_(batch),
      piece_{static_cast<int>(std::ranges::find(turn_.members(), session.client().job().task) -
                              turn_.members().begin()),
             static_cast<int>(turn_.members().size())},
      outbox_(session, turn_.attempt(), compression),
      is_own_(training.optimizer.parameters().size()),
      is_added_(is_own_.size()) {}

Task Round::task() {
  if (turn_.is_first() && piece_.count > 1) {
    settings_ = training_.optimizer.fingerprint();
    for (const Tensor& tensor : batch_) {
      settings_ = tensor.defined() ? hash_of(tensor, settings_) : 0;
    }
  }
  // As a float, since the last bits of a schedule depend on the machine's C library.
  const auto rate = static_cast<float>(training_.optimizer.learning_rate());
  settings_ = derive_key(settings_, std::bit_cast<std::uint32_t>(rate));
  start_ = Clock::now();
  return {&batch_, turn_.step(), piece_, this, false, true};
}

void Round::take(const Computed& computed) {
  computing_seconds_ += seconds_since(start_);
  pusher_.finish();
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  for (std::size_t index = 0; index < is_added_.size(); ++index) {
    if (computed.gradients[index].values.defined()) {
      reached_.push_back(static_cast<std::int64_t>(index));
      if (!is_added_[index] && (is_own_[index] || is_first())) {
        add(index, computed.gradients[index]);
      }
    }
  }
}

Numbers Round::rows() const {
  Numbers rows(piece_.count);
  for (int index = 0; index < piece_.count; ++index) {
    rows[index] = rows_of({index, piece_.count, piece_.block_rows}, batch_.rows()).count;
  }
  return rows;
}

void Round::add_parts(std::size_t parameter, std::span<const detail::Part> parts) {
  const auto entry = static_cast<std::int64_t>(parameter);
  const Tensor& weights = training_.optimizer.parameters()[parameter];
  const std::int64_t bytes = layout_of(weights).bytes();
  is_added_[parameter] = true;
  if (is_own_[parameter] && !subtrees_) {
    const std::span<std::byte> sum =
        parts.size() == 1 ? std::span(parts[0].values, bytes) : outbox_.room(bytes);
    if (parts.size() > 1) {
      add_for_compression(parts, weights.dtype(), weights.numel(), sum.data());
    }
    outbox_.add(entry, weights, {piece_.index, 1}, sum, false);
    return;
  }
  for (const RowRange subtree : is_own_[parameter]
                                    ? subtrees_.value()
                                    : std::vector<RowRange>{{0, parts.back().rows.end()}}) {
    const auto found = std::ranges::find(parts, subtree, &detail::Part::rows);
    const std::span<std::byte> sum =
        found != parts.end() ? std::span(found->values, bytes) : outbox_.room(bytes);
    if (found == parts.end()) {
      cpu::add_parts(parts, subtree, weights.dtype(), {0, weights.numel()}, sum.data());
    }
    outbox_.add(entry, weights, subtree, sum, false);
  }
}

void Round::add(std::size_t parameter, const Gradient& gradient) {
  const bool has_own_subtrees = is_own_[parameter] && subtrees_;
  if (!gradient.rows.defined()) {
    detail::Part whole;
    add_parts(parameter, has_own_subtrees ? gradient.parts : detail::parts_of(gradient, whole));
    return;
  }
  RowRange own{0, gradient.rows.numel()};
  if (has_own_subtrees) {
    const RowRange rows = rows_of(piece_, batch_.rows());
    own = {own.count / batch_.rows() * rows.first, own.count / batch_.rows() * rows.count};
  }
  outbox_.add_rows(static_cast<std::int64_t>(parameter), gradient, own, false);
}

double Round::finish(const std::optional<Portion>& portion) {
  Client::Patience patience(session_.client().job());
  Push last;
  *last.mutable_members() = turn_.members();
  last.set_accumulates(portion.has_value());
  last.set_divisor(portion.value_or(Portion()).divisor);
  last.set_is_due(portion.value_or(Portion()).is_due);
  last.set_scale(portion.value_or(Portion()).scale);
  return outbox_.finish(last, [&] {
    patience.waits_for(session_.ask(0, &Envelope::set_check, turn_.attempt())->head.text());
  });
}

void Round::redirect(double squares, std::int64_t first_state) {
  const OptimizerState& optimizer = training_.optimizer;
  const std::vector<Tensor>& parameters = optimizer.parameters();
  if (is_first()) {
    std::vector<Gradient> sums;
    sums.reserve(parameters.size());
    for (const Tensor& parameter : parameters) {
      sums.push_back(parameter.requires_grad()
                         ? session_.read_sum(turn_.attempt(), std::ssize(sums), parameter.shape())
                         : Gradient());
    }
    const OptimizerState::Directions next = optimizer.directions(sums, squares);
    if (!std::ranges::all_of(next.directions, is_finite)) {
      optimizer.refuse_directions(next.directions);
    }
    Outbox outbox(session_, turn_.attempt(), nullptr, true);
    for (std::int64_t entry = 0; entry < std::ssize(parameters); ++entry) {
      if (const Tensor& direction = next.directions[entry].values; direction.defined()) {
        outbox.add(entry, direction, {0, 1}, bytes_to_read(direction), false);
      }
      std::int64_t own = first_state;
      for (const auto& state : next.states[entry]) {
        outbox.add_weights(own++, state.second);
      }
      first_state += std::ssize(optimizer.custom_state(entry));
    }
    outbox.flush();
  }
  std::int64_t nothing = 0;
  sum(nullptr, reinterpret_cast<std::byte*>(&nothing), 1, int64);
}

void Round::before_program(const ProgramInfo& program) {
  // Members that share out a batch differently cannot share one.
  fingerprint_ =
      derive_key(derive_key(program.fingerprint, settings_), program.compiled.cut() ? 1 : 0);
  if (!program.is_last) {
    return;
  }
  piece_ = program.compiled.piece;
  if (const std::optional<Cut> cut = program.compiled.cut()) {
    subtrees_ = cut->subtrees(piece_.index);
  }
  pushed_as_.assign(program.results.size(), -1);
  std::int64_t bytes = 0;
  for (std::int64_t index = 0; index < std::ssize(program.gradients); ++index) {
    const GradientResults& gradient = program.gradients[index];
    is_own_[index] = gradient.values >= 0 && program.compiled.is_incomplete[gradient.values];
    if (gradient.values >= 0 && gradient.rows < 0 && (is_own_[index] || is_first())) {
      pushed_as_[gradient.values] = index;
      bytes += session_.stripe(index).bytes();
    }
  }
  if (bytes <= 2 * bucket_bytes || is_gpu(training_.device)) {
    pushed_as_.clear();
  }
}

void Round::sum(const Cut* cut, std::byte* values, std::int64_t count, DType dtype) {
  const Clock::time_point start = Clock::now();
  const std::int64_t size = element_size(dtype);
  const std::int64_t arrays = cut != nullptr ? std::ssize(cut->subtrees(piece_.index)) : 1;
  const std::int64_t most = block_bytes / 2 / size;  // A member may have a dozen subtrees.
  for (std::int64_t first = 0; piece_.count > 1 && first < count; first += most) {
    const Draft request = draft(session_.id());
    Sum& sum = *request->head.mutable_sum();
    sum.set_attempt(turn_.attempt());
    sum.set_sequence(sums_++);
    sum.set_fingerprint(fingerprint_);
    sum.set_dtype(static_cast<int>(dtype));
    sum.set_rows(cut != nullptr ? cut->tree.rows : 0);
    sum.set_block_rows(cut != nullptr ? cut->tree.block_rows : 1);
    sum.set_count(std::min(most, count - first));
    for (std::int64_t array = 0; array < arrays; ++array) {
      request->add(Blob(values + (array * count + first) * size, sum.count() * size));
    }
    const Message reply = session_.client().call(0, request, [&] {
      const Draft again = message(session_.id(), &Envelope::mutable_sum, sum);
      again->head.mutable_sum()->set_is_repeat(true);
      return again;
    });
    const Blob total = reply->blob();
    require(std::ssize(total) == sum.count() * size, "a reply has the wrong size");
    std::ranges::copy(total, values + first * size);
  }
  computing_seconds_ -= seconds_since(start);
}

void Round::result_is_ready(std::size_t index, std::span<const detail::Part> parts) {
  if (index < pushed_as_.size() && pushed_as_[index] >= 0) {
    const std::lock_guard lock(mutex_);
    ready_.emplace_back(pushed_as_[index], parts);
    ready_bytes_ += session_.stripe(pushed_as_[index]).bytes();
    if (ready_bytes_ >= bucket_bytes) {
      ready_bytes_ = 0;
      static_cast<void>(pusher_.post([this, ready = std::exchange(ready_, {})] { push(ready); }));
    }
  }
}

void Round::push(const Ready& ready) {
  if (failure_) {
    return;
  }
  const Override<int> one_thread(this_thread.thread_limit, 1);
  try {
    for (const auto& each : ready) {
      add_parts(each.first, each.second);
    }
    outbox_.flush();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

}  // namespace tensorlite::detail::ps
