#include "strategy/server/store.h"

#include "compiler/backend.h"
#include "core/cores.h"
#include "core/raw_bytes.h"
#include "core/source.h"

namespace tensorlite::detail::ps {
namespace {

constexpr std::int64_t most_reply_bytes = most_message_bytes / 2;

void check_memory(std::int64_t bytes, int server) {
  static const std::int64_t memory = available_memory("");
  if (bytes > memory) {
    fail(
        "server {}'s share of the weights and the optimizer's state is over {} MiB, and its "
        "machine or container has {} MiB. Use more servers.",
        server, bytes >> 20, memory >> 20);
  }
}

void draw_into(std::span<std::byte> values, const Entry& entry, const Stripe& stripe, int server) {
  require(stripe.dtype == float32, "it draws what is not float32");
  const std::shared_ptr<const Source> source =
      source_of(Draw{entry.is_normal(), entry.key(), entry.scale(), entry.shift()});
  for (std::int64_t local = 0; local < stripe.rows_on(server); local += stripe.block_rows) {
    const std::int64_t row = stripe.global_row(server, local);
    source->read(row * stripe.row_bytes(),
                 values.subspan(local * stripe.row_bytes(),
                                (stripe.block_end(row) - row) * stripe.row_bytes()));
  }
}

}  // namespace

Store::Store(const Create& request, int server, int servers, int threads)
    : server_(server),
      threads_(threads),
      parameters_(request.parameters()),
      kept_(numbers(request.kept())),
      initial_second_(request.initial_second()),
      arrays_(request.entries().size()),
      updater_(make_host_updater()) {
  require(parameters_ >= 0 && parameters_ <= std::ssize(request.entries()) &&
              kept_.size() == slot_count,
          "it describes no model");
  const auto slots =
      std::ranges::count_if(kept_, [](std::int64_t is_kept) { return is_kept != 0; });
  for (const Entry& entry : request.entries()) {
    const Stripe stripe = stripe_of(entry, servers);
    const bool is_parameter = std::ssize(stripes_) < parameters_;
    require(!is_parameter || stripe.dtype == float32 || stripe.dtype == float64,
            "a parameter is not float32 or float64");
    bytes_ += stripe.rows_on(server) * stripe.row_bytes() * (is_parameter ? slots : 1);
    check_memory(bytes_, server);
    stripes_.push_back(stripe);
  }
  for (std::int64_t index = 0; index < std::ssize(stripes_); ++index) {
    if (const Entry& entry = request.entries(static_cast<int>(index)); entry.is_drawn()) {
      draw_into(values_of({index}), entry, stripes_[index], server);
    }
  }
}

const Stripe& Store::stripe_at(std::int64_t entry) const {
  require(entry >= 0 && entry < std::ssize(stripes_), "it names no tensor of the model");
  return stripes_[entry];
}

Store::Bytes& Store::values_of(const Array& array) {
  const Stripe& stripe = stripe_at(array.entry);
  if (array.snapshot != 0) {
    const auto found = snapshots_.find(array.snapshot);
    if (found == snapshots_.end() || found->second.entry != array.entry) {
      fail(
          "server {} no longer has the copy of a table that state_dict made, as it or this worker "
          "was lost since. Take the state again.",
          server_);
    }
    return found->second.values;
  }
  const auto slot = static_cast<std::size_t>(array.slot);
  require(slot == 0 || (kept_[slot] != 0 && array.entry < parameters_),
          "it names state that the optimizer does not keep");
  Bytes& values = arrays_[array.entry][slot];
  if (values.empty()) {
    const std::int64_t count = stripe.rows_on(server_) * stripe.width;
    values.resize(count * element_size(stripe.dtype));
    if (array.slot == Slot::second && stripe.dtype == float32) {
      std::fill_n(reinterpret_cast<float*>(values.data()), count, initial_second_);
    } else if (array.slot == Slot::second) {
      std::fill_n(reinterpret_cast<double*>(values.data()), count, initial_second_);
    }
  }
  return values;
}

std::span<std::byte> Store::find(const Segment& segment) {
  const Stripe& stripe = stripe_at(segment.entry());
  const std::int64_t size = stripe.row_bytes();
  const std::int64_t row = segment.first() / size;
  require(segment.first() >= 0 && row < stripe.rows && stripe.server_of(row) == server_ &&
              segment.bytes() > 0 &&
              segment.bytes() <= stripe.block_end(row) * size - segment.first(),
          "it names bytes that are not this server's");
  return std::span(values_of(array_of(segment)))
      .subspan(stripe.local_row(row) * size + segment.first() % size, segment.bytes());
}

void Store::write(const Segment& segment, Blob values) {
  const std::lock_guard lock(mutex_);
  require(std::ssize(values) == segment.bytes(), "a tensor has the wrong size");
  std::ranges::copy(values, find(segment).begin());
}

Message Store::read(const Read& request) {
  const std::lock_guard lock(mutex_);
  std::int64_t bytes = 0;
  for (const Segment& segment : request.segments()) {
    bytes += std::ssize(find(segment));
    require(bytes <= most_reply_bytes, "it asks for too much at once");
  }
  const Draft reply = draft();
  reply->tensors.reserve(bytes);
  for (const Segment& segment : request.segments()) {
    reply->add(find(segment));
  }
  return reply;
}

Message Store::read_rows(std::int64_t entry, std::span<const std::int64_t> rows) {
  const std::lock_guard lock(mutex_);
  const Stripe& stripe = stripe_at(entry);
  const std::int64_t size = stripe.row_bytes();
  require(std::ssize(rows) * size <= most_reply_bytes, "it asks for too much at once");
  const Draft reply = draft();
  reply->tensors.reserve(rows.size() * size);
  for (const std::int64_t row : rows) {
    require(row >= 0 && row < stripe.rows, "it names no row of the table");
    reply->add(find(segment_of({entry}, row * size, size)));
  }
  return reply;
}

Message Store::read_sum(const ReadSum& request) {
  const std::lock_guard lock(mutex_);
  const Stripe& stripe = stripe_at(request.entry());
  const auto prepared = prepared_.find(request.attempt());
  if (request.attempt() != 0 && prepared == prepared_.end()) {
    throw Interruption(Envelope::DROPPED, "");
  }
  const Sums& sums = request.attempt() != 0 ? prepared->second.sums : accumulated_;
  const auto found = sums.find(request.entry());
  if (found == sums.end()) {
    return draft();
  }
  const Gradient& sum = found->second;
  const bool is_dense = !sum.rows.defined();
  const Blob listed = is_dense ? Blob() : bytes_to_read(sum.rows);
  const std::int64_t size = stripe.row_bytes();
  const std::int64_t all = sum.values.size(0);
  require(request.skip() >= 0 && request.skip() <= all, "it names no row of the gradient");
  const std::int64_t count =
      std::min(all - request.skip(), ceil_div(block_bytes, size + word_bytes));
  const Draft reply =
      draft(0, bytes_to_read(sum.values).subspan(request.skip() * size, count * size));
  SumRows& rows = *reply->head.mutable_sum_rows();
  rows.set_is_there(true);
  rows.set_is_dense(is_dense);
  for (std::int64_t at = request.skip(); at < request.skip() + count; ++at) {
    rows.add_rows(
        stripe.global_row(server_, is_dense ? at : elements_of<std::int64_t>(listed)[at]));
  }
  return reply;
}

void Store::freeze(int worker, const Array& array, bool drops) {
  const std::lock_guard lock(mutex_);
  if (drops) {
    snapshots_.erase(array.snapshot);
  } else if (!snapshots_.contains(array.snapshot)) {
    snapshots_.emplace(array.snapshot,
                       Snapshot{worker, array.entry, values_of({array.entry, array.slot})});
  }
}

void Store::drop_snapshots_of(int worker) {
  const std::lock_guard lock(mutex_);
  std::erase_if(snapshots_, [&](const auto& entry) { return entry.second.worker == worker; });
}

Summed Store::push(int worker, const Message& message) {
  const Push& request = message->head.push();
  Pushed pushed{parts_of(*message), message};
  for (const Part& part : pushed.parts) {
    check(part, stripe_at(part.entry), server_);
    require(part.form == Part::Form::weights || part.entry < parameters_,
            "a buffer has a gradient");
  }
  require(
      request.attempt() > 0 && request.sequence() >= 0 &&
          (request.members().empty() || std::ranges::count(request.members(), worker) == 1) &&
          std::ranges::all_of(request.members(),
                              [](std::int64_t each) { return each >= 0 && each < most_workers; }),
      "it names no attempt of this worker's");
  std::unique_lock lock(mutex_);
  if (request.replaces()) {
    const auto prepared = prepared_.find(request.attempt());
    if (prepared == prepared_.end()) {
      throw Interruption(Envelope::DROPPED, "");
    }
    prepared->second.replacements.try_emplace(request.sequence(), std::move(pushed));
    return {};
  }
  Staged& own = staged_[worker];
  if (request.attempt() > own.attempt) {
    // A worker applies all that has been committed before it begins anything else.
    prepared_.erase(own.attempt);
    own = {request.attempt()};
  }
  const auto is_settled = [&] {
    return own.attempt != request.attempt() || own.summed.squares_size() > 0;
  };
  if (!is_settled() && !own.is_whole) {
    own.pushes.try_emplace(request.sequence(), std::move(pushed));
    if (std::ssize(own.pushes) <= request.sequence()) {  // The server has been restarted since.
      own.pushes.clear();
      throw Interruption(Envelope::DROPPED, "");
    }
    own.is_whole = !request.members().empty();
  }
  if (!is_settled() && !request.members().empty()) {
    if (std::ranges::all_of(request.members(), [&](std::int64_t member) {
          return staged_[member].attempt == request.attempt() && staged_[member].is_whole;
        })) {
      prepare(request);
      changed_.notify_all();
    }
    changed_.wait_for(lock, longest_wait, is_settled);
  }
  if (own.attempt != request.attempt()) {
    throw Interruption(Envelope::DROPPED, "");
  }
  return own.summed;
}

void Store::sort_out(const Pushes& pushes, Prepared& prepared, Terms& terms, Terms& carried) {
  for (const auto& push : pushes) {
    for (const Part& part : push.second.parts) {
      if (part.form == Part::Form::weights) {
        prepared.weights.push_back({{part}, push.second.message});
      } else {
        (part.form == Part::Form::carried ? carried : terms)[part.entry].push_back(&part);
      }
    }
  }
}

void Store::prepare(const Push& request) {
  const ThreadLimit one_thread(1);  // Idle threads spin, beside the workers.
  Prepared prepared;
  Terms terms;
  Terms carried;
  for (const std::int64_t member : request.members()) {
    sort_out(staged_[member].pushes, prepared, terms, carried);
  }
  Update update;
  for (std::int64_t entry = 0; entry < parameters_; ++entry) {
    const Stripe& stripe = stripes_[entry];
    Gradient sum = add_up(terms[entry], stripe, server_);
    if (request.accumulates()) {
      const auto earlier = accumulated_.find(entry);
      sum = joined(
          earlier != accumulated_.end() ? earlier->second : add_up(carried[entry], stripe, server_),
          sum, {request.divisor(), request.is_due(), request.scale()},
          {stripe.rows_on(server_), stripe.width});
    }
    if (sum.values.defined()) {
      update.items.push_back(item_for(entry, prepared.sums[entry] = sum));
    }
  }
  update.threads = threads_for(update);
  Summed summed;
  assign(summed.mutable_squares(), updater_->measure(update).digits);
  for (const std::int64_t member : request.members()) {
    staged_[member] = {request.attempt(), {}, true, summed};
  }
  prepared_[request.attempt()] = std::move(prepared);
}

void Store::apply(const Apply& request) {
  using Algorithm = UpdateRule::Kind;
  const auto keeps = [this](Slot slot) { return kept_[static_cast<int>(slot)] != 0; };
  for (const Rule& each : request.rules()) {
    const Algorithm kind = rule_of(each).kind;
    require(each.entry() >= 0 && each.entry() < parameters_ &&
                (kind == Algorithm::sgd || keeps(Slot::second)) &&
                (kind != Algorithm::adam || keeps(Slot::first)),
            "an update does not fit the optimizer");
  }
  const std::lock_guard lock(mutex_);
  auto found = prepared_.extract(request.attempt());
  if (found.empty()) {
    return;
  }
  Terms directions;
  sort_out(found.mapped().replacements, found.mapped(), directions, directions);
  for (const auto& [entry, parts] : directions) {
    found.mapped().sums[entry] = add_up(parts, stripes_[entry], server_);
  }
  for (const Pushed& pushed : found.mapped().weights) {
    const Part& part = pushed.parts[0];
    const std::int64_t first = part.first * stripes_[part.entry].row_bytes();
    std::ranges::copy(part.values,
                      find(segment_of({part.entry}, first, std::ssize(part.values))).begin());
  }
  accumulated_.clear();
  if (request.is_due()) {
    update(request, found.mapped().sums);
  } else {
    accumulated_ = std::move(found.mapped().sums);
  }
}

UpdateItem Store::item_for(std::int64_t entry, const Gradient& sum) const {
  const Stripe& stripe = stripes_[entry];
  UpdateItem item{.rule = {},
                  .dtype = stripe.dtype,
                  .size = stripe.rows_on(server_) * stripe.width,
                  .piece = stripe.width,
                  .width = stripe.width};
  if (!sum.values.defined()) {  // With none of the rows that were reached, the average still moves.
    item.rows.emplace();
    return item;
  }
  item.gradient = impl(sum.values).address();
  if (sum.rows.defined()) {
    item.rows = elements_of<std::int64_t>(bytes_to_read(sum.rows));
  } else {
    item.piece *= Pieces(stripe.width).rows;
  }
  return item;
}

int Store::threads_for(const Update& update) const {
  constexpr std::int64_t worth_threads = 1 << 22;  // Idle threads spin, beside the workers.
  std::int64_t size = 0;
  for (const UpdateItem& item : update.items) {
    size += item.rows ? std::ssize(*item.rows) * item.width : item.size;
  }
  return size >= worth_threads ? threads_ : 1;
}

void Store::update(const Apply& request, const Sums& sums) {
  Update update{
      {}, {}, request.clip_value() > 0 ? std::optional(request.clip_value()) : std::nullopt};
  for (const Rule& each : request.rules()) {
    if (stripes_[each.entry()].rows_on(server_) == 0) {
      continue;
    }
    const auto state = [&](Slot slot) {
      return kept_[static_cast<int>(slot)] != 0 ? values_of({each.entry(), slot}).data() : nullptr;
    };
    const auto sum = sums.find(each.entry());
    UpdateItem& item = update.items.emplace_back(
        item_for(each.entry(), sum != sums.end() ? sum->second : Gradient()));
    item.rule = rule_of(each);
    item.is_in_norm = false;  // That was taken when the sums were.
    item.weights = values_of({each.entry()}).data();
    item.first = state(Slot::first);
    item.second = state(Slot::second);
    item.average = state(Slot::average);
  }
  update.threads = threads_for(update);
  static_cast<void>(updater_->measure(update));
  updater_->apply(update, request.scale());
}

}  // namespace tensorlite::detail::ps
