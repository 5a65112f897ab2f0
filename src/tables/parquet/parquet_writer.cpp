#include <tensorlite/data/parquet.h>

#include <algorithm>

#include "core/fail.h"
#include "io/files.h"
#include "io/utf8.h"
#include "tables/cells/dates.h"
#include "tables/files/reading.h"
#include "tables/parquet/module.h"
#include "tables/table_data.h"

namespace tensorlite {
namespace {

using detail::fail;
using detail::ParquetField;

std::string format_of(const Column& column) {
  const detail::Reading* const reading = detail::TableAccess::reading(column).get();
  switch (column.kind()) {
    case ColumnKind::numeric:
      return "g";
    case ColumnKind::date:
      return reading == nullptr || reading->format.time_zone.empty() ? "tsu:" : "tsu:UTC";
    case ColumnKind::time:
      return "ttu";
    default:
      // The text of a null, a half or a duration does not lead back to its type.
      const bool is_typed = reading != nullptr && reading->is_written_copy &&
                            reading->stored_type != "n" && reading->stored_type != "e" &&
                            !reading->stored_type.starts_with("tD");
      return is_typed ? reading->stored_type : "u";
  }
}

detail::ParquetCells cells_of(const Table& table, const Column& column) {
  if (column.kind() == ColumnKind::categorical) {
    return {.codes = column.codes(), .texts = column.categories()};
  }
  const std::span<const double> numbers = column.numbers();
  if (column.kind() == ColumnKind::time) {
    const auto late =
        std::ranges::find_if(numbers, [](double x) { return x >= detail::seconds_per_day; });
    if (late != numbers.end()) {
      detail::fail_at_cell(table, column, late - numbers.begin(),
                           "is beyond a day, and Parquet's times are not. Write it as a number.");
    }
  }
  return {.numbers = numbers};
}

}  // namespace

struct ParquetWriter::State {
  State(const std::string& given_path, std::vector<std::string> given_names)
      : path(detail::escaped(given_path)),
        names(std::move(given_names)),
        module(detail::parquet_module(path)),
        file(given_path) {}

  [[nodiscard]] std::vector<ParquetField> fields_of(const Table& part) const {
    if (part.columns().empty() || (!names.empty() && names.size() != part.columns().size())) {
      fail("{}: the table has {} columns, and {} names are given. Give columns, and a name each.",
           path, part.columns().size(), names.size());
    }
    std::vector<ParquetField> found;
    detail::Dictionary taken;
    for (const Column& column : part.columns()) {
      const std::string& name = names.empty() ? column.name() : names[found.size()];
      if (taken.add(name) < std::ssize(found)) {
        fail("{}: two columns would be named {}. Rename one.", path, detail::shown(name));
      }
      found.push_back({name, format_of(column)});
    }
    return found;
  }

  /// If `step` throws, the writer stays closed.
  template <class Step>
  void run(const Step& step) {
    if (!std::exchange(is_open, false)) {
      fail("{}: the writer has finished or failed. Make a new one.", path);
    }
    try {
      step();
    } catch (const detail::ParquetFailure& failure) {
      fail("{}: cannot write the table as Parquet: {}", path, detail::escaped(failure.what()));
    }
  }

  std::string path;
  std::vector<std::string> names;
  const detail::ParquetModule& module;
  detail::DurableFile file;
  std::vector<ParquetField> fields;
  std::unique_ptr<detail::ParquetOutput> output;
  bool is_open = true;
};

ParquetWriter::ParquetWriter(const std::string& path, std::vector<std::string> names)
    : state_(std::make_unique<State>(path, std::move(names))) {}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::write(const Table& part) {
  State& state = *state_;
  state.run([&] {
    if (!state.output) {
      state.fields = state.fields_of(part);
      state.output = state.module.create(
          state.fields, [&state](std::string_view bytes) { state.file.write(bytes); });
    } else if (state.fields_of(part) != state.fields) {
      fail("{}: a part has other columns than the first. Give each the same names and kinds.",
           state.path);
    }
    std::vector<detail::ParquetCells> columns;
    for (const Column& column : part.columns()) {
      columns.push_back(cells_of(part, column));
    }
    state.output->write(columns, part.rows());
  });
  state.is_open = true;
}

void ParquetWriter::finish() {
  state_->run([&] {
    if (!state_->output) {
      fail("{}: no part was written, so the file has no columns. Write one first.", state_->path);
    }
    state_->output->finish();
    state_->file.commit();
  });
}

}  // namespace tensorlite
