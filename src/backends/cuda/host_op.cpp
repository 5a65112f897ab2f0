#include "backends/cuda/host_op.h"

#include "backends/cuda/copies.h"
#include "compiler/backend.h"

namespace tensorlite::detail::cuda {

void run_on_host(Gpu& gpu, Monitor& monitor, const OpCall& call, std::span<std::byte* const> inputs,
                 std::byte* output, const HostKernelPtr& host) {
  monitor.wait();  // The user's code never sees the results of a step that failed.
  std::vector<Tensor> copies;
  SmallVector<const Layout*, 4> layouts;
  SmallVector<Storage*, 4> storages;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    Layout layout = *call.inputs[index];
    layout.offset = 0;
    copies.push_back(make_tensor(layout, Storage::allocated(extent_bytes(layout))));
    const TensorImpl& copy = impl(copies.back());
    download(gpu, copy.address(), inputs[index], copy.storage->bytes());
    layouts.push_back(&copy.layout);
    storages.push_back(copy.storage.get());
  }
  Attributes attributes = call.attributes;
  attributes[HostAttributes::kernel] = 0;
  const Ref<Storage> result = Storage::pending(call.output.bytes());
  backend_for({}).run({}, {Op::host, attributes, layouts, call.output}, storages,
                      std::array{result.get()}, host);
  gpu.upload(output, result->data(), result->bytes());
}

}  // namespace tensorlite::detail::cuda
