#pragma once

// The tables of a checkpoint that are too large to pass through memory. They lie in a folder beside
// it, as files of whole rows, and the checkpoint has an index of them.

#include <filesystem>
#include <string>

#include "core/source.h"

namespace tensorlite::detail {

/// Writes new shards, which leave the old checkpoint whole until `commit`.
class ShardWriter {
 public:
  explicit ShardWriter(const std::filesystem::path& checkpoint);

  /// False, with nothing done, for a tensor that belongs in the checkpoint itself.
  bool write(const std::string& name, const Tensor& tensor);
  [[nodiscard]] const std::string& index() const { return index_; }
  /// Once the checkpoint names the new shards: removes all others, those of failed saves too.
  void commit();

 private:
  std::filesystem::path checkpoint_;
  std::filesystem::path folder_;
  std::int64_t generation_ = 1;
  std::int64_t files_ = 0;
  std::string index_;
  std::vector<std::pair<std::shared_ptr<const Source>, std::shared_ptr<const Source>>> saved_;
};

/// Lazy tensors for what `index` lists, which stay readable when the checkpoint is replaced. Throws
/// Error, naming the file, if a shard is missing or damaged.
[[nodiscard]] StateDict load_shards(const std::filesystem::path& checkpoint,
                                    const std::string& index);

}  // namespace tensorlite::detail
