#include "progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <iostream>

#include "output.h"

namespace tensorlite::cli {
namespace {

using namespace std::chrono_literals;

constexpr int bar_width = 20;
constexpr const char* clear_line = "\r\033[K";

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay(bool is_shown)
    : is_shown_(is_shown), is_terminal_(is_shown && isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() {
  if (signals_) {
    std::cerr << (is_terminal_ ? clear_line : "");
  }
}

bool ProgressDisplay::update(const TrainProgress& progress) {
  const Clock::time_point now = Clock::now();
  if (!signals_) {
    signals_.emplace();
    start_ = last_shown_ = now;
    first_fraction_ = progress.fraction;
  }
  if (is_shown_ && now - last_shown_ >= (is_terminal_ ? 100ms : 10s)) {
    last_shown_ = now;
    show(progress, now);
  }
  return !StopSignals::ask_to_stop();
}

void ProgressDisplay::show(const TrainProgress& progress, Clock::time_point now) const {
  std::string line = std::to_string(static_cast<int>(progress.fraction * 100)) + "%  step " +
                     std::to_string(progress.step) + "  loss " + rounded(progress.loss, 3);
  if (progress.validation_loss) {
    line += "  validation " + rounded(*progress.validation_loss, 3);
  }
  if (progress.fraction > first_fraction_) {
    const double left = std::chrono::duration<double>(now - start_).count() *
                        (1 - progress.fraction) / (progress.fraction - first_fraction_);
    line += "  " + rounded(std::ceil(left)) + " s left";
  }
  if (!is_terminal_) {
    std::cerr << line + '\n';
    return;
  }
  std::string bar(static_cast<std::size_t>(progress.fraction * bar_width), '#');
  bar.resize(bar_width, '.');
  std::cerr << clear_line + ('[' + bar + "] " + line).substr(0, terminal_width() - 1);
}

}  // namespace tensorlite::cli
