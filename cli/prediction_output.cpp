#include "prediction_output.h"

#include <tensorlite/data/parquet.h>
#include <tensorlite/detail/outputs.h>
#include <tensorlite/detail/paths.h>

#include <algorithm>
#include <iostream>
#include <span>

#include "output.h"

namespace tensorlite::cli {
namespace {

bool names_parquet(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](char c) { return c | 0x20; });
  return extension == ".parquet";
}

class CsvLines {
 public:
  CsvLines(const std::vector<std::string>& names, bool is_exact, const detail::WriteText& write)
      : is_exact_(is_exact), write_(write) {
    for (const std::string& name : names) {
      lines_.append(cell(name)) += ',';
    }
    lines_.back() = '\n';
  }

  void add(const Table& rows) {
    constexpr std::size_t chunk_bytes = 1 << 16;
    for (std::int64_t row = 0, end = rows.rows(); row < end; ++row) {
      for (const Column& column : rows.columns()) {
        lines_ += column.kind() == ColumnKind::numeric ? exact(column.numbers()[row])
                                                       : cell(column.text(row));
        lines_ += ',';
      }
      lines_.back() = '\n';
      if (lines_.size() >= chunk_bytes) {
        flush();
      }
    }
    flush();
  }

 private:
  /// Warns of the first text that it has to change.
  std::string cell(const std::string& text) {
    const std::string safe = is_exact_ ? text : harmless(text);
    if (safe != text && !std::exchange(has_warned_, true)) {
      warn("Text that a spreadsheet or a terminal would act on is changed, first to " +
           safe.substr(0, 40) + ". For a join, --exact prints it as it is.");
    }
    return csv_cell(safe);
  }

  void flush() {
    write_(lines_);
    lines_.clear();
  }

  bool is_exact_;
  const detail::WriteText& write_;
  std::string lines_;
  bool has_warned_ = false;
};

}  // namespace

void check_prediction_output(const Arguments& arguments) {
  const std::string& output = arguments.output;
  std::error_code error;
  for (const std::string& file : arguments.data) {
    const std::string path = file == "-" ? "/dev/stdin" : file;
    if (std::filesystem::is_regular_file(path, error) &&
        std::filesystem::equivalent(path, output.empty() ? "/dev/stdout" : output, error)) {
      throw UsageError("the output goes to the data's own file, " + file + ". Give it another.");
    }
  }
  if (detail::is_within(output, arguments.model_dir)) {
    throw UsageError("--output is inside MODEL_DIR, which may hold only the model. Put it beside.");
  }
  if (output.empty()) {
    return;
  }
  detail::require_writable(output, detail::Output::predictions);
  if (names_parquet(output)) {
    const ParquetWriter never_finished(output);
  }
}

void write_predictions(const Arguments& arguments, const std::vector<std::string>& names,
                       const std::function<void(const TakeRows&)>& produce) {
  if (names_parquet(arguments.output)) {
    ParquetWriter writer(arguments.output, names);
    produce([&](const Table& rows) { writer.write(rows); });
    writer.finish();
    return;
  }
  const auto as_csv = [&](const detail::WriteText& write) {
    CsvLines lines(names, arguments.is_exact, write);
    produce([&](const Table& rows) { lines.add(rows); });
  };
  if (!arguments.output.empty()) {
    detail::replace_file(arguments.output, as_csv);
    return;
  }
  as_csv([](std::string_view text) {
    std::cout << text;
    require_written();
  });
}

}  // namespace tensorlite::cli
