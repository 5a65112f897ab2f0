#pragma once

#include <span>
#include <vector>

#include "compiler/exchange.h"
#include "compiler/program.h"
#include "core/memory.h"

namespace tensorlite::detail::cpu {

/// What processes that share a program give each other at the end of a stage of rows. All that is
/// of one dtype travels together.
class Meeting {
 public:
  struct Sum {
    std::span<const Part> parts;
    const Layout* layout;
    std::byte* total;
  };
  /// A contiguous value, of which each process has made its own rows.
  struct Gathered {
    std::byte* values;
    const Layout* layout;
    int axis;
  };

  explicit Meeting(const Schedule& schedule);

  void sum(Exchange& exchange, std::span<const Sum> sums);
  void gather(Exchange& exchange, std::span<const Gathered> values);

 private:
  Cut cut_;
  RowRange own_;
  std::vector<RowRange> subtrees_;
  Block staging_;
};

}  // namespace tensorlite::detail::cpu
