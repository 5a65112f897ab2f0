// Some lanes share each row, and go over it once for each reduction that depends on another. Each
// of those passes computes what it needs from the inputs again. For rows of a few thousand elements
// the loops are unrolled, and the compiler keeps the values in registers instead. The text does not
// depend on the number of rows, so batches of other sizes and lengths share their kernels.

#include "backends/cuda/generated/row_source.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/copies.h"
#include "backends/cuda/generated/source.h"
#include "backends/cuda/kernels/grid.h"
#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

using Extent = RowStep::Extent;
using Term = RowGraph::Term;

bool is_reduction(const Term& term) {
  return term.op == Op::sum || term.op == Op::amax || term.op == Op::amin;
}

bool reads_terms(const Term& term) { return term.op != Op::input && term.op != Op::uniform; }

class Writer {
 public:
  explicit Writer(const RowGraph& graph) : graph_(graph), terms_(graph.terms) {
    for (const Term& term : terms_) {
      int level = 0;
      for (std::size_t index = 0; reads_terms(term) && index < term.operands.size(); ++index) {
        level = std::max(level, levels_[term.operands[index]]);
      }
      levels_.push_back(level + (is_reduction(term) && term.extent == Extent::rows ? 1 : 0));
    }
    share_out();
  }

  RowKernelSource write() {
    std::int64_t reach = graph_.size;
    for (const Layout& input : graph_.inputs) {
      reach = std::max(reach, extent_bytes(input) / element_size(input.dtype));
    }
    add("using T = {};\nusing Index = {};", type_name(graph_.arithmetic), index_type(reach));
    add("const unsigned left = blockIdx.y * {}U;", lanes_ * turns_ * run_);
    for_each_term(Extent::columns,
                  [&](int term) { add("Run<T, {}> v{}[{}] = {{}};", run_, term, turns_); });

    add("for (Index top = Index{{blockIdx.x}} * {0}; top < rows; top += Index{{gridDim.x}} * {0}) "
        "{{",
        groups_);
    add("const bool is_live = top + threadIdx.x / {} < rows;", lanes_);
    add("const Index row = is_live ? top + threadIdx.x / {} : top;", lanes_);
    for (int level = 0; level <= std::ranges::max(levels_); ++level) {
      write_row_terms(level);
      write_pass(level);
    }
    add("}}");

    const std::int64_t part = round_up(width_, 32);
    std::int64_t shared = lanes_ > warp_threads ? lanes_ / warp_threads : 0;
    for_each_result(Extent::columns, [&](std::size_t result, int term) {
      add("store_columns<{}, {}>(out{} + Index{{blockIdx.x}} * {} + left, {} - left, v{});", lanes_,
          groups_, result, part, width_, term);
      shared = groups_ > 1 ? groups_ * lanes_ * turns_ * run_ : shared;
    });
    return {{"rows", static_cast<unsigned>(lanes_ * groups_), parameters(), indented(body_), "",
             shared * element_size(float32)},
            graph_.size / width_,
            groups_,
            static_cast<unsigned>(ceil_div(width_, lanes_ * turns_ * run_)),
            part};
  }

 private:
  void share_out() {
    const bool has_rows = std::ranges::any_of(
        terms_, [](const Term& term) { return term.extent != Extent::elements; });
    const std::int64_t length = has_rows ? graph_.width : graph_.size;
    run_ = graph_.arithmetic == float32 && length % 4 == 0 ? 4 : 1;
    width_ = has_rows ? graph_.width : run_;

    const auto runs = static_cast<std::uint64_t>(width_ / run_);
    lanes_ = std::min<std::int64_t>(static_cast<std::int64_t>(std::bit_ceil(runs)), warp_threads);
    if (std::ranges::max(levels_) > 0) {  // A block has whole rows.
      constexpr std::int64_t usual_turns = 4;
      while (lanes_ < block_threads && lanes_ * usual_turns * run_ < width_) {
        lanes_ *= 2;
      }
      turns_ = ceil_div(width_, lanes_ * run_);
    }
    groups_ = lanes_ > warp_threads ? 1 : block_threads / lanes_;
  }

  [[nodiscard]] std::string parameters() const {
    std::string list;
    for (std::size_t index = 0; index < graph_.inputs.size(); ++index) {
      list += text("const {}* __restrict__ in{}, ", type_name(graph_.inputs[index].dtype), index);
    }
    for (std::size_t index = 0; index < graph_.results.size(); ++index) {
      list +=
          text("{}* __restrict__ out{}, ", type_name(terms_[graph_.results[index]].dtype), index);
    }
    list += "Status* status, std::uint64_t rows";
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      list += terms_[term].op == Op::uniform ? text(", std::uint64_t first{}", term) : "";
    }
    return list;
  }

  [[nodiscard]] Walk walk_of(int input) const {
    return {graph_.inputs[input].shape, graph_.inputs[input].strides};
  }

  /// Defines a term that is no reduction, for element or row number `index`.
  void define(int number, std::string_view index) {
    const Term& term = terms_[number];
    const int first = term.operands[0];
    if (term.op == Op::input) {
      add("const T v{} = converted<T>(in{}[{}]);", number, first, walk_of(first).offset(index));
    } else if (term.op == Op::uniform) {
      add("const T v{0} = uniform_element<T>(in{1}[0], first{0} + {2});", number, first, index);
    } else {
      std::vector<std::string> operands;
      for (const int operand : term.operands) {
        operands.push_back(text("v{}", operand));
      }
      body_ += formula_check(term.op, graph_.arithmetic, operands);
      add("const T v{} = {};", number, formula(term.op, graph_.arithmetic, term.dtype, operands));
    }
  }

  void write_row_terms(int level) {
    for_each_term(Extent::rows, [&](int term) {
      if (levels_[term] == level && is_reduction(terms_[term])) {
        add("v{0} = across_lanes<Op::{1}, {2}>(v{0});", term, name_of(terms_[term].op), lanes_);
      } else if (levels_[term] == level) {
        define(term, "row");
      }
    });
    for_each_result(Extent::rows, [&](std::size_t result, int term) {
      if (levels_[term] == level) {
        add("if (is_live && left == 0 && threadIdx.x % {} == 0) out{}[row] = converted<{}>(v{});",
            lanes_, result, type_name(terms_[term].dtype), term);
      }
    });
  }

  /// The reductions that a pass adds to, and the elements that it computes for those or to store.
  [[nodiscard]] std::vector<bool> work_of(int level) const {
    std::vector<bool> is_done(terms_.size());
    for (std::size_t number = terms_.size(); number-- > 0;) {
      const Term& term = terms_[number];
      const bool is_stored = term.extent == Extent::elements && levels_[number] == level &&
                             std::ranges::count(graph_.results, number) > 0;
      if (is_stored || (is_reduction(term) && levels_[term.operands[0]] == level)) {
        is_done[number] = true;
      }
      for (const int operand : term.operands) {
        if (is_done[number] && reads_terms(term) && terms_[operand].extent == Extent::elements) {
          is_done[operand] = true;
        }
      }
    }
    return is_done;
  }

  [[nodiscard]] bool is_read_in_runs(const Term& term) const {
    return term.op == Op::input && run_ > 1 && graph_.inputs[term.operands[0]].offset % run_ == 0 &&
           walk_of(term.operands[0]).has_runs(run_);
  }

  void write_pass(int level) {
    const std::vector<bool> is_done = work_of(level);
    if (std::ranges::count(is_done, true) == 0) {
      return;
    }
    for_each_term(Extent::rows, [&](int term) {
      if (is_done[term]) {
        const Op op = terms_[term].op;
        add("T v{} = {};", term,
            op == Op::sum    ? "0"
            : op == Op::amax ? "-infinity()"
                             : "infinity()");
      }
    });

    constexpr std::int64_t most_unrolled = 8;
    add("#pragma unroll {}", turns_ <= most_unrolled ? turns_ : 2);
    add("for (unsigned turn = 0; turn < {}; ++turn) {{", turns_);
    add("const unsigned column = left + (turn * {0} + threadIdx.x % {0}) * {1};", lanes_, run_);
    if (width_ % (lanes_ * run_) != 0) {
      add("if (column >= {}) continue;", width_);
    }
    add("const Index start = row * {} + column;", width_);
    for_each_term(Extent::elements, [&](int term) {
      if (is_done[term] && is_read_in_runs(terms_[term])) {
        const int input = terms_[term].operands[0];
        add("const auto x{} = load_run<T, {}>(in{} + ({}));", term, run_, input,
            walk_of(input).offset("start"));
      }
    });
    const auto for_each_stored = [&](auto visit) {
      for_each_result(Extent::elements, [&](std::size_t result, int term) {
        if (levels_[term] == level) {
          visit(result, term);
        }
      });
    };
    for_each_stored([&](std::size_t result, int) { add("Run<T, {}> y{};", run_, result); });

    add("#pragma unroll\nfor (unsigned k = 0; k < {}; ++k) {{", run_);
    for (int term = 0; term < std::ssize(terms_); ++term) {
      if (is_done[term]) {
        write_element(term);
      }
    }
    for_each_stored(
        [&](std::size_t result, int term) { add("y{}.values[k] = v{};", result, term); });
    add("}}");
    for_each_stored([&](std::size_t result, int) {
      add("if (is_live) store_run(out{0} + start, y{0});", result);
    });
    add("}}");
  }

  void write_element(int number) {
    const Term& term = terms_[number];
    if (term.extent == Extent::columns) {
      add("v{}[turn].values[k] += is_live ? v{} : 0;", number, term.operands[0]);
    } else if (term.extent == Extent::rows) {
      add("v{0} = folded<Op::{1}>(v{0}, v{2});", number, name_of(term.op), term.operands[0]);
    } else if (is_read_in_runs(term)) {
      add("const T v{0} = x{0}.values[k];", number);
    } else {
      define(number, "(start + k)");
    }
  }

  template <class Visit>
  void for_each_term(Extent extent, Visit visit) const {
    for (int term = 0; term < std::ssize(terms_); ++term) {
      if (terms_[term].extent == extent) {
        visit(term);
      }
    }
  }

  template <class Visit>
  void for_each_result(Extent extent, Visit visit) const {
    for (std::size_t result = 0; result < graph_.results.size(); ++result) {
      if (terms_[graph_.results[result]].extent == extent) {
        visit(result, graph_.results[result]);
      }
    }
  }

  template <class... Arguments>
  void add(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
    body_ += text(format, arguments...) + '\n';
  }

  const RowGraph& graph_;
  const std::vector<Term>& terms_;
  std::vector<int> levels_;  // By term: the reductions along rows that lie before it, in series.
  std::int64_t run_ = 1;     // The elements that a thread takes at a time,
  std::int64_t turns_ = 1;   // and how often it does so in a row.
  std::int64_t lanes_ = 1;
  std::int64_t groups_ = 1;  // Of lanes, in a block.
  std::int64_t width_ = 1;
  std::string body_;
};

}  // namespace

RowKernelSource write_row_kernel(const RowGraph& graph) { return Writer(graph).write(); }

}  // namespace tensorlite::detail::cuda
