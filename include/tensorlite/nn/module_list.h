#pragma once

#include <tensorlite/nn/module.h>

#include <string>
#include <vector>

namespace tensorlite::nn {

/// A vector of modules of one type, whose members are named by position, as in "0.weight". It has
/// no `forward`: loop over it in yours.
template <class Layer>
class ModuleList : public Module<ModuleList<Layer>>, public std::vector<Layer> {
 public:
  using std::vector<Layer>::vector;

  void members(Members& members) {
    for (std::size_t index = 0; index < this->size(); ++index) {
      members.module(std::to_string(index), (*this)[index]);
    }
  }
};

}  // namespace tensorlite::nn
