#pragma once

#include <vector>

#include "backends/cuda/kernels/kernel.h"

namespace tensorlite::detail::cuda {

/// Where an operand lies: `offset` bytes into one of a call's inputs, its outputs or its scratch.
struct Place {
  enum : int { output = -1, scratch = -2, first_later = -3 };  // The other later ones count down.
  int base = output;                                           // Or an input's number.
  std::int64_t offset = 0;
};
using Places = SmallVector<Place, 4>;

/// Kernels that run one after another, with scratch memory for what they hand on.
class Sequence final : public Kernel {
 public:
  [[nodiscard]] Place reserve(std::int64_t bytes);
  void add(KernelPtr kernel, Places inputs, Place output = {}, std::span<const Place> later = {});
  void launch(const Call& call) const override;

 private:
  struct Step {
    KernelPtr kernel;
    Places inputs;
    Place output;
    Places later;
  };

  std::vector<Step> steps_;
  std::int64_t reserved_ = 0;  // The steps' own scratch memory follows.
};

using MakeKernel = KernelPtr (*)(const KernelSpec&);

/// `make(wanted)`, with copies to and from scratch memory around it for the operands that differ in
/// dtype or strides from those `given`. Null if that is.
[[nodiscard]] KernelPtr make_staged(const KernelSpec& given, const KernelSpec& wanted,
                                    MakeKernel make);

/// `layout` itself if it is contiguous and has that dtype.
[[nodiscard]] Layout packed_as(const Layout& layout, DType dtype);
/// `spec` with contiguous operands: of their own dtypes, and of those that arithmetic is done in.
[[nodiscard]] KernelSpec packed(const KernelSpec& spec);
[[nodiscard]] KernelSpec packed_and_widened(const KernelSpec& spec);

}  // namespace tensorlite::detail::cuda
