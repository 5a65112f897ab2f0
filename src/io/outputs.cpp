// Which files an output may replace.

#include <tensorlite/detail/outputs.h>

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "io/files.h"

namespace tensorlite::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct OutputKind {
  std::string_view name;
  std::array<std::string_view, 3> extensions;
  /// What every such file of tensorlite's has at `offset`.
  std::size_t offset;
  std::string_view mark;
};

/// In the order of Output.
constexpr std::array<OutputKind, 5> kinds{{
    {"safetensors file", {".safetensors", ".ckpt", ".next"}, 4, "\0\0\0\0{"sv},
    {"ONNX model", {".onnx"}, 2, "\x12\x0Atensorlite"},
    {"page", {".html", ".htm"}, 0, "<!DOCTYPE html>"},
    {"trace", {".trace"}, 0, R"({"displayTimeUnit")"},
    {"table of predictions", {".csv", ".parquet", ".PARQUET"}, 0, "prediction"},
}};

}  // namespace

void require_replaceable(const fs::path& path, Output output) {
  const OutputKind& kind = kinds.at(static_cast<std::size_t>(output));
  std::error_code error;
  if (!fs::is_regular_file(path, error) ||
      (path.has_extension() &&
       std::ranges::count(kind.extensions, path.extension().string()) > 0)) {
    return;
  }
  const std::string start = read_start(path, kind.offset + kind.mark.size());
  if (!start.empty() && start.substr(std::min(kind.offset, start.size())) != kind.mark) {
    fail(
        "{}: the file exists and is no {}, so it is left as it is. Give another path, or remove "
        "it.",
        path.string(), kind.name);
  }
}

void require_writable(const fs::path& path, Output output) {
  require_replaceable(path, output);
  const DurableFile never_committed(path);
}

void replace_file(const fs::path& path, const std::function<void(const WriteText&)>& fill) {
  DurableFile file(path);
  fill([&](std::string_view text) { file.write(text); });
  file.commit();
}

}  // namespace tensorlite::detail
