// What the runtime says about itself and its devices.

#include <cstdio>

#include "cuda/standin/runtime/launch.h"
#include "cuda/standin/runtime/state.h"

using namespace standin;

namespace {

constexpr int threads_per_multiprocessor = 2048;
constexpr int major = 9;

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
#define NAME(code) \
  case code:       \
    return #code
  switch (error) {
    NAME(cudaSuccess);
    NAME(cudaErrorCapturedEvent);
    NAME(cudaErrorIllegalState);
    NAME(cudaErrorInvalidDevice);
    NAME(cudaErrorInvalidDeviceFunction);
    NAME(cudaErrorInvalidResourceHandle);
    NAME(cudaErrorInvalidValue);
    NAME(cudaErrorMemoryAllocation);
    NAME(cudaErrorNoDevice);
    NAME(cudaErrorNotReady);
    NAME(cudaErrorNotSupported);
    NAME(cudaErrorStreamCaptureImplicit);
    NAME(cudaErrorStreamCaptureInvalidated);
    NAME(cudaErrorStreamCaptureIsolation);
    NAME(cudaErrorStreamCaptureMerge);
    NAME(cudaErrorStreamCaptureUnjoined);
    NAME(cudaErrorStreamCaptureUnmatched);
    NAME(cudaErrorStreamCaptureUnsupported);
    NAME(cudaErrorStreamCaptureWrongThread);
    default:
      return "cudaErrorUnknown";
  }
#undef NAME
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : cudaGetErrorName(error);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return api([&] { *count = static_cast<int>(state().devices.size()); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api([&] {
    *properties = {};
    std::snprintf(properties->name, sizeof properties->name, "CUDA stand-in");
    properties->totalGlobalMem = device_at(device).memory;
    properties->uuid.bytes[0] = static_cast<char>(1 + device_at(device).physical);
    properties->pciBusID = device_at(device).physical;
    properties->major = major;
    properties->multiProcessorCount = state().multiprocessors;
    properties->warpSize = 32;
    properties->maxThreadsPerBlock = most_threads;
    properties->maxThreadsPerMultiProcessor = threads_per_multiprocessor;
    properties->sharedMemPerBlock = usual_shared_bytes;
    properties->sharedMemPerBlockOptin = state().shared_bytes;
    properties->memoryPoolsSupported = 1;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api([&] {
    static_cast<void>(device_at(device));
    const std::pair<cudaDeviceAttr, int> known[] = {
        {cudaDevAttrComputeCapabilityMajor, major},
        {cudaDevAttrComputeCapabilityMinor, 0},
        {cudaDevAttrMultiProcessorCount, state().multiprocessors},
        {cudaDevAttrClockRate, 1'000'000},
        {cudaDevAttrWarpSize, 32},
        {cudaDevAttrMaxThreadsPerBlock, most_threads},
        {cudaDevAttrMaxThreadsPerMultiProcessor, threads_per_multiprocessor},
        {cudaDevAttrMaxSharedMemoryPerBlock, usual_shared_bytes},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, state().shared_bytes},
        {cudaDevAttrMemoryPoolsSupported, 1},
    };
    for (const auto& entry : known) {
      if (entry.first == attribute) {
        *value = entry.second;
        return;
      }
    }
    reject("device attribute " + std::to_string(attribute) + " is not implemented");
  });
}
