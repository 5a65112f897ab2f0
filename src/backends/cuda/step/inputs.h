#pragma once

#include <vector>

#include "backends/cuda/step/mailer.h"
#include "compiler/program.h"
#include "core/storage.h"

namespace tensorlite::detail::cuda {

/// Gives a program's inputs the fixed addresses that a graph needs. One that stays where it is, as
/// a weight does, is read there. One that comes from the host or keeps moving is copied to a slot.
class Inputs {
 public:
  Inputs(Gpu& gpu, const Program& program);

  /// Posts the copies for one run, and sets the inputs' entries of `values`, which is by root.
  void bind(std::span<const Memory> given, std::uint64_t use, Mailer& mailer,
            std::vector<std::byte*>& values);
  /// After a run that failed before its mail was delivered.
  void forget_values();

 private:
  struct Input {
    int root;
    int index;
    std::int64_t offset;  // In bytes, as is `extent`.
    std::int64_t extent;
    bool is_parameter;
    bool belongs_on_gpu;
    DeviceBlock slot{};
    std::byte* last_address = nullptr;
    int moves = 0;
    std::optional<std::uint64_t> held{};  // The few bytes that the slot has already.
  };

  [[nodiscard]] std::byte* slot_of(Input& input) const;
  [[nodiscard]] std::byte* bind(Input& input, Memory memory, std::uint64_t use,
                                Mailer& mailer) const;

  Gpu* gpu_;
  std::vector<Input> inputs_;
};

}  // namespace tensorlite::detail::cuda
