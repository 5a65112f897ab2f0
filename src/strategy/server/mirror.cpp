#include "strategy/server/mirror.h"

#include <tensorlite/core/creation.h>

#include "core/thread_state.h"
#include "strategy/server/server.h"

namespace tensorlite::detail::ps {

/// What the sources of an entry's slots share.
struct Mirror::Usage {
  bool has_rows = false;  // It could be an embedding's table.
  std::atomic<bool> is_held = false;
  std::atomic<bool> stays_away = false;
  std::atomic<bool> was_looked_up = false;
  std::atomic<Clock::time_point> needed_at;  // When its last fetched weights were first read.
};

namespace {

constexpr std::int64_t large_bytes = 16 << 20;
constexpr std::int64_t fetch_bytes = 256 << 10;

void wait_for(const std::shared_future<void>& fetched, HomeProcess home) {
  if (fetched.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    home.require_current();
    fetched.wait();
  }
}

/// An array on the servers.
class Remote : public Source, public std::enable_shared_from_this<Remote> {
 public:
  Remote(std::shared_ptr<Session> session, const Array& array)
      : session_(std::move(session)), array_(array) {}

  void read(std::int64_t first, std::span<std::byte> values) const override {
    session_->read(std::array{Session::Transfer{array_, first, values}});
  }

 protected:
  std::shared_ptr<Session> session_;
  Array array_;
};

/// A copy that the servers keep for as long as this lives.
class Snapshot final : public Remote {
 public:
  Snapshot(std::shared_ptr<Session> session, const Array& array)
      : Remote(std::move(session), {array.entry, array.slot, unique_number()}) {
    session_->tell_all(&Envelope::mutable_freeze, segment_of(array_));
  }
  ~Snapshot() override {
    if_possible([&] { session_->tell_all(&Envelope::mutable_thaw, segment_of(array_)); });
  }

  [[nodiscard]] std::shared_ptr<const Source> frozen() const override { return shared_from_this(); }
  void was_saved(const std::shared_ptr<const Source>& files) const override {
    if (const auto tell = std::exchange(on_saved, nullptr)) {
      tell(files);
    }
  }

  mutable std::function<void(const std::shared_ptr<const Source>&)> on_saved;
};

class Live final : public Remote {
 public:
  Live(std::shared_ptr<Session> session, const Array& array, std::shared_ptr<Mirror::Usage> usage)
      : Remote(std::move(session), array), usage_(std::move(usage)) {}

  [[nodiscard]] HostKernelPtr lookup() const override {
    if (!usage_->has_rows || array_.slot != Slot::weights) {
      return nullptr;
    }
    usage_->was_looked_up = true;
    return std::make_shared<const HostKernel>(HostKernel{
        "embedding", [session = session_, entry = array_.entry](const std::vector<Tensor>& inputs,
                                                                const Tensor& output) {
          const auto* rows = reinterpret_cast<const std::int64_t*>(impl(inputs[0]).address());
          session->read_rows(entry, {rows, static_cast<std::size_t>(inputs[0].numel())},
                             impl(output).address());
        }});
  }

  [[nodiscard]] std::shared_ptr<const Source> frozen() const override {
    return usage_->stays_away ? std::make_shared<Snapshot>(session_, array_) : nullptr;
  }

 private:
  std::shared_ptr<Mirror::Usage> usage_;
};

}  // namespace

bool is_large_table(const Tensor& tensor) {
  return tensor.dim() == 2 && layout_of(tensor).bytes() >= large_bytes && source_of(tensor);
}

bool Mirror::Local::is_changed() const {
  return impl(tensor).storage.get() != storage.get() || storage->version() != version;
}

void Mirror::Local::mark_unchanged() {
  storage = impl(tensor).storage;
  version = storage->version();
}

void Mirror::Local::expire() {
  if (is_changed() || is_away()) {
    return;
  }
  is_stale = !fills_storage(tensor);
  if (!is_stale) {
    storage->defer_to(source);
    storage->mark_changed();
    mark_unchanged();
  }
}

void Mirror::Local::hold(bool holds) {
  usage->is_held = holds || !usage->has_rows || !fills_storage(tensor);
  usage->stays_away = is_large && !usage->is_held;
}

Mirror::Mirror(std::shared_ptr<Session> session, const std::vector<Tensor>& tensors,
               std::int64_t parameters)
    : session_(std::move(session)) {
  for (std::int64_t entry = 0; entry < std::ssize(tensors); ++entry) {
    const Tensor& tensor = tensors[entry];
    Local& local = locals_.emplace_back(Local{tensor, std::make_shared<Usage>()});
    local.usage->has_rows =
        entry < parameters && tensor.dim() == 2 && tensor.size(1) == session_->stripe(entry).width;
    local.source = std::make_shared<Live>(session_, Array{entry}, local.usage);
    local.is_large = is_large_table(tensor);
  }
  start_afresh();
  forget_changes();
  expire();
}

Tensor Mirror::remote(std::int64_t entry, Slot slot) const {
  const Local& local = locals_[entry];
  Tensor tensor = lazy_tensor(local.tensor.shape(), local.tensor.dtype(),
                              std::make_shared<Live>(session_, Array{entry, slot}, local.usage));
  impl(tensor).device = local.tensor.device();
  return tensor;
}

Numbers Mirror::changed() const {
  Numbers entries;
  for (std::int64_t entry = 0; entry < std::ssize(locals_); ++entry) {
    if (locals_[entry].is_changed()) {
      entries.push_back(entry);
    }
  }
  return entries;
}

void Mirror::forget_changes() { std::ranges::for_each(locals_, &Local::mark_unchanged); }
void Mirror::expire() { std::ranges::for_each(locals_, &Local::expire); }

void Mirror::expire(const Numbers& entries) {
  for (const std::int64_t entry : entries) {
    locals_.at(entry).is_stale = true;
  }
}

/// In the order in which the last step needed them. That is seldom the model's: a program does
/// what has no rows, such as adding two biases of its last layer, before anything else.
void Mirror::fetch_later(std::vector<Local*> locals) {
  std::ranges::stable_sort(locals, {}, [](Local* local) { return local->usage->needed_at.load(); });
  for (auto first = locals.begin(), end = first; first != locals.end(); first = end) {
    std::int64_t bytes = 0;
    do {
      bytes += (*end++)->storage->bytes();
    } while (end != locals.end() && bytes + (*end)->storage->bytes() <= fetch_bytes);
    const auto memory = std::make_shared<Block>(bytes);
    std::vector<Session::Transfer> transfers;
    for (auto local = first; local != end; ++local) {
      std::byte* const to =
          transfers.empty() ? memory->data() : std::to_address(transfers.back().to.end());
      transfers.push_back(
          {{*local - locals_.data()}, 0, std::span(to, (*local)->storage->bytes())});
    }
    fetched_ = courier_->post([session = session_, memory, transfers]() mutable {
      std::exchange(session, nullptr)->read(transfers);  // The future keeps the errand.
    });
    for (auto local = first; local != end; ++local) {
      (*local)->storage->mark_changed();
      (*local)->storage->await([memory, fetched = fetched_, home = home_, usage = (*local)->usage,
                                values = transfers[local - first].to](std::byte* to) {
        usage->needed_at = Clock::now();
        wait_for(fetched, home);
        fetched.get();
        std::ranges::copy(values, to);
      });
    }
  }
}

void Mirror::await_fetch() const {
  if (fetched_.valid()) {
    wait_for(fetched_, home_);
  }
}

void Mirror::fetch(bool under_next_step) {
  const PlainOps plain;
  std::int64_t held = 0;  // A small model's fetch is not worth waking a thread.
  for (const Local& local : locals_) {
    held += local.usage->is_held ? layout_of(local.tensor).bytes() : 0;
  }
  under_next_step = under_next_step && held > 2 * fetch_bytes;
  std::vector<Local*> unchanged;
  std::vector<Session::Transfer> transfers;
  std::vector<Storage*> filled;
  std::vector<Local*> later;
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (Local& local : locals_) {
    if (!local.is_changed()) {
      unchanged.push_back(&local);
    }
  }
  for (Local* local : unchanged) {
    if (!local->usage->is_held) {
      local->expire();
    } else if (under_next_step && local->is_stale && local->may_be_awaited()) {
      later.push_back(local);
    } else if (const bool is_away = local->is_away(); is_away || local->is_stale) {
      Tensor to = local->tensor;
      if (is_away) {
        filled.push_back(local->storage.get());
      } else if (!fills_storage(to) || impl(to).storage->is_away()) {
        to = copies.emplace_back(to, empty(to.shape(), to.dtype())).second;
      }
      std::byte* const memory = is_away ? local->storage->reserve() : address_to_write(impl(to));
      transfers.push_back({{local - locals_.data()}, 0, std::span(memory, layout_of(to).bytes())});
    }
  }
  const auto mark = [&] { std::ranges::for_each(unchanged, &Local::mark_unchanged); };
  mark();  // Also before, in case the servers are lost.
  session_->read(transfers);
  fetch_later(std::move(later));
  std::ranges::for_each(filled, &Storage::publish);
  for (const auto& copy : copies) {
    copy.first.copy_(copy.second.to(copy.first.device()));
  }
  mark();
  for (Local* local : unchanged) {
    local->is_stale = false;
  }
}

void Mirror::before_step() {
  fetch();
  for (Local& local : locals_) {
    local.usage->was_looked_up = false;
  }
}

void Mirror::after_step() {
  for (Local& local : locals_) {
    local.hold(!local.is_away() && !local.usage->was_looked_up);
  }
}

void Mirror::start_afresh() {
  for (Local& local : locals_) {
    local.hold(false);
  }
}

void Mirror::detach() {
  for (Local& local : locals_) {
    local.hold(!local.usage->stays_away);
  }
  fetch();
}

void keep_as_checkpoint(const std::shared_ptr<Session>& session, const Contents& contents,
                        std::int64_t steps) {
  struct Pending {
    Contents contents;
    int unsaved = 0;
  };
  const PlainOps plain;
  const auto pending = std::make_shared<Pending>(Pending{Contents(contents.size())});
  for (std::size_t entry = 0; entry < contents.size(); ++entry) {
    for (int slot = 0; slot < slot_count; ++slot) {
      const Tensor& tensor = contents[entry][slot];
      if (!tensor.defined()) {
        continue;
      }
      Tensor& kept = pending->contents[entry][slot];
      const auto snapshot = std::dynamic_pointer_cast<const Snapshot>(source_of(tensor));
      if (!snapshot) {
        kept = lazy_clone(tensor);
        continue;
      }
      ++pending->unsaved;
      snapshot->on_saved = [&kept, pending, steps, session, shape = tensor.shape(),
                            dtype = tensor.dtype()](const std::shared_ptr<const Source>& files) {
        kept = lazy_tensor(shape, dtype, files);
        if (--pending->unsaved == 0) {
          session->set_checkpoint(std::move(pending->contents), steps);
        }
      };
    }
  }
  if (pending->unsaved == 0) {
    session->set_checkpoint(std::move(pending->contents), steps);
  }
}

}  // namespace tensorlite::detail::ps
