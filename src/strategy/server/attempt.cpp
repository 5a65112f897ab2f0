#include "strategy/server/attempt.h"

#include "backends/cpu/parts.h"

namespace tensorlite::detail::ps {

void Attempt::require_standing() const {
  if (state == State::dropped) {
    throw Interruption(Status::dropped, "");
  }
  if (state == State::failed) {
    fail("{}", error);
  }
}

Message Attempt::sum(int worker, const Sum& request, const Message& message, const Roster& roster) {
  if (last_sum_ && request.sequence == sums_ - 1) {
    return last_sum_;
  }
  require_standing();
  require(request.sequence == sums_ && (!request.is_repeat || terms_.contains(worker)),
          "a sum is out of turn");
  require(request.dtype == float32 || request.dtype == float64 || request.dtype == int64,
          "a sum has an unknown dtype");
  const Sum& own = terms_.try_emplace(worker, Term{request, message}).first->second.request;
  if (!strays().empty()) {
    return nullptr;
  }
  Numbers missing = members;
  std::erase_if(missing, [this](std::int64_t member) { return terms_.contains(member); });
  if (!missing.empty()) {
    throw Interruption(Status::waiting, text("{} at step {}", roster.names(missing), step + 1));
  }
  const std::vector<std::byte> total = add_terms(own);
  terms_.clear();
  ++sums_;
  return last_sum_ = encode(std::ssize(total), Status::ok, blob_of(total));
}

std::vector<std::byte> Attempt::add_terms(const Sum& own) const {
  const auto count = static_cast<int>(members.size());
  require(own.count >= 0 && own.count <= most_message_bytes && own.tree.rows >= 0 &&
              own.tree.rows <= std::numeric_limits<int>::max() && own.tree.block_rows > 0,
          "a count is out of range");
  const Cut cut = own.tree.rows > 0 ? Cut{own.tree, count} : Cut::evenly(count);
  const std::int64_t bytes = own.count * element_size(own.dtype);
  std::vector<detail::Part> parts;
  for (int index = 0; index < count; ++index) {
    const Blob values = terms_.at(members[index]).request.values;
    const std::vector<RowRange> subtrees = cut.subtrees(index);
    require(std::ssize(values) == std::ssize(subtrees) * bytes, "a sum has the wrong size");
    for (std::int64_t number = 0; number < std::ssize(subtrees); ++number) {
      parts.push_back({subtrees[number], const_cast<std::byte*>(values.data()) + number * bytes});
    }
  }
  std::vector<std::byte> total(bytes);
  cpu::add_parts(parts, own.dtype, {0, own.count}, total.data());
  return total;
}

Numbers Attempt::strays() const {
  const auto first = terms_.find(members.front());
  Numbers found = members;
  std::erase_if(found, [&](std::int64_t member) {
    const auto own = terms_.find(member);
    if (own == terms_.end()) {
      return first == terms_.end() || !finished_.contains(member);
    }
    if (first == terms_.end()) {
      return !finished_.contains(members.front());
    }
    const Sum& a = first->second.request;
    const Sum& b = own->second.request;
    return a.fingerprint == b.fingerprint && a.dtype == b.dtype && a.count == b.count;
  });
  return found;
}

Numbers Attempt::finish(int worker) {
  finished_.insert(worker);
  Numbers others = members;
  std::erase_if(others, [this](std::int64_t member) { return finished_.contains(member); });
  return others;
}

}  // namespace tensorlite::detail::ps
