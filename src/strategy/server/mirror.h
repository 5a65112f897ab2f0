#pragma once

#include "core/source.h"
#include "strategy/cluster/courier.h"
#include "strategy/server/session.h"

namespace tensorlite::detail::ps {

/// Keeps a worker's parameters and buffers in step with a session's.
///
/// A tensor that is not up to date here is lazy, and reads the servers when it is used. A sparse
/// embedding then asks for its rows alone, so its table never comes. What a step has read whole is
/// held: it is fetched with all the others before the next one.
class Mirror {
 public:
  /// `tensors` are the session's entries, and from now on have its values.
  Mirror(std::shared_ptr<Session> session, const std::vector<Tensor>& tensors,
         std::int64_t parameters);

  /// A tensor with the values that the servers have when it is read.
  [[nodiscard]] Tensor remote(std::int64_t entry, Slot slot) const;
  /// The entries that this process has changed in place, which the servers have yet to be given.
  [[nodiscard]] Numbers changed() const;
  void forget_changes();

  /// Says that the servers have newer values.
  void expire();
  /// The same for some entries, just before a `fetch`.
  void expire(const Numbers& entries);
  /// Brings what is held up to date, and lets the rest go. With `under_next_step` it returns at
  /// once where it can, and reading a tensor waits for its values. No update may be made before
  /// `await_fetch`.
  void fetch(bool under_next_step = false);
  void await_fetch() const;
  /// These two go around a computation, from which it learns what to hold.
  void before_step();
  void after_step();
  /// Makes it hold what a worker that has just joined does, so that both record the same program.
  void start_afresh();
  /// Fetches all but the large tables, which go on needing the servers.
  void detach();

  struct Usage;

 private:
  struct Local {
    Tensor tensor;
    std::shared_ptr<Usage> usage;
    std::shared_ptr<const Source> source{};
    bool is_large = false;   // It has never been in this process's memory, and should not come.
    bool is_stale = false;   // It is to be fetched in place.
    Ref<Storage> storage{};  // These two are of the last values that came from the servers.
    std::uint32_t version = 0;

    [[nodiscard]] bool is_changed() const;
    [[nodiscard]] bool is_away() const { return source_of(tensor) == source; }
    [[nodiscard]] bool may_be_awaited() const {
      return fills_storage(tensor) && !storage->source() && !storage->is_watched() &&
             !storage->copies;
    }
    void mark_unchanged();
    void expire();
    void hold(bool holds);
  };

  void fetch_later(std::vector<Local*> locals);

  std::shared_ptr<Session> session_;
  std::vector<Local> locals_;
  HomeProcess home_;
  std::shared_ptr<Courier> courier_ = owned_at_home(new Courier);
  std::shared_future<void> fetched_;
};

/// Hands copies of `contents` to the session as its checkpoint, once the large tables among them
/// have been saved.
void keep_as_checkpoint(const std::shared_ptr<Session>& session, const Contents& contents,
                        std::int64_t steps);

/// Whether `tensor` is a table that is yet to be read, and so large that it should never be.
[[nodiscard]] bool is_large_table(const Tensor& tensor);

}  // namespace tensorlite::detail::ps
