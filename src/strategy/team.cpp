#include "strategy/team.h"

#include <algorithm>

#include "core/not_finite.h"

namespace tensorlite::detail {
namespace {

class TeamOfOne final : public Team {
 public:
  explicit TeamOfOne(Training& training) : training_(training) {}

  std::optional<Task> next(Errand& errand) override {
    if (errand.is_done || errand.batch == nullptr) {
      return {};
    }
    return Task{.batch = errand.batch,
                .step = training_.steps,
                .may_update = errand.purpose == Errand::Purpose::step};
  }

  void finish(Errand& errand, const Computed& computed) override {
    const auto update = [&](std::span<const Gradient> gradients) {
      return training_.optimizer.update(gradients, computed.threads);
    };
    if (errand.purpose == Errand::Purpose::probe) {
      errand.gradients = summed(computed.gradients);
    } else if (!computed.is_updated &&
               !training_.accumulator.take(computed.gradients, errand.batch->rows(), update)) {
      refuse_gradients(training_, training_.steps, computed.gradients);
    }
    errand.loss = computed.loss;
    errand.is_done = true;
  }

 private:
  Training& training_;
};

}  // namespace

void Training::note(std::string_view sentence) {
  if (std::ranges::find(notes, sentence) == notes.end()) {
    notes.emplace_back(sentence);
  }
}

std::unique_ptr<Team> make_team_of_one(Training& training) {
  return std::make_unique<TeamOfOne>(training);
}

std::vector<Gradient> summed(std::span<const Gradient> gradients) {
  std::vector<Gradient> sums;
  sums.reserve(gradients.size());
  for (const Gradient& gradient : gradients) {
    sums.push_back(summed(gradient));
  }
  return sums;
}

void refuse_gradients(const Training& training, std::int64_t step,
                      std::span<const Gradient> gradients) {
  fail_not_finite(NotFinite::gradient, step + 1, training.optimizer.culprit(gradients));
}

}  // namespace tensorlite::detail
