// How dtypes, shapes and devices are written and read as text.

#include <tensorlite/core/tensor.h>

#include <charconv>
#include <ostream>

#include "core/fail.h"

namespace tensorlite {

std::string to_string(const Shape& shape) {
  std::string result = "[";
  for (const std::int64_t size : shape) {
    result += (result.size() > 1 ? ", " : "") + std::to_string(size);
  }
  return result + "]";
}

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::string_view kind = name.substr(0, colon);
  bool valid = kind == "cpu" || kind == "cuda";
  if (colon != std::string_view::npos) {
    const char* const end = name.data() + name.size();
    const std::from_chars_result parsed = std::from_chars(name.data() + colon + 1, end, index_);
    valid = valid && parsed.ec == std::errc() && parsed.ptr == end && index_ >= 0;
  }
  if (!valid) {
    detail::fail("Device: '{}' names no device. Write cpu, cpu:N or cuda:N.", name);
  }
  kind_ = kind == "cpu" ? Kind::cpu : Kind::cuda;
}

std::string to_string(Device device) {
  return (device.kind() == Device::Kind::cpu ? "cpu:" : "cuda:") + std::to_string(device.index());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }
std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

}  // namespace tensorlite
