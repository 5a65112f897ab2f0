#include "strategy/cluster/workers/group.h"

#include "strategy/packing.h"

namespace tensorlite::detail {

std::shared_ptr<Group> Group::join(const Job& job, std::string_view facts) {
  outlast_statics();
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Group>> joined;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Group>& group =
      joined[text("{} {} {}", to_string(job.workers[0]), job.task, job.workers.size())];
  if (!group) {
    group = owned_at_home(new Group(job, facts));
  }
  return group;
}

Group::Group(Job job, std::string_view facts)
    : job_(std::move(job)),
      control_(job_.workers.size() > 1 ? std::make_unique<Control>(job_, facts) : nullptr),
      channel_(job_, 0),
      background_(job_, 1),
      is_catching_up_(control_ && control_->is_late()) {
  channel_.answer = [this](std::uint64_t question) {
    const auto found = holdings_.find(question / most_parts);
    return found != holdings_.end()
               ? pack({(*found->second)(static_cast<int>(question % most_parts))})
               : "";
  };
  channel_.on_error = [this](const std::string& message) { note("", message, true); };
  members_.add_indices(job_.task);
  channel_.seat(nullptr, {job_.task});
  if (control_ && !is_catching_up_) {
    members_.set_generation(-1);
    regroup();
  }
}

Group::~Group() {
  if (control_ && !is_catching_up_) {
    control_->fall_silent();
    if_possible([this] { guard([this] { wait_for_all("at the end of its program"); }); });
  }
}

std::optional<std::string> Group::regroup() {
  for (;;) {
    try {
      const wire::Members latest = control_->adopt();
      control_->check();
      if (latest.generation() == members_.generation()) {
        return {};
      }
      courier_.finish();
      mesh_.reset();
      const std::vector<int> all(latest.indices().begin(), latest.indices().end());
      mesh_ = all.size() > 1 ? std::make_unique<Mesh>(*control_, latest) : nullptr;
      channel_.seat(mesh_.get(), all);
      background_.seat(mesh_.get(), all);
      const auto counts = channel_.gather({"regrouping"}, text("{:020}", finished_));
      const auto ahead = std::ranges::max_element(counts) - counts.begin();
      const int place = static_cast<int>(std::ranges::find(all, job_.task) - all.begin());
      wire::Outcome missed;
      if (std::ranges::min(counts) != counts[ahead]) {
        missed.ParseFromString(channel_.gather(
            {"regrouping"}, place == ahead ? last_.SerializeAsString() : "")[ahead]);
      }
      members_ = latest;
      piece_ = {place, static_cast<int>(all.size())};
      return counts[place] != counts[ahead] ? std::optional(accept(missed)) : std::nullopt;
    } catch (const Regroup&) {  // NOLINT(bugprone-empty-catch): there are newer members.
    }
  }
}

void Group::note(std::string_view purpose, const std::string& result, bool is_error) {
  if (may_change()) {
    ++finished_;
    last_.set_purpose(std::string(purpose));
    last_.set_result(result);
    last_.set_is_error(is_error);
    control_->record(last_);
  }
}

std::string Group::accept(const wire::Outcome& outcome) {
  if (outcome.is_error()) {
    channel_.fail_together(outcome.result());
  }
  note(outcome.purpose(), outcome.result(), false);
  return outcome.result();
}

std::optional<std::string> Group::replay(std::string_view purpose, bool may_be_admitted) {
  for (wire::Outcome outcome;;) {
    std::string_view rest = std::string_view(recalled_).substr(replayed_);
    const std::optional<std::string_view> next = take_field(rest);
    if (!next) {
      recalled_.erase(0, replayed_);
      forgotten_ += static_cast<std::int64_t>(std::exchange(replayed_, 0));
      recalled_ += control_->recall(forgotten_ + std::ssize(recalled_));
      continue;
    }
    replayed_ = recalled_.size() - rest.size();
    outcome.ParseFromArray(next->data(), static_cast<int>(next->size()));
    if (outcome.admitted() == control_->ticket() && may_be_admitted) {
      is_catching_up_ = false;
      members_.set_generation(-1);
      return regroup();
    }
    if (outcome.is_error() || outcome.purpose() == purpose) {
      return accept(outcome);
    }
    if (outcome.admitted() == 0 || outcome.admitted() == control_->ticket()) {
      control_->withdraw(text("it is {} where the job was {}", purpose,
                              outcome.admitted() == 0 ? outcome.purpose() : "at a step"));
    }
  }
}

std::optional<std::string> Group::pass(std::string_view purpose, bool may_admit) {
  if (is_catching_up_) {
    return replay(purpose, may_admit);
  }
  if (may_change()) {
    may_admit ? control_->admit() : void();
    return regroup();
  }
  return {};
}

std::string Group::commit(std::string_view purpose, const std::function<std::string()>& work) {
  try {
    std::string result = work();
    note(purpose, result, false);
    return result;
  } catch (const Regroup&) {
    if (std::optional<std::string> result = regroup()) {
      return std::move(*result);
    }
    throw;
  }
}

std::string Group::transact(std::string_view purpose, const std::function<std::string()>& work) {
  while (!is_catching_up_) {
    try {
      return commit(purpose, work);
    } catch (const Regroup&) {  // NOLINT(bugprone-empty-catch): it is tried again.
    }
  }
  return replay(purpose, false).value();
}

std::vector<std::string> Group::gather_shares(std::string_view purpose,
                                              const std::function<std::string(int, int)>& give) {
  if (!may_change()) {
    return channel().gather({purpose}, give(index(), count()));
  }
  const std::string packed = transact(purpose, [&] {
    const int shares = members_.indices_size() - members_.returned_size();
    const auto is_before = [this](int worker) { return worker < index(); };
    const auto share = piece_.index - std::ranges::count_if(members_.returned(), is_before);
    const std::vector<std::string> given = channel().gather(
        {purpose}, give(has_returned(index()) ? shares : static_cast<int>(share), shares));
    std::string all;
    for (int worker = 0, place = 0; worker < count(); ++worker) {
      const bool is_here = place < piece_.count && members_.indices(place) == worker;
      pack_field(all, is_here ? std::string_view(given[place++]) : "");
    }
    return all;
  });
  std::vector<std::string> all;
  for (std::string_view rest = packed; !rest.empty();) {
    all.emplace_back(take_field(rest).value());
  }
  return all;
}

void Group::guard(const std::function<void()>& work) {
  const std::int64_t before = channel().shared_errors();
  try {
    work();
  } catch (...) {
    share_error(before);
    throw;
  }
}

void Group::share_error(std::int64_t shared_before) try {
  while (!is_catching_up_ && channel_.shared_errors() == shared_before) {
    try {
      channel_.share_error();
    } catch (const Regroup&) {
      regroup();
    }
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): all have it now, or the job has ended.
}

Channel& Group::channel() {
  home_.require_current();
  return channel_;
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
  std::vector<std::string> answers;
  guard([&] {
    while (answers.empty()) {
      try {
        answers = channel_.ask(entry * most_parts + part);
      } catch (const Regroup&) {
        regroup();
      }
    }
    if (const auto gone = std::ranges::find(answers, ""); gone != answers.end()) {
      fail(
          "multi-worker: {} no longer has this trainer, so its share of the state cannot be "
          "saved. Save before the workers go on to another trainer.",
          job_.worker_name(members_.indices(static_cast<int>(gone - answers.begin()))));
    }
  });
  std::vector<StateDict> states(answers.size());
  std::ranges::transform(answers, states.begin(), [](const std::string& answer) {
    return unpack_checkpoint(answer).tensors;
  });
  return states;
}

}  // namespace tensorlite::detail
