#include "backends/cuda/step/tile_kernel.h"

#include <algorithm>
#include <cstddef>

#include "backends/cuda/copies.h"
#include "backends/cuda/step/mailer.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

constexpr std::size_t words_before_operands = 3;
constexpr unsigned none_ended = 0;

std::vector<Operand> operands_of(const TilePlan& plan) {
  std::vector<Operand> operands;
  for (const bool is_made : {false, true}) {
    for (const auto& [root, home] : plan.homes) {
      if (home.is_made == is_made && home.is_global) {
        operands.push_back({root});
      }
      if (home.is_made == is_made && home.has_parts) {
        operands.push_back({root, true});
      }
    }
  }
  return operands;
}

/// Enough for all inputs but the weights, the places of what is kept, and a few rules of updates.
std::int64_t mail_words_for(const Program& program, std::size_t operands) {
  constexpr std::int64_t header = 3;
  std::int64_t words = 40 + std::ssize(program.goals.kept);
  for (const Node& node : program.graph) {
    if (node.op == Op::input && !node.is_parameter) {
      const std::int64_t bytes = extent_bytes(node.layout);
      words += header + (bytes <= Mailer::most_in_argument ? ceil_div(bytes, 8) : 0);
    }
  }
  return std::min(round_up(words, 64),
                  std::ssize(Mail().words) - static_cast<std::int64_t>(operands));
}

}  // namespace

TileKernel::TileKernel(Gpu& gpu, const Program& program, const TilePlan& plan)
    : operands_(operands_of(plan)),
      reads_(std::ranges::count_if(
          plan.homes,
          [](const auto& each) { return !each.second.is_made && each.second.is_global; })),
      blocks_(plan.blocks),
      rows_(program.schedule.rows),
      mail_words_(mail_words_for(program, operands_.size())),
      kernel_(gpu, write_tile_kernel(program, plan, operands_, mail_words_)),
      ended_(DeviceBlock::copy_of(gpu, &none_ended, sizeof none_ended)) {}

TileKernel::Launch::Launch(const TileKernel& kernel, std::span<std::byte* const> addresses,
                           bool checks_results)
    : kernel_(&kernel),
      given_{word_of(kernel.ended_.data()), checks_results ? 1U : 0U, kernel.rows_} {
  for (const std::byte* address : addresses) {
    given_.push_back(word_of(address));
  }
}

cudaKernelNodeParams TileKernel::Launch::parameters(const Mail& mail) {
  words_ = given_;
  const auto reads = words_.begin() + words_before_operands;
  for (std::int64_t at = 0; at < mail.used;) {
    const std::uint64_t to = mail.words[at];
    const std::uint64_t from = mail.words[at + 1];
    const auto bytes = static_cast<std::int64_t>(mail.words[at + 2]);
    at += 3;
    std::replace(reads, reads + static_cast<std::ptrdiff_t>(kernel_->reads_), to,
                 from != 0 ? from : offsetof(Mail, words) + at * sizeof(std::uint64_t));
    at += from == 0 ? ceil_div(bytes, 8) : 0;
  }
  arguments_.assign(1, const_cast<Mail*>(&mail));
  for (std::uint64_t& word : words_) {
    arguments_.push_back(&word);
  }
  return kernel_->kernel_.parameters(kernel_->blocks_, arguments_.data());
}

void TileKernel::Launch::queue(const Mail& mail, cudaStream_t stream) {
  kernel_->kernel_.launch(kernel_->blocks_, parameters(mail).kernelParams, stream);
}

}  // namespace tensorlite::detail::cuda
