#pragma once

// The values in an Arrow array's buffers. Positions count from the array's own offset.

#include <optional>
#include <string>
#include <string_view>

#include "tables/arrow/arrow_type.h"

namespace tensorlite::detail {

/// Whether the array has the buffers that its type needs, and at least `length` values.
[[nodiscard]] bool has_layout(const ArrowArray& array, const ArrowType& type, std::int64_t length);

/// For any array but one of the null type.
[[nodiscard]] bool is_null(const ArrowArray& array, std::int64_t at);
[[nodiscard]] bool flag_at(const ArrowArray& array, std::int64_t at);
/// For any type that is stored as one integer. The largest natural numbers come out negative.
[[nodiscard]] std::int64_t integer_at(const ArrowArray& array, const ArrowType& type,
                                      std::int64_t at);
/// A float32 is the number that it was written for.
[[nodiscard]] double real_at(const ArrowArray& array, const ArrowType& type, std::int64_t at);
/// Nothing if its offsets make no sense.
[[nodiscard]] std::optional<std::string_view> text_at(const ArrowArray& array,
                                                      const ArrowType& type, std::int64_t at);
/// With every digit.
[[nodiscard]] std::string decimal_at(const ArrowArray& array, const ArrowType& type,
                                     std::int64_t at);

/// "2024-01-31", or "2024-01-31 12:30:45.500+01:00". Nothing outside the years 0 to 9999.
[[nodiscard]] std::optional<std::string> moment_text(std::int64_t count, const ArrowType& type);
/// "12:30:45.500". Nothing if it is negative or of 1000 hours.
[[nodiscard]] std::optional<std::string> clock_text(std::int64_t count, const ArrowType& type);
[[nodiscard]] double seconds_of(std::int64_t count, const ArrowType& type);

}  // namespace tensorlite::detail
