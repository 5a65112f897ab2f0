#pragma once

#include <filesystem>
#include <map>

#include "io/onnx/file.h"

namespace tensorlite::detail::onnx {

/// Reads a model's tensors, from its own bytes or from files beside it. It takes no memory for
/// values that are not there.
class StoredTensors {
 public:
  /// It counts their bytes in `file`, and notes there the types that we lack.
  StoredTensors(std::filesystem::path model, File& file) : model_(std::move(model)), file_(file) {}

  [[nodiscard]] Initializer read(std::string_view message);

 private:
  struct Fields;

  [[nodiscard]] Tensor read_external(const Fields& fields, std::uint64_t bytes);
  [[nodiscard]] std::filesystem::path resolved(std::string_view location) const;

  std::filesystem::path model_;
  File& file_;
  std::map<std::filesystem::path, std::uint64_t> taken_;  // Bytes, of each external file.
};

/// Throws Error beyond the limit.
void require_few_axes(std::int64_t count);

}  // namespace tensorlite::detail::onnx
