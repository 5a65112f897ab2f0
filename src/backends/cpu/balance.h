#pragma once

#include <tensorlite/detail/small_vector.h>

#include <atomic>

#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {

/// The multiplications that are worth taking over from another thread: about 100 µs.
inline constexpr std::int64_t products_per_takeover = 1 << 22;

/// Calls `function(thread, units)` for ranges that make up `count` units, each of about `products`
/// multiplications.
///
/// Cores are seldom equally fast: some are smaller, and some are shared. So a thread with enough
/// work takes only half of what is left of its share at a time, and at the end of that goes on to
/// the others' shares. No range spans two shares.
template <class Function>
void parallel_balanced(int threads, std::int64_t count, std::int64_t products,
                       const Function& function) {
  if (threads == 1) {
    function(0, Range{0, count});
    return;
  }
  const std::int64_t least = ceil_div(products_per_takeover, std::max<std::int64_t>(products, 1));
  if (count < 2 * least * threads) {
    parallel(threads, threads, [&function, count, threads](int thread) {
      function(thread, share(count, threads, thread));
    });
    return;
  }
  SmallVector<std::int64_t, 64> starts;  // Of what is left of each share.
  for (int thread = 0; thread < threads; ++thread) {
    starts.push_back(share(count, threads, thread).begin);
  }
  parallel(threads, threads, [&](int thread) {
    for (int turn = 0; turn < threads; ++turn) {
      const int owner = (thread + turn) % threads;
      const std::int64_t end = share(count, threads, owner).end;
      const std::atomic_ref<std::int64_t> start(starts[owner]);
      for (std::int64_t begin = start.load(); begin < end;) {
        const std::int64_t left = end - begin;
        const std::int64_t taken = left < 2 * least ? left : left / 2;
        if (start.compare_exchange_weak(begin, begin + taken)) {
          function(thread, Range{begin, begin + taken});
          begin = start.load();
        }
      }
    }
  });
}

}  // namespace tensorlite::detail::cpu
