#include "io/shards.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <locale>
#include <sstream>

#include "io/files.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t least_shard_bytes = 64 << 20;
constexpr std::int64_t most_shards = 16;  // Of one tensor. A loaded one keeps its files open.
constexpr std::int64_t chunk_bytes = 1 << 20;

fs::path folder_of(const fs::path& checkpoint) { return checkpoint.string() + ".shards"; }

std::string file_name(std::int64_t generation, std::int64_t number) {
  return text("{}-{}.safetensors", generation, number);
}

/// 0 for a file that is not a shard.
std::int64_t generation_of(const fs::path& file) {
  const std::string name =
      (file.extension() == partial_suffix ? file.stem() : file.filename()).string();
  const char* const end = name.data() + name.size();
  std::int64_t generation = 0;
  std::int64_t number = 0;
  const char* const dash = std::from_chars(name.data(), end, generation).ptr;
  std::from_chars(std::min(dash + 1, end), end, number);
  return name == file_name(generation, number) ? generation : 0;
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code no_folder;
  return {fs::directory_iterator(folder, no_folder), {}};
}

/// That of a safetensors file whose one tensor is called "rows".
std::string header_for(DType dtype, std::int64_t rows, std::int64_t width) {
  std::string json =
      text(R"({{"rows":{{"data_offsets":[0,{}],"dtype":"{}","shape":[{},{}]}}}})",
           rows * width * element_size(dtype), dtype == float32 ? "F32" : "F64", rows, width);
  json.resize(round_up(std::ssize(json), 8), ' ');
  const std::uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json;
}

/// The XXH64 of `bytes` bytes that `read(first, chunk)` gives.
template <class Read>
std::uint64_t hash_chunks(std::int64_t bytes, const Read& read) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  std::vector<std::byte> chunk;
  for (std::int64_t first = 0; first < bytes; first += chunk_bytes) {
    chunk.resize(std::min(chunk_bytes, bytes - first));
    read(first, std::span(chunk));
    XXH64_update(&state, chunk.data(), chunk.size());
  }
  return XXH64_digest(&state);
}

class Shards final : public Source, public std::enable_shared_from_this<Shards> {
 public:
  /// The file ends with the tensor's next `bytes` bytes.
  void add(const fs::path& path, std::int64_t bytes) {
    starts_.push_back(starts_.back() + bytes);
    files_.emplace_back(path);
  }
  [[nodiscard]] std::uint64_t last_file_bytes() const { return files_.back().size(); }

  void read(std::int64_t first, std::span<std::byte> values) const override {
    while (!values.empty()) {
      const auto end = std::upper_bound(starts_.begin(), starts_.end(), first);
      const InputFile& file = files_[end - starts_.begin() - 1];
      const std::span some = values.first(std::min(std::ssize(values), *end - first));
      file.read_at(file.size() - (*end - first), some);
      first += std::ssize(some);
      values = values.subspan(some.size());
    }
  }
  [[nodiscard]] std::shared_ptr<const Source> frozen() const override { return shared_from_this(); }

 private:
  std::vector<std::int64_t> starts_{0};
  std::deque<InputFile> files_;
};

}  // namespace

ShardWriter::ShardWriter(const fs::path& checkpoint)
    : checkpoint_(checkpoint), folder_(folder_of(checkpoint)) {
  for (const fs::path& file : files_in(folder_)) {
    generation_ = std::max(generation_, generation_of(file) + 1);
  }
}

bool ShardWriter::write(const std::string& name, const Tensor& tensor) {
  const bool is_table = tensor.defined() && tensor.dim() == 2 && tensor.numel() > 0 &&
                        (tensor.dtype() == float32 || tensor.dtype() == float64) &&
                        name.find('\n') == std::string::npos && source_of(tensor);
  const std::shared_ptr<const Source> source = is_table ? source_of(tensor)->frozen() : nullptr;
  if (!source) {
    return false;
  }
  std::error_code told_by_the_file;
  fs::create_directory(folder_, told_by_the_file);
  const std::int64_t rows = tensor.size(0);
  const std::int64_t row_bytes = tensor.size(1) * element_size(tensor.dtype());
  const std::int64_t shard_rows =
      std::max(ceil_div(least_shard_bytes, row_bytes), ceil_div(rows, most_shards));
  const auto shards = std::make_shared<Shards>();
  index_ += text("{} {} {} {}\n", tensor.dtype(), rows, tensor.size(1), name);
  for (std::int64_t row = 0; row < rows; row += shard_rows) {
    const std::int64_t count = std::min(shard_rows, rows - row);
    const fs::path path = folder_ / file_name(generation_, files_);
    inherit_permissions(path, checkpoint_);
    DurableFile file(path);
    file.write(header_for(tensor.dtype(), count, tensor.size(1)));
    const std::uint64_t hash =
        hash_chunks(count * row_bytes, [&](std::int64_t first, std::span<std::byte> chunk) {
          source->read(row * row_bytes + first, chunk);
          file.write(chunk);
        });
    file.commit();
    shards->add(path, count * row_bytes);
    index_ += text("{} {} {} {:016x}\n", generation_, files_++, count, hash);
  }
  sync_folder(folder_.has_parent_path() ? folder_.parent_path() : ".");
  saved_.emplace_back(source, shards);
  return true;
}

void ShardWriter::commit() {
  for (const auto& saved : saved_) {
    saved.first->was_saved(saved.second);
  }
  std::error_code ignored;  // The next save tries again.
  for (const fs::path& file : files_in(folder_)) {
    if (generation_of(file) > 0 && generation_of(file) != generation_) {
      fs::remove(file, ignored);
    }
  }
  if (files_ == 0 && fs::is_directory(fs::symlink_status(folder_, ignored))) {
    fs::remove(folder_, ignored);  // Only if it is empty.
  }
}

StateDict load_shards(const fs::path& checkpoint, const std::string& index) {
  const auto require = [](bool holds, const fs::path& file) {
    if (!holds) {
      fail(
          "{}: this part of a checkpoint is damaged. Use another copy, or remove the checkpoint to "
          "start afresh.",
          file.string());
    }
  };
  std::istringstream lines(index);
  lines.imbue(std::locale::classic());
  StateDict tables;
  for (std::string dtype_name; lines >> dtype_name;) {
    std::int64_t rows = 0;
    std::int64_t width = 0;
    std::string name;
    require(std::getline((lines >> rows >> width).ignore(), name) && rows > 0 && width > 0 &&
                rows < (std::int64_t{1} << 56) / width,
            checkpoint);
    const DType dtype = dtype_name == "float32" ? float32 : float64;
    const std::int64_t row_bytes = width * element_size(dtype);
    const auto shards = std::make_shared<Shards>();
    for (std::int64_t row = 0, count = 0; row < rows; row += count) {
      std::int64_t generation = 0;
      std::int64_t number = 0;
      std::uint64_t hash = 0;
      require(lines >> generation >> number >> count >> std::hex >> hash >> std::dec && count > 0 &&
                  count <= rows - row,
              checkpoint);
      const fs::path path = folder_of(checkpoint) / file_name(generation, number);
      shards->add(path, count * row_bytes);
      const auto read = [&](std::int64_t first, std::span<std::byte> chunk) {
        shards->read(row * row_bytes + first, chunk);
      };
      require(
          shards->last_file_bytes() == header_for(dtype, count, width).size() + count * row_bytes &&
              hash_chunks(count * row_bytes, read) == hash,
          path);
    }
    tables[name] = lazy_tensor({rows, width}, dtype, shards);
  }
  return tables;
}

}  // namespace tensorlite::detail
