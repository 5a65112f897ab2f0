#pragma once

#include <vector>

#include "backends/cuda/step/ends.h"
#include "backends/cuda/step/uploader.h"

namespace tensorlite::detail::cuda {

/// Collects what has to be put in place on one GPU before a run, for the run's first kernel.
class Mailer {
 public:
  static constexpr std::int64_t most_in_argument = 1024;  // Bytes of one parcel.

  explicit Mailer(Gpu& gpu) : gpu_(&gpu), uploader_(gpu) {}

  void begin(Status* status, const Status* upstream, std::int64_t step);
  /// Values of the host, which must not change before `seal`.
  void send(std::byte* to, const void* values, std::int64_t bytes);
  /// Values of this GPU.
  void move(std::byte* to, const std::byte* from, std::int64_t bytes);
  /// Queues what does not fit the kernel's argument, of `capacity` words, and makes that.
  void seal(std::int64_t capacity);

  [[nodiscard]] const Mail& mail() const { return mail_; }
  /// Of what has been collected: the words that it takes, and the blocks that it is worth.
  [[nodiscard]] std::int64_t words() const;
  [[nodiscard]] int blocks() const;

 private:
  struct Parcel {
    enum class Source : std::uint8_t { argument, upload, device };
    Source source;
    std::byte* to;
    const std::byte* from;
    std::int64_t bytes;
    std::int64_t upload_offset = 0;

    [[nodiscard]] std::int64_t words() const {
      return 3 + (source == Source::argument ? (bytes + 7) / 8 : 0);
    }
  };

  Gpu* gpu_;
  Uploader uploader_;
  std::vector<Parcel> parcels_;
  Mail mail_;
};

}  // namespace tensorlite::detail::cuda
