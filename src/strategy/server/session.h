#pragma once

#include <array>
#include <optional>

#include "optim/gradients.h"
#include "strategy/server/client.h"

namespace tensorlite::detail::ps {

/// All of a session's tensors, by entry and Slot. One that is undefined has its initial values.
using Contents = std::vector<std::array<Tensor, slot_count>>;

/// One trainer's state on the servers, as a worker reads it and the chief puts it there. It lasts
/// as long as any tensor whose values are still there. Any threads may read.
class Session final : public Restorable, public std::enable_shared_from_this<Session> {
 public:
  /// Bytes of an array, from `first` on, and where they are to go.
  struct Transfer {
    Array array;
    std::int64_t first = 0;
    std::span<std::byte> to;
  };

  /// `fingerprint` is of whatever else the workers must agree on.
  Session(std::shared_ptr<Client> client, std::vector<Stripe> stripes, Create layout,
          std::uint64_t fingerprint);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] Client& client() const { return *client_; }
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const Stripe& stripe(std::int64_t entry) const { return stripes_[entry]; }
  /// These send a request as `message` makes it: to one server, and to all.
  Message ask(int server, auto field, const auto& body) const {
    return client_->call(server, message(id_, field, body));
  }
  void tell_all(auto field, const auto& body) const {
    client_->tell_all(message(id_, field, body));
  }

  /// Joins the session. If it is not there yet, the chief makes it of `contents` and `start`, and
  /// only then is the result true.
  bool open(const Contents& contents, const Open& start);
  /// `error` is for the others, if this is the chief.
  void close(const std::string& error);

  void read(std::span<const Transfer> transfers) const;
  /// Throws Error for an index out of range.
  void read_rows(std::int64_t entry, std::span<const std::int64_t> rows, std::byte* to) const;
  /// As ReadSum, for a parameter of `shape`.
  [[nodiscard]] Gradient read_sum(std::int64_t attempt, std::int64_t entry,
                                  const Shape& shape) const;

  // What the chief restores a server from.

  void set_checkpoint(Contents contents, std::int64_t steps);
  void set_progress(std::int64_t steps, std::int64_t attempt, const Counts& counts);
  void restore(int server) override;
  /// A sentence for each restart since the last call.
  [[nodiscard]] std::vector<std::string> take_notes();

 private:
  void install(const std::vector<int>& servers, const Contents& contents, const Open& start) const;
  void write(const Array& array, const Tensor& tensor, const std::vector<int>& servers) const;
  void restore_from_checkpoint(int server);

  std::shared_ptr<Client> client_;
  std::vector<Stripe> stripes_;
  Create layout_;
  std::uint64_t id_ = 0;
  std::uint64_t previous_ = 0;

  std::mutex making_;  // Held while the session is put on a server.
  bool is_open_ = false;

  std::mutex mutex_;  // For all below.
  Open progress_;
  Contents checkpoint_;
  std::int64_t checkpoint_steps_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace tensorlite::detail::ps
