#include "io/onnx/schema.h"

#include <array>

namespace tensorlite::detail::onnx {
namespace {

/// In the order of DType.
constexpr std::array types{Type::float32, Type::float64, Type::bfloat16, Type::int32,
                           Type::int64,   Type::boolean, Type::uint8};

}  // namespace

Type type_of(DType dtype) { return types.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> dtype_for(std::int64_t type) {
  for (std::size_t index = 0; index < types.size(); ++index) {
    if (static_cast<std::int64_t>(types[index]) == type) {
      return static_cast<DType>(index);
    }
  }
  return type == static_cast<std::int64_t>(Type::float16) ? std::optional(float32) : std::nullopt;
}

std::string type_name(std::int64_t type) {
  constexpr std::array names{"undefined",  "float32", "uint8",  "int8",   "uint16",
                             "int16",      "int32",   "int64",  "string", "bool",
                             "float16",    "float64", "uint32", "uint64", "complex64",
                             "complex128", "bfloat16"};
  return type >= 0 && type < std::ssize(names) ? names[type] : "number " + std::to_string(type);
}

}  // namespace tensorlite::detail::onnx
