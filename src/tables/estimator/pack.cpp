#include "tables/estimator/pack.h"

#include <tensorlite/core/ops.h>
#include <tensorlite/nn/losses.h>

#include <algorithm>

namespace tensorlite::detail {

Pack::Pack(const TrainingSet& set, const Recipe& recipe)
    : set_(&set), recipe_(&recipe), layout_(set, recipe), is_retired_(recipe.settings()) {
  for (const Seat& seat : recipe.seats()) {
    Network network = recipe.network_of(seat.setting);
    network.initialise(recipe.key(std::ssize(networks_)), recipe.has_gates());
    networks_.push_back(std::move(network));
  }
}

void Pack::members(nn::Members& members) {
  if (networks_.size() == 1) {
    networks_[0].members(members);
    return;
  }
  for (std::size_t seat = 0; seat < networks_.size(); ++seat) {
    members.module(std::to_string(seat), networks_[seat]);
  }
}

std::string Pack::prefix(std::size_t seat) const {
  return networks_.size() == 1 ? "" : std::to_string(seat) + '.';
}

std::int64_t Pack::in_training() const {
  return std::ranges::count_if(recipe_->seats(),
                               [&](const Seat& seat) { return !is_retired_[seat.setting]; });
}

Tensor Pack::loss_of(std::size_t seat, const Batch& batch) const {
  const Seat& own = recipe_->seats()[seat];
  const Network& network = networks_[seat];
  const Reduction reduction = layout_.weights ? Reduction::none : Reduction::mean;
  const Tensor output = network.forward(batch, recipe_->dropout_of(own.setting),
                                        network.with_bins() ? 0 : layout_.unbinned.value_or(0));
  const Tensor& labels = batch[layout_.labels];
  const Tensor loss = set_->model.target.is_class()
                          ? cross_entropy(output, labels, {.reduction = reduction})
                          : set_->error_loss.of(output, labels, reduction);
  // The weights have a mean of 1 over the table. Dividing by a batch's own sum would bias it.
  return layout_.weights ? mean(loss * batch[*layout_.weights + own.fold]) : loss;
}

Tensor Pack::loss(const Batch& batch) const {
  Tensor total;
  for (std::size_t seat = 0; seat < networks_.size(); ++seat) {
    if (!is_retired_[recipe_->seats()[seat].setting]) {
      total = total.defined() ? total + loss_of(seat, batch) : loss_of(seat, batch);
    }
  }
  return total;
}

}  // namespace tensorlite::detail
