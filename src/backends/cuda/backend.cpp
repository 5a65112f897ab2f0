// The GPUs of this machine, and ops that run on them one at a time.

#include "backends/cuda/backend.h"

#include "backends/cuda/check.h"
#include "backends/cuda/copies.h"
#include "backends/cuda/host_op.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/nvtx.h"
#include "backends/cuda/step/engine.h"
#include "backends/cuda/step/update.h"
#include "backends/gpu_identity.h"
#include "backends/hardware.h"

namespace tensorlite::detail::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] bool supports(const OpCall& call) const override { return has_kernel(call); }
  [[nodiscard]] FusionLimits fusion_limits() const override {
    return {.most_steps = 96, .rounds_within = true};
  }

  void run(Device device, const OpCall& call, std::span<Storage* const> inputs,
           std::span<Storage* const> outputs, const HostKernelPtr& host) const override {
    const Lock lock;
    const NvtxRange range(name_of(call.op).data());
    Gpu& gpu = Gpu::get(device.index());
    const std::shared_ptr<Monitor>& monitor = Monitor::of_this_thread();
    const std::uint64_t use = next_use();
    KernelSpec spec{&gpu, call.op, call.attributes, {}, call.output};
    spec.later = {call.later.begin(), call.later.end()};
    SmallVector<std::byte*, 4> addresses;
    std::vector<DeviceBlock> passing;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      Storage& storage = *inputs[index];
      spec.inputs.push_back(*call.inputs[index]);
      Layout& layout = spec.inputs.back();
      if (stays_on(gpu, storage, use)) {
        addresses.push_back(values_on(gpu, storage) + layout.offset_bytes());
      } else {
        passing.push_back(DeviceBlock::copy_of(gpu, storage.data() + layout.offset_bytes(),
                                               extent_bytes(layout)));
        addresses.push_back(passing.back().data());
        layout.offset = 0;
      }
    }
    // A change in place is held back by an error that has yet to be thrown, as on the CPU it would
    // never have been reached.
    Storage& output = *outputs[0];
    const bool is_in_place = !output.is_pending();
    std::byte* const result = (is_in_place ? values_on(gpu, output) : memory_on(gpu, output)) +
                              call.output.offset_bytes();

    SmallVector<std::byte*, 3> later;
    for (Storage* each : outputs.subspan(1)) {
      later.push_back(memory_on(gpu, *each));
    }
    if (call.op == Op::host) {
      run_on_host(gpu, *monitor, call, addresses, result, host);
    } else {
      Status* const status = monitor->status(gpu);
      gpu.use();
      const KernelPtr kernel = make_kernel(spec);
      const DeviceBlock scratch =
          kernel->scratch_bytes > 0 ? DeviceBlock(gpu, kernel->scratch_bytes) : DeviceBlock();
      gpu.use();
      kernel->launch({addresses.data(), result, scratch.data(), gpu.stream, status, is_in_place,
                      later.data()});
    }
    for (Storage* each : outputs) {
      mark_written(*each, std::array{&gpu}, monitor);
    }
  }

  [[nodiscard]] std::unique_ptr<Engine> make_engine(EngineOptions options) const override {
    return cuda::make_engine(std::move(options));
  }
};

constexpr CudaBackend cuda_backend;

}  // namespace

const Backend& backend(Device device) {
  static const int count = count_gpus();
  if (count == 0) {
    std::string why_not;
    static_cast<void>(count_gpus(&why_not));
    fail("{}: {}", device, why_not);
  }
  if (device.index() >= count) {
    fail("{}: this process sees {} GPU{}. Use one up to cuda:{}, or check CUDA_VISIBLE_DEVICES.",
         device, count, count == 1 ? "" : "s", count - 1);
  }
  return cuda_backend;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all;
  for (int index = 0, count = count_gpus(); index < count; ++index) {
    cudaDeviceProp properties{};
    TENSORLITE_CUDA(cudaGetDeviceProperties, &properties, index);
    all.push_back({Device(Device::Kind::cuda, index),
                   properties.name,
                   text("sm_{}{}", properties.major, properties.minor),
                   properties.multiProcessorCount,
                   static_cast<std::int64_t>(properties.totalGlobalMem),
                   {"cuBLAS", "cuDNN", "NCCL"}});
  }
  return all;
}

}  // namespace tensorlite::detail::cuda

namespace tensorlite::detail {

bool has_gpu_driver() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess && version > 0;
}

std::string gpu_identity(Device gpu) {
  cudaDeviceProp properties{};
  TENSORLITE_CUDA(cudaGetDeviceProperties, &properties, gpu.index());
  std::string identity = "GPU";
  for (int index = 0; index < 16; ++index) {  // As nvidia-smi writes it.
    const bool starts_group = index == 0 || index == 4 || index == 6 || index == 8 || index == 10;
    identity += text("{}{:02x}", starts_group ? "-" : "", properties.uuid.bytes[index] & 0xff);
  }
  return identity;
}

std::int64_t gpu_room(Device gpu) {
  const cuda::Lock lock;
  return cuda::Gpu::get(gpu.index()).room();
}

bool update_on_gpu(Device gpu, const DeviceUpdate& update) {
  const cuda::Lock lock;
  return cuda::update_now(cuda::Gpu::get(gpu.index()), update);
}

}  // namespace tensorlite::detail
