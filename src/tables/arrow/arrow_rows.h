#pragma once

// Arrow's record batches as rows of raw blocks, so that they are judged as a file's cells are.

#include <string>
#include <vector>

#include "tables/arrow/arrow_type.h"
#include "tables/files/raw_blocks.h"

namespace tensorlite::detail {

/// Releases one of Arrow's C structs, if it has been filled.
template <class Struct>
class ArrowOwner {
 public:
  ArrowOwner() = default;
  /// Takes it over, as the interface allows: by copying it and marking the original as released.
  explicit ArrowOwner(Struct& given) : held_(given) { given.release = nullptr; }
  ArrowOwner(ArrowOwner&& other) noexcept : ArrowOwner(other.held_) {}
  ArrowOwner& operator=(ArrowOwner&&) = delete;
  ~ArrowOwner() {
    if (held_.release != nullptr) {
      held_.release(&held_);
    }
  }

  [[nodiscard]] Struct& get() { return held_; }
  [[nodiscard]] const Struct& get() const { return held_; }

 private:
  Struct held_{};
};

/// One pass over the batches of one source.
class ArrowRows {
 public:
  /// Throws Error for a column that is to be read and has a type that no table can hold.
  ArrowRows(const ArrowSchema& schema, RawBlocks& blocks);

  /// The positions in the schema of the columns that are read.
  [[nodiscard]] std::vector<int> wanted() const;
  /// Adds rows until the blocks have `limit`. A batch has every column, or just the wanted ones.
  void add(const ArrowArray& batch, std::int64_t limit);
  /// Warns of strings that look like dates or numbers.
  void finish();

 private:
  struct Field {
    int position = 0;
    std::int32_t index = 0;  ///< Among the blocks' columns.
    ArrowType type{};
    std::optional<ArrowType> codes{};  ///< If the values are in a dictionary.
    const ArrowArray* array = nullptr;
    /// What the first strings look like.
    int seen = 0;
    bool has_only_dates = true;
    bool has_only_numbers = true;
    bool has_fraction = false;
  };

  [[nodiscard]] Field make_field(const ArrowSchema& schema, int position, std::int32_t index);
  void add_cell(Field& field, std::int64_t at);
  void add_value(Field& field, const ArrowArray& values, std::int64_t at);
  void add_text(Field& field, std::optional<std::string_view> cell);
  [[noreturn]] void fail_at(const Field& field, std::string_view problem) const;

  RawBlocks& blocks_;
  std::int64_t width_;
  std::vector<Field> fields_;
  std::int64_t row_ = 0;
};

}  // namespace tensorlite::detail
