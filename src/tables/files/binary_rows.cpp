#include <algorithm>

#include "core/fail.h"
#include "io/limits.h"
#include "io/npy.h"
#include "io/tfrecord.h"
#include "tables/files/file_rows.h"

namespace tensorlite::detail {
namespace {

void add_integer(RawBlocks& blocks, std::int32_t index, std::int64_t integer) {
  blocks.add_number(index, static_cast<double>(integer),
                    blocks.columns()[index].is_text ? std::to_string(integer) : std::string());
}

class ExampleRows {
 public:
  explicit ExampleRows(RawBlocks& blocks) : blocks_(blocks) {}

  void take(const ExampleFeature& feature, std::int64_t record) {
    const std::vector<std::string>& ignored = blocks_.options().ignore;
    const bool is_ignored = std::ranges::find(ignored, feature.name) != ignored.end();
    for (std::size_t i = 0; i < (is_ignored ? 1 : feature.size()); ++i) {
      const std::string name =
          i == 0 ? std::string(feature.name) : text("{}_{}", feature.name, i + 1);
      const std::int32_t index = blocks_.find_or_add(name, !feature.bytes.empty());
      if (index == RawBlocks::left_out) {
        continue;
      }
      last_records_.resize(blocks_.columns().size());
      if (std::exchange(last_records_[index], record) == record) {
        fail("{}: two features give the column {}. Rename one, or leave it out (--ignore).",
             blocks_.place(record), shown(name));
      }
      if (!feature.floats.empty()) {
        blocks_.add_float32(index, feature.floats[i]);
      } else if (!feature.integers.empty()) {
        add_integer(blocks_, index, feature.integers[i]);
      } else {
        add_text(index, feature.bytes[i], record);
      }
    }
  }

 private:
  void add_text(std::int32_t index, std::string_view bytes, std::int64_t record) {
    if (!is_utf8(bytes) || std::ssize(bytes) > most_cell_bytes) {
      fail("{}, column {}: {} is not UTF-8 text of up to {} MiB. Leave the column out (--ignore).",
           blocks_.place(record), shown(blocks_.columns()[index].name), shown(bytes),
           most_cell_bytes >> 20);
    }
    blocks_.add_cell(index, bytes);
  }

  RawBlocks& blocks_;
  std::vector<std::int64_t> last_records_;  // In which each column had a value.
};

}  // namespace

void read_tfrecord_rows(const Input& input, std::int64_t limit, RawBlocks& blocks) {
  ExampleRows rows(blocks);
  read_examples(
      input,
      [&](const ExampleFeature& feature, std::int64_t record) { rows.take(feature, record); },
      [&](std::int64_t record) {
        blocks.end_row(record, true);
        return blocks.rows() < limit;
      });
}

void read_npy_rows(const Input& input, std::int64_t limit, RawBlocks& blocks) {
  const NpyArray array(input);
  const std::int64_t width = array.row_size();
  if (width < 1 || width > most_columns) {
    fail(
        "{}: an array of shape {} has {} values in a row, and a table takes 1 to {}. Put the rows "
        "along its first axis.",
        input.name(), array.shape(), width, most_columns);
  }
  std::vector<std::string> names;
  while (std::ssize(names) < width) {
    names.push_back(numbered_column(names.size()));
  }
  const std::vector<std::int32_t> indices = blocks.match(names);
  const std::int64_t step = std::max<std::int64_t>(1, (1 << 19) / width);
  for (std::int64_t first = 0; first < array.rows() && blocks.rows() < limit; first += step) {
    const Tensor rows = array.read(first, std::min(step, array.rows() - first));
    const Tensor reals = rows.to(float64);
    const auto* const numbers = reals.data<const double>();
    const auto* const integers = rows.dtype() == int64 ? rows.data<const std::int64_t>() : nullptr;
    const bool is_float32 = rows.dtype() == float32;
    for (std::int64_t at = 0, row = first, end = rows.numel(); at < end;
         blocks.end_row(row++, true)) {
      for (const std::int32_t index : indices) {
        if (index != RawBlocks::left_out) {
          integers != nullptr ? add_integer(blocks, index, integers[at])
          : is_float32        ? blocks.add_float32(index, static_cast<float>(numbers[at]))
                              : blocks.add_number(index, numbers[at]);
        }
        ++at;
      }
    }
  }
}

}  // namespace tensorlite::detail
