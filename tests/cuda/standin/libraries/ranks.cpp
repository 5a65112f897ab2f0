#include "cuda/standin/libraries/ranks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace standin {

/// Ranks go in rounds: each posts a piece once all have taken the last, and takes once all have
/// posted.
struct Meeting {
  struct Seat {
    std::atomic<int> process;  // 0 until it has come.
    int size;
    std::size_t gpu;  // Its host's name and its number there, hashed.
    std::atomic<std::uint64_t> posted;
    std::atomic<std::uint64_t> taken;
    std::atomic<bool> has_dropped;  // Its last piece.
    AllReduce call;
    alignas(8) std::byte piece[256 << 10];
  };
  Seat seats[most_ranks];

  [[nodiscard]] std::span<Seat> first(int size) { return {seats, static_cast<std::size_t>(size)}; }
};

namespace {

template <class T>
void reduce(std::span<Meeting::Seat> seats, ncclRedOp_t op, void* output, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    T total = reinterpret_cast<const T*>(seats[0].piece)[i];
    for (const Meeting::Seat& seat : seats.subspan(1)) {
      const T value = reinterpret_cast<const T*>(seat.piece)[i];
      total = op == ncclMax   ? std::max(total, value)
              : op == ncclMin ? std::min(total, value)
                              : total + value;
    }
    static_cast<T*>(output)[i] = op == ncclAvg ? total / static_cast<T>(seats.size()) : total;
  }
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  return type == ncclFloat || type == ncclInt ? 4
                                              : (type == ncclDouble || type == ncclInt64 ? 8 : 0);
}

ncclUniqueId make_meeting_place() {
  static auto& files = *new std::deque<int>;
  if (files.size() == 64) {
    close(files.front());
    files.pop_front();
  }
  const int file = files.emplace_back(memfd_create("standin-nccl", MFD_CLOEXEC));
  expect(file >= 0 && ftruncate(file, sizeof(Meeting)) == 0, ncclSystemError);
  ncclUniqueId id{};
  std::snprintf(id.internal, sizeof id.internal, "/proc/%d/fd/%d", getpid(), file);
  return id;
}

Rank::Rank(const ncclUniqueId& id, int rank, int size, int device)
    : rank_(rank), size_(size), device_(device) {
  expect(rank >= 0 && rank < size && size <= most_ranks, ncclInvalidArgument);
  int owner = 0;
  int number = 0;
  const std::string path(id.internal, strnlen(id.internal, sizeof id.internal));
  expect(std::sscanf(path.c_str(), "/proc/%d/fd/%d", &owner, &number) == 2, ncclInvalidArgument);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  expect(file >= 0, ncclSystemError);
  void* const mapped =
      lseek(file, 0, SEEK_END) == sizeof(Meeting)
          ? mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
          : MAP_FAILED;
  close(file);
  expect(mapped != MAP_FAILED, ncclSystemError);
  meeting_ = static_cast<Meeting*>(mapped);
  Meeting::Seat& seat = meeting_->seats[rank];
  expect(seat.process == 0, ncclInvalidUsage);
  const char* const host = std::getenv("NCCL_HOSTID");
  seat.size = size;
  seat.gpu = std::hash<std::string>()(host == nullptr ? "" : host) + device_at(device).physical;
  seat.process = getpid();
}

Rank::~Rank() { munmap(meeting_, sizeof(Meeting)); }

void Rank::end(bool is_flushed) {
  is_aborted_ = true;
  meeting_->seats[rank_].has_dropped = !is_flushed;
}

ncclResult_t Rank::status() {
  if (is_ready_) {
    return device_at(device_).failure == Failure::link ? ncclRemoteError : ncclSuccess;
  }
  const std::span<Meeting::Seat> seats = meeting_->first(size_);
  bool spans_processes = false;
  for (std::size_t i = 0; i < seats.size(); ++i) {
    if (seats[i].process == 0) {
      return ncclInProgress;
    }
    const auto has_its_gpu = [&](const Meeting::Seat& other) { return other.gpu == seats[i].gpu; };
    if (seats[i].size != size_ || std::any_of(&seats[0], &seats[i], has_its_gpu)) {
      return ncclInvalidUsage;
    }
    spans_processes = spans_processes || seats[i].process != getpid();
  }
  is_ready_ = true;
  if (spans_processes) {
    serve_other_processes();
  }
  return ncclSuccess;
}

void Rank::serve_other_processes() {
  std::thread([self = shared_from_this()] {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      const std::lock_guard lock(state().mutex);
      if (self->is_aborted_) {
        return;
      }
      const std::span<Meeting::Seat> seats = self->meeting_->first(self->size_);
      const auto waits = [&](const Meeting::Seat& seat) {
        return seat.posted > seats[self->rank_].taken;
      };
      while (!self->is_idle() && std::any_of(seats.begin(), seats.end(), waits) &&
             advance_collectives()) {
      }
    }
  }).detach();
}

Work Rank::next(const AllReduce& call) {
  return {.attempt = [self = shared_from_this(), call, number = queued_++] {
    return self->attempt(call, number);
  }};
}

bool Rank::attempt(const AllReduce& call, std::uint64_t number) {
  if (is_aborted_ || number != finished_ || device_at(device_).failure != Failure::none) {
    return is_aborted_;
  }
  const std::span<Meeting::Seat> seats = meeting_->first(size_);
  Meeting::Seat& own = seats[rank_];
  const auto all_have = [&](std::atomic<std::uint64_t> Meeting::Seat::*rounds) {
    return std::all_of(seats.begin(), seats.end(),
                       [&](const Meeting::Seat& seat) { return seat.*rounds >= own.*rounds; });
  };
  const std::size_t element = size_of(call.type);
  while (reduced_ < call.count) {
    const std::size_t count = std::min(call.count - reduced_, sizeof own.piece / element);
    if (own.posted == own.taken) {
      if (!all_have(&Meeting::Seat::taken)) {
        return false;
      }
      own.call = call;
      std::memcpy(own.piece, static_cast<const char*>(call.input) + reduced_ * element,
                  count * element);
      ++own.posted;
      ++state().progress;
    }
    if (!all_have(&Meeting::Seat::posted) ||
        std::ranges::any_of(seats, [](const auto& seat) { return seat.has_dropped.load(); })) {
      return false;
    }
    for (const Meeting::Seat& seat : seats) {
      if (seat.call.count != call.count || seat.call.type != call.type || seat.call.op != call.op) {
        die("the ranks of an all-reduce disagree on its size, type or operation");
      }
      if (seat.call.capture != call.capture) {
        die("the ranks of an all-reduce run graphs of different captures");
      }
    }
    const auto function = call.type == ncclFloat    ? reduce<float>
                          : call.type == ncclDouble ? reduce<double>
                          : call.type == ncclInt    ? reduce<int>
                                                    : reduce<std::int64_t>;
    function(seats, call.op, static_cast<char*>(call.output) + reduced_ * element, count);
    reduced_ += count;
    ++own.taken;
    ++state().progress;
  }
  reduced_ = 0;
  ++finished_;
  return true;
}

}  // namespace standin
