#include "io/onnx/stored_tensors.h"

#include <tensorlite/core/creation.h>

#include <charconv>
#include <cstring>

#include "core/raw_bytes.h"
#include "io/files.h"
#include "io/float16.h"
#include "io/limits.h"
#include "io/protobuf.h"
#include "io/records.h"
#include "io/utf8.h"

namespace tensorlite::detail::onnx {

namespace fs = std::filesystem;

struct StoredTensors::Fields {
  std::string_view name;
  Shape shape;
  std::int64_t type = 0;
  Role role = Role::unknown;
  std::string_view bytes;
  std::string listed;  // The values of a field of numbers, as `bytes` would have them.
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;

  explicit Fields(std::string_view message);
  [[nodiscard]] bool is(Type other) const { return type == static_cast<std::int64_t>(other); }
  /// Of each element in the file.
  [[nodiscard]] std::int64_t width() const {
    return is(Type::float16) ? 2 : element_size(dtype_for(type).value_or(boolean));
  }
  void add_entry(std::string_view entry);
};

namespace {

/// Appends the low bytes of each number.
struct Narrowing {
  std::string& bytes;
  std::int64_t width;
  void push_back(std::int64_t value) { bytes.append(reinterpret_cast<const char*>(&value), width); }
};

struct FewSizes {
  Shape& shape;
  void push_back(std::int64_t size) {
    require_few_axes(std::ssize(shape) + 1);
    shape.push_back(size);
  }
};

template <class T>
void append_raw(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// Turns the file's elements, which are at the start of `values`, into its own.
void widen(const Tensor& values, Type type) {
  const std::span<std::byte> bytes = bytes_to_write(values);
  const std::string_view stored(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (std::int64_t index = values.numel(); index-- > 0;) {
    if (type == Type::float16) {
      const float value = from_float16(little_endian<std::uint16_t>(stored.substr(2 * index)));
      std::memcpy(&bytes[4 * index], &value, sizeof value);
    } else {
      bytes[index] = std::byte{stored[index] != 0};
    }
  }
}

}  // namespace

void require_few_axes(std::int64_t count) {
  if (count > most_onnx_axes) {
    fail("a tensor has over {} axes. The file is damaged; export it again.", most_onnx_axes);
  }
}

StoredTensors::Fields::Fields(std::string_view message) {
  if (pbf_reader field(message); field.next(tensor_field::type)) {
    type = integer_of(field);
  }
  FewSizes sizes{shape};
  Narrowing integers{listed, width()};
  for (pbf_reader field(message); field.next();) {
    const bool is_packed = field.wire_type() == pbf_wire_type::length_delimited;
    switch (field.tag()) {
      case tensor_field::name:
        name = bytes_of(field);
        break;
      case tensor_field::size:
        append_integers(field, sizes);
        break;
      case tensor_field::bytes:
        bytes = bytes_of(field);
        break;
      case tensor_field::floats:
        is_packed ? static_cast<void>(listed += field.get_view())
                  : append_raw(listed, expecting(pbf_wire_type::fixed32, field).get_fixed32());
        break;
      case tensor_field::doubles:
        is_packed ? static_cast<void>(listed += field.get_view())
                  : append_raw(listed, expecting(pbf_wire_type::fixed64, field).get_fixed64());
        break;
      case tensor_field::int32s:
      case tensor_field::int64s:
        append_integers(field, integers);
        break;
      case tensor_field::note:
        role = static_cast<Role>((std::ranges::find(role_notes, bytes_of(field)) - role_notes) %
                                 std::size(role_notes));
        break;
      case tensor_field::external:
        add_entry(bytes_of(field));
        break;
      case tensor_field::location:
        is_external = integer_of(field) == 1;
        break;
      default:
        field.skip();
    }
  }
}

void StoredTensors::Fields::add_entry(std::string_view entry) {
  pbf_reader key(entry);
  pbf_reader value(entry);
  if (key.next(entry_field::key) && value.next(entry_field::value)) {
    if (const std::string_view own = bytes_of(key);
        own == "location" || own == "offset" || own == "length") {
      external[own] = bytes_of(value);
    }
  }
}

/// Links may lead to where the model's own file really is, as in Hugging Face's cache.
fs::path StoredTensors::resolved(std::string_view location) const {
  const fs::path folder = fs::absolute(model_).parent_path();
  const fs::path relative(location);
  std::error_code error;
  const bool climbs =
      relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0;
  fs::path path = climbs ? fs::path() : fs::canonical(folder / relative, error);
  if (error) {
    fail("its weights are in {}, which is not beside it. Copy that file too.", shown(location));
  }
  if (climbs || !(lies_in(path, fs::canonical(folder)) ||
                  path.parent_path() == fs::canonical(model_).parent_path())) {
    fail("its weights are in {}, which lies outside the model's folder. Put them in the folder.",
         shown(location));
  }
  return path;
}

Tensor StoredTensors::read_external(const Fields& fields, std::uint64_t bytes) {
  const auto entry = [&](std::string_view key) {
    const auto found = fields.external.find(key);
    return found != fields.external.end() ? found->second : "";
  };
  const auto number = [&](std::string_view key, std::uint64_t value) {
    const std::string_view digits = entry(key);
    const char* const end = digits.data() + digits.size();
    const std::from_chars_result read = std::from_chars(digits.data(), end, value);
    return digits.empty() || (read.ptr == end && read.ec == std::errc()) ? value : UINT64_MAX;
  };
  const fs::path path = resolved(entry("location"));
  const InputFile file(path);
  const std::uint64_t offset = number("offset", 0);
  // Tensors do not share bytes, so together they are no larger than their file.
  if (number("length", bytes) != bytes || offset > file.size() || bytes > file.size() - offset ||
      (taken_[path] += bytes) > file.size()) {
    fail(
        "{} does not hold all of the tensor {}. It is cut short or another model's; copy it again.",
        shown(entry("location")), shown(fields.name));
  }
  Tensor values = empty(fields.shape, dtype_for(fields.type).value());
  file.read_at(offset, bytes_to_write(values).first(bytes));
  return values;
}

Initializer StoredTensors::read(std::string_view message) {
  const Fields fields(message);
  Initializer read{std::string(fields.name), {}, fields.role};
  const std::optional<DType> dtype = dtype_for(fields.type);
  if (!dtype) {
    file_.lacks.insert("tensors of type " + type_name(fields.type));
    return read;
  }
  double largest = 1;  // As if no axis were empty.
  for (const std::int64_t size : fields.shape) {
    largest *= size < 0 ? 0x1p60 : std::max(static_cast<double>(size), 1.0);
  }
  const std::string_view stored = fields.bytes.empty() ? fields.listed : fields.bytes;
  if (largest > 0x1p50 ||
      (!fields.is_external && fields.shape.numel() * fields.width() != std::ssize(stored))) {
    fail("the tensor {} has {} bytes, which do not fill its shape {}. The file is damaged.",
         shown(fields.name), stored.size(), fields.shape);
  }
  if (fields.is_external) {
    read.values = read_external(fields, fields.shape.numel() * fields.width());
  } else {
    read.values = empty(fields.shape, *dtype);
    std::ranges::copy(std::as_bytes(std::span(stored)), bytes_to_write(read.values).begin());
  }
  if (fields.is(Type::float16) || fields.is(Type::boolean)) {
    widen(read.values, static_cast<Type>(fields.type));
  }
  file_.tensor_bytes += read.values.numel() * element_size(*dtype);
  return read;
}

}  // namespace tensorlite::detail::onnx
