#pragma once

// The flags that say how files are read.

#include <CLI/CLI.hpp>

#include "commands.h"
#include "validators.h"

namespace tensorlite::cli {

template <class T>
CLI::Option* add_list(CLI::App& app, const char* name, std::vector<T>& values, const char* help) {
  return app.add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
}

inline void add_files(CLI::App& app, Arguments& arguments) {
  CsvOptions& csv = arguments.csv;
  app.add_option("DATA", arguments.data,
                 "CSV, Parquet, TFRecord or .npy files, gzip too; - for standard input")
      ->required()
      ->type_name("");
  const std::string group = app.option_defaults()->get_group();
  app.option_defaults()->group("Reading (found out from the files, unless given)");
  app.add_option_function<std::string>(
         "--delimiter",
         [&csv](const std::string& text) {
           csv.delimiter = text == "tab" || text == "\\t" ? "\t" : text;
           if (csv.delimiter.size() != 1) {
             throw CLI::ValidationError("--delimiter", "give one character, or 'tab'.");
           }
         },
         "What separates cells: one character, or tab")
      ->type_name("CHAR");
  app.add_flag_function(
      "--header,!--no-header", [&csv](std::int64_t count) { csv.header = count > 0; },
      "Whether a line names the columns; if not, they are column_1...");
  add_list(app, "--columns", csv.names, "Names for all the columns")->type_name("A,B");
  app.add_option("--skip-lines", csv.skip_lines, "The number of lines above the table")
      ->transform(whole_number(0))
      ->type_name("N");
  app.add_option("--decimal", csv.decimal, "The decimal mark")
      ->check(CLI::IsMember({".", ","}).description(""))
      ->type_name(".|,");
  app.add_option("--date-order", csv.date_order,
                 "Whether 01/02/2024 has the day or the month first")
      ->check(CLI::IsMember({"dmy", "mdy"}).description(""))
      ->type_name("dmy|mdy");
  app.add_option("--encoding", csv.encoding, "Of a file that is not UTF-8 or UTF-16 (windows-1252)")
      ->type_name("NAME");
  add_list(app, "--missing", csv.missing, "Further spellings of missing, such as -999")
      ->type_name("A,B");
  app.add_flag("--keep-totals", csv.keep_totals, "Do not skip rows that are totals of the others");
  app.add_option_function<std::int64_t>(
         "--table-memory",
         [&arguments](std::int64_t mebibytes) { arguments.cache.memory_bytes = mebibytes << 20; },
         "A larger table stays on disk and is streamed (64)")
      ->transform(whole_number(1, 1 << 30))
      ->type_name("MIB");
  app.add_option("--cache-dir", arguments.cache.folder, "Where it stays ($TMPDIR, or /var/tmp)")
      ->check(filled())
      ->type_name("DIR");
  app.option_defaults()->group(group);
}

inline void add_column_flags(CLI::App& app, CsvOptions& csv) {
  const auto add = [&](const char* name, std::vector<std::string>& columns, const char* help) {
    add_list(app, name, columns, help)->type_name("A,B")->group("Data");
  };
  add("--categorical", csv.categorical, "Columns to take as categories, even if numbers");
  add("--numeric", csv.numeric, "Columns of numbers, even if written as 007");
  add("--dates", csv.dates, "Likewise for dates");
  add("--ignore", csv.ignore, "Columns to leave out");
}

}  // namespace tensorlite::cli
