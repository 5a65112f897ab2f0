#include "strategy/cluster/workers/group.h"

#include <unistd.h>

#include <mutex>

#include "core/fail.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

/// The number after it rises with any change to what workers send each other.
constexpr const char* version = TENSORLITE_VERSION ", protocol 4";

}  // namespace

std::shared_ptr<Group> Group::join(const Job& job, std::string_view facts) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Group>> joined;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Group>& group =
      joined[text("{} {} {}", to_string(job.workers[0]), job.task, job.workers.size())];
  if (!group) {
    // The child of a fork has neither the threads to end nor the right to say goodbye.
    group = std::shared_ptr<Group>(new Group(job, facts), [](Group* own) {
      if (own->process_ == getpid()) {
        delete own;
      }
    });
  }
  return group;
}

Group::Group(Job job, std::string_view facts)
    : job_(std::move(job)),
      process_(getpid()),
      control_(job_.workers.size() > 1 ? std::make_unique<Control>(job_, version, facts) : nullptr),
      mesh_(control_ ? std::make_unique<Mesh>(*control_) : nullptr),
      channel_(job_, mesh_.get(), 0),
      background_(job_, mesh_.get(), 1) {
  channel_.answer_with([this](std::uint64_t question) {
    const auto found = holdings_.find(question / most_parts);
    return found != holdings_.end()
               ? pack({(*found->second)(static_cast<int>(question % most_parts))})
               : "";
  });
}

Group::~Group() {
  try {
    if (mesh_) {
      mesh_->begin_leaving();
      channel_.guard([this] { wait_for_all("at the end of its program"); });
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is those who go on that have to say so.
  }
}

Channel& Group::channel() {
  if (process_ != getpid()) {
    fail(
        "multi-worker: the child of a fork is no worker of its parent's job. Use the strategy "
        "single there.");
  }
  return channel_;
}

void Group::check() const {
  if (control_) {
    control_->check();
  }
}

void Group::abandon(const std::string& reason) {
  if (control_) {
    control_->end(text("{} failed: {}", job_.worker_name(job_.task), reason));
  }
}

std::uint64_t Group::enter(std::shared_ptr<const Holding> holding) {
  std::erase_if(holdings_, [](const auto& entry) { return entry.second.use_count() == 1; });
  holdings_[++entries_] = std::move(holding);
  return entries_;
}

std::vector<StateDict> Group::collect(std::uint64_t entry, int part) {
  std::vector<StateDict> states;
  guard([&] {
    for (const std::string& answer : channel_.ask(entry * most_parts + part)) {
      if (answer.empty()) {
        fail(
            "multi-worker: {} no longer has this trainer, so its share of the state cannot be "
            "saved. "
            "Save before the workers go on to another trainer.",
            job_.worker_name(static_cast<int>(states.size())));
      }
      states.push_back(unpack_checkpoint(answer).tensors);
    }
  });
  return states;
}

}  // namespace tensorlite::detail
