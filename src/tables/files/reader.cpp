#include "tables/files/reader.h"

#include <algorithm>

#include "core/fail.h"
#include "tables/files/file_rows.h"
#include "tables/files/verdict.h"

namespace tensorlite {
namespace detail {
namespace {

/// The rows read to learn the columns' kinds and the length of a row.
constexpr std::int64_t sample_rows = 1000;

void check_options(const CsvOptions& options) {
  if (options.delimiter.size() > 1 || options.delimiter.find_first_of("\"\r\n") == 0) {
    fail("The delimiter {} cannot separate cells. Give one character, such as ';'.",
         shown(options.delimiter));
  }
  if (!options.decimal.empty() && options.decimal != "." && options.decimal != ",") {
    fail("The decimal mark is {}. Give '.' or ','.", shown(options.decimal));
  }
  for (const std::string& order : {options.date_order, options.likely_date_order}) {
    if (!order.empty() && order != "dmy" && order != "mdy") {
      fail("The order of dates is {}. Give 'dmy' or 'mdy'.", shown(order));
    }
  }
  for (const ColumnFormat& format : options.formats) {
    static_cast<void>(CellReader(format));
  }
  if (options.skip_lines.value_or(0) < 0) {
    fail("There are {} lines to skip. Give 0 or more.", options.skip_lines.value_or(0));
  }
}

/// It refers to `input`.
RowSource source_of(const Input& input, const CsvOptions& options) {
  const auto binary = [&](std::string_view unit, const auto& read) {
    return RowSource{{input.name(), unit}, [&input, read](std::int64_t limit, RawBlocks& blocks) {
                       read(input, limit, blocks);
                       return std::int64_t{0};
                     }};
  };
  switch (input.format()) {
    case Input::Format::npy:
      return binary("row", &read_npy_rows);
    case Input::Format::tfrecord:
      return binary("record", &read_tfrecord_rows);
    case Input::Format::parquet:
      return binary("row", [bytes = input.at_any_place()](const Input& own, std::int64_t limit,
                                                          RawBlocks& blocks) {
        read_parquet_rows(bytes, own.folder(), limit, blocks);
      });
    default:
      const auto layout = std::make_shared<const CsvLayout>(input, options);
      const auto totals = std::make_shared<std::optional<FoundTotals>>();
      const auto read = [&input, layout, totals](std::int64_t limit, RawBlocks& blocks) {
        return read_csv_rows(input, *layout, limit, *totals, blocks);
      };
      return {{input.name(), "line"}, read, layout->delimiter, input.size()};
  }
}

Origin::Files files_of(const std::vector<RowSource>& sources, const CsvOptions& options) {
  std::vector<Origin::File> files(sources.size());
  std::ranges::transform(sources, files.begin(), &RowSource::file);
  return std::make_shared<Origin::Sources>(Origin::Sources{std::move(files), options.encoding});
}

class Reader {
 public:
  Reader(const std::vector<RowSource>& sources, const CsvOptions& options,
         std::optional<std::int64_t> block_bytes)
      : sources_(sources),
        options_(options),
        blocks_(options, files_of(sources, options), block_bytes),
        delimiters_(sources.size()) {
    std::ranges::transform(sources, delimiters_.begin(), &RowSource::delimiter);
  }

  /// Whether the sink got all the rows up to `limit`, with nothing left to change.
  bool pass(const RawBlocks::Sink& sink, std::int64_t limit, std::int64_t expected_rows) {
    census_ = Census();
    blocks_.begin_pass(
        [&](const Table& block) {
          census_.add(block, blocks_.columns());
          sink(block);
        },
        expected_rows);
    for (std::size_t i = 0; i < sources_.size() && blocks_.rows() < limit; ++i) {
      blocks_.begin_file(static_cast<std::int64_t>(i));
      bytes_read_ = sources_[i].read(limit, blocks_);
    }
    if (limit == INT64_MAX) {
      blocks_.add_absent_columns();
    }
    if (!blocks_.end_pass()) {
      return false;
    }
    const Verdict verdict(blocks_, census_, delimiters_);
    std::vector<std::size_t> doubted;
    for (std::size_t c = 0; c < blocks_.columns().size(); ++c) {
      if (verdict.doubts_points(c)) {
        doubted.push_back(c);
      }
    }
    std::ranges::for_each(doubted, [&](std::size_t c) { blocks_.turn_to_text(c); });
    return doubted.empty();
  }

  /// After a pass over the first rows.
  [[nodiscard]] std::int64_t expected_rows() const {
    const double share = static_cast<double>(bytes_read_ + 1) /
                         static_cast<double>(sources_[0].bytes.value_or(0) + 1);
    return sources_.size() == 1 && sources_[0].bytes
               ? std::llround(static_cast<double>(blocks_.rows()) / share * 1.1)
               : 0;
  }

  [[nodiscard]] Readings conclude() const {
    blocks_.require_named_columns();
    std::vector<std::string> warnings = blocks_.warnings();
    Readings readings = Verdict(blocks_, census_, delimiters_).readings(warnings);
    if (options_.on_warning) {
      std::ranges::for_each(warnings, options_.on_warning);
    }
    return readings;
  }

 private:
  const std::vector<RowSource>& sources_;
  const CsvOptions& options_;
  RawBlocks blocks_;
  std::vector<char> delimiters_;
  Census census_;
  std::int64_t bytes_read_ = 0;
};

Readings read_sources(const std::vector<RowSource>& sources, const CsvOptions& options,
                      std::optional<std::int64_t> block_bytes,
                      const std::function<RawBlocks::Sink()>& begin) {
  Reader reader(sources, options, block_bytes);
  while (!reader.pass([](const Table& /*block*/) {}, sample_rows, 0)) {
  }
  const std::int64_t expected_rows = block_bytes ? 0 : reader.expected_rows();
  while (!reader.pass(begin(), INT64_MAX, expected_rows)) {
  }
  return reader.conclude();
}

/// Calls `read` with the inputs' sources. If it fails, damage to a packed file is the cause to
/// name.
template <class Read>
auto with_sources(const std::vector<Input>& inputs, const CsvOptions& options,
                  const Read& read) try {
  check_options(options);
  std::vector<RowSource> sources;
  sources.reserve(inputs.size());
  for (const Input& input : inputs) {
    sources.push_back(source_of(input, options));
  }
  return read(sources);
} catch (const Error&) {
  std::ranges::for_each(inputs, &Input::require_intact);
  throw;
}

Table read_inputs(const std::vector<Input>& inputs, const CsvOptions& options) {
  return with_sources(inputs, options,
                      [&](const auto& sources) { return read_whole(sources, options); });
}

}  // namespace

Table read_whole(const std::vector<RowSource>& sources, const CsvOptions& options) {
  check_options(options);
  std::vector<Table> raw;  // One for each file.
  const Readings readings = read_sources(sources, options, std::nullopt, [&] {
    raw.clear();
    return [&](const Table& block) { raw.push_back(block); };
  });
  std::int64_t rows = 0;
  std::ranges::for_each(raw, [&](const Table& block) { rows += block.rows(); });
  const auto parts = [&](const auto& visit) {
    for (Table& block : raw) {
      visit(interpreted(std::exchange(block, Table()), readings));
    }
  };
  Table table = raw.size() == 1 ? interpreted(raw[0], readings) : joined(parts, rows);
  require_finite(table, options);
  return table;
}

std::vector<Input> open_inputs(const std::vector<std::string>& paths, const std::string& folder) {
  if (paths.empty() || std::ranges::count(paths, "-") > 1) {
    fail("A table needs one or more files, with standard input (-) at most once.");
  }
  std::vector<Input> inputs;
  inputs.reserve(paths.size());
  for (const std::string& path : paths) {
    inputs.push_back(Input::of_file(path, folder));
  }
  // A writer that had no records for a shard leaves it empty.
  if (std::ranges::count(inputs, Input::Format::tfrecord, &Input::format) > 0) {
    std::erase_if(inputs, [](const Input& input) { return input.is_empty(); });
  }
  return inputs;
}

Readings read_blocks(const std::vector<Input>& inputs, const CsvOptions& options,
                     std::optional<std::int64_t> block_bytes,
                     const std::function<RawBlocks::Sink()>& begin) {
  return with_sources(inputs, options, [&](const auto& sources) {
    return read_sources(sources, options, block_bytes, begin);
  });
}

void require_finite(const Table& table, const CsvOptions& options) {
  for (const Column& column : table.columns()) {
    if (column.kind() == ColumnKind::numeric &&
        (options.require_finite || std::ranges::count(options.targets, column.name()) > 0)) {
      static_cast<void>(as_finite(table, column.name()));
    }
  }
}

}  // namespace detail

Table read_table(const std::vector<std::string>& paths, const CsvOptions& options) {
  return detail::read_inputs(detail::open_inputs(paths), options);
}

Table read_csv(const std::string& path, const CsvOptions& options) {
  return read_table({path}, options);
}

Table parse_csv(std::string_view text, const CsvOptions& options) {
  return detail::read_inputs({detail::Input::of_bytes(text, "CSV text")}, options);
}

}  // namespace tensorlite
