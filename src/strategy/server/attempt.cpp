#include "strategy/server/attempt.h"

#include "backends/cpu/parts.h"

namespace tensorlite::detail::ps {

void Attempt::require_standing() const {
  if (state == State::dropped) {
    throw Interruption(Envelope::DROPPED, "");
  }
  if (state == State::failed) {
    fail("{}", error);
  }
}

Message Attempt::sum(int worker, const Message& message, const Roster& roster) {
  const Sum& request = message->head.sum();
  if (last_sum_ && request.sequence() == sums_ - 1) {
    return last_sum_;
  }
  require_standing();
  require(request.sequence() == sums_ && (!request.is_repeat() || terms_.contains(worker)),
          "a sum is out of turn");
  const Sum& own = terms_.try_emplace(worker, message).first->second->head.sum();
  if (!strays().empty()) {
    return nullptr;
  }
  Numbers missing = members;
  std::erase_if(missing, [this](std::int64_t member) { return terms_.contains(member); });
  if (!missing.empty()) {
    throw Interruption(Envelope::WAITING, text("{} at step {}", roster.names(missing), step + 1));
  }
  last_sum_ = add_terms(own);
  terms_.clear();
  ++sums_;
  return last_sum_;
}

Message Attempt::add_terms(const Sum& own) const {
  const auto count = static_cast<int>(members.size());
  const DType dtype = dtype_of(own.dtype());
  require(dtype == float32 || dtype == float64 || dtype == int64, "a sum has an unknown dtype");
  require(own.count() >= 0 && own.count() <= most_message_bytes && own.rows() >= 0 &&
              own.rows() <= std::numeric_limits<int>::max() && own.block_rows() > 0,
          "a count is out of range");
  const Cut cut = own.rows() > 0 ? Cut{{own.rows(), own.block_rows()}, count} : Cut::evenly(count);
  const std::int64_t bytes = own.count() * element_size(dtype);
  std::vector<detail::Part> parts;
  for (int index = 0; index < count; ++index) {
    const Blob values = terms_.at(members[index])->blob();
    const std::vector<RowRange> subtrees = cut.subtrees(index);
    require(std::ssize(values) == std::ssize(subtrees) * bytes, "a sum has the wrong size");
    for (std::int64_t number = 0; number < std::ssize(subtrees); ++number) {
      parts.push_back({subtrees[number], const_cast<std::byte*>(values.data()) + number * bytes});
    }
  }
  const Draft total = draft();
  total->tensors.resize(bytes);
  cpu::add_parts(parts, dtype, {0, own.count()},
                 reinterpret_cast<std::byte*>(total->tensors.data()));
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
    const Sum& a = first->second->head.sum();
    const Sum& b = own->second->head.sum();
    return a.fingerprint() == b.fingerprint() && a.dtype() == b.dtype() && a.count() == b.count();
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
