#pragma once

#include <atomic>

#include "strategy/control/control.h"

namespace gloo {
class Context;
namespace transport {
class UnboundBuffer;
}
}  // namespace gloo

namespace tensorlite::detail {

/// What a worker sends to one other worker, and where it puts what that one sends.
struct Transfer {
  std::span<const std::byte> out;
  std::span<std::byte> in;  // What comes may be shorter. Both are empty if nothing is to come.
};

/// Gloo's connections between every two of one generation's members.
///
/// Only its sends and receives are used. Its collectives cannot be woken when a peer is lost, end
/// the process if sizes differ, and add in an order that depends on the buckets.
class Mesh {
 public:
  Mesh(Control& control, const wire::Members& members);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  /// Carries out the transfers, which are by member, adding to `waited`, by worker, how long each
  /// kept it. Threads may do so at once on lanes 0 and 1; long waits on lane 0 are told to the
  /// user. Throws as Control::check does.
  void swap(int lane, std::span<const Transfer> transfers, std::span<double> waited);

 private:
  using Buffer = gloo::transport::UnboundBuffer;
  static constexpr int beat_lane = 3;  // The last.

  void connect(const std::string& prefix);
  /// The first of the members' values that is not empty, once all have given theirs.
  [[nodiscard]] std::string vote(const std::string& key, const std::string& value);
  /// As `swap`, but it returns the member whose connection has failed, and how, or else -1.
  [[nodiscard]] int carry(int lane, std::span<const Transfer> transfers, std::span<double> waited,
                          std::string& symptom);
  void beat();
  void interrupt();

  Control& control_;
  std::vector<int> members_;
  int place_;
  /// The second is for heartbeats, which must not wait behind a large transfer.
  std::array<std::shared_ptr<gloo::Context>, 2> contexts_;
  std::atomic<bool> is_closing_ = false;
  std::mutex mutex_;
  std::condition_variable closed_;
  /// By lane: the buffers whose waits `interrupt` has to end.
  std::array<std::vector<std::unique_ptr<Buffer>>, beat_lane + 1> posted_;
  std::thread beating_;
};

}  // namespace tensorlite::detail
