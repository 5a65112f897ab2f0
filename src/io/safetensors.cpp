// The format: the header's length as 8 little-endian bytes, the header as JSON, and then the
// tensors' bytes with no gap.

#include <tensorlite/core/creation.h>
#include <tensorlite/detail/outputs.h>
#include <tensorlite/io/safetensors.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "io/files.h"
#include "io/float16.h"
#include "io/input.h"
#include "io/safetensors_index.h"
#include "io/utf8.h"

namespace tensorlite {

namespace {

using detail::fail;
using detail::InputFile;
using detail::text;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "Bytes are stored as they are.");

constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr const char* metadata_key = "__metadata__";

void read_as_stored(InputFile& file, const Tensor& tensor) {
  file.read(detail::bytes_to_write(tensor));
}

template <class Stored, class Wide, auto widen = [](Stored x) { return static_cast<Wide>(x); }>
void read_widened(InputFile& file, const Tensor& tensor) {
  std::vector<Stored> values(tensor.numel());
  file.read(std::as_writable_bytes(std::span(values)));
  std::transform(values.begin(), values.end(), detail::elements_to_fill<Wide>(tensor), widen);
}

struct StoredType {
  std::string_view name;
  std::uint64_t bytes;
  DType dtype;
  void (*read)(InputFile&, const Tensor&);
};

/// The first row with a dtype is the one that it is saved as, and the first with a name the one
/// that it is read as.
constexpr std::array<StoredType, 13> stored_types{{
    {"F32", 4, float32, read_as_stored},
    {"F64", 8, float64, read_as_stored},
    {"BF16", 2, bfloat16, read_as_stored},
    {"I32", 4, int32, read_as_stored},
    {"I64", 8, int64, read_as_stored},
    {"BOOL", 1, boolean, read_widened<std::uint8_t, bool>},
    {"F16", 2, float32, read_widened<std::uint16_t, float, detail::from_float16>},
    {"I8", 1, int32, read_widened<std::int8_t, std::int32_t>},
    {"U8", 1, int32, read_widened<std::uint8_t, std::int32_t>},
    {"I16", 2, int32, read_widened<std::int16_t, std::int32_t>},
    {"U16", 2, int32, read_widened<std::uint16_t, std::int32_t>},
    {"U32", 4, int64, read_widened<std::uint32_t, std::int64_t>},
    {"U8", 1, uint8, read_as_stored},
}};

using NamedTensor = const StateDict::value_type*;

/// Wide elements go first, so that every tensor is aligned for readers that map the file.
std::vector<NamedTensor> in_stored_order(const std::string& path, const StateDict& tensors) {
  std::vector<NamedTensor> order;
  for (const auto& entry : tensors) {
    if (!entry.second.defined()) {
      fail("{}: cannot save '{}': the tensor is undefined. Leave it out.", path, entry.first);
    }
    if (entry.first == metadata_key) {
      fail("{}: the format reserves the name '{}'. Rename the tensor.", path, entry.first);
    }
    order.push_back(&entry);
  }
  std::stable_sort(order.begin(), order.end(), [](NamedTensor a, NamedTensor b) {
    return element_size(a->second.dtype()) > element_size(b->second.dtype());
  });
  return order;
}

std::string make_header(const std::string& path, const std::vector<NamedTensor>& order,
                        const Metadata& metadata) {
  json header = json::object();
  if (!metadata.empty()) {
    header[metadata_key] = metadata;
  }
  std::int64_t offset = 0;
  for (const NamedTensor entry : order) {
    const Tensor& tensor = entry->second;
    const std::int64_t end = offset + tensor.numel() * element_size(tensor.dtype());
    json& fields = header[entry->first];
    fields["dtype"] = std::ranges::find(stored_types, tensor.dtype(), &StoredType::dtype)->name;
    fields["shape"] = std::vector<std::int64_t>(tensor.shape().begin(), tensor.shape().end());
    fields["data_offsets"] = {offset, end};
    offset = end;
  }
  std::string bytes;
  try {
    bytes = header.dump();
  } catch (const json::type_error&) {
    fail("{}: a tensor's name or the metadata is not valid UTF-8. Convert it first.", path);
  }
  bytes.resize((bytes.size() + 7) / 8 * 8, ' ');
  if (bytes.size() > max_header_bytes) {
    fail("{}: the names and metadata take {} bytes, and the format allows {}. Store less text.",
         path, bytes.size(), max_header_bytes);
  }
  return bytes;
}

/// Checks all that a header says before any memory is taken on its word.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path.string()), file_(path) {}

  Safetensors read() {
    Safetensors result;
    std::vector<Entry> entries;
    const json header = read_header();
    for (const auto& item : header.items()) {
      if (item.key() == metadata_key) {
        result.metadata = parse_metadata(item.value());
      } else {
        entries.push_back(parse_entry(item.key(), item.value()));
      }
    }
    std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
    check_layout(entries);
    for (const Entry& entry : entries) {
      const Tensor tensor = empty(entry.shape, entry.type->dtype);
      entry.type->read(file_, tensor);
      result.tensors.emplace(entry.name, tensor);
    }
    return result;
  }

 private:
  struct Entry {
    std::string name;
    const StoredType* type;
    Shape shape;
    std::uint64_t begin;
    std::uint64_t end;
  };

  [[noreturn]] void malformed(const std::string& fault) const {
    fail("{}: this is not a valid safetensors file: {}. Check the path, or save it again.", path_,
         fault);
  }

  void require_bytes(std::uint64_t needed) const {
    if (file_.size() < needed) {
      fail(
          "{}: the file is truncated: it has {} bytes and needs at least {}. "
          "Copy or save it again.",
          path_, file_.size(), needed);
    }
  }

  void name_other_format() const {
    const std::string start = detail::read_start(path_, 64);
    detail::refuse_lfs_pointer(start, path_);
    if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")) {
      fail(
          "{}: this is a zip archive or a pickle, as torch.save and numpy.savez write. Convert it "
          "with the Python package safetensors.",
          path_);
    }
    if (detail::is_plain_text(start)) {
      malformed(text("it is text that starts with '{}'", detail::escaped(start, 24)));
    }
  }

  json read_header() {
    std::uint64_t length = 0;
    require_bytes(sizeof length);
    file_.read(std::as_writable_bytes(std::span(&length, 1)));
    if (length > max_header_bytes) {
      name_other_format();
      malformed(
          text("it claims a header of {} bytes, over the limit of {}", length, max_header_bytes));
    }
    data_start_ = sizeof length + length;
    require_bytes(data_start_);
    std::string bytes(length, '\0');
    file_.read(std::as_writable_bytes(std::span(bytes)));
    json header = json::parse(bytes, nullptr, /*allow_exceptions=*/false);
    if (!header.is_object()) {
      malformed("its header is not a JSON object");
    }
    return header;
  }

  [[nodiscard]] Metadata parse_metadata(const json& value) const {
    if (value.is_null()) {
      return {};
    }
    if (!value.is_object() || !std::all_of(value.begin(), value.end(),
                                           [](const json& item) { return item.is_string(); })) {
      malformed("its metadata is not a map of strings");
    }
    return value.get<Metadata>();
  }

  [[nodiscard]] Shape parse_sizes(const std::string& name, const json& fields,
                                  const char* key) const {
    const auto list = fields.find(key);
    const auto is_size = [](const json& item) {
      return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
    };
    if (list == fields.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_size)) {
      malformed(text("the {} of '{}' is not a list of sizes", key, name));
    }
    return list->get<std::vector<std::int64_t>>();
  }

  [[nodiscard]] const StoredType* parse_type(const std::string& name, const json& fields) const {
    const auto field = fields.find("dtype");
    if (field == fields.end() || !field->is_string()) {
      malformed(text("'{}' has no dtype", name));
    }
    const auto dtype = field->get<std::string>();
    const auto* type = std::ranges::find(stored_types, dtype, &StoredType::name);
    if (type == stored_types.end()) {
      fail("{}: '{}' has the dtype {}, which tensorlite cannot hold. Convert it to F32 or I64.",
           path_, name, dtype);
    }
    return type;
  }

  [[nodiscard]] Entry parse_entry(const std::string& name, const json& fields) const {
    const StoredType* type = parse_type(name, fields);
    const Shape shape = parse_sizes(name, fields, "shape");
    const Shape offsets = parse_sizes(name, fields, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      malformed(text("the data_offsets of '{}' are {}", name, offsets));
    }
    // The strides of an empty tensor must not overflow either.
    std::int64_t room = std::numeric_limits<std::int64_t>::max() / 8;
    for (const std::int64_t size : shape) {
      room /= std::max<std::int64_t>(size, 1);
    }
    const std::uint64_t begin = offsets[0];
    const std::uint64_t end = offsets[1];
    if (room == 0 || shape.numel() * type->bytes != end - begin) {
      malformed(text("'{}' is {}{} but has {} bytes", name, type->name, shape, end - begin));
    }
    return {name, type, shape, begin, end};
  }

  void check_layout(const std::vector<Entry>& entries) const {
    std::uint64_t end = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != end) {
        malformed(text("'{}' starts at byte {} of the data, not {}", entry.name, entry.begin, end));
      }
      end = entry.end;
    }
    require_bytes(data_start_ + end);
    if (file_.size() != data_start_ + end) {
      malformed(text("{} bytes follow its last tensor", file_.size() - data_start_ - end));
    }
  }

  std::string path_;
  InputFile file_;
  std::uint64_t data_start_ = 0;
};

}  // namespace

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata) {
  const std::vector<NamedTensor> order = in_stored_order(path.string(), tensors);
  const std::string header = make_header(path.string(), order, metadata);
  const std::uint64_t length = header.size();

  detail::require_replaceable(path, detail::Output::safetensors);
  detail::DurableFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const NamedTensor entry : order) {
    const Tensor values = entry->second.detach().to(Device()).contiguous();
    file.write(detail::bytes_to_read(values));
  }
  file.commit();
}

Safetensors load_safetensors(const std::filesystem::path& path) {
  const auto load_one = [](const std::filesystem::path& file) { return Reader(file).read(); };
  // A header's length may start with a brace too, but ends in zeros.
  const std::string start = detail::read_start(path, 8);
  return start.starts_with('{') && detail::is_plain_text(start)
             ? detail::load_indexed(path, load_one)
             : load_one(path);
}

}  // namespace tensorlite
