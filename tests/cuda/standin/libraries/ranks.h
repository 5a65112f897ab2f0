#pragma once

// NCCL's ranks meet in shared memory, whether or not they are in one process.

#include <nccl.h>

#include "cuda/standin/libraries/library.h"

namespace standin {

inline constexpr int most_ranks = 16;

struct AllReduce {
  const void* input = nullptr;
  void* output = nullptr;
  std::size_t count = 0;
  ncclDataType_t type = ncclFloat;
  ncclRedOp_t op = ncclSum;
  int capture = 0;  // Which of its communicator's captures it is from, or 0 for none.
};

/// 0 for a type that is not implemented.
[[nodiscard]] std::size_t size_of(ncclDataType_t type);

/// Ranks can come while this process lives, and until it has made 64 more.
[[nodiscard]] ncclUniqueId make_meeting_place();

struct Meeting;

/// One member of a communicator. Every function needs the mutex.
class Rank : public std::enable_shared_from_this<Rank> {
 public:
  Rank(const ncclUniqueId& id, int rank, int size, int device);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  /// ncclInProgress until all ranks have come.
  [[nodiscard]] ncclResult_t status();
  /// The work of this rank's next all-reduce.
  [[nodiscard]] Work next(const AllReduce& call);
  /// Its queued work ends without a result, and its peers are not told. Unless it has been
  /// flushed, they never get what it has sent and they have yet to take.
  void end(bool is_flushed);
  [[nodiscard]] bool is_idle() const { return finished_ == queued_; }

 private:
  bool attempt(const AllReduce& call, std::uint64_t number);
  /// Runs this process's collectives when another process waits for them, as a GPU would unasked.
  void serve_other_processes();

  Meeting* meeting_ = nullptr;
  int rank_;
  int size_;
  int device_;
  bool is_ready_ = false;
  bool is_aborted_ = false;
  std::uint64_t queued_ = 0;
  std::uint64_t finished_ = 0;
  std::size_t reduced_ = 0;  // Elements of the call in progress.
};

}  // namespace standin
