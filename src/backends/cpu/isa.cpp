#include "backends/cpu/isa.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>

#include "core/fail.h"

namespace tensorlite::detail::cpu {
namespace {

#if defined(__x86_64__)

constexpr std::string_view baseline_name = "scalar";

/// The features are those that Highway compiles each target with. Asking here, not in Highway's
/// compiled part, leaves applications with nothing of it to link.
Isa best_isa() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("pclmul") ||
      !__builtin_cpu_supports("aes")) {
    return Isa::baseline;
  }
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return Isa::sse4;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::avx512 : Isa::avx2;
}

/// MXCSR: every exception masked, round to nearest, flush to zero, denormals are zero.
constexpr std::uint64_t kernel_mode(std::uint64_t mode) { return (mode & 0x3f) | 0x9fc0; }
std::uint64_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }

#elif defined(__aarch64__)

constexpr std::string_view baseline_name = "neon";
Isa best_isa() { return Isa::baseline; }

/// FPCR: flush to zero.
constexpr std::uint64_t kernel_mode(std::uint64_t mode) { return mode | std::uint64_t{1} << 24; }
std::uint64_t read_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "tensorlite supports x86-64 and aarch64."
#endif

#if defined(TENSORLITE_ONLY_AVX512)
constexpr std::optional<Isa> only_isa = Isa::avx512;
#elif defined(TENSORLITE_ONLY_AVX2)
constexpr std::optional<Isa> only_isa = Isa::avx2;
#else
constexpr std::optional<Isa> only_isa;
#endif

Isa choose_isa() {
  const char* const wanted = std::getenv("TENSORLITE_ISA");
  if (only_isa) {
    const bool is_wanted = wanted == nullptr || *wanted == '\0' || to_string(*only_isa) == wanted;
    if (!is_wanted || best_isa() < *only_isa) {
      fail(
          "this build has kernels only for {}, which {}. Build with scripts/build, or without "
          "TENSORLITE_ONLY_ISA.",
          to_string(*only_isa),
          is_wanted ? "this machine cannot run" : "is not what TENSORLITE_ISA names");
    }
    return *only_isa;
  }
  if (wanted == nullptr || *wanted == '\0') {
    return best_isa();
  }
  std::string offered;
  for (int index = 0; index <= static_cast<int>(best_isa()); ++index) {
    const auto set = static_cast<Isa>(index);
    if (to_string(set) == wanted) {
      return set;
    }
    offered += text("{}{}", index > 0 ? ", " : "", to_string(set));
  }
  fail("TENSORLITE_ISA is '{}', which this machine cannot run. Unset it, or use one of {}.", wanted,
       offered);
}

}  // namespace

Isa isa() {
  static constinit std::atomic<int> chosen = -1;
  if (chosen.load(std::memory_order_relaxed) < 0) {
    chosen.store(static_cast<int>(choose_isa()), std::memory_order_relaxed);
  }
  return static_cast<Isa>(chosen.load(std::memory_order_relaxed));
}

bool fuses_multiply_add() { return isa() >= Isa::avx2 || baseline_name == "neon"; }

std::string_view to_string(Isa set) {
  constexpr std::array<std::string_view, 4> names{baseline_name, "sse4", "avx2", "avx512"};
  return names[static_cast<std::size_t>(set)];
}

FlushDenormals::FlushDenormals() : saved_(read_mode()) {
  if (kernel_mode(saved_) != saved_) {
    write_mode(kernel_mode(saved_));
  }
}

FlushDenormals::~FlushDenormals() {
  if (kernel_mode(saved_) != saved_) {
    write_mode(saved_);
  }
}

}  // namespace tensorlite::detail::cpu
