#pragma once

// The numbers of the messages' fields in onnx.proto, for protozero.

#include <tensorlite/core/dtype.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tensorlite::detail::onnx {

using Field = std::uint32_t;

namespace model_field {
inline constexpr Field ir_version = 1, producer = 2, graph = 7, operator_set = 8, metadata = 14,
                       function = 25;
}
namespace operator_set_field {
inline constexpr Field domain = 1, version = 2;
}
namespace entry_field {
inline constexpr Field key = 1, value = 2;
}
namespace graph_field {
inline constexpr Field node = 1, name = 2, initializer = 5, input = 11, output = 12,
                       value_info = 13, sparse_initializer = 15;
}
namespace function_field {
inline constexpr Field name = 1, input = 4, output = 5, node = 7, operator_set = 9, domain = 10,
                       attribute = 11, overload = 13;
}
namespace node_field {
inline constexpr Field input = 1, output = 2, name = 3, type = 4, attribute = 5, domain = 7,
                       overload = 8, metadata = 9;
}
namespace attribute_field {
inline constexpr Field name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7,
                       integers = 8, texts = 9, type = 20, reference = 21;
}
namespace tensor_field {
inline constexpr Field size = 1, type = 2, floats = 4, int32s = 5, text = 6, int64s = 7, name = 8,
                       bytes = 9, doubles = 10, note = 12, external = 13, location = 14;
}
namespace value_field {
inline constexpr Field name = 1, type = 2, metadata = 4;
}
/// Of a value's type, and of the messages within that.
namespace type_field {
inline constexpr Field tensor = 1, element = 1, shape = 2, axis = 1, size = 1, size_name = 2;
}

enum class AttributeType : std::uint8_t {
  real = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  graph = 5,
  integers = 7,
  texts = 8
};

enum class Type : std::uint8_t {
  float32 = 1,
  uint8 = 2,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  bfloat16 = 16
};

[[nodiscard]] Type type_of(DType dtype);
/// The dtype that stands for a number of ONNX's, if there is one. float16 is widened.
[[nodiscard]] std::optional<DType> dtype_for(std::int64_t type);
[[nodiscard]] std::string type_name(std::int64_t type);

/// What an initializer is to the model. Files of ours say so in its note.
enum class Role : std::uint8_t { unknown, parameter, buffer, constant };
inline constexpr const char* role_notes[] = {"", "parameter", "buffer", "constant"};

}  // namespace tensorlite::detail::onnx
