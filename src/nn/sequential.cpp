#include <tensorlite/nn/sequential.h>

#include <array>
#include <charconv>

#include "core/fail.h"

namespace tensorlite::nn {

Sequential::Sequential(std::initializer_list<detail::AnyLayer> layers) : layers_(layers) {
  // For `Sequential{other}`, some compilers call this and others the copy constructor.
  if (const auto* lone = size() == 1 ? layers.begin()->get_if<Sequential>() : nullptr) {
    *this = *lone;
  }
}

void Sequential::members(Members& members) {
  for (std::size_t index = 0; index < size(); ++index) {
    std::array<char, 20> digits{};  // A trainer lists at every step, and a string costs more.
    const char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), index).ptr;
    layers_[index].list({digits.data(), end}, members);
  }
}

void Sequential::fail_at(std::size_t index) const {
  if (index >= size()) {
    detail::fail("Sequential::at: there is no layer {} among {}. Count them from 0.", index,
                 size());
  }
  detail::fail("Sequential::at: layer {} has another type. Name the type that it was built with.",
               index);
}

}  // namespace tensorlite::nn
