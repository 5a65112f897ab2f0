#pragma once

#include <cstdint>
#include <string_view>

namespace tensorlite::detail::cpu {

enum class Isa : std::uint8_t { baseline, sse4, avx2, avx512 };

/// The best instruction set of this machine, or the one that TENSORLITE_ISA names. Throws Error
/// if the machine lacks that one.
[[nodiscard]] Isa isa();
/// The sets that do all give the same bits.
[[nodiscard]] bool fuses_multiply_add();
[[nodiscard]] std::string_view to_string(Isa set);

/// While it lives, this thread's arithmetic treats denormal numbers as zero. They are up to a
/// hundred times slower, and optimizer state decays into them.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t saved_;
};

}  // namespace tensorlite::detail::cpu
