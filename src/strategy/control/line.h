#pragma once

// The one kind of connection between a job's processes: a gRPC stream of control.proto's messages.

#include <span>

#include "control.pb.h"
#include "core/clock.h"
#include "core/fail.h"
#include "io/utf8.h"
#include "strategy/job/job.h"

namespace tensorlite::detail {

inline constexpr std::int64_t most_message_bytes = 8 << 20;
/// The longest that a request is kept waiting before its reply says so.
inline constexpr std::chrono::milliseconds longest_wait{100};

using Envelope = wire::Envelope;
using Blob = std::span<const std::byte>;

/// A message, with its tensors apart so that they are sent without another copy.
struct Parcel {
  Envelope head;
  std::string tensors;

  [[nodiscard]] Blob blob() const { return std::as_bytes(std::span(tensors)); }
  void add(Blob more) { tensors.append(reinterpret_cast<const char*>(more.data()), more.size()); }
  [[nodiscard]] std::int64_t bytes() const { return head.ByteSizeLong() + tensors.size(); }
};
using Message = std::shared_ptr<const Parcel>;
using Draft = std::shared_ptr<Parcel>;

[[nodiscard]] inline Draft draft(std::uint64_t session = 0, Blob tensors = {}) {
  Draft made = std::make_shared<Parcel>();
  made->head.set_session(session);
  made->add(tensors);
  return made;
}

/// One whose body is a single value, as in `message(id, &Envelope::set_check, attempt)`.
template <class T>
[[nodiscard]] Draft message(std::uint64_t session, void (Envelope::*set)(T),
                            std::type_identity_t<T> value) {
  Draft made = draft(session);
  (made->head.*set)(value);
  return made;
}

/// Or a message, as in `message(id, &Envelope::mutable_open, open)`.
template <class T>
[[nodiscard]] Draft message(std::uint64_t session, T* (Envelope::*field)(), T body) {
  Draft made = draft(session);
  *(made->head.*field)() = std::move(body);
  return made;
}

/// Throws the Error of a malformed message unless it `holds`.
inline void require(bool holds, std::string_view otherwise) {
  if (!holds) {
    fail("a message is malformed: {}. Run one version of tensorlite in all processes.", otherwise);
  }
}

/// A reply that is neither OK nor REFUSED, thrown. It is no Error, so that a loss that catches
/// those lets it through.
struct Interruption : std::exception {
  Interruption(Envelope::Status kind, std::string words) : status(kind), text(std::move(words)) {}
  [[nodiscard]] const char* what() const noexcept override { return text.c_str(); }

  Envelope::Status status;
  std::string text;
};

/// For a last word to other processes, which find out in their own way if it does not reach them.
void if_possible(auto&& work) noexcept {
  try {
    work();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

/// What `answer` returns, or the reply for what it throws.
[[nodiscard]] Message reply_of(const std::function<Message()>& answer);

/// One end of a connection, on which the two ends send in turn. For one thread at a time.
class Line {
 public:
  virtual ~Line() = default;
  /// Does not wait.
  virtual void send(Message message) = 0;
  /// Null if nothing has come within `longest_wait`, or the line is broken.
  [[nodiscard]] virtual Message receive() = 0;
  /// Why the line is broken, or nothing. A peer that is silent for 0.8 of the timeout breaks it.
  [[nodiscard]] virtual std::string fault() const = 0;

  /// The next message. Null if the line breaks first, or `goes_on` says no.
  [[nodiscard]] Message await(const std::function<bool()>& goes_on);
};

/// Calls the process `name`, and each proves to the other that it has the token. Null, with an
/// `obstacle`, if a later try may work; otherwise it throws Error.
[[nodiscard]] std::unique_ptr<Line> dial(const Job& job, const Address& address,
                                         const std::string& name, std::string& obstacle,
                                         const std::function<bool()>& goes_on);

/// Takes calls at a numeric address until the result is dropped, and hands each that has the token
/// to `converse`, on a thread of its own. Dropping it waits for those.
[[nodiscard]] std::shared_ptr<void> listen(const Job& job, const Address& numeric,
                                           std::function<void(Line&)> converse);

// What those two are made of.
[[nodiscard]] std::unique_ptr<Line> open_line(const Job& job, const std::string& target,
                                              const Address& address);
[[nodiscard]] std::shared_ptr<void> listen_to_all(const Job& job, const Address& numeric,
                                                  std::function<void(Line&)> converse);
/// For a static object that uses lines as the process exits, to call before it is made.
void outlast_statics();

}  // namespace tensorlite::detail
