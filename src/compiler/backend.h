#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/exchange.h"
#include "compiler/precision.h"
#include "compiler/program.h"
#include "core/op_runner.h"
#include "core/update.h"

namespace tensorlite::detail {

/// What one run of a program reads and writes.
struct Bindings {
  std::span<const Memory> inputs;  // By Node::input.
  std::span<Storage* const> kept;  // Pending, in the order of Goals::kept. The run fills them.
  std::span<const HostKernelPtr> host_kernels;
  Exchange* exchange = nullptr;  // For a program that is one process's share.
  std::int64_t step = 0;         // For errors that are raised later.
  /// On GPUs, the update that ends the run. It and the changes in place are held back unless the
  /// gradients and `loss`, which is in one of `kept`, are finite.
  const DeviceUpdate* update = nullptr;
  const TensorImpl* loss = nullptr;
};

/// An entry of Goals::results: where the CPU left it, or a copy that is on the GPUs.
struct Result {
  std::byte* values = nullptr;
  std::span<const Part> parts{};  // Instead, if it is left as the parts of a sum.
  Ref<Storage> copy{};
};

/// The seconds for which a program has waited for other processes.
struct Waits {
  double for_sums = 0;
  double for_weights = 0;
};

/// A program with its kernels chosen and its buffers planned. Running it allocates nothing.
class Executable {
 public:
  virtual ~Executable() = default;
  /// On GPUs it only queues the work.
  virtual void run(const Bindings& bindings) = 0;
  /// Of the last run of any of the engine's programs, which has to be this one.
  [[nodiscard]] virtual Result result(std::size_t index) const = 0;
  /// On the CPU, of a program that processes share: whether a result is only this one's parts of a
  /// sum, or its own rows.
  [[nodiscard]] virtual bool is_incomplete(std::size_t /*index*/) const { return false; }
  /// Of the last run.
  [[nodiscard]] virtual Waits waits() const { return {}; }
  /// What keeps it from running at full speed, in plain sentences.
  [[nodiscard]] virtual std::vector<std::string> notes() const { return {}; }
};

struct EngineOptions {
  std::vector<Device> gpus;  // One for each replica.
  Precision precision = Precision::float32;
  std::int64_t memory_limit = 0;  // On each GPU. 0: none.
  /// For GPUs that sum with those of other processes by NCCL: this process's number, and how many
  /// there are. With one, Op::all_sum goes on through the Exchange, and results do not.
  int process = 0;
  int processes = 1;
  /// Its programs only infer, so weights may stay packed for as long as they do not change.
  bool keeps_weights = false;
  /// Told that the steps from this one on were held back, just before that error is thrown.
  std::function<void(std::int64_t step)> on_held_back;
};

/// What an engine's GPUs are known to have done, without waiting for them.
struct DeviceTimes {
  double run_seconds = 0;  // The mean of the runs that were timed on the GPU, or 0.
  double peak_flops = 0;   // Per second, of all its GPUs, or 0.
};

/// One trainer's part of a back end. Its programs never run at once, and share working memory.
class Engine {
 public:
  virtual ~Engine() = default;
  /// The CPU takes one program, and GPUs one for each replica. The engine must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Executable> compile(std::vector<Program> programs) = 0;
  /// These throw the error of a step that was held back: if it is known by now, or after waiting
  /// for all that has been queued.
  virtual void poll() {}
  virtual void wait() {}
  [[nodiscard]] virtual DeviceTimes times() const { return {}; }
  /// For how long the calling thread has waited for GPUs, over its whole life.
  [[nodiscard]] virtual double seconds_waited() const { return 0; }
};

/// The row programs that a back end can run.
struct FusionLimits {
  std::size_t most_steps = 1;
  bool rounds_within = false;     // A step may give bfloat16 to a later one.
  bool gains_by_repeats = false;  // Storing a value costs more than computing it twice.
};

/// One kind of device.
class Backend : public OpRunner {
 public:
  [[nodiscard]] virtual FusionLimits fusion_limits() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Engine> make_engine(EngineOptions options) const = 0;

 protected:
  ~Backend() = default;
};

// These are defined by the back ends.

/// Throws Error for a device that this build or this machine lacks.
[[nodiscard]] const Backend& backend_for(Device device);
[[nodiscard]] std::unique_ptr<Updater> make_host_updater();
/// Updates from gradients that are tensors, and waits. False, with nothing changed, if one of them
/// is not finite.
[[nodiscard]] bool update_on_gpu(Device gpu, const DeviceUpdate& update);

}  // namespace tensorlite::detail
