#pragma once

#include <sys/types.h>
#include <tensorlite/strategy/peers.h>

#include <map>
#include <memory>

#include "strategy/cluster/courier.h"
#include "strategy/cluster/workers/channel.h"
#include "strategy/facts.h"

namespace tensorlite::detail {

/// This process among the workers of its job. Destroying it waits for the others to end too, since
/// one that saves a checkpoint still needs their shares of the trainer's state.
class Group final : public Peers {
 public:
  /// The one that the process has for `job`, and keeps until it exits. The first call joins,
  /// and is refused if its `facts`, as Control takes them, are not the chief's.
  [[nodiscard]] static std::shared_ptr<Group> join(const Job& job, std::string_view facts);

  explicit Group(Job job, std::string_view facts = {});
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  [[nodiscard]] int index() const override { return job_.task; }
  [[nodiscard]] int count() const override { return static_cast<int>(job_.workers.size()); }
  [[nodiscard]] std::vector<std::string> gather(std::string_view purpose,
                                                std::string_view bytes) override {
    return channel().gather({purpose}, bytes);
  }
  void guard(const std::function<void()>& work) override { channel().guard(work); }

  /// For the thread that trains, and for the courier, which sends gradients and weights meanwhile.
  [[nodiscard]] Channel& channel();
  [[nodiscard]] Channel& background() { return background_; }
  [[nodiscard]] Courier& courier() { return courier_; }

  /// Throws Error if a worker has been lost.
  void check() const;
  /// Ends the job for all, for an error that leaves them waiting where no channel reaches.
  void abandon(const std::string& reason);

  /// Gives a worker's share of a trainer's state, or the part of it that has this number.
  using Holding = std::function<StateDict(int part)>;
  static constexpr int most_parts = 4;
  /// Lets any worker collect from all. They all enter theirs in the same order. One that nothing
  /// else refers to is let go of when the next is entered.
  [[nodiscard]] std::uint64_t enter(std::shared_ptr<const Holding> holding);
  /// By worker. The others need not call it.
  [[nodiscard]] std::vector<StateDict> collect(std::uint64_t entry, int part);

 private:
  Job job_;
  pid_t process_;
  std::unique_ptr<Control> control_;  // These two are null in a job of one worker.
  std::unique_ptr<Mesh> mesh_;
  Channel channel_;
  Channel background_;
  std::map<std::uint64_t, std::shared_ptr<const Holding>> holdings_;
  std::uint64_t entries_ = 0;
  Courier courier_;
};

}  // namespace tensorlite::detail
