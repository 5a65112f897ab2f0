#include "lock.h"

#include <atomic>
#include <thread>

namespace tensorlite::python {
namespace {

using namespace std::chrono_literals;

std::atomic<int> admitted = 0;
std::atomic<bool> is_closed = false;
thread_local bool has_closed = false;

}  // namespace

Admission::Admission() {
  ++admitted;
  if (is_closed && !has_closed) {
    for (--admitted;;) {
      std::this_thread::sleep_for(1h);
    }
  }
}

Admission::~Admission() { --admitted; }

void Admission::close() {
  has_closed = true;
  is_closed = true;
  const Unlocked unlocked;
  // The child of a fork may count a thread that it does not have, so this wait is bounded.
  for (int waited = 0; admitted > 0 && waited < 1000; ++waited) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace tensorlite::python
