#include "backends/cuda/step/tile_kernel.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cuda/check.h"
#include "core/memory.h"

namespace tensorlite::detail::cuda {
namespace {

// These bounds are estimates from launch and memory costs, not measurements.
constexpr std::int64_t least_tile_rows = 4;
constexpr std::int64_t most_whole_work = 1 << 12;  // Of one step that a block does for all.
constexpr std::int64_t most_tile_work = 1 << 20;   // Beyond it, cuBLAS wins back its launches.
constexpr std::int64_t most_part_elements = 1 << 21;
constexpr std::size_t most_steps = 160;

std::int64_t work_of(const TileStep& step) {
  return std::int64_t{step.sizes[0]} * step.sizes[1] * step.sizes[2];
}

}  // namespace

bool TileKernel::can_take(const Program& program, Instructions whole) {
  constexpr std::size_t most = 32;
  return whole.size() <= most &&
         std::all_of(whole.begin(), whole.end(), [&](const Instruction& each) {
           const auto drafts = tile_steps(program, each);
           return drafts && std::all_of(drafts->begin(), drafts->end(), [](const TileDraft& draft) {
                    return work_of(draft.step) <= most_whole_work;
                  });
         });
}

std::unique_ptr<TileKernel> TileKernel::make(Gpu& gpu, const Program& program, Instructions before,
                                             Instructions rows, Instructions after,
                                             const std::vector<bool>& is_needed_later) {
  std::unique_ptr<TileKernel> kernel(new TileKernel(gpu, program));
  if (!kernel->add_steps(before) || !kernel->add_steps(rows)) {
    return nullptr;
  }
  kernel->first_last_step_ = kernel->steps_.size();
  if (!kernel->choose_tile()) {
    return nullptr;
  }
  kernel->add_sums_read_by(rows, after);
  if (!kernel->add_steps(after) || kernel->steps_.size() > most_steps ||
      !kernel->place(is_needed_later)) {
    return nullptr;
  }
  kernel->place_barriers();
  return kernel;
}

bool TileKernel::add_steps(Instructions instructions) {
  for (const Instruction& instruction : instructions) {
    std::optional<std::vector<TileDraft>> drafts = tile_steps(*program_, instruction);
    if (!drafts) {
      return false;
    }
    for (TileDraft& draft : *drafts) {
      std::vector<Side> sides(draft.accesses.size(), Side::value);
      sides[0] = program_->is_partial(instruction.outputs[0].value) ? Side::own_part : Side::value;
      steps_.push_back({std::move(draft), std::move(sides)});
    }
  }
  return true;
}

bool TileKernel::choose_tile() {
  std::int64_t work_per_row = 0;
  std::int64_t part_elements = 1;
  for (const Step& step : steps_) {
    // A batch gets the same kernels, and so the same bits, whether it is gathered here or sent.
    const bool counts =
        step.draft.step.rows_index >= 0 && step.draft.step.kind != TileStep::Kind::lookup;
    work_per_row += counts ? work_of(step.draft.step) : 0;
    if (step.sides[0] == Side::own_part) {
      part_elements += program_->graph[step.draft.accesses[0].root].layout.numel();
    }
  }
  const std::int64_t rows = program_->schedule.rows;
  const std::int64_t most_blocks =
      std::clamp<std::int64_t>(most_part_elements / part_elements, 1, gpu_->multiprocessors);
  tile_rows_ = std::max(std::min(least_tile_rows, rows), ceil_div(rows, most_blocks));
  blocks_ = static_cast<int>(ceil_div(rows, tile_rows_));
  return work_per_row * tile_rows_ <= most_tile_work;
}

void TileKernel::add_sums_read_by(Instructions rows, Instructions after) {
  for (const Instruction& made : rows) {
    const int root = made.outputs[0].value;
    const auto reads = [&](const Instruction& instruction) {
      return std::any_of(instruction.inputs.begin(), instruction.inputs.end(),
                         [&](Use use) { return program_->graph[use.value].root == root; });
    };
    if (!program_->is_partial(root) || std::none_of(after.begin(), after.end(), reads)) {
      continue;
    }
    const Layout& layout = program_->graph[root].layout;
    TileDraft draft;
    draft.step.kind = TileStep::Kind::sum;
    draft.step.is_integer = layout.dtype == int64;
    draft.step.sizes[0] = static_cast<int>(layout.numel());
    draft.step.sizes[2] = blocks_;
    draft.accesses = {{root, 0, {1, 0, 0}},
                      {root, 0, {1, 0, part_bytes(root) / element_size(layout.dtype)}}};
    summed_.insert(root);
    steps_.push_back({std::move(draft), {Side::value, Side::all_parts}});
  }
}

bool TileKernel::place(const std::vector<bool>& is_needed_later) {
  // The block that ends last has only its own tile in shared memory.
  std::set<int> read_whole;
  std::set<int> made;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const std::vector<TileAccess>& accesses = steps_[index].draft.accesses;
    made.insert(accesses[0].root);
    for (std::size_t operand = 1; index >= first_last_step_ && operand < accesses.size();
         ++operand) {
      read_whole.insert(accesses[operand].root);
    }
  }
  int limit = 0;
  TENSORLITE_CUDA(cudaDeviceGetAttribute, &limit, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                  gpu_->index);
  limit -= 1 << 10;  // For the kernel's own.
  room_ = limit - shape_of_code().code_bytes;

  std::set<int> inputs;
  for (const Step& step : steps_) {
    for (const TileAccess& access : step.draft.accesses) {
      if (access.root >= 0 && !made.contains(access.root)) {
        inputs.insert(access.root);
      }
    }
    const int root = step.draft.accesses[0].root;
    const bool has_rows = program_->schedule.placements[root].output_axis() != no_axis;
    if (step.sides[0] == Side::value && !is_needed_later[root] && !shared_.contains(root) &&
        !(has_rows && read_whole.contains(root))) {
      const std::int64_t bytes = program_->graph[root].layout.bytes();
      shared_[root] = {value_bytes_, has_rows};
      value_bytes_ += round_up(has_rows ? bytes / program_->schedule.rows * tile_rows_ : bytes, 16);
    }
  }
  if (value_bytes_ > room_) {
    return false;
  }
  std::vector<Step> loads;
  for (const int root : inputs) {
    load_if_it_fits(root, loads);
  }
  first_last_step_ += loads.size();
  steps_.insert(steps_.begin(), loads.begin(), loads.end());
  gpu_->use();
  allow_tile_memory(limit);
  return true;
}

/// Weights and the tile's rows are all asked for at the start, so that their waits overlap.
void TileKernel::load_if_it_fits(int root, std::vector<Step>& loads) {
  const Layout& layout = program_->graph[root].layout;
  if (layout.dtype != float32 || layout.rank() > 2 || !layout.is_contiguous()) {
    return;
  }
  // With an odd pitch, neither lines nor columns collide in the memory's banks.
  const std::int64_t width = layout.rank() == 2 ? layout.shape[1] : 1;
  const std::int64_t lines = layout.numel() / width;
  const std::int64_t lines_per_row = lines / program_->schedule.rows;
  std::set<bool> cuts;
  for (const Step& step : steps_) {
    const TileStep& own = step.draft.step;
    for (const TileAccess& access : step.draft.accesses) {
      if (access.root != root) {
        continue;
      }
      std::int64_t reach = (access.offset - layout.offset) % width;
      for (int index = 0; index < 3; ++index) {
        const bool is_open = own.rows_index == index || (index == 2 && own.sizes[2] == 1);
        reach += access.strides[index] % width * (is_open ? width : own.sizes[index] - 1);
      }
      const bool is_tile =
          lines % program_->schedule.rows == 0 && access.per_row == lines_per_row * width;
      if (reach >= width || own.kind == TileStep::Kind::lookup ||
          (access.per_row != 0 && !is_tile)) {
        return;
      }
      cuts.insert(access.per_row != 0);
    }
  }
  const bool is_cut = *cuts.begin();
  const std::int64_t pitch = width | 1;
  const std::int64_t bytes =
      round_up((is_cut ? lines_per_row * tile_rows_ : lines) * pitch * 4, 16);
  constexpr std::int64_t code_bytes = sizeof(TileStep) + 2 * sizeof(TileOperand);
  if (cuts.size() > 1 || value_bytes_ + bytes + code_bytes > room_) {
    return;
  }
  shared_[root] = {value_bytes_, is_cut, width, pitch, true};
  value_bytes_ += bytes;
  room_ -= code_bytes;
  TileDraft draft;
  draft.step.kind = TileStep::Kind::load;
  draft.step.sizes[0] = static_cast<int>(is_cut ? lines_per_row : lines);
  draft.step.sizes[1] = static_cast<int>(width);
  draft.step.rows_index = is_cut ? 0 : -1;
  draft.accesses.assign(2,
                        {root, layout.offset, {width, 1, 0}, is_cut ? lines_per_row * width : 0});
  loads.push_back({std::move(draft), {Side::value, Side::global}});
}

/// No memory is used twice, so a step has to wait only for what it reads.
void TileKernel::place_barriers() {
  std::set<int> written;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    TileDraft& draft = steps_[index].draft;
    if (index == first_last_step_) {
      written.clear();
    }
    for (std::size_t operand = 1; operand < draft.accesses.size(); ++operand) {
      if (written.contains(draft.accesses[operand].root)) {
        draft.step.waits = true;
        written.clear();
      }
    }
    written.insert(draft.accesses[0].root);
  }
}

bool TileKernel::keeps_to_itself(int root) const {
  const auto found = shared_.find(root);
  return found != shared_.end() && !found->second.is_loaded;
}

std::int64_t TileKernel::part_bytes(int root) const {
  constexpr std::int64_t line = 128;
  return round_up(program_->graph[root].layout.bytes(), line);
}

TileLaunch TileKernel::shape_of_code() const {
  std::size_t operands = 0;
  std::size_t links = 0;
  for (const Step& step : steps_) {
    operands += step.draft.accesses.size();
    links += step.draft.links.size();
  }
  TileLaunch launch;
  launch.operands_offset = static_cast<int>(steps_.size() * sizeof(TileStep));
  launch.links_offset = static_cast<int>(launch.operands_offset + operands * sizeof(TileOperand));
  launch.code_bytes =
      static_cast<int>(round_up(launch.links_offset + links * sizeof(TileLink), 16));
  launch.first_last_step = static_cast<int>(first_last_step_);
  launch.step_count = static_cast<int>(steps_.size());
  launch.rows = static_cast<int>(program_->schedule.rows);
  launch.tile_rows = static_cast<int>(tile_rows_);
  return launch;
}

TileOperand TileKernel::operand(const TileAccess& access, Side side,
                                std::span<std::byte* const> values,
                                std::span<std::byte* const> parts) const {
  TileOperand operand;
  std::copy(access.strides.begin(), access.strides.end(), operand.strides);
  if (access.root < 0) {
    operand.address = access.offset;
    operand.bytes_per_block = static_cast<int>(access.per_row * tile_rows_);
    return operand;
  }
  const Layout& root = program_->graph[access.root].layout;
  const std::int64_t size = element_size(root.dtype);
  operand.dtype = root.dtype;
  const auto found = shared_.find(access.root);
  if (side == Side::value && found != shared_.end()) {
    const Shared& shared = found->second;
    const auto spread = [&](std::int64_t at) {
      return at / shared.width * shared.pitch + at % shared.width;
    };
    std::transform(access.strides.begin(), access.strides.end(), operand.strides, spread);
    operand.is_shared = true;
    operand.bytes_per_block =
        shared.is_tile ? 0 : static_cast<int>(access.per_row * tile_rows_ * size);
    operand.address = shared.offset + spread(access.offset - root.offset) * size;
    return operand;
  }
  const bool is_part = side == Side::own_part || side == Side::all_parts;
  operand.address = reinterpret_cast<std::uintptr_t>((is_part ? parts : values)[access.root]) +
                    access.offset * size;
  operand.bytes_per_block = static_cast<int>(
      side == Side::own_part ? part_bytes(access.root) : access.per_row * tile_rows_ * size);
  return operand;
}

DeviceBlock TileKernel::bind(std::span<std::byte* const> values, std::span<std::byte* const> parts,
                             const std::vector<bool>& is_checked) const {
  const TileLaunch shape = shape_of_code();
  std::vector<std::byte> code(shape.code_bytes + sizeof(unsigned));  // Then the count of blocks.
  const auto write = [&](std::size_t offset, std::size_t index, const auto& item) {
    std::memcpy(code.data() + offset + index * sizeof item, &item, sizeof item);
  };
  std::int16_t operands = 0;
  std::int16_t links = 0;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const TileDraft& draft = steps_[index].draft;
    const std::vector<Side>& sides = steps_[index].sides;
    TileStep step = draft.step;
    step.is_checked = sides[0] == Side::own_part && is_checked[draft.accesses[0].root];
    step.first_operand = operands;
    step.operand_count = static_cast<std::int16_t>(sides.size());
    step.first_link = links;
    step.link_count = static_cast<std::int16_t>(draft.links.size());
    write(0, index, step);
    for (std::size_t each = 0; each < sides.size(); ++each) {
      TileOperand own = operand(draft.accesses[each], sides[each], values, parts);
      own.address += own.is_shared ? shape.code_bytes : 0;
      write(shape.operands_offset, operands++, own);
    }
    for (const TileLink& link : draft.links) {
      write(shape.links_offset, links++, link);
    }
  }
  return DeviceBlock::copy_of(*gpu_, code.data(), std::ssize(code));
}

void TileKernel::launch(const DeviceBlock& code, Status* status, bool checks) const {
  TileLaunch launch = shape_of_code();
  launch.code = code.data();
  launch.ended = reinterpret_cast<unsigned*>(code.data() + launch.code_bytes);
  launch.status = status;
  launch.largest_part =
      checks ? std::numeric_limits<float>::max() / static_cast<float>(blocks_ + 1) : 0;
  launch_tiles(launch, blocks_, static_cast<int>(launch.code_bytes + value_bytes_), gpu_->stream);
}

}  // namespace tensorlite::detail::cuda
