#include "strategy/facts.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace tensorlite::detail {
namespace {

/// Takes the first line off `facts`, as its name and its value.
std::pair<std::string_view, std::string_view> take_fact(std::string_view& facts) {
  const std::string_view line = facts.substr(0, facts.find('\n'));
  facts.remove_prefix(std::min(facts.size(), line.size() + 1));
  const std::size_t tab = line.find('\t');
  return {line.substr(0, tab), line.substr(tab + 1)};
}

}  // namespace

std::string first_difference(std::string_view chiefs, std::string_view others, int worker) {
  auto first = take_fact(chiefs);
  auto second = take_fact(others);
  while (first == second && !(chiefs.empty() && others.empty())) {
    first = take_fact(chiefs);
    second = take_fact(others);
  }
  return first.first == second.first
             ? text("{} is {} on worker 0 and {} on worker {}", first.first, first.second,
                    second.second, worker)
             : text("worker 0 has {} where worker {} has {}", first.first, worker, second.first);
}

void require_same_facts(std::string_view chiefs, std::string_view others, int worker) {
  if (chiefs != others) {
    fail("the workers differ: {}. Start them all with the same program, model, data and seed.",
         first_difference(chiefs, others, worker));
  }
}

}  // namespace tensorlite::detail
