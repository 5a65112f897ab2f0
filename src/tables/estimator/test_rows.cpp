#include "tables/estimator/test_rows.h"

#include "data/shuffle.h"
#include "tables/split.h"
#include "tables/stream_data.h"

namespace tensorlite::detail {

TestSplit hold_out_test_rows(const TrainingRows& rows, const SplitOptions& options, Task task,
                             const DNNOptions& what, const WarningCallback& warn) {
  if (options.test_fraction == 0) {
    return {rows};
  }
  std::vector<std::string> names = target_columns(what);
  // Any text can be a class, and it takes only some class for a selector to read it as one.
  const std::vector<std::string> classes(task == Task::classification ? 1 : 0, "class");
  ExampleSelector selector(what, classes);
  TestSplit split{rows};
  if (const auto* stream = std::get_if<TableStream>(&rows)) {
    const TableStreamSplit parts = stream->split(options);
    StreamData::of(parts.test).parts(names)([&](const Table& part) { selector.select(part); });
    split = {parts.train,
             parts.test.sample(affordable_rows(parts.test, most_validation_rows), options.seed)};
  } else {
    names.push_back(split_column(options.by));
    const TableSplit parts = with_names(std::get<Table>(rows), names, warn).split(options);
    selector.select(parts.test);
    std::vector<std::int64_t> drawn = all_rows(std::min(parts.test.rows(), most_validation_rows));
    std::ranges::transform(drawn, drawn.begin(), Permutation(parts.test.rows(), options.seed));
    split = {parts.train,
             parts.test.rows() > most_validation_rows ? parts.test.take(drawn) : parts.test};
  }
  if (selector.facts().examples == 0) {
    split.test_sample.reset();
  }
  return split;
}

}  // namespace tensorlite::detail
