// Takes the place of onednn.cpp in a build without oneDNN.

#include "backends/cpu/libraries.h"

namespace tensorlite::detail::cpu {

std::unique_ptr<LibraryConvolution> onednn_convolution(const ConvolutionShape& /*shape*/) {
  return nullptr;
}

std::vector<std::string> library_names() { return {"Highway", "Eigen"}; }

}  // namespace tensorlite::detail::cpu
