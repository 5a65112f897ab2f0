#pragma once

#include <atomic>
#include <list>
#include <string>
#include <thread>

#include "strategy/cluster/workers/link.h"

namespace tensorlite::detail {

/// The kinds of message between a worker and the hub, with their arguments.
namespace word {
/// From a worker: its version, a hash of its token, its number and the number of workers, which
/// like `refused` keep their form in every version. Then its facts, as Control takes them.
inline constexpr const char* hello = "tensorlite worker";
inline constexpr const char* refused = "refused";  // Why.
inline constexpr const char* taken = "taken";      // Another process has that number.
inline constexpr const char* missing = "missing";  // The workers that have not come yet.
inline constexpr const char* start = "start";  // The address by which other hosts reach the chief.
inline constexpr const char* set = "set";      // A key and its value, which every worker is sent.
inline constexpr const char* beat = "beat";
inline constexpr const char* ended = "ended";  // Why the job cannot go on.
}  // namespace word

[[nodiscard]] Message hello_from(const Job& job, const std::string& version,
                                 std::string_view facts);

/// As Job::say, for threads that have no caller to throw to.
void say_quietly(const Job& job, const std::string& message);

/// The chief's meeting place, to which every worker keeps a connection, the chief included. It
/// passes on what they set, and tells them all of the first one that is lost. Until all have come,
/// one that is refused or leaves only frees its place.
class Hub {
 public:
  /// `hello` is the chief's own.
  Hub(Job job, Message hello, Descriptor listener);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub();

 private:
  struct Guest {
    Link link;
    double last_heard = 0;
    int worker = -1;  // Until it has been admitted.
    bool is_dismissed = false;
  };

  void run();
  void wait_for_events() const;
  void accept_guests();
  void listen_to(Guest& guest);
  void admit(Guest& guest, const Message& hello);
  void refuse(Guest& guest, const std::string& reason);
  void call_roll();
  void tell_all(const Message& message);
  void end(const std::string& reason);

  Job job_;
  Message hello_;
  Descriptor listener_;
  Waker waker_;
  WakingClock clock_;
  std::list<Guest> guests_;
  bool has_started_ = false;
  std::string last_refusal_;
  std::string ending_;  // Why the job cannot go on, once that is so.
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tensorlite::detail
