#include <tensorlite/train/loss_log.h>

#include "core/fail.h"

namespace tensorlite {
namespace {

using namespace std::chrono_literals;

/// About half as many points: the means of neighbours from the same network.
std::vector<LossPoint> halved(const std::vector<LossPoint>& points) {
  std::vector<LossPoint> fewer;
  for (std::size_t index = 0; index < points.size(); ++index) {
    LossPoint point = points[index];
    if (index + 1 < points.size() && points[index + 1].network == point.network) {
      ++index;
      point = {points[index].step, point.network, (point.loss + points[index].loss) / 2};
    }
    fewer.push_back(point);
  }
  return fewer;
}

}  // namespace

void LossLog::write_to(const std::string& folder, std::int64_t first_step, Warn warn) {
  events_.emplace(folder, first_step);
  warn_ = std::move(warn);
  speed_since_ = Clock::now();
}

bool LossLog::wants_loss() const { return events_ && Clock::now() - last_added_ >= 250ms; }

void LossLog::add_training(const LossPoint& point, std::int64_t examples) {
  if (point.step == open_.step) {
    return;
  }
  if (point.network != open_.network) {
    flush();
  }
  open_ = {point.step, point.network, open_.loss + point.loss};
  if (++open_losses_ == losses_per_point_) {
    flush();
  }
  if (!events_) {
    return;
  }
  last_added_ = Clock::now();
  if (const std::chrono::duration<double> passed = last_added_ - speed_since_; passed >= 1s) {
    write("examples_per_s", static_cast<double>(examples - examples_before_) / passed.count(),
          point.step);
    speed_since_ = last_added_;
    examples_before_ = examples;
  }
}

void LossLog::add_validation(const LossPoint& point) {
  validation_.push_back(point);
  write("loss/validation", point.loss, point.step);
}

void LossLog::flush() {
  constexpr std::size_t most_points = 2048;
  if (open_losses_ == 0) {
    return;
  }
  const double mean = std::exchange(open_.loss, 0) / std::exchange(open_losses_, 0);
  training_.push_back({open_.step, open_.network, mean});
  if (training_.size() >= most_points) {
    training_ = halved(training_);
    losses_per_point_ *= 2;
  }
  write("loss/train", mean, open_.step);
}

void LossLog::write(std::string_view tag, double value, std::int64_t step) {
  try {
    if (events_) {
      events_->scalar(tag, value, step);
    }
  } catch (const Error& error) {
    if (!warn_) {
      throw;
    }
    events_.reset();
    warn_(detail::text("{} The run goes on without TensorBoard.", std::string_view(error.what())));
  }
}

}  // namespace tensorlite
