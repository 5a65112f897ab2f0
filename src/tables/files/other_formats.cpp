#include "tables/files/other_formats.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  std::string_view what;
  std::string_view advice = "Save the table as CSV";
};

constexpr std::string_view unpack = "Unpack it, or pipe it in as -";

constexpr std::string_view as_parquet = "Save the table as Parquet or CSV";

constexpr auto signatures = std::to_array<Signature>({
    {"\x1F\x8B", "packed with gzip twice", "Unpack it once"},
    {"\xFD\x37zXZ", "packed with xz", unpack},
    {"\x28\xB5\x2F\xFD", "packed with zstd", unpack},
    {"\x04\x22\x4D\x18", "packed with LZ4", unpack},
    {"7z\xBC\xAF\x27\x1C", "a 7-Zip archive", unpack},
    {"Rar!\x1A\x07", "a RAR archive", unpack},
    {"PK\x03\x04", "a zip archive, a .npz or a spreadsheet"},
    {"\xD0\xCF\x11\xE0", "a spreadsheet"},
    {"ARROW1\0"sv, "in Feather or Arrow format", as_parquet},
    {"FEA1\0"sv, "in Feather format", as_parquet},
    {"\xFF\xFF\xFF\xFF", "an Arrow stream", as_parquet},
    {"Obj\x01", "in Avro format"},
    {"\x89HDF", "in HDF5 format"},
    {"SQLite format 3\0"sv, "an SQLite database"},
    {"\x80\x04\x95", "a Python pickle"},
    {"\x80\x05\x95", "a Python pickle"},
    {"RDX2\n", "R's saved data"},
    {"RDX3\n", "R's saved data"},
    {"X\n\0\0\0"sv, "R's saved data"},
    {"$FL2@(#)", "in SPSS format"},
    {"<stata_dta>", "in Stata format"},
    {"MATLAB 5.0 MAT-file", "in MATLAB format"},
    {"%PDF-", "a PDF document"},
    {"version https://git-lfs", "a Git LFS pointer, not the data", "Fetch it with `git lfs pull`"},
});

/// What a text file is, if its start shows that it is marked up.
std::string_view markup_in(std::string_view start) {
  std::string tight = lowercase(start.substr(start.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::erase_if(tight, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  const bool has_key = tight.find("\":") != std::string::npos;
  if (((tight.starts_with("{\"") || tight.starts_with("[{\"")) && has_key) ||
      tight.starts_with("[[")) {
    return "JSON, or JSON lines";
  }
  if (tight.starts_with("<!doctypehtml") || tight.starts_with("<html") ||
      tight.starts_with("<table")) {
    return "a web page";
  }
  return tight.starts_with("<?xml") ? "XML" : "";
}

}  // namespace

void refuse_other_formats(std::string_view start, const std::string& file) {
  const auto known = std::ranges::find_if(
      signatures, [&](const Signature& each) { return start.starts_with(each.bytes); });
  Signature found = known != signatures.end() ? *known : Signature{"", markup_in(start)};
  if (start.size() > 262 && start.substr(257).starts_with("ustar") && start[99] == 0) {
    found = {"", "a tar archive", unpack};
  } else if (start.starts_with("BZh") && start.size() > 4 && start.substr(4).starts_with("1AY")) {
    found = {"", "packed with bzip2", unpack};
  }
  if (!found.what.empty()) {
    fail("{}: the file is {}. {}.", file, found.what, found.advice);
  }
}

}  // namespace tensorlite::detail
