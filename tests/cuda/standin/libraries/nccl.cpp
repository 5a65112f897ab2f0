#include <algorithm>
#include <utility>

#include "cuda/standin/libraries/ranks.h"

struct ncclComm {
  std::shared_ptr<standin::Rank> rank;  // Null once it has ended.
  int device = 0;
  int size = 0;
  bool blocks = true;
  bool shares_its_thread = false;  // It was made in a group with others.
  /// A communicator that does not block queues its work only when it is next polled.
  std::vector<std::function<void()>> unqueued = {};
  std::shared_ptr<int> held_by_graphs = std::make_shared<int>();
  std::weak_ptr<standin::Capture> last_capture = {};
  int captures = 0;
  bool is_flushing = false;
};

using namespace standin;

namespace {

struct Group {
  int depth = 0;
  std::vector<ncclComm_t> started;
  std::vector<std::pair<ncclComm_t, std::function<void()>>> calls;
};
thread_local Group group;

template <class Body>
ncclResult_t nccl_call(const Body& body) {
  return library_call(ncclUnhandledCudaError, body);
}

Rank& rank_of(ncclComm_t comm) {
  expect(comm != nullptr && comm->rank != nullptr, ncclInvalidArgument);
  return *comm->rank;
}

void end_group() {
  const Group ended = std::exchange(group, {});
  bool is_in_progress = false;
  for (ncclComm_t comm : ended.started) {
    comm->shares_its_thread = ended.started.size() > 1;
    is_in_progress = is_in_progress || !comm->blocks;
    for (int naps = 0; comm->blocks && rank_of(comm).status() == ncclInProgress;) {
      nap(naps);
    }
    if (comm->blocks) {
      expect(rank_of(comm).status() == ncclSuccess, rank_of(comm).status());
    }
  }
  for (const auto& call : ended.calls) {
    if (call.first->blocks || call.first->size == 1) {
      call.second();
    } else {
      call.first->unqueued.push_back(call.second);
      is_in_progress = true;
    }
  }
  expect(!is_in_progress, ncclInProgress);
}

void start(ncclComm_t* comm, int size, const ncclUniqueId& id, int rank, int device, bool blocks) {
  refuse_unsafe_call();
  *comm = new ncclComm{std::make_shared<Rank>(id, rank, size, device), device, size, blocks};
  group.started.push_back(*comm);
}

void end(ncclComm_t comm, bool is_flushed) {
  if (comm->held_by_graphs.use_count() > 1) {
    die("a communicator ends before the graphs that captured it, for which NCCL would wait");
  }
  rank_of(comm).end(is_flushed);
  ++(is_flushed ? state().counters.destroyed_ranks : state().counters.aborted_ranks);
  comm->rank = nullptr;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array names{"no error",
                             "unhandled cuda error",
                             "unhandled system error",
                             "internal error",
                             "invalid argument",
                             "invalid usage",
                             "remote process exited",
                             "NCCL operation in progress"};
  return result <= ncclInProgress ? names[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_call([&] { *id = make_meeting_place(); });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return nccl_call([] {
    expect(group.depth > 0, ncclInvalidUsage);
    if (--group.depth == 0) {
      end_group();
    }
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return nccl_call([&] {
    start(comm, size, id, rank, current_device(), config == nullptr || config->blocking != 0);
    if (group.depth == 0) {
      end_group();
    }
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  return nccl_call([&] {
    const ncclUniqueId id = make_meeting_place();
    for (int rank = 0; rank < size; ++rank) {
      start(comms + rank, size, id, rank, devices == nullptr ? rank : devices[rank], true);
    }
    end_group();
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* status) {
  return nccl_call([&] {
    *status = rank_of(comm).status();
    for (const auto& call : std::exchange(comm->unqueued, {})) {
      call();
    }
    if (comm->is_flushing && *status == ncclSuccess) {
      static_cast<void>(advance_collectives());
      comm->is_flushing = !rank_of(comm).is_idle();
      *status = comm->is_flushing ? ncclInProgress : ncclSuccess;
    }
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_call([&] { end(comm, false); });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl_call([&] {
    if (comm->shares_its_thread && group.depth == 0) {
      reject("one thread finalises several ranks outside a group, which can hang");
    }
    group.calls.emplace_back(comm, [] {});
    comm->is_flushing = !comm->blocks;
    if (group.depth == 0) {
      end_group();
    }
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return nccl_call([&] {
    if (comm->is_flushing && comm->size > 1) {
      reject("a communicator is destroyed before ncclCommGetAsyncError has given ncclSuccess");
    }
    for (int naps = 0; !rank_of(comm).is_idle();) {
      if (!advance_collectives()) {
        nap(naps);
      }
    }
    end(comm, true);
  });
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t handle) {
  return nccl_call([&] {
    expect(size_of(type) > 0 && op != ncclProd && op <= ncclAvg, ncclInvalidArgument);
    if (rank_of(comm).status() == ncclInProgress || !comm->unqueued.empty()) {
      reject("a communicator is used before ncclCommGetAsyncError has given ncclSuccess");
    }
    if (comm->shares_its_thread && group.depth == 0) {
      reject("one thread calls for several ranks outside a group, which can hang");
    }
    CUstream_st* const stream = &stream_at(handle);
    if (stream->device != comm->device) {
      reject("an all-reduce is queued on another device's stream");
    }
    require_memory(input, count * size_of(type), comm->device, "an all-reduce's input");
    require_memory(output, count * size_of(type), comm->device, "an all-reduce's output");
    if (stream->capture != nullptr && stream->capture != comm->last_capture.lock()) {
      comm->last_capture = stream->capture;
      ++comm->captures;
    }
    const int capture = stream->capture != nullptr ? comm->captures : 0;
    const auto bind = [rank = comm->rank, call = AllReduce{input, output, count, type, op, capture},
                       held = stream->capture == nullptr ? nullptr : comm->held_by_graphs] {
      ++state().counters.collectives;
      return rank->next(call);
    };
    group.calls.emplace_back(
        comm, [=] { submit(*stream, {.type = cudaGraphNodeTypeKernel, .bind = bind}); });
    if (group.depth == 0) {
      end_group();
    }
  });
}
