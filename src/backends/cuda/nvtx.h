#pragma once

#include <nvtx3/nvToolsExt.h>

namespace tensorlite::detail::cuda {

/// Names the time for which it lives, in the domain "tensorlite" of NVIDIA's profilers. Without one
/// it costs a few nanoseconds.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) {
    nvtxEventAttributes_t event{};
    event.version = NVTX_VERSION;
    event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = name;
    nvtxDomainRangePushEx(domain(), &event);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxDomainRangePop(domain()); }

 private:
  static nvtxDomainHandle_t domain() {
    static auto* const handle = nvtxDomainCreateA("tensorlite");
    return handle;
  }
};

}  // namespace tensorlite::detail::cuda
