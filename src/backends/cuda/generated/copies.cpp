// Many copies in one launch: the casts of a step's weights, or the parts of a concatenation. Those
// that are written alike share their code, and the sizes are arguments.

#include "backends/cuda/copies.h"

#include <algorithm>
#include <vector>

#include "backends/cuda/generated/families.h"
#include "backends/cuda/generated/generated_kernel.h"
#include "backends/cuda/generated/source.h"
#include "backends/cuda/kernels/grid.h"
#include "core/fail.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

/// As the kernel declares it.
struct Copy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::int64_t runs = 0;
  unsigned first_block = 0;
  unsigned form = 0;
};

constexpr std::size_t most_copies = 120;  // An argument may take 4 KiB.

/// The statements that copy run number `run`, and the length of that.
std::pair<std::string, std::int64_t> form_of(const Layout& from, const Layout& to) {
  const Walk source(from.shape, from.strides);
  const Walk target(to.shape, to.strides);
  const bool has_runs =
      source.has_runs(4) && target.has_runs(4) && (from.offset | to.offset) % 4 == 0;
  const std::int64_t length = has_runs ? 4 : 1;
  return {text("const {} at = run * {};\n"
               "store_run(static_cast<{}*>(copy.to) + ({}), load_run<{}, {}>(static_cast<const "
               "{}*>(copy.from) + ({})));\n",
               index_type(std::max(extent_bytes(from), extent_bytes(to))), length,
               type_name(to.dtype), target.offset("at"), type_name(to.dtype), length,
               type_name(from.dtype), source.offset("at")),
          length};
}

class Copies final : public Kernel {
 public:
  Copies(const Gpu& gpu, std::span<const Layout> from, std::span<const Layout> to) {
    for (std::size_t first = 0; first < from.size(); first += most_copies) {
      const std::size_t count = std::min(most_copies, from.size() - first);
      add_launch(gpu, from.subspan(first, count), to.subspan(first, count));
    }
  }

  void launch(const Call& call) const override {
    std::size_t next = 0;
    for (const Launch& each : launches_) {
      std::vector<Copy> copies = each.copies;
      for (Copy& copy : copies) {
        copy.from = call.inputs[next];
        copy.to = call.result(next++);
      }
      void* argument = copies.data();
      each.kernel.launch(each.blocks, &argument, call.stream);
    }
  }

 private:
  struct Launch {
    GeneratedKernel kernel;
    std::vector<Copy> copies;
    unsigned blocks;
  };

  void add_launch(const Gpu& gpu, std::span<const Layout> from, std::span<const Layout> to) {
    std::vector<std::string> forms;
    std::vector<Copy> copies;
    std::string cases;
    unsigned blocks = 0;
    for (std::size_t index = 0; index < from.size(); ++index) {
      const auto [form, length] = form_of(from[index], to[index]);
      const auto number = static_cast<unsigned>(std::ranges::find(forms, form) - forms.begin());
      if (number == forms.size()) {
        forms.push_back(form);
        cases += text("if (copy.form == {}) {{\n{}}}\n", number, form);
      }
      copies.push_back({nullptr, nullptr, to[index].numel() / length, blocks, number});
      blocks += std::max<std::int64_t>(ceil_div(copies.back().runs, block_threads), 1);
    }

    const KernelSource source{
        "copies", block_threads, "const __grid_constant__ Copies all",
        indented(text(
            "unsigned low = 0;\n"
            "for (unsigned high = {}; high - low > 1;) {{\n"
            "const unsigned middle = (low + high) / 2;\n"
            "if (all.list[middle].first_block <= blockIdx.x) low = middle; else high = middle;\n"
            "}}\n"
            "const Copy& copy = all.list[low];\n"
            "const std::int64_t run = std::int64_t{{blockIdx.x - copy.first_block}} * {} + "
            "threadIdx.x;\n"
            "if (run >= copy.runs) return;\n{}",
            copies.size(), block_threads, cases)),
        text("struct Copy {{ const void* from; void* to; std::int64_t runs; unsigned first_block, "
             "form; }};\n"
             "struct Copies {{ Copy list[{}]; }};\n",
             copies.size())};
    launches_.push_back({{gpu, source}, std::move(copies), blocks});
  }

  std::vector<Launch> launches_;
};

}  // namespace

KernelPtr make_copies(Gpu& gpu, std::span<const Layout> from, std::span<const Layout> to) {
  return std::make_unique<Copies>(gpu, from, to);
}

}  // namespace tensorlite::detail::cuda
