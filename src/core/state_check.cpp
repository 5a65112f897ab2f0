#include "core/state_check.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/source.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view advice = "Use the model and optimizer settings that it was saved with.";

/// To the bit, in `dtype`. Tables that are not in memory are read a part at a time.
bool have_same_values(const Tensor& a, const Tensor& b, DType dtype) {
  const std::shared_ptr<const Source> sources[] = {source_of(a), source_of(b)};
  if (sources[0] && sources[1] && a.dtype() == b.dtype()) {
    constexpr std::int64_t chunk = 1 << 20;
    std::vector<std::byte> parts[2];
    for (std::int64_t first = 0; first < layout_of(a).bytes() && parts[0] == parts[1];
         first += chunk) {
      for (const int side : {0, 1}) {
        parts[side].resize(std::min(chunk, layout_of(a).bytes() - first));
        sources[side]->read(first, parts[side]);
      }
    }
    return parts[0] == parts[1];
  }
  const Tensor first = a.detach().to(Device()).to(dtype).contiguous();
  const Tensor second = b.detach().to(Device()).to(dtype).contiguous();
  return std::ranges::equal(bytes_to_read(first), bytes_to_read(second));
}

}  // namespace

bool are_tied(const Tensor& a, const Tensor& b) {
  return impl(a).storage.get() == impl(b).storage.get() &&
         layout_of(a).offset == layout_of(b).offset && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

void require_ties_kept(std::string_view reader, const StateDict& members, const StateDict& state,
                       const std::string& prefix) {
  std::multimap<const Storage*, const StateDict::value_type*> seen;
  for (const auto& member : members) {
    const auto value = state.find(prefix + member.first);
    if (value == state.end()) {
      continue;
    }
    const Storage* const storage = impl(member.second).storage.get();
    for (auto [other, end] = seen.equal_range(storage); other != end; ++other) {
      const std::string& name = other->second->first;
      const Tensor& earlier = state.at(prefix + name);
      if (are_tied(other->second->second, member.second) && !are_tied(earlier, value->second) &&
          !have_same_values(earlier, value->second, member.second.dtype())) {
        fail(
            "{}: '{}' and '{}' are one tensor in the model, and have different values in the "
            "state. Untie them, or keep only one of the two.",
            reader, name, member.first);
      }
    }
    seen.emplace(storage, &member);
  }
}

const Tensor& StateCheck::tensor(const std::string& name, const Shape& shape, DType dtype) {
  const auto found = state_->find(name);
  if (found == state_->end() || !found->second.defined()) {
    fail("{}: the saved state lacks '{}'. {}", reader_, name, advice);
  }
  const Tensor& saved = found->second;
  const auto fits = [](std::int64_t wanted, std::int64_t size) {
    return wanted == -1 || wanted == size;
  };
  if (saved.dtype() != dtype ||
      !std::equal(shape.begin(), shape.end(), saved.shape().begin(), saved.shape().end(), fits)) {
    fail("{}: the saved '{}' is {}, not {}{}. {}", reader_, name, saved, dtype, shape, advice);
  }
  seen_.insert(name);
  return saved;
}

std::int64_t StateCheck::count(const std::string& name) {
  const auto value = tensor(name, {}, int64).item<std::int64_t>();
  if (value < 0) {
    fail("{}: the saved '{}' is {}, which is no count. The state is damaged; load another.",
         reader_, name, value);
  }
  return value;
}

void StateCheck::version(const std::string& name, std::int64_t newest) {
  if (const std::int64_t saved = count(name); saved > newest) {
    fail(
        "{}: the saved state has format version {}, which is newer than this library's {}. Upgrade "
        "tensorlite.",
        reader_, saved, newest);
  }
}

void StateCheck::nothing_else() const {
  for (const auto& entry : *state_) {
    if (!seen_.contains(entry.first)) {
      fail("{}: the saved state has '{}', which has no place here. {}", reader_, entry.first,
           advice);
    }
  }
}

}  // namespace tensorlite::detail
