#include "strategy/server/attempt.h"

namespace tensorlite::detail::ps {
namespace {

template <class T>
void add_to(std::vector<std::byte>& total, Blob term) {
  T* to = reinterpret_cast<T*>(total.data());
  for (const T value : elements_of<T>(term)) {
    *to++ += value;
  }
}

}  // namespace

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
  std::vector<std::byte> total(own.values.size());
  const auto add = own.dtype == float32   ? add_to<float>
                   : own.dtype == float64 ? add_to<double>
                                          : add_to<std::uint64_t>;
  for (const auto& term : terms_) {
    add(total, term.second.request.values);
  }
  terms_.clear();
  ++sums_;
  return last_sum_ = encode(std::ssize(total), Status::ok, blob_of(total));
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
    return a.fingerprint == b.fingerprint && a.dtype == b.dtype &&
           a.values.size() == b.values.size();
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
