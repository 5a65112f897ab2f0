#include "backends/cuda/monitor.h"

#include <algorithm>
#include <atomic>

#include "backends/bad_values.h"
#include "backends/cuda/handles.h"
#include "backends/cuda/layers/layers.h"
#include "core/not_finite.h"

namespace tensorlite::detail::cuda {
namespace {

/// Pinned memory is slow to get, and freeing it waits for every GPU, so reports are used again.
std::vector<Fault*>& spare_reports() {
  static auto* const reports = new std::vector<Fault*>;
  return *reports;
}

Fault* take_report() {
  std::vector<Fault*>& spare = spare_reports();
  if (spare.empty()) {
    constexpr std::size_t count = 64;
    auto* const reports = reinterpret_cast<Fault*>(make_pinned(count * sizeof(Fault)).release());
    for (std::size_t index = 0; index < count; ++index) {
      spare.push_back(reports + index);
    }
  }
  Fault* const report = std::construct_at(spare.back());
  spare.pop_back();
  return report;
}

bool is_reported(Fault& report) {
  return std::atomic_ref(report.kind).load(std::memory_order_acquire) != FaultKind::none;
}

}  // namespace

void fail_for(const Fault& fault) {
  const std::int64_t* const values = fault.values;
  switch (fault.kind) {
    case FaultKind::nan_loss:
      fail_not_finite(NotFinite::nan_loss, fault.step);
    case FaultKind::infinite_loss:
      fail_not_finite(NotFinite::infinite_loss, fault.step);
    case FaultKind::index_out_of_range:
      checked_index(indexing_name(fault.op), values[0], values[1]);
      break;
    case FaultKind::integer_divided_by_zero:
      fail_divided_by_zero(values[0]);
    case FaultKind::negative_integer_power:
      fail_negative_power(values[0], values[1]);
    case FaultKind::none:
    case FaultKind::gradient_not_finite:
      break;
    default:
      fail_layer(fault);
  }
  fail_not_finite(NotFinite::gradient, fault.step);
}

Monitor::~Monitor() {
  const Lock lock;
  for (const Watched& each : watched_) {
    // A kernel that is still queued could write to it.
    if (cudaStreamQuery(each.status.gpu()->stream) == cudaSuccess) {
      spare_reports().push_back(each.report);
    }
  }
}

const std::shared_ptr<Monitor>& Monitor::of_this_thread() {
  thread_local const std::shared_ptr<Monitor> monitor = std::make_shared<Monitor>();
  return monitor;
}

Status* Monitor::status(Gpu& gpu) {
  auto found = std::find_if(watched_.begin(), watched_.end(),
                            [&](const Watched& each) { return each.status.gpu() == &gpu; });
  if (found == watched_.end()) {
    gpu.use();
    const Status fresh{0, 0, take_report()};
    found = watched_.insert(found, {DeviceBlock::copy_of(gpu, &fresh, sizeof fresh), fresh.report});
  }
  return reinterpret_cast<Status*>(found->status.data());
}

void Monitor::poll() {
  if (std::any_of(watched_.begin(), watched_.end(),
                  [](const Watched& each) { return is_reported(*each.report); })) {
    wait();
  }
}

Fault Monitor::take_fault() {
  for (const Watched& each : watched_) {
    each.status.gpu()->wait();
  }
  // What one GPU finds, the others see as a gradient or a loss that is not finite.
  Fault worst;
  for (const Watched& each : watched_) {
    if (is_reported(*each.report)) {
      const Fault fault = std::exchange(*each.report, {});
      worst = fault.kind > worst.kind ? fault : worst;
      each.status.gpu()->use();
      TENSORLITE_CUDA(cudaMemsetAsync, each.status.data(), 0, sizeof(Status::is_faulty),
                      each.status.gpu()->stream);
    }
  }
  if (worst.kind != FaultKind::none && upstream) {
    static_cast<void>(upstream->take_fault());
  }
  return worst;
}

void Monitor::hold_back() noexcept {
  for (const Watched& each : watched_) {
    const Gpu& gpu = *each.status.gpu();
    try {
      gpu.use();
      TENSORLITE_CUDA(cudaMemsetAsync, each.status.data(), 2, 1, gpu.alarm_stream);
      TENSORLITE_CUDA(cudaStreamSynchronize, gpu.alarm_stream);
    } catch (...) {  // NOLINT(bugprone-empty-catch): that GPU runs nothing more.
    }
  }
}

void Monitor::wait() {
  const Fault fault = take_fault();
  if (fault.kind == FaultKind::none) {
    return;
  }
  if (on_held_back) {
    on_held_back(fault.step);
  }
  try {
    fail_for(fault);
  } catch (const Error& error) {
    if (fault.step == 0 || fault.kind <= FaultKind::infinite_loss) {
      throw;
    }
    fail("{} This was in step {}, so nothing was updated from there on.", error.what(), fault.step);
  }
}

}  // namespace tensorlite::detail::cuda
