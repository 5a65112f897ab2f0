// In the text, `g7`, `p7` and `s7` are value 7 in global memory, in parts and in shared memory, and
// `v7` is the thread's element of it, which was `r7` before it took its dtype. `e` numbers a loop's
// elements, and `k` a sum's terms. The batch's size is an argument, so a last, shorter batch seldom
// needs a kernel of its own.

#include "backends/cuda/step/tile_source.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/generated/source.h"
#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

using Kind = TileStep::Kind;
using Loop = TilePlan::Loop;

class Writer {
 public:
  Writer(const Program& program, const TilePlan& plan) : program_(program), plan_(plan) {}

  KernelSource write(std::span<const Operand> operands, std::int64_t mail_words) {
    std::string parameters = text(
        "const __grid_constant__ BasicMail<{}> mail, unsigned* ended, std::uint64_t checks, "
        "std::uint64_t all_rows",
        mail_words);
    for (const Operand operand : operands) {
      const Node& node = program_.graph[operand.value];
      parameters += text(", {}{}* {}{}", plan_.homes.at(operand.value).is_made ? "" : "const ",
                         type_name(node.layout.dtype), operand.is_parts ? 'p' : 'g', operand.value);
      if (node.op == Op::input && !node.is_parameter) {
        add("g{0} = found_in(mail, g{0});", operand.value);
      }
    }
    const std::int64_t rows = program_.schedule.rows;
    add("Status* const status = mail.status;");
    add("const unsigned thread = threadIdx.x % {};", tile_threads);
    add("const unsigned top = blockIdx.x * {};", plan_.tile_rows);
    add("const unsigned rows = {}{};",
        rows % plan_.tile_rows == 0
            ? ""
            : text("all_rows - top < {} ? all_rows - top : ", plan_.tile_rows),
        plan_.tile_rows);
    for (const auto& [root, home] : plan_.homes) {
      if (home.shared >= 0) {
        write_shared(root, home);
      }
    }
    add("deliver(mail);\nwait_for_loads();");

    for (std::size_t phase = 0; phase < plan_.phases.size(); ++phase) {
      if (phase == plan_.last_block_phase) {
        add("if (!ends_last(ended, shared_at<unsigned>({}))) return;", plan_.shared_bytes - 4);
      } else {
        add("__syncthreads();");
      }
      for (const Loop& loop : plan_.phases[phase]) {
        write_loop(loop);
      }
    }
    return {"tiles",
            tile_threads,
            parameters,
            indented(body_),
            "#include \"backends/cuda/step/tiles.cuh\"\n",
            plan_.shared_bytes,
            true};
  }

 private:
  [[nodiscard]] const Layout& layout(int root) const { return program_.graph[root].layout; }

  void write_shared(int root, const TilePlan::Home& home) {
    add("auto* const s{} = shared_at<{}>({});", root,
        type_name(TilePlan::shared_dtype(layout(root).dtype)), home.shared);
    if (home.is_made) {
      return;
    }
    const std::int64_t count = layout(root).numel() / (home.is_tile ? program_.schedule.rows : 1);
    add("#pragma unroll 4");
    const std::string to = text("e / {0} * {1} + e % {0}", home.width, home.pitch);
    const std::string from = home.is_tile ? text("top * {} + e", count) : "e";
    add("for (unsigned e = thread; e < {}{}; e += {}) {};", count, home.is_tile ? " * rows" : "",
        tile_threads,
        home.cast_of >= 0 ? text("s{}[{}] = converted<float>({})", root, to, rounded(home, from))
                          : text("start_load(s{0} + {1}, g{0} + {2})", root, to, from));
  }

  [[nodiscard]] static std::string rounded(const TilePlan::Home& cast, std::string_view offset) {
    return text("converted<{}>(g{}[{}])", type_name(bfloat16), cast.cast_of, offset);
  }

  /// The offset of an access's element, or of its term number `term`.
  [[nodiscard]] std::string offset(const TileStep& step, const TileAccess& access,
                                   const TilePlan::Home& home, std::string_view term) const {
    const auto spread = [&](std::int64_t at) {
      return at / home.width * home.pitch + at % home.width;
    };
    Shape sizes = step.sizes;
    Shape strides = access.strides;
    std::ranges::transform(strides, strides.begin(), spread);
    if (step.has_rows) {
      sizes[0] *= plan_.tile_rows;
    }
    return Walk(sizes, strides).offset("e") +
           (access.offset != 0 ? text(" + {}", spread(access.offset)) : "") +
           (access.step != 0 && !term.empty() ? text(" + {} * {}", term, spread(access.step))
                                              : "") +
           (access.per_row != 0 && !home.is_tile ? text(" + top * {}", access.per_row) : "");
  }

  [[nodiscard]] std::string element(const TileStep& step, const TileAccess& access,
                                    std::string_view term = "k") const {
    const TilePlan::Home& home = plan_.homes.at(access.root);
    const bool is_shared = home.shared >= 0 && !access.is_in_parts;
    if (home.cast_of >= 0 && !is_shared) {
      return rounded(home, offset(step, access, {}, term));
    }
    return text("{}{}[{}]",
                access.is_in_parts ? 'p'
                : is_shared        ? 's'
                                   : 'g',
                access.root, offset(step, access, is_shared ? home : TilePlan::Home(), term));
  }

  [[nodiscard]] std::string read(const TileStep& step, std::size_t index, DType type,
                                 std::string_view term = "k") const {
    const TileAccess& access = step.accesses[index];
    return text("converted<{}>({})", type_name(type),
                TilePlan::is_at_hand(*loop_, step, access) ? text("v{}", access.root)
                                                           : element(step, access, term));
  }

  static std::string terms_of(const TileStep& step, int unrolled) {
    return text("#pragma unroll {}\nfor (unsigned k = 0; k < {}{}; ++k)", unrolled,
                step.accesses[1].is_in_parts ? "gridDim.x" : std::to_string(step.depth),
                step.sums_rows ? " * rows" : "");
  }

  /// Products come first, for several of a thread's elements at once, which share a factor.
  void write_loop(const Loop& loop) {
    constexpr std::int64_t most_at_once = 4;
    loop_ = &loop;
    const std::int64_t most = loop.count * (loop.has_rows ? plan_.tile_rows : 1);
    const bool multiplies = std::ranges::count(loop.steps, Kind::product, &TileStep::kind) > 0;
    const std::int64_t at_once =
        multiplies ? std::min(ceil_div(most, tile_threads), most_at_once) : 1;
    const std::string count = text("{}{}", loop.count, loop.has_rows ? " * rows" : "");
    const std::string each = text("#pragma unroll\nfor (unsigned n = 0; n < {}; ++n) {{", at_once);
    const bool is_even =
        at_once == 1 || (most % (at_once * tile_threads) == 0 &&
                         (!loop.has_rows || program_.schedule.rows % plan_.tile_rows == 0));

    add("#pragma unroll 1");
    add("for (unsigned base = thread; base < {}; base += {}) {{", count, at_once * tile_threads);
    for (const TileStep& step : loop.steps) {
      if (step.kind == Kind::product) {
        add("float sums{}[{}] = {{}};", step.accesses[0].root, at_once);
        add("{} {{\n{}", terms_of(step, 32 / static_cast<int>(at_once)), each);
        add("const unsigned e = {1}base + n * {0};", tile_threads,
            is_even ? "" : text("base + n * {} >= {} ? base : ", tile_threads, count));
        add("sums{}[n] += {} * {};\n}}\n}}", step.accesses[0].root, read(step, 1, float32),
            read(step, 2, float32));
      }
    }
    add("{}\nconst unsigned e = base + n * {};", each, tile_threads);
    if (!is_even) {
      add("if (e >= {}) break;", count);
    }
    for (const TileStep& step : loop.steps) {
      write_step(step);
    }
    add("}}\n}}");
  }

  void write_step(const TileStep& step) {
    const TileAccess& result = step.accesses[0];
    const DType dtype = layout(result.root).dtype;
    const TilePlan::Home& home = plan_.homes.at(result.root);
    // The pieces of one value share a name.
    add("{}{} r{} = 0;", step.is_piece ? "{\n" : "", type_name(step.arithmetic), result.root);
    write_value(step, text("r{}", result.root));
    add("const auto v{0} = converted<{1}>(r{0});", result.root, type_name(dtype));

    if (result.is_in_parts) {
      add("p{0}[blockIdx.x * {1} + e] = v{0};", result.root,
          TilePlan::part_bytes(layout(result.root)) / element_size(dtype));
      if (dtype == float32 && is_result(result.root)) {  // The sum of all parts has to be finite.
        add("if (checks != 0 && !(std::abs(v{}) * (gridDim.x + 1) <= {:e}F)) raise(status, "
            "{{FaultKind::gradient_not_finite}});",
            result.root, std::numeric_limits<float>::max());
      }
    } else if (home.is_global || home.shared >= 0) {
      add("{} = converted<{}>(v{});", element(step, result),
          type_name(home.is_global ? dtype : TilePlan::shared_dtype(dtype)), result.root);
    }
    body_ += step.is_piece ? "}\n" : "";
  }

  void write_value(const TileStep& step, const std::string& value) {
    const DType type = step.arithmetic;
    const auto is_in_range =
        text("is_in_range(status, Op::{}, index, {})", name_of(step.op), step.limit);
    switch (step.kind) {
      case Kind::formula:
        return write_formula(step, value);
      case Kind::product:
        return add("{} = sums{}[n]{};", value, step.accesses[0].root,
                   step.accesses.size() > 3 ? " + " + read(step, 3, type) : "");
      case Kind::reduction:
        add("{} = {};", value, step.op == Op::sum ? "0" : read(step, 1, type, ""));
        return add("{0} {1} = folded<Op::{2}>({1}, {3});", terms_of(step, 32), value,
                   name_of(step.op), read(step, 1, type));
      case Kind::softmax:
        add("{{\nfloat largest = -infinity(), total = 0;");
        add("{} largest = fmaxf(largest, {});", terms_of(step, 8), read(step, 2, type));
        add("{} total += expf({} - largest);", terms_of(step, 4), read(step, 2, type));
        add("const float own = {} - largest;", read(step, 1, type));
        return add("{} = {};\n}}", value,
                   step.op == Op::softmax ? "expf(own) / total" : "own - logf(total)");
      case Kind::lookup:
        return add("if (const std::int64_t index = {}; {}) {} = {};", read(step, 2, int64),
                   is_in_range, value, read(step, 1, type, "index"));
      case Kind::scatter: {
        TileAccess own{.strides = step.sizes};
        std::ranges::fill(own.strides, 0);
        own.strides[step.axis] = 1;
        add("{} = {};", value, step.accesses.size() > 3 ? read(step, 3, type) : "0");
        add("{} {{\nconst std::int64_t index = {};", terms_of(step, 4), read(step, 1, int64));
        return add("if ({0} && index == {1}) {2} = folded<Op::sum>({2}, {3});\n}}", is_in_range,
                   offset(step, own, {}, ""), value, read(step, 2, type));
      }
      case Kind::uniform:
        return add("{} = uniform_element<float>({}, 0ULL + {});", value, read(step, 1, int64),
                   offset(step, step.accesses[2], {}, ""));
    }
  }

  void write_formula(const TileStep& step, const std::string& value) {
    std::vector<std::string> operands;
    for (std::size_t index = 1; index < step.accesses.size(); ++index) {
      operands.push_back(read(step, index, step.arithmetic));
    }
    body_ += formula_check(step.op, step.arithmetic, operands);
    add("{} = {};", value, formula(step.op, step.arithmetic, step.arithmetic, operands));
  }

  [[nodiscard]] bool is_result(int root) const {
    return std::ranges::any_of(program_.goals.results,
                               [&](int value) { return program_.graph[value].root == root; });
  }

  template <class... Arguments>
  void add(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
    body_ += text(format, arguments...) + '\n';
  }

  const Program& program_;
  const TilePlan& plan_;
  const Loop* loop_ = nullptr;
  std::string body_;
};

}  // namespace

KernelSource write_tile_kernel(const Program& program, const TilePlan& plan,
                               std::span<const Operand> operands, std::int64_t mail_words) {
  return Writer(program, plan).write(operands, mail_words);
}

}  // namespace tensorlite::detail::cuda
