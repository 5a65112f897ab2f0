#include "strategy/server/session.h"

#include <tensorlite/core/creation.h>

#include <numeric>

#include "core/index_check.h"
#include "core/source.h"
#include "core/thread_state.h"
#include "io/hash.h"

namespace tensorlite::detail::ps {
namespace {

/// Calls `visit(server, first, bytes)` for the blocks that these bytes of a tensor lie in.
template <class Visit>
void for_blocks(const Stripe& stripe, std::int64_t first, std::int64_t bytes, Visit visit) {
  for (const std::int64_t end = first + bytes; first < end;) {
    const std::int64_t row = first / stripe.row_bytes();
    const std::int64_t next = std::min(end, stripe.block_end(row) * stripe.row_bytes());
    visit(stripe.server_of(row), first, next - first);
    first = next;
  }
}

bool any(const std::vector<Message>& messages) {
  return std::ranges::any_of(messages, [](const Message& each) { return each != nullptr; });
}

void copy_reply(Blob from, std::span<std::byte> to) {
  require(from.size() == to.size(), "a reply has the wrong size");
  std::ranges::copy(from, to.begin());
}

}  // namespace

Session::Session(std::shared_ptr<Client> client, std::vector<Stripe> stripes, Create layout,
                 std::uint64_t fingerprint)
    : client_(std::move(client)), stripes_(std::move(stripes)), layout_(std::move(layout)) {
  for (const Stripe& stripe : stripes_) {
    *layout_.add_entries() = entry_of(stripe);
  }
  const std::string described = layout_.SerializeAsString();
  std::tie(id_, previous_) =
      client_->next_session(hash_of(std::as_bytes(std::span(described)), fingerprint));
}

Session::~Session() {
  if_possible([this] { tell_all(&Envelope::set_release, true); });
}

bool Session::open(const Contents& contents, const Open& start) {
  const std::lock_guard making(making_);
  progress_ = start;
  progress_.set_previous(previous_);
  std::vector<int> servers(client_->servers());
  std::iota(servers.rbegin(), servers.rend(), 0);  // Server 0 last, as its word starts the others.
  const bool is_there = ask(0, &Envelope::set_find, previous_)->head.number() != 0;
  for (bool is_done = !client_->is_chief(); !is_done;) {
    try {
      if (is_there) {  // The chief has been restarted, and servers may have been too.
        std::ranges::for_each(servers, [this](int server) { restore_from_checkpoint(server); });
      } else {
        install(servers, contents, progress_);
      }
      is_done = true;
    } catch (const Interruption&) {  // NOLINT(bugprone-empty-catch): a server was restarted.
    }
  }
  if (client_->is_chief()) {
    is_open_ = true;
    client_->watch(weak_from_this());
  }
  return !is_there;
}

void Session::close(const std::string& error) {
  const std::lock_guard making(making_);
  is_open_ = false;
  set_checkpoint({}, 0);
  tell_all(&Envelope::mutable_close, error);
}

void Session::install(const std::vector<int>& servers, const Contents& contents,
                      const Open& start) const {
  Create create = layout_;
  for (std::size_t entry = 0; entry < contents.size(); ++entry) {
    if (const auto source = source_of(contents[entry][0]); source && source->draw() != nullptr) {
      Entry& drawn = *create.mutable_entries(static_cast<int>(entry));
      drawn.set_is_drawn(true);
      drawn.set_is_normal(source->draw()->is_normal);
      drawn.set_key(source->draw()->key);
      drawn.set_scale(source->draw()->scale);
      drawn.set_shift(source->draw()->shift);
    }
  }
  std::vector<Message> requests(client_->servers());
  for (const int server : servers) {
    requests[server] = message(id_, &Envelope::mutable_create, create);
  }
  client_->call_all(requests);
  for (std::int64_t entry = 0; entry < std::ssize(contents); ++entry) {
    for (int slot = create.entries(static_cast<int>(entry)).is_drawn() ? 1 : 0; slot < slot_count;
         ++slot) {
      if (contents[entry][slot].defined()) {
        write({entry, static_cast<Slot>(slot)}, contents[entry][slot], servers);
      }
    }
  }
  for (const int server : servers) {
    ask(server, &Envelope::mutable_open, start);
  }
}

void Session::write(const Array& array, const Tensor& tensor,
                    const std::vector<int>& servers) const {
  const PlainOps plain;
  const std::shared_ptr<const Source> source = source_of(tensor);
  const Tensor values = tensor.contiguous();
  std::vector<std::byte> block;
  const Stripe& shared = stripe(array.entry);
  for_blocks(shared, 0, shared.bytes(), [&](int server, std::int64_t first, std::int64_t bytes) {
    if (std::ranges::count(servers, server) == 0) {
      return;
    }
    if (source) {
      block.resize(bytes);
      source->read(first, block);
    }
    const Blob blob = source ? blob_of(block) : Blob(impl(values).address() + first, bytes);
    const Draft request = draft(id_, blob);
    *request->head.mutable_write() = segment_of(array, first, bytes);
    client_->call(server, request);
  });
}

void Session::read(std::span<const Transfer> transfers) const {
  struct Bundle {
    Read request;
    std::vector<std::span<std::byte>> places;
    std::int64_t bytes = 0;
  };
  std::vector<std::vector<Bundle>> bundles(client_->servers());
  std::size_t rounds = 0;
  for (const Transfer& transfer : transfers) {
    for_blocks(stripe(transfer.array.entry), transfer.first, std::ssize(transfer.to),
               [&](int server, std::int64_t first, std::int64_t bytes) {
                 std::vector<Bundle>& own = bundles[server];
                 if (own.empty() || own.back().bytes + bytes > 3 * block_bytes) {
                   own.emplace_back();
                 }
                 *own.back().request.add_segments() = segment_of(transfer.array, first, bytes);
                 own.back().places.push_back(transfer.to.subspan(first - transfer.first, bytes));
                 own.back().bytes += bytes + std::int64_t{sizeof(Segment)};
                 rounds = std::max(rounds, own.size());
               });
  }
  for (std::size_t round = 0; round < rounds; ++round) {
    std::vector<Message> requests;
    requests.reserve(bundles.size());
    for (const std::vector<Bundle>& own : bundles) {
      requests.push_back(
          round < own.size() ? message(id_, &Envelope::mutable_read, own[round].request) : nullptr);
    }
    const std::vector<Message> replies = client_->call_all(requests);
    for (std::size_t server = 0; server < replies.size(); ++server) {
      if (replies[server]) {
        Blob values = replies[server]->blob();
        for (const std::span<std::byte> place : bundles[server][round].places) {
          copy_reply(values.first(std::min(values.size(), place.size())), place);
          values = values.subspan(place.size());
        }
      }
    }
  }
}

void Session::read_rows(std::int64_t entry, std::span<const std::int64_t> rows,
                        std::byte* to) const {
  const Stripe& table = stripe(entry);
  const std::int64_t size = table.row_bytes();
  std::vector<Numbers> wanted(client_->servers());
  for (const std::int64_t row : rows) {
    wanted[table.server_of(checked_index("embedding", row, table.rows))].push_back(row);
  }
  std::vector<std::vector<std::byte>> found(wanted.size());
  for (Numbers& own : wanted) {
    std::sort(own.begin(), own.end());
    own.erase(std::unique(own.begin(), own.end()), own.end());
  }
  const std::int64_t at_once = ceil_div(block_bytes, size + word_bytes);
  for (std::int64_t first = 0;; first += at_once) {
    std::vector<Message> requests(wanted.size());
    for (std::size_t server = 0; server < wanted.size(); ++server) {
      if (const std::int64_t count = std::min(at_once, std::ssize(wanted[server]) - first);
          count > 0) {
        const Blob some = std::as_bytes(std::span(wanted[server]).subspan(first, count));
        const Draft request = draft(id_, some);
        request->head.set_read_rows(entry);
        requests[server] = request;
        found[server].resize((first + count) * size);
      }
    }
    if (!any(requests)) {
      break;
    }
    const std::vector<Message> replies = client_->call_all(requests);
    for (std::size_t server = 0; server < wanted.size(); ++server) {
      if (replies[server]) {
        copy_reply(replies[server]->blob(), std::span(found[server]).subspan(first * size));
      }
    }
  }
  for (const std::int64_t row : rows) {
    const int server = table.server_of(row);
    const std::int64_t at = std::ranges::lower_bound(wanted[server], row) - wanted[server].begin();
    to = std::copy_n(&found[server][at * size], size, to);
  }
}

Gradient Session::read_sum(std::int64_t attempt, std::int64_t entry, const Shape& shape) const {
  const Stripe& shared = stripe(entry);
  const std::int64_t size = shared.row_bytes();
  Numbers rows;
  std::vector<std::byte> values;
  bool is_there = false;
  bool is_dense = shape.size() != 2 || shape[1] != shared.width;
  for (int server = 0; server < client_->servers(); ++server) {
    for (std::int64_t skip = 0; skip < shared.rows_on(server);) {
      ReadSum request;
      request.set_attempt(attempt);
      request.set_entry(entry);
      request.set_skip(skip);
      const Message reply = ask(server, &Envelope::mutable_read_sum, request);
      const SumRows& more = reply->head.sum_rows();
      const auto& some = more.rows();
      require(std::ssize(reply->tensors) == some.size() * size, "a reply has the wrong size");
      rows.insert(rows.end(), some.begin(), some.end());
      values.insert(values.end(), reply->blob().begin(), reply->blob().end());
      is_there = is_there || more.is_there();
      is_dense = is_dense || more.is_dense();
      skip = some.empty() ? shared.rows : skip + std::ssize(some);
    }
  }
  if (!is_there) {
    return {};
  }
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  Gradient gradient{zeros(is_dense ? shape : Shape{std::ssize(rows), shared.width}, shared.dtype),
                    is_dense ? Tensor() : tensor(rows)};
  std::byte* const to = address_to_write(impl(gradient.values));
  for (std::int64_t at = 0; at < std::ssize(rows); ++at) {
    const std::int64_t row = checked_index("a server's reply", rows[at], shared.rows);
    std::copy_n(&values[at * size], size, to + (is_dense ? row : at) * size);
  }
  return is_dense ? gradient : summed(gradient);  // That puts the servers' rows in order.
}

void Session::set_checkpoint(Contents contents, std::int64_t steps) {
  const std::lock_guard lock(mutex_);
  checkpoint_.swap(contents);
  checkpoint_steps_ = steps;
}

void Session::set_progress(std::int64_t steps, std::int64_t attempt, const Counts& counts) {
  const std::lock_guard lock(mutex_);
  progress_.set_steps(steps);
  progress_.set_attempts(std::max(progress_.attempts(), attempt));
  *progress_.mutable_counts() = counts;
}

void Session::restore(int server) {
  const std::lock_guard making(making_);
  if (is_open_) {
    restore_from_checkpoint(server);
  }
}

void Session::restore_from_checkpoint(int server) {
  if (ask(server, &Envelope::set_find, 0)->head.number() != 0) {
    return;
  }
  std::unique_lock lock(mutex_);
  const Contents contents = checkpoint_;
  const std::int64_t steps = checkpoint_steps_;
  Open start = progress_;
  lock.unlock();
  start.set_is_restored(true);
  start.clear_reached();
  start.set_attempts(start.attempts() +
                     (1LL << 32));  // Beyond any that the chief has not heard of.
  const std::string name = client_->job().server_name(server);
  try {
    if (contents.empty()) {
      fail("There is no checkpoint to take up. Write checkpoints as the job runs.");
    }
    install({server}, contents, start);
  } catch (const Error& error) {
    const std::string words = text("{} was restarted and has lost its share of the weights. {}",
                                   name, std::string_view(error.what()));
    ask(server, &Envelope::mutable_close, words);
    return;
  }
  const std::string note = text(
      "{} was restarted at step {} and took up the checkpoint of step {}, so its share of the "
      "weights lacks the updates in between.",
      name, start.steps(), steps);
  client_->job().say(note);
  lock.lock();
  notes_.push_back(note);
}

std::vector<std::string> Session::take_notes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notes_, {});
}

}  // namespace tensorlite::detail::ps
