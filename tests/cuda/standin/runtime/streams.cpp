// Streams and events.

#include <algorithm>

#include "cuda/standin/runtime/memory.h"
#include "cuda/standin/runtime/state.h"

namespace standin {
namespace {

CUevent_st& event_at(cudaEvent_t event) {
  require(event != nullptr && !event->is_destroyed, cudaErrorInvalidResourceHandle);
  return *event;
}

bool is_in_progress(const std::shared_ptr<Capture>& capture) {
  return capture != nullptr && capture->graph != nullptr;
}

/// What the host has to wait for, if it may.
TaskPtr awaited(cudaStream_t handle) {
  CUstream_st& stream = stream_at(handle);
  if (stream.capture != nullptr) {
    spoil(*stream.capture, cudaErrorStreamCaptureUnsupported);
  }
  refuse_unsafe_call();
  require(device_at(stream.device).failure != Failure::gpu, cudaErrorLaunchFailure);
  return &stream == device_at(stream.device).streams[0]
             ? make_task(nullptr, stream.device, predecessors(stream))
             : stream.last;
}

TaskPtr awaited(cudaEvent_t handle) {
  const CUevent_st& event = event_at(handle);
  if (is_in_progress(event.capture)) {
    spoil(*event.capture, cudaErrorCapturedEvent);
  }
  require(event.capture == nullptr);
  refuse_unsafe_call();
  require(device_at(event.device).failure != Failure::gpu, cudaErrorLaunchFailure);
  return event.task;
}

void wait_for_captured(CUstream_st& stream, const CUevent_st& event) {
  require(is_in_progress(event.capture));
  if (stream.capture == nullptr) {
    if (&stream == device_at(stream.device).streams[0]) {
      spoil(*event.capture, cudaErrorStreamCaptureImplicit);
    }
    stream.capture = event.capture;
    stream.capture->streams.push_back(&stream);
  } else if (stream.capture != event.capture) {
    event.capture->is_invalid = true;
    spoil(*stream.capture, cudaErrorStreamCaptureMerge);
  }
  require(!stream.capture->is_invalid, cudaErrorStreamCaptureInvalidated);
  for (cudaGraphNode_t node : event.frontier) {
    if (std::count(stream.frontier.begin(), stream.frontier.end(), node) == 0) {
      stream.frontier.push_back(node);
    }
  }
}

}  // namespace

CUstream_st& stream_at(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    return *device_at(current_device()).streams[0];
  }
  require(!stream->is_destroyed, cudaErrorInvalidResourceHandle);
  return *stream;
}

void submit(CUstream_st& stream, Work work) {
  const WorkPtr shared = std::make_shared<Work>(std::move(work));
  if (stream.capture == nullptr) {
    append(stream, make_task(shared, stream.device, predecessors(stream)));
    state().counters.kernel_launches += shared->type == cudaGraphNodeTypeKernel ? 1 : 0;
    return;
  }
  require(!stream.capture->is_invalid, cudaErrorStreamCaptureInvalidated);
  auto& nodes = stream.capture->graph->nodes;
  nodes.push_back(std::make_shared<CUgraphNode_st>(
      CUgraphNode_st{shared, stream.device, nodes.size(), stream.frontier}));
  stream.frontier = {nodes.back().get()};
}

}  // namespace standin

using namespace standin;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api([&] {
    *stream = new CUstream_st;
    (*stream)->device = current_device();
    (*stream)->is_blocking = (flags & cudaStreamNonBlocking) == 0;
    device_at(current_device()).streams.push_back(*stream);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api([&] { stream_at(stream).is_destroyed = true; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api([&] {
    wait_for(awaited(stream));
    ++state().counters.synchronisations;
    release_reserves(stream_at(stream).device);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api([&] { require(query(awaited(stream)), cudaErrorNotReady); });
}

cudaError_t cudaDeviceSynchronize() {
  return api([&] {
    for (cudaStream_t stream : device_at(current_device()).streams) {
      if (stream->capture != nullptr) {
        spoil(*stream->capture, cudaErrorStreamCaptureUnsupported);
      }
    }
    wait_for_device(current_device());
    ++state().counters.synchronisations;
    release_reserves(current_device());
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return api([&] {
    submit(stream_at(stream), {.type = cudaGraphNodeTypeHost, .run = [=] { function(data); }});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api([&] {
    *event = new CUevent_st;
    (*event)->device = current_device();
    (*event)->has_timing = (flags & cudaEventDisableTiming) == 0;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] {
    event_at(event) = {};
    event->is_destroyed = true;
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t handle, unsigned flags) {
  return api([&] {
    CUstream_st& stream = stream_at(handle);
    require(event_at(event).device == stream.device, cudaErrorInvalidResourceHandle);
    if (flags == cudaEventRecordExternal) {
      require(stream.capture != nullptr, cudaErrorIllegalState);
      submit(stream, {.type = cudaGraphNodeTypeEventRecord, .event = event});
    } else if (stream.capture != nullptr) {
      require(!stream.capture->is_invalid, cudaErrorStreamCaptureInvalidated);
      event->capture = stream.capture;
      event->frontier = stream.frontier;
    } else {
      event->marks = predecessors(stream);
      event->recorded_at = std::chrono::steady_clock::now();
      event->task = make_task(nullptr, stream.device, event->marks);
      event->capture = nullptr;
    }
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  return api([&] {
    CUstream_st& stream = stream_at(handle);
    ++state().counters.event_waits;
    if (mutates(Mutation::drop_event_wait)) {
      return;
    }
    if (event_at(event).capture != nullptr) {
      wait_for_captured(stream, *event);
    } else if (stream.capture == nullptr) {
      std::vector<TaskPtr> after = predecessors(stream);
      after.push_back(event->task);
      append(stream, make_task(nullptr, stream.device, std::move(after)));
    } else if (flags == cudaEventWaitExternal) {
      submit(stream, {.type = cudaGraphNodeTypeWaitEvent, .event = event});
    } else if (event->task != nullptr) {
      spoil(*stream.capture, cudaErrorStreamCaptureIsolation);
    }
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] {
    wait_for(awaited(event));
    ++state().counters.synchronisations;
    release_reserves(event->device);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api([&] { require(query(awaited(event)), cudaErrorNotReady); });
}

/// By the host's clock, at the moments when the stand-in ran the work.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto time_of = [](const CUevent_st& event) {
    require(event.task != nullptr && event.capture == nullptr, cudaErrorInvalidResourceHandle);
    auto time = event.recorded_at;
    for (const TaskPtr& task : event.marks) {
      require(task == nullptr || task->is_done, cudaErrorNotReady);
      time = task != nullptr ? std::max(time, task->done_at) : time;
    }
    return time;
  };
  return api([&] {
    require(event_at(start).has_timing && event_at(end).has_timing, cudaErrorInvalidResourceHandle);
    require(start->device == end->device, cudaErrorInvalidResourceHandle);
    *milliseconds =
        std::chrono::duration<float, std::milli>(time_of(*end) - time_of(*start)).count();
  });
}
