#pragma once

#include <tensorlite/strategy/peers.h>

#include "strategy/cluster/courier.h"
#include "strategy/cluster/workers/channel.h"
#include "strategy/control/home_process.h"

namespace tensorlite::detail {

/// This process among the workers of its job. Destroying it waits for the others to end too, since
/// one that saves a checkpoint still needs their shares of the trainer's state.
///
/// In a job that outlives a worker, all that they do together is a series of transactions. Each
/// has one result and ends with a meeting, so no member is ever more than one ahead of another.
/// After a loss, those behind are given its result, and otherwise all try again. A worker that
/// returns reads the results that it has missed in place of taking part, until it is admitted.
class Group final : public Peers {
 public:
  /// The one that the process has for `job`, and keeps until it exits. The first call joins,
  /// and is refused if its `facts`, as Control takes them, are not the chief's.
  [[nodiscard]] static std::shared_ptr<Group> join(const Job& job, std::string_view facts);

  explicit Group(Job job, std::string_view facts = {});
  ~Group();

  [[nodiscard]] int index() const override { return job_.task; }
  [[nodiscard]] int count() const override { return static_cast<int>(job_.workers.size()); }
  [[nodiscard]] bool may_change() const override { return job_.is_elastic(); }
  [[nodiscard]] std::vector<std::string> gather_shares(
      std::string_view purpose, const std::function<std::string(int, int)>& give) override;
  void guard(const std::function<void()>& work) override;
  /// Called while an error is being handled. Unless the channel has had more than `shared_before`,
  /// the others do not know of it, and are told.
  void share_error(std::int64_t shared_before);

  [[nodiscard]] const wire::Members& members() const { return members_; }
  /// This worker's place among those, and their number.
  [[nodiscard]] Piece piece() const { return piece_; }
  [[nodiscard]] bool has_returned(int worker) const {
    return std::ranges::count(members_.returned(), worker) > 0;
  }

  [[nodiscard]] std::string transact(std::string_view purpose,
                                     const std::function<std::string()>& work);
  /// One try at that, which throws Regroup if it has come to nothing.
  [[nodiscard]] std::string commit(std::string_view purpose,
                                   const std::function<std::string()>& work);
  /// Goes on with the latest members. Gives the result of a transaction that others have finished.
  std::optional<std::string> regroup();
  /// Begins a step. A worker that is catching up gets the step's result, or is admitted here.
  [[nodiscard]] std::optional<std::string> pass(std::string_view purpose, bool may_admit);

  /// For the thread that trains, and for the courier, which sends gradients and weights meanwhile.
  [[nodiscard]] Channel& channel();
  [[nodiscard]] Channel& background() { return background_; }
  [[nodiscard]] Courier& courier() { return courier_; }
  /// Null in a job of one worker.
  [[nodiscard]] Control* control() const { return control_.get(); }
  /// Ends the job for all, for an error that leaves them waiting where no channel reaches.
  void abandon(const std::string& reason);

  /// Gives a worker's share of a trainer's state, or the part of it that has this number.
  using Holding = std::function<StateDict(int part)>;
  static constexpr int most_parts = 4;
  /// Lets any worker collect from all. They all enter theirs in the same order. One that nothing
  /// else refers to is let go of when the next is entered.
  [[nodiscard]] std::uint64_t enter(std::shared_ptr<const Holding> holding);
  /// By member. The others need not call it.
  [[nodiscard]] std::vector<StateDict> collect(std::uint64_t entry, int part);

 private:
  void note(std::string_view purpose, const std::string& result, bool is_error);
  /// Nothing if this worker is admitted there instead.
  [[nodiscard]] std::optional<std::string> replay(std::string_view purpose, bool may_be_admitted);
  [[nodiscard]] std::string accept(const wire::Outcome& outcome);

  Job job_;
  HomeProcess home_;
  std::unique_ptr<Control> control_;
  std::unique_ptr<Mesh> mesh_;
  wire::Members members_;
  Piece piece_;
  Channel channel_;
  Channel background_;
  std::map<std::uint64_t, std::shared_ptr<const Holding>> holdings_;
  std::uint64_t entries_ = 0;

  std::int64_t finished_ = 0;  // Transactions, and errors that all have had.
  wire::Outcome last_;
  bool is_catching_up_ = false;
  std::string recalled_;  // The history from `forgotten_` on, of which `replayed_` bytes are done.
  std::int64_t forgotten_ = 0;
  std::size_t replayed_ = 0;
  Courier courier_;
};

}  // namespace tensorlite::detail
