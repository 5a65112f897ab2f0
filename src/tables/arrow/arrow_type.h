#pragma once

// What a format string of Arrow's C data interface means.

#include <tensorlite/interop/arrow.h>

#include <optional>
#include <string>
#include <string_view>

#include "tables/cells/world_names.h"

namespace tensorlite::detail {

struct ArrowType {
  enum class Sort : std::uint8_t {
    null,
    boolean,
    integer,
    natural,
    real,
    decimal,
    text,
    text_view,
    date,
    timestamp,
    time,
    duration,
  };

  Sort sort = Sort::null;
  int bytes = 0;  ///< Of a value, or of a text's offset.
  /// The decimal places of a decimal, or of the seconds that a value counts.
  int places = 0;
  ZoneRules zone{};  ///< Of a timestamp that has one.

  [[nodiscard]] bool is_text() const { return sort == Sort::text || sort == Sort::text_view; }
  /// Nothing for numbers, which may also be codes or dates such as 20240131.
  [[nodiscard]] std::optional<ColumnKind> kind() const;
};

/// Throws Error, starting with `column`, for a type that no column of a table can hold.
[[nodiscard]] ArrowType arrow_type(std::string_view format, const std::string& column);

}  // namespace tensorlite::detail
