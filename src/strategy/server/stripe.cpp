#include "strategy/server/stripe.h"

#include "core/memory.h"
#include "core/update.h"

namespace tensorlite::detail::ps {

std::int64_t Stripe::rows_on(int server) const {
  const std::int64_t round = block_rows * servers;
  return rows / round * block_rows +
         std::clamp<std::int64_t>(rows % round - global_row(server, 0), 0, block_rows);
}

std::vector<Stripe> make_stripes(const std::vector<Tensor>& tensors, int servers) {
  constexpr std::int64_t worth_splitting = 1 << 14;
  std::vector<Stripe> stripes;
  std::vector<std::int64_t> loads(servers);
  for (const Tensor& tensor : tensors) {
    const Pieces pieces(tensor.shape(), tensor.dtype());
    Stripe stripe{.dtype = tensor.dtype(),
                  .rows = tensor.numel() / pieces.width,
                  .width = pieces.width,
                  .servers = servers};
    const std::int64_t blocks = stripe.bytes() < worth_splitting
                                    ? 1
                                    : round_up(ceil_div(stripe.bytes(), block_bytes), servers);
    stripe.block_rows =
        round_up(std::max<std::int64_t>(ceil_div(stripe.rows, blocks), 1), pieces.rows);
    stripe.first_server = std::min_element(loads.begin(), loads.end()) - loads.begin();
    for (int server = 0; server < servers; ++server) {
      loads[server] += stripe.rows_on(server) * stripe.row_bytes();
    }
    stripes.push_back(stripe);
  }
  return stripes;
}

}  // namespace tensorlite::detail::ps
