#pragma once

#include <csignal>
#include <functional>
#include <system_error>
#include <thread>

#include "core/cores.h"
#include "core/fail.h"

namespace tensorlite::detail {

/// A thread that leaves all signals to the application's own.
[[nodiscard]] inline std::thread start_quiet_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread thread([body = std::move(body)] {
      unpin_this_thread();
      body();
    });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
  } catch (const std::system_error& error) {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    fail("cannot start a thread: {}. Raise the limit on processes.",
         std::string_view(error.what()));
  }
}

}  // namespace tensorlite::detail
