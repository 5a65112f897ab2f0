#pragma once

#include <span>
#include <vector>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/step/mail.h"
#include "backends/cuda/step/tile_source.h"

namespace tensorlite::detail::cuda {

/// The kernel of a TilePlan. If it is the first of a run, it delivers the mail too, and reads its
/// own inputs where that says they are.
class TileKernel {
 public:
  /// The arguments for one set of addresses.
  class Launch {
   public:
    /// `addresses` are those of the reads, and then of the writes.
    Launch(const TileKernel& kernel, std::span<std::byte* const> addresses, bool checks_results);

    /// Both are valid until the next call, and for as long as `mail` is.
    [[nodiscard]] cudaKernelNodeParams parameters(const Mail& mail);
    void queue(const Mail& mail, cudaStream_t stream);
    [[nodiscard]] std::int64_t mail_words() const { return kernel_->mail_words_; }

   private:
    const TileKernel* kernel_;
    std::vector<std::uint64_t> given_;  // The arguments after the mail.
    std::vector<std::uint64_t> words_;
    std::vector<void*> arguments_;
  };

  TileKernel(Gpu& gpu, const Program& program, const TilePlan& plan);

  [[nodiscard]] std::span<const Operand> reads() const {
    return std::span(operands_).first(reads_);
  }
  [[nodiscard]] std::span<const Operand> writes() const {
    return std::span(operands_).subspan(reads_);
  }
  [[nodiscard]] Parts parts_of(const Layout& sum) const {
    return {blocks_, TilePlan::part_bytes(sum)};
  }

 private:
  std::vector<Operand> operands_;
  std::size_t reads_;
  int blocks_;
  std::uint64_t rows_;
  std::int64_t mail_words_;
  GeneratedKernel kernel_;
  DeviceBlock ended_;
};

}  // namespace tensorlite::detail::cuda
