#include "strategy/server/roster.h"

namespace tensorlite::detail::ps {

void Roster::connect(int worker, std::uint64_t incarnation) {
  if (worker == 0 && !workers_.contains(0)) {
    chief_came_ = Clock::now();
  }
  Worker& known = workers_[worker];
  if (known.incarnation != incarnation) {
    if (known.lines > 0) {
      throw Interruption(
          Envelope::WAITING,
          text("another process is connected as {}; give each its own task number", name(worker)));
    }
    known = {incarnation};
  }
  ++known.lines;
}

bool Roster::disconnect(int worker) {
  Worker& known = workers_[worker];
  known.lost_at = Clock::now();
  return --known.lines == 0 && !known.has_left;
}

void Roster::leave(int worker) { workers_[worker].has_left = true; }

std::string Roster::names(const Numbers& workers) const {
  std::string list;
  for (const std::int64_t worker : workers) {
    list += (list.empty() ? "" : ", ") + name(worker);
  }
  return list;
}

bool Roster::has_line(int worker) const {
  const auto found = workers_.find(worker);
  return found != workers_.end() && found->second.lines > 0;
}

bool Roster::is_live(int worker) const { return has_line(worker) && !workers_.at(worker).has_left; }

bool Roster::is_expected(int worker) const {
  return !workers_.contains(worker) && seconds_since(chief_came_) < timeout();
}

void Roster::require_reachable(int worker, std::string_view needed_for) const {
  const auto found = workers_.find(worker);
  if (found == workers_.end()) {
    if (seconds_since(start_) > job_.options.start_timeout_seconds) {
      fail(
          "{} has not come within {} s, and is needed {}. Start it, with the same list of servers.",
          name(worker), job_.options.start_timeout_seconds, needed_for);
    }
  } else if (found->second.has_left) {
    fail("{} has left the job, and is needed {}. See its output, and run the same program on all.",
         name(worker), needed_for);
  } else if (found->second.lines == 0 && seconds_since(found->second.lost_at) > timeout()) {
    fail(
        "{} was lost and has not come back within {} s, and is needed {}. Start the job again, and "
        "resume from its checkpoint.",
        name(worker), timeout(), needed_for);
  }
}

void Roster::require_chief() const {
  if (!workers_.contains(0) || !workers_.at(0).has_left) {
    require_reachable(0, "as the chief");
  }
}

bool Roster::job_is_over() const {
  if (std::ranges::any_of(workers_, [](const auto& each) { return each.second.lines > 0; })) {
    return false;
  }
  require_chief();
  for (int worker = 0; worker < listed(); ++worker) {
    const auto found = workers_.find(worker);
    if (is_expected(worker) || (found != workers_.end() && !found->second.has_left &&
                                seconds_since(found->second.lost_at) < timeout())) {
      return false;
    }
  }
  return workers_.contains(0) && workers_.at(0).has_left;
}

}  // namespace tensorlite::detail::ps
