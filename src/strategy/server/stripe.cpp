#include "strategy/server/stripe.h"

#include "core/update.h"
#include "strategy/server/wire.h"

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

void check(const Stripe& stripe, int servers) {
  constexpr std::int64_t most_bytes = std::int64_t{1} << 48;
  constexpr DType dtypes[] = {float32, float64, bfloat16, int32, int64, boolean};
  require(std::ranges::count(dtypes, stripe.dtype) > 0, "it names no dtype");
  require(stripe.width > 0 && stripe.width <= block_bytes && stripe.rows >= 0 &&
              stripe.rows <= most_bytes / stripe.row_bytes(),
          "a tensor's size is out of range");
  require(stripe.block_rows > 0 && stripe.block_rows <= 2 * block_bytes / stripe.row_bytes() &&
              stripe.servers == servers && stripe.first_server >= 0 &&
              stripe.first_server < servers,
          "a tensor is shared out wrongly");
}

}  // namespace tensorlite::detail::ps
