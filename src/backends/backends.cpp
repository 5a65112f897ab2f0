// The back ends of this build.

#include <unistd.h>

#include <fstream>

#include "backends/cpu/executable.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/kernels/kernel.h"
#include "backends/cpu/updater.h"
#include "backends/cuda/backend.h"
#include "core/cores.h"

namespace tensorlite {
namespace detail {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] bool supports(const OpCall& call) const override { return cpu::has_kernel(call); }
  [[nodiscard]] FusionLimits fusion_limits() const override {
    return {.most_steps = 96, .gains_by_repeats = true};
  }

  void run(Device /*device*/, const OpCall& call, std::span<Storage* const> inputs,
           std::span<Storage* const> outputs, const HostKernelPtr& host) const override {
    static_cast<void>(cpu::isa());  // A bad TENSORLITE_ISA shows at the first op, whichever it is.
    cpu::KernelSpec spec;
    spec.op = call.op;
    spec.attributes = call.attributes;
    spec.inputs.extend(call.inputs.size());
    SmallVector<std::byte*, 4> addresses;
    for (std::size_t index = 0; index < call.inputs.size(); ++index) {
      spec.inputs[index] = *call.inputs[index];
      addresses.push_back(inputs[index]->data() + call.inputs[index]->offset_bytes());
    }
    spec.output = call.output;
    spec.later = {call.later.begin(), call.later.end()};
    spec.threads = op_threads();
    const cpu::KernelPtr kernel = cpu::make_kernel(spec);
    const Block scratch(kernel->scratch_bytes);
    const bool is_new = outputs[0]->is_pending();
    for (Storage* output : outputs) {
      addresses.push_back(is_new ? output->reserve() : output->data_to_write());
    }
    const cpu::FlushDenormals flush;
    kernel->run({.inputs = addresses.data(),
                 .output = addresses[inputs.size()] + call.output.offset_bytes(),
                 .scratch = scratch.data(),
                 .host_kernels = {&host, 1},
                 .later = addresses.data() + inputs.size() + 1});
    for (std::size_t index = 0; is_new && index < outputs.size(); ++index) {
      outputs[index]->publish();
    }
  }

  [[nodiscard]] std::unique_ptr<Engine> make_engine(EngineOptions options) const override {
    return cpu::make_engine(options);
  }
};

constexpr CpuBackend cpu_backend;

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name") && line.find(": ") != std::string::npos) {
      return line.substr(line.find(": ") + 2);
    }
  }
  return "CPU";
}

}  // namespace

const Backend& backend_for(Device device) {
  return is_gpu(device) ? cuda::backend(device) : cpu_backend;
}

const OpRunner& runner_for(Device device) { return backend_for(device); }

std::unique_ptr<Updater> make_host_updater() { return cpu::make_updater(); }

}  // namespace detail

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all = detail::cuda::devices();
  all.insert(all.begin(), {Device(),
                           detail::processor_name(),
                           std::string(to_string(detail::cpu::isa())),
                           detail::available_cores(),
                           sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                           {"Highway"}});
  return all;
}

}  // namespace tensorlite
