#include "strategy/server/admission.h"

#include "strategy/facts.h"

namespace tensorlite::detail::ps {
namespace {

constexpr std::size_t most_steps_kept = 4 * most_seen;

std::string other_batch(std::int64_t step) {
  return text(
      "this worker's batch for step {} differs from the job's. Give all workers the same data and "
      "seed, and a new job new servers.",
      step + 1);
}

}  // namespace

std::map<int, std::string> Admission::judge(int worker, const Begin& request) {
  if (request.has_run() && request.run() != run_) {
    return {{worker, text("this worker's run is not the job's: {}. Give all workers the same data "
                          "and settings, and a new job new servers.",
                          first_difference(run_, request.run(), worker))}};
  }
  std::map<int, std::string> strays;
  for (const Seen& seen : request.seen()) {
    if (const auto known = chiefs_.find(seen.step()); known != chiefs_.end()) {
      if (!compare(worker, seen.batch(), known->second)) {
        strays.emplace(worker, other_batch(seen.step()));
        break;
      }
    } else if (worker != 0) {
      unjudged_[seen.step()][worker] = seen.batch();
    } else {
      chiefs_[seen.step()] = seen.batch();
      for (const auto& other : std::exchange(unjudged_[seen.step()], {})) {
        if (!compare(other.first, other.second, seen.batch())) {
          strays.emplace(other.first, other_batch(seen.step()));
        }
      }
      unjudged_.erase(seen.step());
    }
  }
  while (chiefs_.size() > most_steps_kept) {
    chiefs_.erase(std::next(chiefs_.begin()));
  }
  while (unjudged_.size() > most_steps_kept) {
    unjudged_.erase(unjudged_.begin());
  }
  return strays;
}

bool Admission::compare(int worker, std::uint64_t own, std::optional<std::uint64_t> chiefs) {
  if (chiefs == own) {
    agreed_.insert(worker);
  }
  return chiefs.value_or(own) == own;
}

void Admission::pass_over(std::int64_t step) {
  chiefs_[step] = std::nullopt;
  unjudged_.erase(step);
}

void Admission::forget(int worker) {
  agreed_.erase(worker);
  for (auto& step : unjudged_) {
    step.second.erase(worker);
  }
}

}  // namespace tensorlite::detail::ps
