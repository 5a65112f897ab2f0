// Has the real cuDNN find and compile engines for our attention. It can do that without a GPU,
// given the description of one in place of a handle, and a driver that pretends to load the code.
//
//   cudnn_engines LIBCUDNN

#include <dlfcn.h>

#include <iostream>
#include <string>

#include "backends/cuda/layers/attention_graph.h"
#include "core/ops/attention.h"

namespace {

using namespace tensorlite;
using namespace tensorlite::detail;

void* library = nullptr;
cudnnBackendDescriptor_t described_gpu = nullptr;

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

void describe_gpu(int version) {
  const std::string json = R"({"deviceVer":)" + std::to_string(version) + R"(,
    "multiProcessorCount":132, "warpSize":32, "maxSharedMemoryPerBlock":49152,
    "maxSharedMemoryPerBlockOptin":232448, "reservedSharedMemoryPerBlock":1024,
    "maxRegistersPerSM":65536, "maxCtasPerSM":32, "maxThreadsPerBlock":1024, "maxThreadsPerSM":2048,
    "regsPerBlock":65536, "maxGridSize":[2147483647,65535,65535], "maxBlockSize":[1024,1024,64],
    "totalGlobalMem":85000000000, "smClockRateKHz":1980000, "memClockRateKHz":2619000,
    "l2CacheSize":52428800, "pciDeviceId":0, "isTccDriver":0, "cudaDeviceId":0, "driverVer":13000,
    "supportCoopLaunch":1, "deviceName":"described"})";
  REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &described_gpu);
  REAL(cudnnBackendSetAttribute)
  (described_gpu, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json),
   json.data());
  REAL(cudnnBackendFinalize)(described_gpu);
}

/// For queries, keys and values that are slices of one product.
bool has_engine(Op op, std::int64_t key_heads, bool is_causal) {
  const Layout query{{2, 4, 1000, 64}, {768000, 64, 768, 1}, 0, bfloat16};
  Layout key = query;
  key.shape[1] = key_heads;
  cuda::KernelSpec spec{nullptr,
                        op,
                        AttentionAttributes{.is_causal = is_causal}.attributes(),
                        {},
                        contiguous_layout(query.shape, bfloat16)};
  spec.inputs.resize(AttentionInput::gradient + 1, query);
  spec.inputs[AttentionInput::key] = spec.inputs[AttentionInput::value] = key;
  spec.later.resize(2, contiguous_layout(key.shape, bfloat16));
  return cuda::layers::attention_graph(spec)->plan(nullptr, 1 << 30);
}

}  // namespace

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  const auto set = REAL(cudnnBackendSetAttribute);
  const auto give_gpu = [&](cudnnBackendAttributeName_t as) {
    return set(descriptor, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
               static_cast<const void*>(&described_gpu));
  };
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) {
    give_gpu(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  }
  return name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE   ? CUDNN_STATUS_SUCCESS
         : name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE ? give_gpu(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP)
                                                    : set(descriptor, name, type, count, elements);
}

int main(int argc, char** argv) {
  library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    std::cerr << "Name cuDNN's library.\n";
    return 2;
  }
  int missing = 0;
  for (const int version : {800, 900, 1000}) {
    describe_gpu(version);
    for (const Op op : {Op::attention, Op::attention_back}) {
      for (const bool is_causal : {false, true}) {
        const bool found = has_engine(op, is_causal ? 2 : 4, is_causal);
        std::cout << "sm_" << version / 10 << ' ' << name_of(op)
                  << (is_causal ? ", causal and grouped" : "")
                  << (found ? ": compiled\n" : ": NO ENGINE\n");
        missing += found ? 0 : 1;
      }
    }
  }
  return missing == 0 ? 0 : 1;
}
