#include "core/exact_sum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tensorlite::detail {
namespace {

constexpr int digit_bits = 32;
constexpr int fraction_bits = 52;
constexpr int lowest_exponent = -1075;  // Of the last bit of a double whose exponent field is 0.

}  // namespace

void ExactSum::add(double term) {
  const auto bits = std::bit_cast<std::uint64_t>(term);
  const auto exponent = static_cast<int>(bits >> fraction_bits & 0x7ff);
  if (exponent == 0x7ff) {
    ++digits.back();
  } else if (exponent > 0) {  // Kernels take a denormal number for zero.
    constexpr std::uint64_t leading_one = std::uint64_t{1} << fraction_bits;
    __extension__ using Wide = unsigned __int128;
    Wide rest = static_cast<Wide>(bits % leading_one + leading_one) << exponent % digit_bits;
    for (int digit = exponent / digit_bits; rest != 0; ++digit, rest >>= digit_bits) {
      digits[digit] += static_cast<std::uint32_t>(rest);
    }
  }
}

ExactSum& ExactSum::operator+=(const ExactSum& other) {
  std::ranges::transform(digits, other.digits, digits.begin(),
                         [](std::uint64_t a, std::uint64_t b) { return a + b; });
  return *this;
}

double ExactSum::value() const {
  double total = digits.back() != 0 ? std::numeric_limits<double>::infinity() : 0;
  for (int digit = 0; digit + 1 < std::ssize(digits); ++digit) {
    if (digits[digit] != 0) {
      total += std::ldexp(static_cast<double>(digits[digit]), digit * digit_bits + lowest_exponent);
    }
  }
  return total;
}

}  // namespace tensorlite::detail
