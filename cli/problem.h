#pragma once

#include "commands.h"

namespace tensorlite::cli {

/// What `train` and `compare` are asked to learn.
struct Problem {
  TableStream train;  ///< All of DATA, until `hold_out` has taken the test rows from it.
  std::optional<TableStream> test;  ///< Only if some row has the targets.
  Task task;
  DNNOptions model;
  TrainOptions training;

  /// How a new run splits the rows.
  [[nodiscard]] SplitOptions split() const;
  void hold_out(const SplitOptions& options);
  /// Untrained. Throws UsageError for flags that do not suit the task.
  template <class Model>
  [[nodiscard]] Model make() const {
    try {
      return Model(model);
    } catch (const Error& error) {
      const std::string message = error.what();
      throw UsageError(
          message.substr(message.starts_with("DNNOptions: ") ? message.find(' ') + 1 : 0));
    }
  }
};

/// Reads every file before any training, so that a bad one costs no time.
[[nodiscard]] Problem read_problem(const Arguments& arguments);

/// Whether some row has all the targets.
[[nodiscard]] bool has_a_whole_row(const Table& table, const std::vector<std::string>& targets);

/// Reads the columns that `columns` has formats for, and by those unless the flags say otherwise.
[[nodiscard]] TableStream read_columns(const std::vector<std::string>& paths, CsvOptions columns,
                                       const Arguments& arguments);

}  // namespace tensorlite::cli
